"""`--max-failures`: once so many of a submission's jobs have failed, the rest are held."""

from collections import Counter
from collections.abc import Collection

from tuirunner.store.db.database import Database, marks
from tuirunner.store.jobs import placement
from tuirunner.store.jobs.ledger import CHUNK, Ledger
from tuirunner.store.query import rows
from tuirunner.store.query.rows import HELD_BY_FAILURES, JobRow

_HALTED = "SELECT id, failures FROM submissions WHERE failures >= max_failures"
_NOT_YET_HELD = "submission = ? AND stage IN ('queued', 'needs', 'backoff', 'scheduled') LIMIT ?"


def begin(ledger: Ledger, max_failures: int) -> int:
    submission = ledger.state.next_turn()
    ledger.write(
        "INSERT INTO submissions (id, max_failures, created_at) VALUES (?, ?, ?)",
        (submission, max_failures, ledger.now),
    )
    return submission


def halted(db: Database, submissions: Collection[int | None]) -> set[int]:
    """Those of these submissions that have reached their limit of failures."""
    given = list(filter(None, set(submissions)))
    return set(db.column(f"{_HALTED} AND id IN ({marks(given)})", given) if given else ())


def uncount_failure(ledger: Ledger, submission: int) -> None:
    """Take back the failure of a job that is being retried."""
    ledger.write("UPDATE submissions SET failures = failures - 1 WHERE id = ?", (submission,))


def count_failures(ledger: Ledger, failed: list[JobRow]) -> None:
    for submission, failures in Counter(row.submission for row in failed if row.submission).items():
        ledger.write(
            "UPDATE submissions SET failures = failures + ? WHERE id = ?", (failures, submission)
        )
        ledger.due(0)


def without_halted(ledger: Ledger, jobs: list[JobRow]) -> list[JobRow]:
    """The jobs that may be claimed. A large submission is held a chunk at a time, and its other
    jobs must not start meanwhile."""
    if stopped := halted(ledger.db, [row.submission for row in jobs]):
        ledger.due(0)
    return [row for row in jobs if row.submission not in stopped]


def hold_halted(ledger: Ledger) -> bool:
    """Hold some of the jobs of halted submissions. True if more may remain."""
    for submission, failures in ledger.db.query(_HALTED):
        jobs = rows.select(ledger.db, _NOT_YET_HELD, (submission, CHUNK))
        message = f"held by --max-failures: {failures} of its submission failed"
        for row in jobs:
            placement.place(ledger, row, hold=HELD_BY_FAILURES, message=message)
        if len(jobs) == CHUNK:
            return True
    return False


def more_to_hold(ledger: Ledger, submission: int) -> None:
    """Have the runner hold the new jobs of a submission that was halted while it was loading."""
    if halted(ledger.db, [submission]):
        ledger.due(0)
