"""Deleting what `keep` no longer covers. Dead letters stay until a person deals with them."""

from collections.abc import Iterator

from tuirunner.store import changing, dependencies, logs, rows, schedules
from tuirunner.store.database import Database
from tuirunner.store.ledger import Ledger

_STEP = 100
EVENTS_KEPT = 100_000
_OLDEST = """stage = ? AND sort_key > ? AND (sort_key, id) < (?, ?)
             ORDER BY sort_key DESC, id DESC LIMIT ?"""


def prune(db: Database) -> Iterator[None]:
    """One pass, which pauses at each `yield` with no transaction open."""
    cutoff = db.now() - db.settings.keep
    recurring = [stored.spec.job for stored in schedules.waiting_for_jobs(db)]
    for_schedules = {parent for job in recurring for parent in job.needs + job.after}
    for stage in ("succeeded", "cancelled"):
        after = (0.0, 0)
        while expired := rows.select(db, _OLDEST, (stage, -cutoff, *after, _STEP)):
            after = (expired[-1].sort_key, expired[-1].id)
            with Ledger(db, wakes=False) as ledger:
                # One may have been retried since it was read.
                same = set(expired).intersection(rows.by_ids(db, [row.id for row in expired]))
                linked = [row.id for row in same if row.needed or row.has_needs]
                wanted = dependencies.still_wanted(db, linked) | for_schedules
                doomed = [row for row in same if row.id not in wanted]
                if doomed:
                    changing.delete(ledger, doomed)
            logs.remove(db, doomed)
            yield
    yield from _trim_events(db)
    unused = """FROM submissions WHERE created_at < ?
                AND NOT EXISTS (SELECT 1 FROM jobs WHERE submission = submissions.id)"""
    if db.query(f"SELECT 1 {unused} LIMIT 1", (cutoff,)):
        with Ledger(db, wakes=False):
            db.execute(f"DELETE {unused}", (cutoff,))


def _trim_events(db: Database) -> Iterator[None]:
    [(first, last)] = db.query("SELECT (SELECT min(id) FROM events), last_event FROM state")
    for start in range(first or last, last - EVENTS_KEPT, 2000):
        with Ledger(db, wakes=False):
            db.execute("DELETE FROM events WHERE id < ?", (min(start + 2000, last - EVENTS_KEPT),))
        yield
