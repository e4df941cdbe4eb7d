"""Where a job that is not running belongs, given all that it waits for."""

from collections.abc import Iterable
from typing import Any

from tuirunner.model.eligibility import BROKEN, MET, PENDING, obstacle_to_start, stage_behind
from tuirunner.model.groups import is_group, job_or_group
from tuirunner.model.states import FINAL, UNFINISHED, WAITING, Cause, Stage
from tuirunner.store.db.database import marks
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import groups, rows
from tuirunner.store.query.rows import JobRow

NO_OUTCOME = {"cause": None, "message": None, "exit_code": None, "finished_at": None}


def cancelled(ledger: Ledger, cause: Cause, message: str | None) -> dict[str, Any]:
    return {"cause": cause, "message": message, "finished_at": ledger.now}


def resting_stage(
    ledger: Ledger, row: JobRow, *, behind_barrier: bool = False
) -> tuple[Stage, dict[str, Any]]:
    """The stage in which a job belongs now, and if that is `cancelled`, the columns that say
    why."""
    status, parent = (PENDING if behind_barrier else MET), 0
    if row.has_needs and not behind_barrier:
        status, parent = rows.worst_dependency(ledger.db, row.id)
    if status == BROKEN:
        is_cut_short = is_group(parent) and groups.of_parent(ledger.db, parent).is_cut_short
        why = "whose submission was cut short" if is_cut_short else "which did not succeed"
        message = f"needs {job_or_group(rows.reference(ledger.db, parent))}, {why}"
        return "cancelled", cancelled(ledger, "dependency", message)
    obstacle = obstacle_to_start(
        held=bool(row.hold),
        due_at=row.due_at,
        now=ledger.now,
        failures=row.failures,
        awaits_jobs=status == PENDING or bool(row.schedule and rows.run_in_the_way(ledger.db, row)),
    )
    if obstacle:
        return stage_behind(obstacle), {}
    is_arriving = row.stage in WAITING and row.stage != "queued"
    if (
        row.key
        and is_arriving
        and not (row.attempt or row.queued_at)
        and _skips_busy_key(ledger, row)
    ):
        return "cancelled", cancelled(ledger, "skipped", f"key {row.key} was in use")
    return "queued", {}


def _skips_busy_key(ledger: Ledger, row: JobRow) -> bool:
    if rows.options_of(row.options).on_conflict != "skip":
        return False

    from tuirunner.store.query import limits

    limit = limits.in_force(ledger.db).key(row.key)
    holders = ledger.db.query(
        "SELECT 1 FROM jobs WHERE key = ? AND key <> '' AND stage IN ('queued', 'running') LIMIT ?",
        (row.key, limit),
    )
    return len(holders) >= limit


def place(ledger: Ledger, row: JobRow, **changes: Any) -> bool:
    """Apply the changes and move the job to where it now belongs. False if it stays as it is."""
    stage, outcome = resting_stage(ledger, row._replace(**changes) if changes else row)
    if (stage == row.stage and not changes) or (stage in FINAL and row.stage in FINAL):
        return False
    fresh = NO_OUTCOME if row.stage in FINAL else {}
    ledger.move(row, stage, **(fresh | _time_in_line(row) | changes | outcome))
    if row.schedule and stage != row.stage and stage in ("needs", "held"):
        # Another run of its schedule may have been waiting only for this one.
        ledger.tell_dependants([(row.id, stage)])
        ledger.due(0)
    return True


def _time_in_line(row: JobRow) -> dict[str, Any]:
    """A job that was queued on arrival has no `queued_at`, to save space. It gets one when it first
    moves, which tells `on_conflict = "skip"` that the job has been judged already."""
    return {"queued_at": row.queued_at or row.submitted_at} if row.stage == "queued" else {}


def place_next_runs(ledger: Ledger, jobs: Iterable[JobRow]) -> None:
    """For each of these jobs' schedules, let its earliest unfinished run start if it now may."""
    earliest = f"""id = (SELECT min(id + 0) FROM jobs
                         WHERE schedule = ? AND stage IN ({marks(UNFINISHED)}))"""
    for schedule in {row.schedule for row in jobs if row.schedule}:
        for row in rows.select(ledger.db, earliest, (schedule, *UNFINISHED)):
            if row.stage == "needs":
                place(ledger, row)


def cancel(ledger: Ledger, row: JobRow, cause: Cause, message: str | None, **more: Any) -> None:
    """A waiting job is cancelled now; a running one's runner is asked to stop it."""
    message = message and rows.storable(message)
    if row.stage != "running":
        ledger.move(
            row, "cancelled", **_time_in_line(row), **cancelled(ledger, cause, message), **more
        )
    elif row.cause is None:
        ledger.update(row, cause=cause, message=message, **more)
        ledger.order()
