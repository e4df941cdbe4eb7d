"""Where a job that is not running belongs, given all that it waits for."""

from collections.abc import Iterable
from typing import Any

from tuirunner.model.states import FINAL, UNFINISHED, WAITING, Cause, Stage
from tuirunner.store.db.database import Database, marks
from tuirunner.store.dispatch import limits
from tuirunner.store.jobs import dependencies
from tuirunner.store.jobs.ledger import STEP, Ledger
from tuirunner.store.query import rows
from tuirunner.store.query.rows import Row

NO_OUTCOME = {"cause": None, "message": None, "exit_code": None, "finished_at": None}
# Of the dependants that have had news, those worth reading. In a dense graph most still wait.
_MAY_MOVE = f"""AND CASE stage
    WHEN 'needs' THEN {dependencies.PENDING} <> coalesce(
        (SELECT max(status) FROM dependencies WHERE job = jobs.id AND status > 0), 0)
    WHEN 'cancelled' THEN cause = 'dependency'
    ELSE stage || '' NOT IN ('running', 'failed', 'succeeded') END"""


def cancelled(ledger: Ledger, cause: Cause, message: str | None) -> dict[str, Any]:
    return {"cause": cause, "message": message, "finished_at": ledger.now}


def resting_stage(ledger: Ledger, row: Row, *, gated: bool = False) -> tuple[Stage, dict[str, Any]]:
    """The stage, and the columns that explain it if it is final."""
    unmet = dependencies.worst_unmet(ledger.db, row.id) if row.has_needs and not gated else None
    if unmet and unmet.status == dependencies.BROKEN:
        message = f"needs job {unmet.parent}, which did not succeed"
        return "cancelled", cancelled(ledger, "dependency", message)
    if row.hold:
        return "held", {}
    if row.due_at is not None and row.due_at > ledger.now:
        return "backoff" if row.failures else "scheduled", {}
    if gated or unmet or (row.schedule and rows.run_in_the_way(ledger.db, row)):
        return "needs", {}
    is_arriving = row.stage in WAITING and row.stage != "queued"
    if (
        row.key
        and is_arriving
        and not (row.attempt or row.queued_at)
        and _skips_busy_key(ledger, row)
    ):
        return "cancelled", cancelled(ledger, "skipped", f"key {row.key} was in use")
    return "queued", {}


def _skips_busy_key(ledger: Ledger, row: Row) -> bool:
    if rows.options_of(row.options).on_conflict != "skip":
        return False
    limit = limits.in_force(ledger.db).key(row.key)
    holders = ledger.db.query(
        "SELECT 1 FROM jobs WHERE key = ? AND key <> '' AND stage IN ('queued', 'running') LIMIT ?",
        (row.key, limit),
    )
    return len(holders) >= limit


def place(ledger: Ledger, row: Row, **changes: Any) -> bool:
    """Apply the changes and move the job to where it now belongs. False if it stays as it is."""
    stage, outcome = resting_stage(ledger, row._replace(**changes) if changes else row)
    if (stage == row.stage and not changes) or (stage in FINAL and row.stage in FINAL):
        return False
    fresh = NO_OUTCOME if row.stage in FINAL else {}
    ledger.move(row, stage, **(fresh | _time_in_line(row) | changes | outcome))
    if row.schedule and stage != row.stage and stage in ("needs", "held"):
        # It may have stood in the way of another run of its schedule.
        dependencies.note_news(ledger.db, [(row.id, stage)])
        ledger.due(0)
    return True


def _time_in_line(row: Row) -> dict[str, Any]:
    """A job that is stored straight into the line has no `queued_at`. It gets one when it moves, so
    that `on_conflict = "skip"` judges it only once."""
    return {"queued_at": row.queued_at or row.submitted_at} if row.stage == "queued" else {}


def settle(ledger: Ledger) -> bool:
    """Place some of the jobs whose parents have ended or come back. True if more may remain."""
    budget = STEP
    while budget > 0:
        parents, ids = dependencies.tell_some(ledger.db, budget)
        if not parents:
            return False
        for row in rows.by_ids(ledger.db, ids, _MAY_MOVE):
            if row.stage in WAITING or not _is_replaced(ledger, row):
                place(ledger, row)
        pass_turns(ledger, rows.by_ids(ledger.db, list(parents), "AND schedule || '' <> ''"))
        # A round for one link of a chain costs about as much as ten jobs placed together.
        budget -= len(ids) + 10
    ledger.due(0)
    return True


def settle_all(db: Database) -> None:
    """A runner would too, but none may be live."""
    while db.query("SELECT 1 FROM untold LIMIT 1"):
        with Ledger(db) as ledger:
            settle(ledger)


def pass_turns(ledger: Ledger, jobs: Iterable[Row]) -> None:
    """Look again at the earliest unfinished run of each of these jobs' schedules."""
    earliest = f"""id = (SELECT min(id + 0) FROM jobs
                         WHERE schedule = ? AND stage IN ({marks(UNFINISHED)}))"""
    for schedule in {row.schedule for row in jobs if row.schedule}:
        for row in rows.select(ledger.db, earliest, (schedule, *UNFINISHED)):
            if row.stage == "needs":
                place(ledger, row)


def _is_replaced(ledger: Ledger, row: Row) -> bool:
    return bool(row.unique_key and rows.holder_of(ledger.db, row.unique_key))


def cancel(ledger: Ledger, row: Row, cause: Cause, message: str | None) -> None:
    """A waiting job is cancelled now; a running one's runner is asked to stop it."""
    message = message and rows.storable(message)
    if row.stage != "running":
        ledger.move(row, "cancelled", **_time_in_line(row), **cancelled(ledger, cause, message))
    elif row.cause is None:
        ledger.update(row, cause=cause, message=message)
        ledger.order()
