"""Views of the whole queue."""

from collections.abc import Iterator, Sequence

from tuirunner.model.health import Record
from tuirunner.model.ids import Ids
from tuirunner.model.spec import JobSpec
from tuirunner.model.states import FINAL, STATE_OF, STATES
from tuirunner.model.views import Attempt, Event, Key, Project, Schedule, Status, Subject
from tuirunner.present.health import why_unwell
from tuirunner.store.db.database import Database, marks
from tuirunner.store.query import group_views, health, job_views, rows, runners
from tuirunner.store.query.counts import KeptCounts
from tuirunner.store.query.obstacles import Obstacles

_COMMANDS_SEARCHED = 2000
_KEYS_SHOWN = 1000
_SUBJECTS = "SELECT id, nullif(name, ''), project, schedule FROM jobs"
_TIME_TO_FIRE = 1.0  # seconds that a runner is given before a schedule counts as overdue


def status(obstacles: Obstacles) -> Status:
    mean_runs = group_views.mean_runs(obstacles.db)
    projects = [
        Project(
            name,
            obstacles.project_limit(name),
            bool(row["paused"]) or obstacles.all_paused,
            counts,
            row["total_run"] / row["attempts"] if row["attempts"] else None,
            mean_runs.get(name),
        )
        for name, counts, row in KeptCounts(obstacles).by_project("paused", "attempts", "total_run")
    ]
    return Status(
        now=obstacles.now,
        runners=runners.with_running(obstacles.db, obstacles.runners),
        max_workers=obstacles.max_workers,
        max_per_project=obstacles.limits.value("max_per_project"),
        paused=obstacles.all_paused,
        projects=projects,
        counts={state: sum(project.counts[state] for project in projects) for state in STATES},
        concerns=health.concerns(obstacles.db, obstacles.now, obstacles.runners),
        migrated_to=rows.migrated_to(obstacles.db) if obstacles.all_paused else None,
    )


def schedules(obstacles: Obstacles, names: Sequence[str] = ()) -> list[Schedule]:
    from tuirunner.store.query.schedules import select_schedules

    db, found = obstacles.db, []
    names = [*map(rows.storable, names)]
    where = f"WHERE name IN ({marks(names)})" if names else ""
    records = health.records(db, where, *names)
    for stored in select_schedules(db, f"{where} ORDER BY name", *names):
        last = rows.select(db, "schedule = ? ORDER BY fired_for DESC LIMIT 1", (stored.name,))
        last_job = job_views.describe(obstacles, last[0]) if last else None
        paused = bool(stored.paused)
        overdue = not paused and stored.next_due < obstacles.now - _TIME_TO_FIRE
        ended = stored.has_ended(obstacles.now)
        record, now = records.get(stored.name, Record(stored.name)), obstacles.now
        found.append(
            Schedule(
                spec=stored.spec,
                source=stored.source,
                paused=paused,
                next_due=stored.next_due,
                overdue=overdue,
                last_job=last_job,
                ended=ended,
                health=record.health(now),
                trouble=why_unwell(record, now),
                last_success_at=record.last_success_at,
                active=record.active_since is not None,
            )
        )
    return found


def keys(obstacles: Obstacles) -> list[Key]:
    db = obstacles.db
    running = dict(db.query("SELECT name, running FROM keys"))
    waiting = dict(
        db.query(
            "SELECT key, sum(size) FROM lanes WHERE key <> '' GROUP BY key ORDER BY key LIMIT ?",
            (_KEYS_SHOWN,),
        )
    )
    limited = (name for scope, name in obstacles.limits if scope == "key_limits")
    return [
        Key(name, obstacles.limits.key(name), running.get(name, 0), int(waiting.get(name, 0)))
        for name in sorted({*running, *waiting, *limited})
    ]


def timeline(db: Database, seconds: float, limit: int) -> list[Attempt]:
    since = db.now() - seconds
    running = rows.select(db, "stage = 'running'")
    recent = {row.id for row in running}
    # A job that waits to be retried has an attempt to show too.
    for jobs in db.column(
        """SELECT jobs FROM (SELECT * FROM events ORDER BY id DESC LIMIT ?) AS latest
           WHERE stage = 'backoff' AND at >= ?""",
        (limit, since),
    ):
        recent.update(Ids.from_text(jobs))
    for stage in FINAL:
        recent.update(
            db.column(
                "SELECT id FROM jobs WHERE stage = ? AND sort_key <= ? ORDER BY sort_key LIMIT ?",
                (stage, -since, limit),
            )
        )
    ended = [
        attempt
        for ids in Ids(recent).chunks(1000)
        for attempt in job_views.ended_attempts(
            db, f"a.job IN ({marks(ids)}) AND a.finished_at >= ?", (*ids, since)
        )
    ]
    ended.sort(key=lambda attempt: attempt.finished_at or 0)
    return ended[-limit:] + [job_views.running_attempt(row) for row in running]


def recent_commands(db: Database, limit: int) -> list[JobSpec]:
    latest: dict[tuple[str, str], JobSpec] = {}
    for row in rows.select(db, "1 = 1 ORDER BY id DESC LIMIT ?", (_COMMANDS_SEARCHED,)):
        is_typed = not (row.schedule or rows.options_of(row.options).call)
        if len(latest) < limit and is_typed and (row.command, row.args) not in latest:
            latest[row.command, row.args] = rows.spec_of(row)
    return list(latest.values())


def events(db: Database, after: int, limit: int) -> list[Event]:
    return [
        Event(cursor, at, Ids.from_text(jobs), STATE_OF[stage], cause or None, runner or None)
        for cursor, at, jobs, stage, cause, runner in db.query(
            """SELECT id, at, jobs, stage, cause, runner FROM events
               WHERE id > ? AND stage <> 'discarded' ORDER BY id LIMIT ?""",
            (after, limit),
        )
    ]


def subjects(db: Database, ids: Ids) -> Iterator[Subject]:
    for chunk in ids.chunks(rows.MOST_LISTED):
        query = (
            f"SELECT id, nullif(name, ''), project, schedule FROM jobs WHERE id IN ({marks(chunk)})"
        )
        found = {subject.id: subject for subject in map(Subject._make, db.query(query, chunk))}
        yield from (found.get(job_id, Subject(job_id)) for job_id in chunk)


def discarded(db: Database, ids: Ids, after: int) -> int:
    found = db.column("SELECT jobs FROM events WHERE id > ? AND stage = 'discarded'", (after,))
    return sum(job_id in ids for jobs in found for job_id in Ids.from_text(jobs))


def event_cursor(db: Database) -> int:
    return int(db.value("SELECT last_event FROM state"))


def finished_attempts(db: Database) -> int:
    kept = "SELECT coalesce(sum(attempts), 0) FROM projects"
    return int(db.value(f"SELECT forgotten_attempts + ({kept}) FROM state"))
