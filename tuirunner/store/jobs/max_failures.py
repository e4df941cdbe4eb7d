"""`--max-failures`: once so many of a group's jobs have failed, the rest are held."""

from collections import Counter
from collections.abc import Collection, Iterable

from tuirunner.store.db.database import Database
from tuirunner.store.jobs import placement
from tuirunner.store.jobs.ledger import CHUNK, Ledger
from tuirunner.store.query import groups, rows
from tuirunner.store.query.rows import HELD_BY_FAILURES, JobRow

_NOT_YET_HELD = "queued + needs + backoff + scheduled > 0"
_ITS_JOBS_NOT_YET_HELD = """group_name = ? AND group_name <> ''
    AND stage IN ('queued', 'needs', 'backoff', 'scheduled') LIMIT ?"""


def halted(db: Database, names: Collection[str]) -> set[str]:
    """Those of these groups that have reached their limit of failures."""
    return {group.name for group in groups.by_names(db, set(names) - {""}) if group.is_halted}


def count_failures(ledger: Ledger, failed: Iterable[JobRow], change: int = 1) -> None:
    """A `change` of -1 takes back the failures of jobs that are being retried."""
    counts = Counter(row.group_name for row in failed if row.group_name)
    for group in groups.by_names(ledger.db, counts) if counts else ():
        if group.max_failures:
            failures = max(0, group.failures + change * counts[group.name])
            ledger.write("UPDATE job_groups SET failures = ? WHERE id = ?", (failures, group.id))
            ledger.due(0)


def overrule(ledger: Ledger, jobs: Iterable[JobRow]) -> None:
    """A person who releases or retries a job of a halted group has seen its failures, so they are
    counted afresh. Its other jobs stay held."""
    for name in halted(ledger.db, [row.group_name for row in jobs]):
        ledger.write("UPDATE job_groups SET failures = 0 WHERE name = ?", (name,))


def hold_halted(ledger: Ledger) -> bool:
    """Hold some of the jobs of halted groups. True if more may remain."""
    ledger.group_counts.write(ledger.db)
    for group in groups.select(ledger.db, f"failures >= max_failures AND {_NOT_YET_HELD}"):
        jobs = rows.select(ledger.db, _ITS_JOBS_NOT_YET_HELD, (group.name, CHUNK))
        message = f"held by --max-failures: {group.failures} of its group failed"
        ledger.withdraw_below()
        for row in ledger.unstarted(jobs):
            placement.place(ledger, row, hold=HELD_BY_FAILURES, message=message)
        if len(jobs) == CHUNK:
            return True
    return False


def hold_all_halted(db: Database) -> None:
    """A runner does it in chunks. It must be complete before a halt is overruled."""
    more = bool(groups.select(db, f"failures >= max_failures AND {_NOT_YET_HELD} LIMIT 1"))
    while more:
        with Ledger(db) as ledger:
            more = hold_halted(ledger)
