"""May this job start? `obstacle_to_start` is the one statement of that rule.

The store asks it about a job's own facts whenever they change, and keeps the answer as the job's
stage. It asks about pauses, runners and limits on reading. The lanes are an index of the same
answers, from which `turns.py` chooses who goes next.
"""

from typing import Literal, NamedTuple

from tuirunner.model.groups import is_group
from tuirunner.model.states import FINAL, Reason, Stage

# The status of one dependency, as it is stored. A higher one is worse.
MET, PENDING, BROKEN = 0, 1, 2

Kind = Literal[
    "held",
    "edited",  # held only because an editor has it open
    "scheduled",
    "backoff",
    "needs",  # a `job` or a group's `name`, or with neither, what it needs has just changed
    "other_run",  # of its schedule
    "all_paused",
    "no_runner",
    "project_paused",
    "project_limit",
    "key",
    "group_limit",
    "too_big",  # for any live runner
    "resources",  # too little is free; `job` is the one for which the runner is reserved
    "reserved",  # there is room, but it would delay that `job`
    "low_memory",
    # A job that may start still waits for a worker. Only a job's details say so.
    "no_runner_taking",
    "all_workers_busy",
    "its_workers_busy",
]

# The kinds that make a job's state `blocked`, and the `reason` that each is reported as.
REASONS: dict[Kind, Reason] = {
    "held": "held",
    "edited": "held",
    "needs": "needs",
    "other_run": "needs",
    "all_paused": "paused",
    "no_runner": "no_runner",
    "project_paused": "paused",
    "project_limit": "project_limit",
    "key": "key",
    "group_limit": "group_limit",
    "too_big": "resources",
    "resources": "resources",
    "reserved": "resources",
    "low_memory": "resources",
}


class Obstacle(NamedTuple):
    """What a job waits for. `present/reasons.py` puts it into words."""

    kind: Kind
    used: int = 0  # the running jobs that fill a limit, or the failures before a backoff
    limit: int = 0  # that limit, or the job's `retries`
    at: float = 0  # when a scheduled job or a retry is due
    job: int | None = None  # the one that it waits for
    name: str = ""  # of that job, or of the key, group, project, resource or runner
    labels: tuple[str, ...] = ()  # that no runner of the project has
    needs: float = 0  # of the resource that is named
    free: float = 0  # of it, or all that there is for a job that is too big
    is_next: bool = False  # it holds a reservation
    foreign_gpus: tuple[str, ...] = ()  # that another program keeps from a job that needs cards


def obstacle_to_start(
    *,
    held: bool = False,
    due_at: float | None = None,
    now: float = 0,
    failures: int = 0,
    awaits_jobs: bool = False,
    all_paused: bool = False,
    has_runner: bool = True,
    project_paused: bool = False,
    project_running: int = 0,
    project_limit: int | None = None,
    key_running: int = 0,
    key_limit: int | None = None,
    key_superseding: bool = False,
    group_running: int = 0,
    group_limit: int | None = None,
    shortage: Obstacle | None = None,
) -> Obstacle | None:
    """The first thing that keeps a job from a free worker, or None if it may start.

    A fact that is left out stands in nobody's way.
    """
    if held:
        return Obstacle("held")
    if due_at is not None and due_at > now:
        return Obstacle("backoff" if failures else "scheduled", failures, at=due_at)
    if awaits_jobs:
        return Obstacle("needs")
    if all_paused:
        return Obstacle("all_paused")
    if not has_runner:
        return Obstacle("no_runner")
    if project_paused:
        return Obstacle("project_paused")
    if project_limit and project_running >= project_limit:
        return Obstacle("project_limit", project_running, project_limit)
    if key_limit and (key_running >= key_limit or key_superseding):
        return Obstacle("key", key_running, key_limit)
    if group_limit and group_running >= group_limit:
        return Obstacle("group_limit", group_running, group_limit)
    return shortage


def stage_behind(obstacle: Obstacle | None) -> Stage:
    """The stage of a waiting job. Pauses, runners and limits change no job's stage."""
    if obstacle and obstacle.kind in ("held", "scheduled", "backoff", "needs"):
        return obstacle.kind
    return "queued"


def status_of(parent_stage: Stage, strict: bool) -> int:
    """A dependency's status. It is `strict` for `needs`, whose parent must succeed."""
    if parent_stage not in FINAL:
        return PENDING
    return BROKEN if strict and parent_stage != "succeeded" else MET


def is_barrier(parent: int) -> bool:
    """Such a parent is no job, but stands for the end of the load that stores a graph."""
    return parent < 0 and not is_group(parent)
