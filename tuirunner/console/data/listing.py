"""A window onto any number of jobs, with a cursor that stays with its job."""

from functools import partial

from tuirunner.console.data.backend import Backend
from tuirunner.console.data.cursor import Cursor
from tuirunner.console.data.feed import Feed
from tuirunner.console.data.job_page import MARGIN, Window, WindowRequest, read_window
from tuirunner.model.selection import ALL, Order, Selection
from tuirunner.model.views import Job

FIRST_HEIGHT = 50  # how many rows are read before the screen has been laid out


class Listing:
    """Until it is moved, the cursor rests on the first row, whichever job that holds.

    Once moved, it stays with a job, and follows that job if the person reorders it. A job may also
    move far away by itself, for instance by finishing. It then keeps its row until the cursor
    leaves it, so that the screen does not jump.
    """

    def __init__(self, backend: Backend, selection: Selection) -> None:
        self._backend = backend
        self.selection = selection
        self.order: Order = "line"
        self.cursor = Cursor()
        self.cursor.height = FIRST_HEIGHT
        self.feed = Feed(backend, self._load)
        # Matches are counted apart, because that takes far longer than finding the first few.
        self.count_feed = Feed(backend, self._count)
        self.loaded = False  # whether rows have been read for this selection and order
        self.counted = False  # while false, `total` is only the number found so far
        self.total = 0
        self.next_to_start: int | None = None
        self._end_unseen = False  # the last read did not reach the end, so a count is needed
        self._start = 0
        self._jobs: list[Job] = []
        self._chosen: int | None = None
        self._lingering: int | None = None  # a job that has moved away but keeps its row
        self._resting = True
        self._follow = False

    def at(self, index: int) -> Job | None:
        within = index - self._start
        return self._jobs[within] if 0 <= within < len(self._jobs) else None

    @property
    def job(self) -> Job | None:
        return self.at(self.cursor.index)

    async def chosen_job(self) -> Job | None:
        """The job under the cursor, once the keys typed so far have had their effect."""
        await self._caught_up()
        if job := self.job:
            self._choose(job)
        return job

    async def move(self, rows: int) -> None:
        await self._caught_up()
        for feed in (self.feed, self.count_feed):  # either may find that there are more rows
            if not self.counted and self.cursor.index + rows >= self.total:
                await feed.settled()
        self.move_to(self.cursor.index + rows)

    def move_to(self, index: int) -> None:
        self.cursor.place(index)
        self._choose(self.job)
        if self._lingering not in (None, self._chosen):
            self._lingering = None
            self.feed.reload()
        self._fill()

    def rest(self) -> None:
        self.move_to(0)
        self._chosen, self._resting = None, True

    def follow_job(self) -> None:
        """At the next read, go to wherever the chosen job then is."""
        self._follow = self._chosen is not None

    def resize(self, height: int) -> None:
        if height != self.cursor.height:
            self.cursor.height = height
            self.cursor.place(self.cursor.index)
            if self.loaded:
                self._fill()

    def show(self, selection: Selection, order: Order) -> None:
        if (selection, order) != (self.selection, self.order):
            self.selection, self.order, self.loaded = selection, order, False
            self.counted = self._end_unseen = False
            self.count_feed.stop()
            self.cursor.top = self.cursor.index = 0
            self._resting = self._chosen is None
            self.follow_job()
            self.feed.reload()

    def _choose(self, job: Job | None) -> None:
        self._chosen, self._resting, self._follow = job and job.id, False, False

    def _fill(self) -> None:
        if self._running_out() and not self.feed.busy:
            self.feed.reload()

    def _running_out(self) -> bool:
        """Whether the screen has come near the edge of the rows that were read."""
        in_sight = self.cursor.in_sight
        first, last = in_sight.start - MARGIN // 3, in_sight.stop + MARGIN // 3
        last = min(last, self.cursor.total - 1) if self.counted else last
        return bool(in_sight) and not (self.at(max(0, first)) and self.at(last))

    async def _caught_up(self) -> None:
        if not self.loaded or self._follow or self.job is None:
            await self.feed.settled()

    async def _load(self) -> None:
        cursor = self.cursor
        while True:
            asked = WindowRequest(
                self.selection, self.order, cursor.top, cursor.height, self._chosen, self._follow
            )
            window = await self._backend.lists.call(partial(read_window, asked))
            # If the cursor moved meanwhile to a job that this read does not hold, it is of no use.
            if self._chosen in (asked.chosen, None, *(job.id for job in window.jobs)):
                self._take(asked, window)
                if not self._running_out():
                    return

    async def _count(self) -> bool:
        if not self._end_unseen:
            return False
        total = await self._backend.counts.call(lambda queue: queue.count(self.selection))
        if self._end_unseen:
            self.cursor.total += total - self.total
            self.total, self.counted = total, True
            self.cursor.place(self.cursor.index)
        return True

    def _take_total(self, window: Window) -> None:
        self._end_unseen = window.total is None
        known = (self.total if self.loaded else 0) if window.total is None else window.total
        self.total = self.cursor.total = max(known, window.start + len(window.jobs))
        self.counted |= not self._end_unseen
        if not (self.counted or self.count_feed.busy):
            self.count_feed.reload()

    def _take(self, asked: WindowRequest, window: Window) -> None:
        cursor = self.cursor
        self._start, self._jobs = window.start, window.jobs
        self._take_total(window)
        self.next_to_start = _next_to_start(asked, window)
        index = cursor.index
        places = {job.id: window.start + n for n, job in enumerate(window.jobs)}
        outside = window.outside if asked.chosen == self._chosen else None
        if self._chosen is not None and (found := places.get(self._chosen)) is not None:
            job = self._jobs[found - window.start]
            if asked.follow or found in cursor.in_sight or not job.final:
                index, outside = found, None
            else:
                outside = self._jobs.pop(found - window.start)
                cursor.total -= 1
        if outside and not self.loaded:  # the new filter excludes the chosen job
            self._resting = True
        elif outside:
            index = max(window.start, min(index, window.start + len(self._jobs)))
            self._jobs.insert(index - window.start, outside)
            cursor.total += 1
        if asked.follow and not cursor.top - MARGIN <= index < cursor.top + cursor.height + MARGIN:
            cursor.top = index - cursor.height // 2
        cursor.place(0 if self._resting else index)
        self._chosen = None if self._resting or not self.job else self.job.id
        self._lingering = outside and outside.id
        self.loaded = True
        self._follow &= not asked.follow


def _next_to_start(asked: WindowRequest, window: Window) -> int | None:
    """The first queued job, which is known only at the top of the unfiltered list."""
    if (asked.selection, asked.order, window.start) != (ALL, "line", 0):
        return None
    return next((job.id for job in window.jobs if job.state == "queued"), None)
