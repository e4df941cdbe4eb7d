"""Giving the same values to some fields of many jobs."""

from collections.abc import Mapping
from typing import Any

from tuirunner.jobspec.revision import changes_from
from tuirunner.model.errors import BadInput
from tuirunner.model.ids import Ids
from tuirunner.model.views import Refusal
from tuirunner.store.db.database import Database
from tuirunner.store.jobs import edits
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.jobs.operations import Change
from tuirunner.store.query import job_views, rows
from tuirunner.store.query.dependencies import refuse_cycle, relinks
from tuirunner.store.query.rows import JobRow


def setting(fields: Mapping[str, Any]) -> Change:
    """The fields are as `parse_settings` gives them."""
    links = bool(fields.keys() & {"needs", "after"})
    parents = {*(fields.get("needs") or ()), *(fields.get("after") or ())}
    changes: dict[int, dict[str, Any]] = {}  # for the jobs of the chunk that is under way
    searched_at = 0

    def prepare(db: Database, ids: Ids) -> None:
        nonlocal searched_at
        with db.snapshot():
            searched_at = relinks(db)
            refuse_cycle(db, ids, parents)

    def objection(db: Database, row: JobRow) -> Refusal | None:
        stored = job_views.whole_spec(db, row) if links else rows.spec_of(row)
        try:
            own = changes_from(stored, fields)
        except BadInput as error:
            return Refusal(row.id, "invalid", str(error))
        if not edits.is_allowed(row, own):
            return Refusal(row.id, "state", stage=row.stage)
        changes[row.id] = own
        return None

    def apply(ledger: Ledger, jobs: list[JobRow]) -> None:
        nonlocal searched_at
        is_alone = relinks(ledger.db) == searched_at
        if not is_alone:  # another edit has changed the graph since it was searched
            refuse_cycle(ledger.db, Ids(row.id for row in jobs), parents)
        for row in jobs:
            if own := changes[row.id]:
                # A group's new limit moves its other jobs too, so their rows are read again.
                regroups = own.keys() & {"group", "group_limit"}
                edits.edit(ledger, rows.one(ledger.db, row.id) if regroups else row, own)
        changes.clear()
        if is_alone:
            searched_at = relinks(ledger.db)

    return Change(apply, objection, prepare=prepare)
