"""Rows as the jobs and attempts that people see."""

from collections.abc import Sequence

from tuirunner.model.eligibility import MET, REASONS, Obstacle, is_barrier
from tuirunner.model.groups import is_group
from tuirunner.model.spec import JobSpec
from tuirunner.model.states import FAIL_CAUSES, FINAL, STATE_OF, State
from tuirunner.model.views import MAX_PLACE, UNREAD, Attempt, Details, Job, Verdict
from tuirunner.present import reasons
from tuirunner.store.db.database import Database, literals
from tuirunner.store.query import groups, latest_attempts, rows, runners
from tuirunner.store.query.obstacles import Obstacles
from tuirunner.store.query.rows import HELD_BY_EDITOR, JobRow

_RELATIVES_SHOWN = 20
# The columns are `Attempt`'s fields in order. Its `state` is not stored, but follows from `cause`.
# For a join with few attempts, PostgreSQL may walk all the jobs that come before theirs.
_ATTEMPTS = f"""
    SELECT job, number, (SELECT project FROM jobs WHERE id = a.job), a.runner, a.slot, a.started_at,
           CASE WHEN a.cause IS NULL THEN 'succeeded'
                WHEN a.cause IN ({literals(FAIL_CAUSES)}) THEN 'failed' ELSE 'cancelled' END,
           a.cause, a.message, a.exit_code, a.finished_at, cpu_time, peak_memory, last_line
    FROM attempts a WHERE"""


def describe(obstacles: Obstacles, row: JobRow) -> Job:
    return _describe_all(obstacles, [row])[0]


def _describe_all(obstacles: Obstacles, found: Sequence[JobRow]) -> list[Job]:
    lines, results = latest_attempts.lines_and_results(obstacles.db, found)
    return [_describe(obstacles, row, lines.get(row.id), results.get(row.id)) for row in found]


def _describe(obstacles: Obstacles, row: JobRow, last_line: str | None, result: object) -> Job:
    final, obstacle = row.stage in FINAL, None
    if row.is_up_to_date:
        why = reasons.UP_TO_DATE
    elif final:
        why = reasons.why_ended(row.cause, row.message, row.exit_code)
    elif row.stage == "running":
        why = reasons.why_running(row.message, stopping=bool(row.cause), frozen=bool(row.frozen))
    else:
        obstacle = _obstacle(obstacles, row)
        why = reasons.why_waiting(obstacle, row.message, obstacles.now)
    begun = final or row.stage == "running"
    spec = rows.spec_of(row)
    return Job(
        id=row.id,
        spec=spec._replace(needs=UNREAD, after=UNREAD) if row.has_needs else spec,
        state=_state(row, obstacle),
        reason=REASONS.get(obstacle.kind) if obstacle else None,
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
        obstacle=obstacle,
        gpus=rows.cards_in(row.cards) if begun else (),
        note=None if final or row.cause else row.message,
        last_line=last_line,
        cancelled_by=row.cancelled_by if row.cause == "user" else None,
        result=result,
    )


def state_of(obstacles: Obstacles, row: JobRow) -> State:
    """Only a queued job's state depends on more than its stage."""
    return _state(row, obstacles.before(row) if row.stage == "queued" else None)


def _state(row: JobRow, obstacle: Obstacle | None) -> State:
    return "blocked" if obstacle and obstacle.kind in REASONS else STATE_OF[row.stage]


def describe_ids(obstacles: Obstacles, ids: Sequence[int]) -> list[Job]:
    return _describe_all(obstacles, rows.by_ids(obstacles.db, ids))


def specs(db: Database, ids: Sequence[int]) -> list[tuple[int, JobSpec]]:
    with db.snapshot():
        return [(row.id, whole_spec(db, row)) for row in rows.by_ids(db, ids)]


def whole_spec(db: Database, row: JobRow) -> JobSpec:
    spec = rows.spec_of(row)
    if group := row.group_name and groups.named(db, row.group_name):
        spec = spec._replace(group_limit=group.max_running)
    return rows.with_parents(db, row.id, spec) if row.has_needs else spec


