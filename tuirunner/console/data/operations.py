"""Carrying out the operations of `model/operations.py`, and those that only the console has."""

from collections import defaultdict
from math import ceil, floor

from tuirunner.client.queue import Queue
from tuirunner.console.actions import LOWER, RAISE, RETRY_DOWNSTREAM
from tuirunner.console.data.activity import Progress
from tuirunner.console.data.context import Context
from tuirunner.model.ids import Ids
from tuirunner.model.operations import Operation
from tuirunner.model.selection import Selection
from tuirunner.model.views import Changed

LEVEL = 10  # the step of priority from low to normal, and from normal to high
CHUNK = 1000


def operate(operation: Operation, target: Selection, progress: Progress, queue: Queue) -> Changed:
    if operation in (RAISE, LOWER):
        return _step_priority(queue, target, progress, up=operation is RAISE)
    if operation is RETRY_DOWNSTREAM:
        return queue.retry(target, downstream=True, progress=progress.report)
    method = getattr(queue, operation.method or operation.name)
    changed: Changed = method(target, progress=progress.report)
    return changed


async def toggle_pause(data: Context, *projects: str) -> None:
    """Pause these projects, or resume them if each is paused. With none, pause the whole queue."""
    status = data.monitor.status
    paused = all(map(data.monitor.is_paused, projects)) if projects else status and status.paused
    change = Queue.resume if paused else Queue.pause
    await data.changes.make(lambda queue: change(queue, *projects))
    whom = ", ".join(projects) or "every project"
    data.activity.say(f"{'Resumed' if paused else 'Paused'} {whom}")


def _step_priority(queue: Queue, target: Selection, progress: Progress, *, up: bool) -> Changed:
    """Move each job from its own priority to the next level."""
    # Only a job that was chosen by its id needs a reason for being left alone.
    ids = queue.ids(target if target.ids else target._replace(states=RAISE.states))
    changed, done = Changed(Ids(), []), 0
    total = len(ids)
    for chunk in ids.chunks(CHUNK):
        by_level: defaultdict[int, list[int]] = defaultdict(list)
        for job in queue.jobs(chunk):
            levels = job.priority / LEVEL
            by_level[floor(levels) + 1 if up else ceil(levels) - 1].append(job.id)
        for level, same in by_level.items():
            part = queue.set_priority(same, level * LEVEL)
            changed.ids.extend(part.ids)
            changed.refusals.extend(part.refusals)
        done += len(chunk)
        progress.report(done, total)
    return changed
