"""Rows as the jobs and attempts that people see."""

import time
from collections.abc import Sequence

from tuirunner.model.spec import JobSpec
from tuirunner.model.states import FINAL, STATE_OF, Reason, final_state
from tuirunner.model.units import format_duration
from tuirunner.model.views import MAX_PLACE, UNREAD, Attempt, Details, Job
from tuirunner.store.db.database import Database
from tuirunner.store.jobs import dependencies
from tuirunner.store.query import rows, runners
from tuirunner.store.query.obstacles import Obstacles
from tuirunner.store.query.rows import HELD_BY_EDITOR, Row

_RELATIVES_SHOWN = 20
_ENDINGS = {
    "user": "cancelled",
    "drain": "stopped by a drain",
    "dependency": "",
    "skipped": "skipped",
    "superseded": "superseded",
    "timeout": "timed out",
    "spawn": "could not start",
}
_ATTEMPTS = """
    SELECT job, number, project, a.runner, a.slot, a.started_at, a.cause, a.message, a.exit_code,
           a.finished_at, cpu_time, peak_memory, last_line
    FROM attempts a JOIN jobs ON jobs.id = a.job WHERE"""


def describe(obstacles: Obstacles, row: Row) -> Job:
    reason, why = _explain(obstacles, row)
    final = row.stage in FINAL
    begun = final or row.stage == "running"
    spec = rows.spec_of(row)
    return Job(
        id=row.id,
        spec=spec._replace(needs=UNREAD, after=UNREAD) if row.has_needs else spec,
        state="blocked" if reason else STATE_OF[row.stage],
        reason=reason,
        why=why,
        cause=row.cause if final else None,
        message=row.message if final else None,
        exit_code=row.exit_code,
        attempt=row.attempt,
        runner=row.runner if begun else None,
        slot=row.slot if begun else None,
        submitted_at=row.submitted_at,
        due_at=row.due_at if row.stage == "backoff" else row.fired_for or row.due_at,
        started_at=row.started_at if begun else None,
        finished_at=row.finished_at,
        stopping=row.stage == "running" and row.cause is not None,
        frozen=bool(row.frozen),
        schedule=row.schedule,
        stage=row.stage,
    )


def describe_ids(obstacles: Obstacles, ids: Sequence[int]) -> list[Job]:
    return [describe(obstacles, row) for row in rows.by_ids(obstacles.db, ids)]


def specs(db: Database, ids: Sequence[int]) -> list[tuple[int, JobSpec]]:
    with db.snapshot():
        return [(row.id, whole_spec(db, row)) for row in rows.by_ids(db, ids)]


def whole_spec(db: Database, row: Row) -> JobSpec:
    spec = rows.spec_of(row)
    return dependencies.with_parents(db, row.id, spec) if row.has_needs else spec


def _explain(obstacles: Obstacles, row: Row) -> tuple[Reason | None, str]:
    match row.stage:
        case "queued":
            return obstacles.before(row) or (None, row.message or "")
        case "held":
            return (
                "held",
                "held while it is edited" if row.hold == HELD_BY_EDITOR else row.message or "held",
            )
        case "needs":
            return "needs", _needs(obstacles.db, row)
        case "scheduled":
            return None, f"due {_moment(row.sort_key, obstacles.now)}"
        case "backoff":
            retries = rows.options_of(row.options).retries
            return None, f"retry {row.failures} of {retries} {_moment(row.sort_key, obstacles.now)}"
        case "running":
            return None, "stopping" if row.cause else "frozen" if row.frozen else row.message or ""
    if row.cause == "exit":
        return None, ": ".join(filter(None, (f"exit {row.exit_code}", row.message)))
    ending = _ENDINGS.get(row.cause or "")
    joint = " " if row.cause in ("superseded", "timeout") else ": "
    return None, joint.join(filter(None, (ending, row.message)))


def _needs(db: Database, row: Row) -> str:
    unmet = dependencies.worst_unmet(db, row.id)
    if unmet is None and (other := rows.run_in_the_way(db, row)):
        return f"waits for job {other}, another run of its schedule"
    if unmet is None or dependencies.is_gate(unmet.parent):
        return "what it needs has just changed"
    name = db.value("SELECT name FROM jobs WHERE id = ?", (unmet.parent,))
    return f"needs {unmet.parent}" + (f" ({name})" if name else "")


def _moment(at: float, now: float) -> str:
    local = time.localtime(at)
    today = local[:3] == time.localtime(now)[:3]
    clock = time.strftime("%H:%M:%S" if today else "%Y-%m-%d %H:%M", local)
    return f"at {clock}" + (f", in {format_duration(round(at - now))}" if at - now >= 1 else "")


def running_attempt(row: Row) -> Attempt:
    runner, slot = row.runner or "", row.slot or 0
    return Attempt(row.id, row.attempt, row.project, runner, slot, row.sort_key)


def ended_attempts(db: Database, where: str, params: Sequence[object]) -> list[Attempt]:
    return [
        Attempt(job, number, project, runner, slot, started_at, final_state(cause), cause, *rest)
        for job, number, project, runner, slot, started_at, cause, *rest in db.query(
            f"{_ATTEMPTS} {where}", params
        )
    ]


def details(obstacles: Obstacles, job_id: int) -> Details:
    db = obstacles.db
    row = rows.one(db, job_id)
    job = describe(obstacles, row)
    attempts = ended_attempts(db, "a.job = ? ORDER BY number", (job_id,))
    if row.stage == "running":
        attempts.append(running_attempt(row))
    if job.state == "queued" and not job.why:
        job = job._replace(why=_busy_workers(obstacles))
    spec = whole_spec(db, row)
    parents = [int(parent) for parent in (*spec.needs, *spec.after)[:_RELATIVES_SHOWN]]
    dependants = db.column(
        """SELECT job FROM dependencies WHERE parent = ?
           AND EXISTS (SELECT 1 FROM jobs WHERE id = dependencies.job) ORDER BY job LIMIT ?""",
        (job_id, _RELATIVES_SHOWN),
    )
    return Details(
        job._replace(spec=spec),
        attempts,
        describe_ids(obstacles, parents),
        describe_ids(obstacles, dependants),
        _place(db, row) if row.stage == "queued" else None,
    )


def _busy_workers(obstacles: Obstacles) -> str:
    """Nothing but the lack of a worker keeps a queued job from starting."""
    live = runners.with_running(obstacles.db, obstacles.runners)
    taking = [runner for runner in live if runner.state == "running"]
    if not taking:
        return "no runner is taking jobs"
    busy, workers = sum(each.running for each in taking), sum(each.max_workers for each in taking)
    if all(runner.running >= runner.max_workers for runner in taking):
        return f"every worker is busy ({busy}/{workers})"
    return "waits for a free worker on a runner that takes it" if len(taking) > 1 else ""


def _place(db: Database, row: Row) -> int:
    line = "SELECT 1 FROM jobs WHERE project = ? AND stage = 'queued'"
    ahead: int = db.value(
        f"""SELECT count(*) FROM (
                {line} AND sort_key < ? UNION ALL {line} AND sort_key = ? AND id < ? LIMIT ?
            ) AS ahead""",
        (row.project, row.sort_key, row.project, row.sort_key, row.id, MAX_PLACE - 1),
    )
    return ahead + 1
