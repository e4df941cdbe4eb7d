"""Where a job that is not running belongs, given all that it waits for."""

from typing import Any

from tuirunner.model.spec import JobSpec
from tuirunner.model.states import FINAL, WAITING, Cause, Stage
from tuirunner.store import dependencies, limits, rows
from tuirunner.store.ledger import STEP, Ledger
from tuirunner.store.rows import Row

NO_OUTCOME = {"cause": None, "message": None, "exit_code": None, "finished_at": None}


def cancelled(ledger: Ledger, cause: Cause, message: str | None) -> dict[str, Any]:
    return {"cause": cause, "message": message, "finished_at": ledger.now}


def resting_stage(ledger: Ledger, row: Row) -> tuple[Stage, dict[str, Any]]:
    """The stage, and the columns that explain it if it is final."""
    unmet = dependencies.worst_unmet(ledger.db, row.id) if row.has_needs else None
    if unmet and unmet.status == dependencies.BROKEN:
        message = f"needs job {unmet.parent}, which did not succeed"
        return "cancelled", cancelled(ledger, "dependency", message)
    if row.hold:
        return "held", {}
    if row.due_at is not None and row.due_at > ledger.now:
        return "backoff" if row.failures else "scheduled", {}
    if unmet or (row.has_needs and _waits_for_earlier_run(ledger, row)):
        return "needs", {}
    is_arriving = row.stage in WAITING and row.stage != "queued" and not row.attempt
    if row.key and is_arriving and _skips_busy_key(ledger, row):
        return "cancelled", cancelled(ledger, "skipped", f"key {row.key} was in use")
    return "queued", {}


def _waits_for_earlier_run(ledger: Ledger, row: Row) -> bool:
    """The run of its schedule that it waited for may be cancelled while an earlier one goes on."""
    if earlier := row.schedule and rows.unfinished_run(ledger.db, row.schedule, before=row.id):
        dependencies.link(ledger.db, row.id, JobSpec("", after=(earlier,)))
    return bool(earlier)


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
    ledger.move(row, stage, **(fresh | changes | outcome))
    return True


def settle(ledger: Ledger) -> bool:
    """Place some of the jobs whose parents have ended or come back. True if more may remain."""
    budget = STEP
    while budget > 0:
        if (ids := dependencies.tell_some(ledger.db, budget)) is None:
            return False
        for row in rows.by_ids(ledger.db, ids):
            if row.stage in WAITING or _may_come_back(ledger, row):
                place(ledger, row)
        # A round for one link of a chain costs about as much as ten jobs placed together.
        budget -= len(ids) + 10
    ledger.due(0)
    return True


def _may_come_back(ledger: Ledger, row: Row) -> bool:
    if (row.stage, row.cause) != ("cancelled", "dependency"):
        return False
    return not (row.unique_key and rows.holder_of(ledger.db, row.unique_key))


def cancel(ledger: Ledger, row: Row, cause: Cause, message: str | None) -> None:
    """A waiting job is cancelled now; a running one's runner is asked to stop it."""
    message = message and rows.storable(message)
    if row.stage != "running":
        ledger.move(row, "cancelled", **cancelled(ledger, cause, message))
    elif row.cause is None:
        ledger.update(row, cause=cause, message=message)
        ledger.order()