def _obstacle(obstacles: Obstacles, row: JobRow) -> Obstacle | None:
    """A waiting job's stage says which kind of obstacle it has. This adds the particulars."""
    match row.stage:
        case "queued":
            obstacle = obstacles.before(row)
            if obstacle and obstacle.kind == "no_runner":
                return obstacle._replace(labels=rows.options_of(row.options).runs_on)
            return obstacle
        case "held":
            return Obstacle("edited" if row.hold == HELD_BY_EDITOR else "held")
        case "needs":
            return _awaited(obstacles.db, row)
        case "scheduled":
            return Obstacle("scheduled", at=row.sort_key)
        case "backoff":
            retries = rows.options_of(row.options).retries
            return Obstacle("backoff", row.failures, retries, at=row.sort_key)
    return None


def _awaited(db: Database, row: JobRow) -> Obstacle:
    status, parent = rows.worst_dependency(db, row.id)
    if status == MET and (other := rows.run_in_the_way(db, row)):
        return Obstacle("other_run", job=other)
    if status == MET or is_barrier(parent):
        return Obstacle("needs")
    if is_group(parent):
        return Obstacle("needs", name=groups.of_parent(db, parent).name)
    name = db.value("SELECT name FROM jobs WHERE id = ?", (parent,))
    return Obstacle("needs", job=parent, name=name or "")


def running_attempt(row: JobRow) -> Attempt:
    runner, slot = row.runner or "", row.slot or 0
    return Attempt(row.id, row.attempt, row.project, runner, slot, row.sort_key)


def ended_attempts(db: Database, where: str, params: Sequence[object]) -> list[Attempt]:
    return [*map(Attempt._make, db.query(f"{_ATTEMPTS} {where}", params))]


def details(obstacles: Obstacles, job_id: int) -> Details:
    db = obstacles.db
    row = rows.one(db, job_id)
    job = describe(obstacles, row)
    attempts = ended_attempts(db, "a.job = ? ORDER BY number", (job_id,))
    if row.stage == "running":
        attempts.append(running_attempt(row))
    if job.state == "queued" and not job.note:
        busy = _busy_workers(obstacles)
        job = job._replace(obstacle=busy, why=reasons.why_waiting(busy, None, obstacles.now))
    spec = whole_spec(db, row)
    parents = [p for p in (*spec.needs, *spec.after)[:_RELATIVES_SHOWN] if isinstance(p, int)]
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
        _verdict(db, row) if spec.has_files else Verdict(),
    )


def _verdict(db: Database, row: JobRow) -> Verdict:
    found = db.query(f"SELECT {', '.join(Verdict._fields)} FROM verdicts WHERE job = ?", (row.id,))
    return Verdict(*found[0]) if found else Verdict()


def _busy_workers(obstacles: Obstacles) -> Obstacle | None:
    """Why a job that may start has not started, as far as the runners' workers explain it."""
    live = runners.with_running(obstacles.db, obstacles.runners)
    taking = [runner for runner in live if runner.takes_work]
    if not taking:
        return Obstacle("no_runner_taking")
    busy, workers = sum(each.running for each in taking), sum(each.max_workers for each in taking)
    if all(runner.running >= runner.max_workers for runner in taking):
        return Obstacle("all_workers_busy", busy, workers)
    return Obstacle("its_workers_busy") if len(taking) > 1 else None


def _place(db: Database, row: JobRow) -> int:
    line = "SELECT 1 FROM jobs WHERE project = ? AND stage = 'queued'"
    ahead: int = db.value(
        f"""SELECT count(*) FROM (
                {line} AND sort_key < ? UNION ALL {line} AND sort_key = ? AND id < ? LIMIT ?
            ) AS ahead""",
        (row.project, row.sort_key, row.project, row.sort_key, row.id, MAX_PLACE - 1),
    )
    return ahead + 1
