"""`--max-failures`: once so many of a submission's jobs have failed, the rest are held."""

from collections import Counter

from tuirunner.store import placing, rows
from tuirunner.store.database import marks
from tuirunner.store.ledger import STEP, Ledger
from tuirunner.store.rows import Row

_HALTED = "SELECT id, failures FROM submissions WHERE failures >= max_failures"
_NOT_YET_HELD = "submission = ? AND stage IN ('queued', 'needs', 'backoff', 'scheduled') LIMIT ?"


def begin(ledger: Ledger, max_failures: int) -> int:
    submission = ledger.state.next_turn()
    ledger.write(
        "INSERT INTO submissions (id, max_failures, created_at) VALUES (?, ?, ?)",
        (submission, max_failures, ledger.now),
    )
    return submission


def count_failures(ledger: Ledger, failed: list[Row]) -> None:
    for submission, failures in Counter(row.submission for row in failed if row.submission).items():
        ledger.write(
            "UPDATE submissions SET failures = failures + ? WHERE id = ?", (failures, submission)
        )
        ledger.due(0)


def without_halted(ledger: Ledger, jobs: list[Row]) -> list[Row]:
    """Holding a large submission takes many steps; none of its jobs may start meanwhile."""
    submissions = list({row.submission for row in jobs if row.submission})
    if not submissions:
        return jobs
    halted = ledger.db.column(f"{_HALTED} AND id IN ({marks(submissions)})", submissions)
    if halted:
        ledger.due(0)
    return [row for row in jobs if row.submission not in halted]


def hold_halted(ledger: Ledger) -> bool:
    """Hold some of the jobs of halted submissions. True if more may remain."""
    for submission, failures in ledger.db.query(_HALTED):
        jobs = rows.select(ledger.db, _NOT_YET_HELD, (submission, STEP))
        message = f"held by --max-failures: {failures} of its submission failed"
        for row in jobs:
            placing.place(ledger, row, hold=1, message=message)
        if len(jobs) == STEP:
            return True
    return False


def more_to_hold(ledger: Ledger, submission: int) -> None:
    """A submission that is still loading may already have been halted."""
    if ledger.db.query(f"{_HALTED} AND id = ?", (submission,)):
        ledger.due(0)
