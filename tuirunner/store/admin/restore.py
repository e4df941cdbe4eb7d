"""Putting a backup in place, in a state in which nothing runs again unless a person says so.

All the work is done on a copy in a scratch home, so a failure leaves the store as it was.
"""

import os
from contextlib import closing
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tuirunner.keeper.client import reach
from tuirunner.keeper.directory import Directory
from tuirunner.model.errors import BadInput, Refused, StoreError
from tuirunner.model.ids import Ids
from tuirunner.model.settings import Settings
from tuirunner.model.states import WAITING
from tuirunner.store.db import home
from tuirunner.store.db.connect import open_database
from tuirunner.store.db.database import Database, literals
from tuirunner.store.db.sqlite import replacement
from tuirunner.store.dispatch import attempts, boots, registry
from tuirunner.store.dispatch.attempts import Result
from tuirunner.store.jobs import history, placement, schedules
from tuirunner.store.jobs.ledger import CHUNK, Ledger
from tuirunner.store.query import rows, runners
from tuirunner.store.query.rows import HELD_BY_USER
from tuirunner.store.query.schedules import select_schedules

_WHY_HELD = "held: it was restored from a backup, and may have run since"


class Restored(NamedTuple):
    held: Ids  # without those that the backup has as held by a person
    kept: str | None  # the path of the store that was replaced; None with none, and in a dry run


def restore(settings: Settings, path: str, *, dry_run: bool = False) -> Restored:
    if settings.database_url is not None:
        raise Refused("`restore` is for a SQLite store; for PostgreSQL use pg_restore or psql")
    home.prepare(settings.home)
    try:
        home.claim_for_this_host(settings.home)
        with (
            replacement.runners_kept_out(settings.home),
            TemporaryDirectory(prefix="restoring-", dir=settings.home) as scratch,
        ):
            _check_no_job_runs(settings)
            return _restore(settings, path, scratch, dry_run=dry_run)
    except OSError as error:
        raise StoreError(f"cannot restore {path}: {error.strerror}") from None


def _check_no_job_runs(settings: Settings) -> None:
    """Jobs outlive their runner, and the backup would know nothing of them."""
    for directory in Directory.all_in(settings.home):
        record = directory.read()
        for keeper in record.keepers if record and record.store == settings.store_key() else ():
            channel, inventory = reach(directory, keeper, "list")
            if channel:
                channel.close()
            if inventory and inventory.running:
                raise Refused(
                    "jobs are still running, though their runner has gone: let them end, or stop "
                    "them with `tuirunner drain --grace 0`"
                )


def _restore(settings: Settings, path: str, scratch: str, *, dry_run: bool) -> Restored:
    copy = replacement.copy_in(path, settings.home, scratch)
    try:
        with closing(open_database(settings._replace(home=scratch))) as db:
            if damage := db.damage():
                raise BadInput(f"{path} is damaged: {damage[0]}")
            _put_back_running(db)
            held = _hold_waiting(db)
    except StoreError as error:
        raise StoreError(f"cannot restore {path}: {str(error).replace(copy, path)}") from None
    if dry_run:
        return Restored(held, None)
    with replacement.writers_kept_out(settings.home) as counters:
        with closing(open_database(settings._replace(home=scratch))) as db, Ledger(db) as ledger:
            # An id that was given out since the backup may be in a script, and has a log.
            for name, value in counters._asdict().items():
                setattr(ledger.state, name, max(value, getattr(ledger.state, name)))
            _pass_over_due_times(ledger)
            _drop_stale_news(ledger)
            history.record(ledger, "restore", os.path.abspath(path), f"jobs held: {len(held):,}")
        return Restored(held, replacement.put_in_place(copy, settings.home))


def _put_back_running(db: Database) -> None:
    """How those attempts ended is not known, so they count neither as failed nor as done."""
    with Ledger(db) as ledger:
        for name, token in runners.tokens(db).items():
            jobs = runners.jobs_of(ledger.db, name)
            attempts.finish(ledger, name, [Result(j.id, j.attempt, started=False) for j in jobs])
            registry.remove(ledger, token)


def _hold_waiting(db: Database) -> Ids:
    found = db.stream(
        f"""SELECT id FROM jobs WHERE stage IN ({literals(WAITING)})
            AND hold & {HELD_BY_USER} = 0 ORDER BY id"""
    )
    ids = Ids(job_id for (job_id,) in found)
    for chunk in ids.chunks(CHUNK):
        with Ledger(db) as ledger:
            for row in rows.by_ids(ledger.db, chunk):
                placement.place(ledger, row, hold=row.hold | HELD_BY_USER, message=_WHY_HELD)
    return ids


def _pass_over_due_times(ledger: Ledger) -> None:
    """The store that is replaced may have fired for them, and for this boot."""
    for stored in select_schedules(ledger.db, "WHERE paused = 0 AND next_due <= ?", ledger.now):
        schedules.pause(ledger, stored._replace(paused=1), paused=False)
    boots.note(ledger, [])


def _drop_stale_news(ledger: Ledger) -> None:
    """The store that is replaced may have sent the backup's alerts, and met its deadlines."""
    ledger.write("DELETE FROM alerts")
    for name in ledger.db.column("SELECT name FROM health WHERE late_at <= ?", (ledger.now,)):
        ledger.review(name, "afresh")
