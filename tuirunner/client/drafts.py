"""Editing a stored job: at once, or through a draft that keeps it from starting meanwhile."""

import threading
from collections.abc import Callable
from typing import Any, Self

from tuirunner.client.renewal import keep_renewing
from tuirunner.jobspec.revision import changed_fields
from tuirunner.model.errors import Refused
from tuirunner.model.ids import Ids
from tuirunner.model.spec import JobSpec
from tuirunner.store.db.database import Database
from tuirunner.store.dispatch.changes import catch_up
from tuirunner.store.jobs import drafts, edits, history
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import job_views, rows
from tuirunner.store.query.dependencies import refuse_cycle, relinks


def edit(db: Database, job_id: int, spec: JobSpec) -> None:
    with db.snapshot():
        stored = job_views.whole_spec(db, rows.one(db, job_id))
    _store(db, job_id, changed_fields(stored, spec), lambda ledger: None)


def _store(
    db: Database, job_id: int, changes: dict[str, Any], afterwards: Callable[[Ledger], None]
) -> None:
    parents = {*changes.get("needs", ()), *changes.get("after", ())}
    while True:
        # The search may read millions of dependencies, so it is made before taking the write lock,
        # and made again if another edit has changed the graph meanwhile.
        with db.snapshot():
            before = relinks(db)
            refuse_cycle(db, Ids([job_id]), parents)
        with Ledger(db) as ledger:
            if parents and relinks(db) != before:
                continue
            if changes:
                catch_up(ledger, [job_id])
                edits.edit(ledger, rows.one(db, job_id), changes)
                # Only the names of the fields, since their values may be secrets.
                history.record(ledger, "edit", str(job_id), ", ".join(changes))
            afterwards(ledger)
            return


class Draft:
    """A job that is being edited. It does not start until the draft is saved or closed, or this
    process ends. `spec` is the job as it was when the draft began."""

    def __init__(self, db: Database, job_id: int) -> None:
        self.job_id = job_id
        self._db = db
        self._ended = threading.Event()
        with Ledger(db) as ledger:
            catch_up(ledger, [job_id])
            row = rows.one(db, job_id)
            self.spec = job_views.whole_spec(db, row)
            self._attempt = row.attempt
            self._id = drafts.begin(ledger, row)
        keep_renewing(db, self._id, until=self._ended)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def save(self, spec: JobSpec) -> bool:
        """Store the fields that differ from `self.spec`, so that what others changed meanwhile
        stands, and end the draft. False if there were none. After an error the draft stays open."""
        changes = changed_fields(self.spec, spec)

        def end(ledger: Ledger) -> None:
            if changes and rows.one(ledger.db, self.job_id).attempt != self._attempt:
                raise Refused(f"job {self.job_id} has run since it was opened; edit it again")
            drafts.end(ledger, self._id, self.job_id)

        _store(self._db, self.job_id, changes, end)
        self._ended.set()
        return bool(changes)

    def close(self) -> None:
        if not self._ended.is_set():
            self._ended.set()
            with Ledger(self._db) as ledger:
                drafts.end(ledger, self._id, self.job_id)
