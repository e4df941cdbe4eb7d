"""Views of the whole queue."""

from collections.abc import Mapping

from tuirunner.model.ids import Ids
from tuirunner.model.spec import JobSpec
from tuirunner.model.states import FINAL, STAGES, STATE_OF, STATES, Stage, State
from tuirunner.model.views import Attempt, Event, Key, Project, Status
from tuirunner.store import describing, rows, runners
from tuirunner.store.database import Database, marks
from tuirunner.store.obstacles import Obstacles

_HISTORY_SEARCHED = 2000
_KEYS_SHOWN = 1000


def by_state(tally: Mapping[tuple[Stage, State], int]) -> dict[State, int]:
    counts = dict.fromkeys(STATES, 0)
    for (_, state), count in tally.items():
        counts[state] += count
    return counts


def status(obstacles: Obstacles) -> Status:
    db = obstacles.db
    projects = []
    for name, paused, attempts, total_run, *stages in db.query(
        f"SELECT name, paused, attempts, total_run, {', '.join(STAGES)} FROM projects ORDER BY name"
    ):
        running, queued, needs, held, backoff, scheduled, failed, cancelled, succeeded = stages
        blocked = obstacles.blocked(name, queued) if queued else 0
        counts: dict[State, int] = {
            "scheduled": backoff + scheduled,
            "queued": queued - blocked,
            "blocked": blocked + needs + held,
            "running": running,
            "succeeded": succeeded,
            "failed": failed,
            "cancelled": cancelled,
        }
        limit, mean_run = obstacles.project_limit(name), total_run / attempts if attempts else None
        projects.append(
            Project(name, limit, bool(paused) or obstacles.all_paused, counts, mean_run)
        )
    return Status(
        now=obstacles.now,
        runners=runners.with_running(db, obstacles.runners),
        max_workers=obstacles.max_workers,
        max_per_project=obstacles.limits.value("max_per_project"),
        paused=obstacles.all_paused,
        projects=projects,
        counts={state: sum(project.counts[state] for project in projects) for state in STATES},
    )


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
    for event in db.query(
        """SELECT jobs FROM (SELECT * FROM events ORDER BY id DESC LIMIT ?) AS latest
           WHERE stage = 'backoff' AND at >= ?""",
        (limit, since),
    ):
        recent.update(Ids.from_text(event[0]))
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
        for attempt in describing.ended_attempts(
            db, f"a.job IN ({marks(ids)}) AND a.finished_at >= ?", (*ids, since)
        )
    ]
    ended.sort(key=lambda attempt: attempt.finished_at or 0)
    return ended[-limit:] + [describing.running_attempt(row) for row in running]


def history(db: Database, limit: int) -> list[JobSpec]:
    latest: dict[tuple[str, str], JobSpec] = {}
    for row in rows.select(db, "1 = 1 ORDER BY id DESC LIMIT ?", (_HISTORY_SEARCHED,)):
        if len(latest) < limit and not row.schedule and (row.command, row.args) not in latest:
            latest[row.command, row.args] = rows.spec_of(row)
    return list(latest.values())


def events(db: Database, after: int, limit: int) -> list[Event]:
    return [
        Event(cursor, at, Ids.from_text(jobs), STATE_OF[stage], cause or None)
        for cursor, at, jobs, stage, cause in db.query(
            """SELECT id, at, jobs, stage, cause FROM events WHERE id > ? AND stage <> 'discarded'
               ORDER BY id LIMIT ?""",
            (after, limit),
        )
    ]


def discarded(db: Database, ids: Ids, after: int) -> int:
    found = db.column("SELECT jobs FROM events WHERE id > ? AND stage = 'discarded'", (after,))
    return sum(job_id in ids for jobs in found for job_id in Ids.from_text(jobs))


def event_cursor(db: Database) -> int:
    return int(db.value("SELECT last_event FROM state"))


def finished_attempts(db: Database) -> int:
    return int(db.value("SELECT sum(attempts) FROM projects") or 0)
