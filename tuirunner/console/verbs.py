"""The changes that can be made to any number of jobs, and the words for each."""

from collections import defaultdict
from functools import partial
from math import ceil, floor
from typing import NamedTuple, Protocol

from tuirunner.client.queue import Queue
from tuirunner.console.changes import Progress
from tuirunner.model.ids import Ids
from tuirunner.model.selection import Selection
from tuirunner.model.views import Changed

LEVEL = 10  # of priority: from low to normal to high
CHUNK = 1000


class Operation(Protocol):
    def __call__(self, queue: Queue, target: Selection, /, *, progress: Progress) -> Changed: ...


class Verb(NamedTuple):
    ask: str
    doing: str
    did: str
    operation: Operation
    warning: str | None = None  # a verb with one asks first, even for one job
    where: str = ""  # words that follow the jobs in a sentence


def _step_priority(
    queue: Queue, target: Selection, *, progress: Progress, up: bool = True
) -> Changed:
    """Move each job to the next level from its own."""
    ids, changed, done = queue.ids(target), Changed(Ids(), []), 0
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
        progress(done, total)
    return changed


CANCEL = Verb("Cancel", "Cancelling", "Cancelled", Queue.cancel, "What is running is stopped.")
DISCARD = Verb("Discard", "Discarding", "Discarded", Queue.discard, "Logs are deleted too.")
RETRY = Verb("Retry", "Retrying", "Retried", Queue.retry)
HOLD = Verb("Hold", "Holding", "Held", Queue.hold)
RELEASE = Verb("Release", "Releasing", "Released", Queue.release)
FREEZE = Verb("Freeze", "Freezing", "Froze", Queue.freeze)
THAW = Verb("Thaw", "Thawing", "Thawed", Queue.thaw)
FRONT = Verb("Move", "Moving", "Moved", Queue.front, where=" to the front")
RAISE = Verb("Raise", "Raising", "Raised", _step_priority)
LOWER = Verb("Lower", "Lowering", "Lowered", partial(_step_priority, up=False))
