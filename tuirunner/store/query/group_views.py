"""Groups as people see them, and how long their work will take."""

from collections import defaultdict
from collections.abc import Sequence

from tuirunner.model.estimates import is_outrun, time_left
from tuirunner.model.states import STAGES, STATE_OF, STATES
from tuirunner.model.views import Group
from tuirunner.store.db.database import Database
from tuirunner.store.query import groups
from tuirunner.store.query.groups import GroupRow
from tuirunner.store.query.obstacles import Obstacles

_GROUP_OF_LAST_IN_LINE = """SELECT group_name FROM jobs WHERE project = ? AND stage = 'queued'
                            ORDER BY sort_key DESC, id DESC LIMIT 1"""


def describe(obstacles: Obstacles, found: Sequence[GroupRow]) -> list[Group]:
    started = defaultdict(list)
    if any(group.running for group in found):
        running = "SELECT group_name, started_at FROM jobs WHERE stage = 'running'"
        for name, started_at in obstacles.db.query(running):
            started[name].append(obstacles.now - started_at)
    blocked = obstacles.blocked_in([group.name for group in found if group.queued])
    return [_describe(group, blocked[group.name], started[group.name]) for group in found]


def _describe(group: GroupRow, blocked: int, ages: list[float]) -> Group:
    counts = dict.fromkeys(STATES, 0)
    for stage in STAGES:
        counts[STATE_OF[stage]] += getattr(group, stage)
    counts["queued"] -= blocked
    counts["blocked"] += blocked
    return Group(
        name=group.name,
        project=group.project,
        counts=counts,
        limit=group.max_running,
        max_failures=group.max_failures,
        halted=group.is_halted,
        mean_run=group.mean_run,
        time_left=time_left(group.mean_run, ages, group.to_start),
        first_job=group.first_job,
        loading=bool(group.is_loading),
        cut_short=bool(group.is_cut_short),
    )


def mean_runs(db: Database) -> dict[str, float]:
    """For each project with running jobs, how long jobs like those and like the last in its line
    take, if that is known of all.

    A job in a group is like the others of its group. One with no group is like those of its
    project that have no group either, and have ended since it was submitted.
    """
    names: defaultdict[str, set[str]] = defaultdict(set)
    kinds: defaultdict[str, list[tuple[float | None, int]]] = defaultdict(list)  # mean and weight
    youngest: dict[tuple[str, str], float] = {}
    now = db.now()

    def add(project: str, name: str, mean: float | None, jobs: int) -> None:
        is_known = not is_outrun(mean, youngest.get((project, name), 0))
        kinds[project].append((mean if is_known else None, jobs))

    for project, name, since, started_at, count in db.query(
        """SELECT project || '', group_name || '', max(submitted_at), max(started_at), count(*)
           FROM jobs WHERE stage = 'running' GROUP BY 1, 2"""
    ):
        youngest[project, name] = now - started_at
        names[project].add(name)
        if not name:
            add(project, name, _mean_of_latest(db, project, since), count)
    for project, theirs in names.items():
        theirs.update(db.column(_GROUP_OF_LAST_IN_LINE, (project,)))
        for group in groups.by_names(db, theirs - {""}):
            add(project, group.name, group.mean_run, group.running + group.to_start)
    return {
        project: sum((mean or 0) * jobs for mean, jobs in known) / sum(jobs for _, jobs in known)
        for project, known in kinds.items()
        if all(mean and jobs for mean, jobs in known)
    }


def _mean_of_latest(db: Database, project: str, since: float) -> float | None:
    mean: float | None = db.value(
        """SELECT avg(finished_at - started_at) FROM (
               SELECT started_at, finished_at, group_name FROM jobs
               WHERE project = ? AND stage = 'succeeded' AND sort_key <= ?
               ORDER BY sort_key LIMIT 20
           ) AS latest WHERE length(group_name) = 0""",
        (project, -since),
    )
    return mean
