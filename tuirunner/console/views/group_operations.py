"""What the keys for jobs mean on a group's row."""

from tuirunner.console.actions import JOB_OPERATIONS, LOWER, RAISE, UNDO
from tuirunner.model.groups import MARK
from tuirunner.model.operations import Operation
from tuirunner.model.outline import Fold
from tuirunner.model.selection import Selection
from tuirunner.model.states import Stage
from tuirunner.model.views import Job

# Another key undoes each of these, so they are done to a group with no question.
NEED_NO_QUESTION = {RAISE.name, LOWER.name, *UNDO, *(undo.name for undo in UNDO.values())}


def operation_on(name: str, fold: Fold, head: Job) -> Operation:
    """The operation with this name, or its opposite if the group has had it already."""
    operation, undo = JOB_OPERATIONS[name], UNDO.get(name)
    had_it = undo and undo.applies_to(head) and reach(undo, fold) == reach(operation, fold)
    held_behind_others = name == "hold" and 0 < reach(operation, fold) == fold.stages["held"]
    return undo if undo and (had_it or held_behind_others) else operation


def reach(operation: Operation, fold: Fold) -> int:
    """How many of the group's jobs it may apply to."""
    return sum(fold.stages[stage] for stage in _stages(operation))


def targets(operation: Operation, fold: Fold) -> Selection:
    """Those jobs, for a question to name."""
    states = operation._replace(stages=_stages(operation)).states
    return Selection(groups=(fold.group.name,), states=states)


def _stages(operation: Operation) -> tuple[Stage, ...]:
    """As on the command line, a retry of a group leaves out the jobs that succeeded."""
    is_retry = operation.starts_jobs and "succeeded" in operation.stages
    return ("failed", "cancelled") if is_retry else operation.stages


def objection_to(operation: Operation, fold: Fold) -> str | None:
    if reach(operation, fold):
        return None
    return f"{MARK}{fold.group.name} has no job to {operation.do}"
