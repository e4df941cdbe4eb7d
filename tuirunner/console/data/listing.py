"""A window onto any number of jobs, with a cursor that stays with its job or group."""

from functools import partial

from tuirunner.console.data.backend import Backend
from tuirunner.console.data.cursor import Cursor
from tuirunner.console.data.feed import Feed
from tuirunner.console.data.job_page import MARGIN, Window, WindowRequest, read_window
from tuirunner.model.outline import Entry, Folds, Subject
from tuirunner.model.selection import ALL, Order, Selection
from tuirunner.model.views import Job

FIRST_HEIGHT = 20  # until the screen has been laid out


class Listing:
    """Until it is moved, the cursor rests on the first row, whichever job that holds.

    Once moved, it stays with a job, and follows that job if the person reorders it. A job may also
    move far away by itself, for instance by finishing. It then keeps its row until the cursor
    leaves it, so that the screen does not jump. The same goes for a group.

    Groups fold only in the list of all jobs in line. Whoever filters or sorts is looking for jobs.
    """

    def __init__(self, backend: Backend, selection: Selection) -> None:
        self._backend = backend
        self.selection = selection
        self.order: Order = "line"
        self.cursor = Cursor()
        self.cursor.height = FIRST_HEIGHT
        self.feed = Feed(backend, self._load, ticking=self._shows_output)
        # Matches are counted apart, because that takes far longer than finding the first few.
        self.count_feed = Feed(backend, self._count)
        self.loaded = False  # whether rows have been read for this selection and order
        self.counted = False  # while false, `total` is only the number found so far
        self.total = 0
        self.next_to_start: Job | None = None
        self.grouped = True  # whether groups fold, where they can
        self._folds: Folds = {}  # never changed in place, since a thread may be reading it
        self._folds_read: Folds | None = None
        self._end_unseen = False  # the last read did not reach the end, so a count is needed
        self._start = 0
        self._entries: list[Entry] = []
        self._chosen: Subject | None = None
        self._lingering: Subject | None = None  # what has moved away but keeps its row
        self._resting = True
        self._follow = False

    @property
    def can_fold(self) -> bool:
        return (self.selection, self.order) == (ALL, "line")

    @property
    def folds(self) -> Folds | None:
        return self._folds if self.grouped and self.can_fold else None

    def at(self, index: int) -> Entry | None:
        within = index - self._start
        return self._entries[within] if 0 <= within < len(self._entries) else None

    @property
    def entry(self) -> Entry | None:
        return self.at(self.cursor.index)

    @property
    def job(self) -> Job | None:
        return self.entry.job if self.entry else None

    def jobs_in_sight(self) -> list[Job]:
        entries = filter(None, map(self.at, self.cursor.in_sight))
        return [entry.job for entry in entries if not entry.is_heading]

    async def chosen(self) -> Entry | None:
        """The row under the cursor, once the keys typed so far have had their effect."""
        await self._caught_up()
        if entry := self.entry:
            self._choose(entry)
        return entry

    async def move(self, rows: int) -> None:
        await self._caught_up()
        for feed in (self.feed, self.count_feed):  # either may find that there are more rows
            if not self.counted and self.cursor.index + rows >= self.total:
                await feed.settled()
        self.move_to(self.cursor.index + rows)

    def move_to(self, index: int) -> None:
        self.cursor.place(index)
        self._choose(self.entry)
        if self._lingering not in (None, self._chosen):
            self._lingering = None
            self.feed.reload()
        self._fill()

    def rest(self) -> None:
        self.move_to(0)
        self._chosen, self._resting = None, True

    def follow(self) -> None:
        """At the next read, go to wherever the chosen row then is."""
        self._follow = self._chosen is not None

    def go_to(self, subject: Subject) -> None:
        self._chosen, self._resting, self._follow = subject, False, True
        self.feed.reload()

    def fold(self, name: str, *, is_open: bool) -> None:
        """The cursor goes to the group's own row."""
        self._folds = {**self._folds, name: is_open}
        self.go_to(name)

    def resize(self, height: int) -> None:
        if height != self.cursor.height:
            self.cursor.height = height
            self.cursor.place(self.cursor.index)
            if self.loaded:
                self._fill()

    def show(self, selection: Selection, order: Order, *, grouped: bool) -> None:
        if (selection, order, grouped) != (self.selection, self.order, self.grouped):
            self.selection, self.order, self.grouped = selection, order, grouped
            self.loaded = self.counted = self._end_unseen = False
            self.count_feed.stop()
            if self.folds is None and isinstance(self._chosen, str):
                self._chosen = None
            self.cursor.top = self.cursor.index = 0
            self._resting = self._chosen is None
            self.follow()
            self.feed.reload()

    def _choose(self, entry: Entry | None) -> None:
        self._chosen, self._resting, self._follow = entry and entry.subject, False, False

    def _shows_output(self) -> bool:
        """A running job's latest line changes with no write to the store."""
        return any(job.state == "running" for job in self.jobs_in_sight())

    def _fill(self) -> None:
        if self._running_out() and not self.feed.busy:
            self.feed.reload()

    def _running_out(self) -> bool:
        """Whether the screen has come within a page of the edge of the rows that were read."""
        in_sight, page = self.cursor.in_sight, self.cursor.height
        first, last = in_sight.start - page, in_sight.stop + page
        last = min(last, self.cursor.total - 1) if self.counted else last
        return bool(in_sight) and not (self.at(max(0, first)) and self.at(last))

    async def _caught_up(self) -> None:
        if not self.loaded or self._follow or self.job is None or self._folds_read != self.folds:
            await self.feed.settled()

    async def _load(self) -> None:
        cursor = self.cursor
        while True:
            which = self.selection, self.order, self.folds
            asked = WindowRequest(*which, cursor.top, cursor.height, self._chosen, self._follow)
            window = await self._backend.lists.call(partial(read_window, asked))
            # If the cursor moved meanwhile to a row that this read does not hold, it is of no use.
            if self._chosen in (asked.chosen, None, *(each.subject for each in window.entries)):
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
        self.total = self.cursor.total = max(known, window.start + len(window.entries))
        self.counted |= not self._end_unseen
        if not (self.counted or self.count_feed.busy):
            self.count_feed.reload()

    def _take(self, asked: WindowRequest, window: Window) -> None:
        cursor = self.cursor
        self._start, self._entries = window.start, window.entries
        self._take_total(window)
        self.next_to_start = window.next_to_start
        if window.opened:
            self._folds = {**self._folds, window.opened: True}
        index = cursor.index
        places = {each.subject: window.start + n for n, each in enumerate(window.entries)}
        outside = window.outside if asked.chosen == self._chosen else None
        if self._chosen is not None and (found := places.get(self._chosen)) is not None:
            entry = self._entries[found - window.start]
            if asked.follow or found in cursor.in_sight or entry.heading or not entry.job.final:
                index, outside = found, None
            else:
                outside = self._entries.pop(found - window.start)
                cursor.total -= 1
        if outside and not self.loaded:  # the new filter excludes the chosen job
            self._resting = True
        elif outside:
            index = max(window.start, min(index, window.start + len(self._entries)))
            above = self.at(index - 1)
            if not (outside.is_heading or (above and above.job.group == outside.job.group)):
                outside = outside._replace(fold=None)  # or it would seem to be of the group above
            self._entries.insert(index - window.start, outside)
            cursor.total += 1
        if asked.follow and not cursor.top - MARGIN <= index < cursor.top + cursor.height + MARGIN:
            cursor.top = index - cursor.height // 2
        cursor.place(0 if self._resting else index)
        self._chosen = None if self._resting or not self.entry else self.entry.subject
        self._lingering = outside and outside.subject
        self.loaded, self._folds_read = True, self.folds
        self._follow &= not asked.follow
