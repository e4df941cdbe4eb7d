"""Deleting what `keep` no longer covers. Dead letters stay until a person deals with them, except
that a schedule, which may make a new one every minute, keeps only its latest."""

from collections.abc import Iterator
from itertools import chain

from tuirunner.model.groups import MARK
from tuirunner.model.health import LOST_FOR
from tuirunner.model.ids import Ids
from tuirunner.store.db.database import Database
from tuirunner.store.jobs import dependencies, groups, operations
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import history, logs, rows, stored_stdin
from tuirunner.store.query.dependencies import still_wanted
from tuirunner.store.query.groups import by_names
from tuirunner.store.query.rows import JobRow
from tuirunner.store.query.schedules import waiting_for_jobs

_CHUNK = 100
EVENTS_KEPT = 100_000
FAILED_RUNS_KEPT = 10
LAST_RUNS_KEPT = 400 * 86_400.0  # since a job was last up to date with one; over a year
_OLDEST = """stage = ? AND sort_key > ? AND (sort_key, id) < (?, ?)
             ORDER BY sort_key DESC, id DESC LIMIT ?"""


def prune(db: Database) -> Iterator[None]:
    """Make one pass over the store. No transaction is open at a `yield`."""
    cutoff = db.now() - db.settings.keep
    recurring = [stored.spec.job for stored in waiting_for_jobs(db)]
    for_schedules = {parent for job in recurring for parent in job.needs + job.after}
    for expired in chain(_expired(db, cutoff), _expired_failed_runs(db, cutoff)):
        # This may read very many dependencies, so it is done before taking the write lock.
        linked = [row.id for row in expired if row.needed or row.has_needs]
        wanted = still_wanted(db, linked) | for_schedules
        for group in by_names(db, {row.group_name for row in expired if row.group_name}):
            if MARK + group.name in wanted or (group.told and still_wanted(db, [group.parent])):
                wanted.update(row.id for row in expired if row.group_name == group.name)
        if unwanted := {row.id: row for row in expired if row.id not in wanted}:
            with Ledger(db, wakes=False) as ledger:
                # One may have been retried since it was read.
                doomed = [row for row in rows.by_ids(db, list(unwanted)) if row == unwanted[row.id]]
                if doomed:
                    operations.delete(ledger, doomed)
            logs.remove(db, doomed)
        yield
    while db.query("SELECT 1 FROM stray_dependencies WHERE expires_at <= ? LIMIT 1", (db.now(),)):
        with Ledger(db, wakes=False) as ledger:
            dependencies.delete_some_strays(db, ledger.now)
        yield
    stored_stdin.remove_unused_files(db)
    yield from _trim(db, "events", EVENTS_KEPT)
    yield from _trim(db, "history", history.KEPT)
    yield from _forget_last_runs(db, min(cutoff, db.now() - LAST_RUNS_KEPT))
    _forget_old_news(db, min(cutoff, db.now() - LOST_FOR))
    # A group that has no job left stays for as long as other jobs name it in their `needs`.
    for name in db.column(
        f"SELECT name FROM job_groups WHERE told IS NOT NULL AND {groups.UNUSED}"
    ):
        with Ledger(db, wakes=False) as ledger:
            groups.forget_unused(ledger, [name])
        yield


def _expired(db: Database, cutoff: float) -> Iterator[list[JobRow]]:
    for stage in ("succeeded", "cancelled"):
        after = (0.0, 0)
        while expired := rows.select(db, _OLDEST, (stage, -cutoff, *after, _CHUNK)):
            after = (expired[-1].sort_key, expired[-1].id)
            yield expired


def _expired_failed_runs(db: Database, cutoff: float) -> Iterator[list[JobRow]]:
    """Schedules are found through their runs, so that those that were removed are included."""
    with_too_many = """SELECT schedule FROM jobs
                       WHERE schedule > '' AND stage || '' = 'failed'
                       GROUP BY schedule HAVING count(*) > ? AND min(finished_at) < ?"""
    newest_first = """SELECT id, finished_at FROM jobs WHERE schedule = ? AND stage = 'failed'
                      ORDER BY sort_key + 0, id DESC"""
    for name in db.column(with_too_many, (FAILED_RUNS_KEPT, cutoff)):
        older = db.query(newest_first, (name,))[FAILED_RUNS_KEPT:]
        for ids in Ids(job_id for job_id, ended in older if ended < cutoff).chunks(_CHUNK):
            yield [
                row
                for row in rows.by_ids(db, ids)
                if row.stage == "failed" and (row.finished_at or 0) < cutoff
            ]


def _trim(db: Database, table: str, kept: int) -> Iterator[None]:
    [(first, last)] = db.query(
        f"SELECT (SELECT min(id) FROM {table}), (SELECT max(id) FROM {table})"
    )
    for start in range(first or 0, (last or 0) - kept, 2000):
        with Ledger(db, wakes=False):
            db.execute(f"DELETE FROM {table} WHERE id < ?", (min(start + 2000, last - kept),))
        yield


def _forget_last_runs(db: Database, cutoff: float) -> Iterator[None]:
    unused = f"SELECT target FROM last_runs WHERE used_at < ? LIMIT {_CHUNK}"
    while db.query(unused, (cutoff,)):
        with Ledger(db, wakes=False):
            db.execute(f"DELETE FROM last_runs WHERE target IN ({unused})", (cutoff,))
        yield


def _forget_old_news(db: Database, cutoff: float) -> None:
    """Alerts wait for a channel that no runner has any more, in case it comes back."""
    unwanted = "at < ? AND {} NOT IN (SELECT name FROM channels)"
    for old in (
        f"FROM alerts WHERE {unwanted.format('channel')}",
        f"FROM faults WHERE {unwanted.format('name')} AND runner NOT IN (SELECT name FROM runners)",
        "FROM lost_runners WHERE found_at < ?",
    ):
        if db.query(f"SELECT 1 {old} LIMIT 1", (cutoff,)):
            with Ledger(db, wakes=False):
                db.execute(f"DELETE {old}", (cutoff,))
