"""One screenful of a list of jobs, and a little beyond each edge."""

from contextlib import suppress
from typing import NamedTuple

from tuirunner.client.queue import Queue
from tuirunner.model.errors import NoSuchJob
from tuirunner.model.selection import Order, Selection, is_search
from tuirunner.model.views import Job

# Rows read beyond each edge of the screen, so that most moves need no trip to the store.
MARGIN = 15


class WindowRequest(NamedTuple):
    selection: Selection
    order: Order
    top: int
    height: int
    chosen: int | None  # the id of the job under the cursor
    follow: bool  # read round the chosen job, wherever in the list it now is


class Window(NamedTuple):
    start: int
    jobs: list[Job]
    total: int | None  # None if counting the matches of a search would be slow
    outside: Job | None  # the chosen job, if it is not among `jobs`


def read_window(asked: WindowRequest, queue: Queue) -> Window:
    limit = asked.height + 2 * MARGIN

    def page(top: int) -> tuple[int, list[Job]]:
        start = max(0, top - MARGIN)
        return start, queue.page(asked.selection, offset=start, limit=limit, order=asked.order)

    def holds_chosen(jobs: list[Job]) -> bool:
        return any(job.id == asked.chosen for job in jobs)

    start, jobs = page(asked.top)
    if start and not jobs:  # the list has shrunk
        start, jobs = page(queue.count(asked.selection) - asked.height)
    outside = None
    if asked.chosen is not None and not holds_chosen(jobs):
        with suppress(NoSuchJob):
            outside = queue.job(asked.chosen)
        if outside and asked.follow:
            place = queue.position(outside.id, asked.selection, order=asked.order)
            if place is not None:
                start, jobs = page(place - asked.height // 2)
    # A short page shows where the list ends, which saves searching it a second time.
    total: int | None = start + len(jobs)
    if len(jobs) == limit:
        total = None if is_search(asked.selection) else queue.count(asked.selection)
    return Window(start, jobs, total, None if holds_chosen(jobs) else outside)
