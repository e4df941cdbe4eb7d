"""Why a job waits, how it ended and why an operation left it alone, in words.

Nothing reads these words back. A front end that needs a shorter form gets it from here.
"""

import time
from typing import TYPE_CHECKING

from tuirunner.model.calls import to_json
from tuirunner.model.eligibility import Obstacle
from tuirunner.model.groups import MARK, job_or_group
from tuirunner.model.states import Cause
from tuirunner.model.units import format_duration, format_size
from tuirunner.model.views import Job, Refusal

if TYPE_CHECKING:
    from tuirunner.model.operations import Operation

UP_TO_DATE = "up to date"
CHECKING_FILES = "checking its files"

_LONGEST_RESULT = 200
_ENDINGS = {
    "user": "cancelled",
    "drain": "stopped by a drain",
    "dependency": "",
    "skipped": "skipped",
    "superseded": "superseded",
    "timeout": "timed out",
    "memory": "out of memory",
    "spawn": "could not start",
}
_OBSTACLES = {
    "held": "held",
    "edited": "held while it is edited",
    "scheduled": "due",
    "backoff": "retry {0.used} of {0.limit}",
    "other_run": "waits for job {0.job}, another run of its schedule",
    "all_paused": "everything is paused",
    "no_runner": "no live runner takes {0.name}",
    "project_paused": "project paused",
    "project_limit": "project limit {0.used}/{0.limit}",
    "key": "key {0.name} {0.used}/{0.limit}",
    "group_limit": "group limit {0.used}/{0.limit}",
    "reserved": "would delay job {0.job}, which is next",
    "low_memory": "memory is low on {0.name}",
    "no_runner_taking": "no runner is taking jobs",
    "all_workers_busy": "every worker is busy ({0.used}/{0.limit})",
    "its_workers_busy": "waits for a free worker on a runner that takes it",
}
_REFUSALS = {
    "top_priority": "cannot go ahead of {}, which has the highest priority that there is",
    "edited": "is being edited by {}, and goes on when that ends",
    "invalid": "cannot be given that: {}",
    "needs_failed": "needs {}, which did not succeed: retry that one",
    "needs_discarded": (
        "needs {}, which did not succeed and was discarded: edit it to take that need away"
    ),
    "needs_cut_short": "needs {}, whose submission was cut short: edit it to take that need away",
    "unique": "has the same `unique` value as {}",
}


def why_waiting(obstacle: Obstacle | None, note: str | None, now: float) -> str:
    if obstacle is None or (obstacle.kind == "held" and note):
        return note or ""
    if obstacle.kind == "needs":
        if obstacle.job is None:
            group = obstacle.name
            return f"needs {MARK}{group}" if group else "what it needs has just changed"
        return f"needs {obstacle.job}" + (f" ({obstacle.name})" if obstacle.name else "")
    if obstacle.kind in ("too_big", "resources"):
        return why_short(obstacle)
    if obstacle.kind in ("scheduled", "backoff"):
        left = obstacle.at - now
        return _due(obstacle, now) + (f", in {format_duration(round(left))}" if left >= 1 else "")
    words = _OBSTACLES[obstacle.kind].format(obstacle)
    return f"{words} with {' and '.join(obstacle.labels)}" if obstacle.labels else words


def why_short(obstacle: Obstacle) -> str:
    name, free = obstacle.name, obstacle.free
    needs = f"needs {amount_of(name, obstacle.needs)}"
    there_is = format_size(free) if name == "memory" else f"{round(free, 2):g}"
    if obstacle.kind == "too_big":
        return f"{needs}; no live runner has {f'more than {there_is}' if free else 'any'}"
    there_is = there_is.removesuffix(needs[-3:]) if name == "memory" else there_is
    if obstacle.foreign_gpus:
        there_is += f" free; another program has GPU {', '.join(obstacle.foreign_gpus)}"
    else:
        there_is += " free"
    return f"{needs}, {there_is}" + "; next in line" * obstacle.is_next


def amount_of(resource: str, amount: float) -> str:
    """Such as "12 GB", "2 GPUs" or "1 licence"."""
    if resource == "memory":
        return format_size(amount)
    if resource in ("cpus", "gpus"):
        resource = resource[:3].upper() + "s" * (amount > 1)
    return f"{round(amount, 2):g} {resource}"


def _due(obstacle: Obstacle, now: float) -> str:
    due, today = time.localtime(obstacle.at), time.localtime(now)
    is_today = (due.tm_year, due.tm_yday) == (today.tm_year, today.tm_yday)
    clock = time.strftime("%H:%M:%S" if is_today else "%Y-%m-%d %H:%M", due)
    return f"{_OBSTACLES[obstacle.kind].format(obstacle)} at {clock}"


def why_running(note: str | None, *, stopping: bool, frozen: bool) -> str:
    return "stopping" if stopping else "frozen" if frozen else note or ""


def why_ended(cause: Cause | None, message: str | None, exit_code: int | None) -> str:
    exited = cause == "exit" and exit_code is not None  # a call that raised has no code
    ending = f"exit {exit_code}" if exited else _ENDINGS.get(cause or "")
    joint = " " if cause in ("superseded", "timeout") else ": "
    return joint.join(filter(None, (ending, message)))


def why_beside_state(job: Job) -> str:
    """`job.why` for a place that shows the state already, so without the word "cancelled"."""
    return job.message or "" if job.cause == "user" else job.why


def returned(job: Job) -> str:
    """The start of what a call returned, for a list. Not yet safe to show."""
    if not job.spec.call or job.result is None:
        return ""
    text = to_json(job.result)
    return f"returned {text[:_LONGEST_RESULT]}{'...' if len(text) > _LONGEST_RESULT else ''}"


def state_and_why(job: Job) -> str:
    return f"{job.state}: {why}" if (why := why_beside_state(job)) else job.state


def why_beside_countdown(job: Job) -> str:
    """`job.why` for a place that counts down by itself, so without the time that is left."""
    if job.obstacle and job.state == "scheduled":
        return _due(job.obstacle, time.time())
    return job.why


def why_refused(operation: "Operation", refusal: Refusal) -> str:
    if refusal.kind == "state":
        return f"job {refusal.job_id} {operation.refusal(refusal)}"
    return f"job {refusal.job_id} {_REFUSALS[refusal.kind].format(job_or_group(refusal.other))}"
