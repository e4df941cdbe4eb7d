"""Moving about in a log: following, scrolling, wrapping and searching."""

import re
import time
from collections.abc import Callable
from functools import partial

from rich.cells import cell_len, chop_cells

from tuirunner.client.queue import Queue
from tuirunner.console.actions import Unavailable, bindings
from tuirunner.console.data.activity import Activity
from tuirunner.console.data.feed import Feed
from tuirunner.console.data.log_page import LogSource, Page, PageRequest, read_page
from tuirunner.console.data.log_text import LogText, Place, Row
from tuirunner.console.data.monitor import Monitor
from tuirunner.console.lines import Line, Span, join, length, text_of
from tuirunner.console.widgets.output import attempt_words, no_output
from tuirunner.console.widgets.scrolling import FAR, Scrolling
from tuirunner.console.words import DOT, job_label, job_state
from tuirunner.model.units import format_size
from tuirunner.model.views import Job

SIDEWAYS = 20
CONTEXT = 3  # rows shown above a match
TIME_WIDTH = len("Jan 31 23:59:59 ")


class LogPane(Scrolling):
    BINDINGS = bindings(
        "left right follow wrap errors_only times",
        "earlier_attempt later_attempt next_match previous_match",
    )

    def __init__(self, monitor: Monitor, activity: Activity, job: Callable[[], Job]) -> None:
        super().__init__()
        self._monitor = monitor
        self._activity = activity
        self._job = job
        self._attempt: int | None = None  # None means the latest, whichever that is
        self._top: Place | None = None
        self._column = 0
        self._room = max(1, self.app.size.width - 4), self.app.size.height
        self._page = Page([], 0, 0)
        self._match: int | None = None
        self._loaded = False
        self._source = LogSource(0, 0)
        self.wrapped = self.errors_only = self.with_times = False
        self.needle = ""
        self.feed: Feed = Feed(monitor.backend, self._load, live=lambda: job().state == "running")

    @property
    def attempt(self) -> int:
        return self._attempt or self._job().attempt or 1

    @property
    def source(self) -> LogSource:
        wanted = LogSource(self._job().id, self.attempt, "stderr" if self.errors_only else None)
        if wanted.identity != self._source.identity:
            self._source = wanted
        return self._source

    @property
    def _text_width(self) -> int:
        return max(1, self._room[0] - TIME_WIDTH * self.with_times)

    @property
    def following(self) -> bool:
        return self._top is None

    @property
    def rows(self) -> list[Row]:
        return self._page.rows[-self._room[1] :]

    def objection(self, action: str) -> str | None:
        if action in ("next_match", "previous_match") and not self.needle:
            return "Nothing has been searched for"
        if action == "errors_only" and self._job().spec.tty and not self.errors_only:
            return "A job on a terminal has only one stream"
        if action == "earlier_attempt" and self.attempt <= 1:
            return "There is no earlier attempt"
        if action == "later_attempt" and self.attempt >= self._job().attempt:
            return "There is no later attempt"
        return None

    # Moving

    async def move(self, rows: int) -> None:
        if abs(rows) == FAR:
            self._top, rows = (Place(0) if rows < 0 else None), 0
        elif rows < 0:
            self._stop_following()
        self.feed.stop()
        await self._load(rows)
        if rows > 0 and self._page.at_end:
            self._top = None

    def _stop_following(self) -> None:
        self._top = self._top or (self.rows[0].place if self.rows else Place(0))

    async def action_follow(self) -> None:
        if self.following:
            self._stop_following()
        else:
            await self.action_last()

    async def action_wrap(self) -> None:
        self.wrapped, self._column = not self.wrapped, 0
        self._top = self._top and Place(self._top.offset)
        await self.move(0)

    async def action_errors_only(self) -> None:
        if reason := self.objection("errors_only"):
            raise Unavailable(reason)
        self.errors_only, self._match = not self.errors_only, None
        await self.action_last()

    async def action_times(self) -> None:
        self.with_times = not self.with_times
        self._top = self._top and Place(self._top.offset)
        await self.move(0)

    def action_left(self) -> None:
        self._column = max(0, self._column - SIDEWAYS)

    def action_right(self) -> None:
        if any(length(row.line) > self._column + self._text_width for row in self.rows):
            self._column += SIDEWAYS

    async def action_earlier_attempt(self) -> None:
        await self._switch("earlier_attempt", self.attempt - 1)

    async def action_later_attempt(self) -> None:
        await self._switch("later_attempt", self.attempt + 1)

    async def _switch(self, action: str, attempt: int) -> None:
        if reason := self.objection(action):
            raise Unavailable(reason)
        self._attempt = attempt if attempt < self._job().attempt else None
        self._match = None
        await self.action_last()

    async def _load(self, rows: int = 0) -> bool:
        before = self._page if self._loaded else None
        room = self._text_width if self.wrapped else None, self._room[1]
        asked = PageRequest(self.source, *room, self._top, self._page.shift, rows, self.with_times)
        self._page = await self._monitor.backend.logs.call(partial(read_page, asked))
        self._loaded = True
        if asked.top is not None and self._top == asked.top and self._page.rows:
            self._top = self._page.rows[0].place
        return self._page != before

    # Searching

    async def search(self, needle: str) -> None:
        """Search forwards from the top of the screen, or backwards if following the end."""
        self.needle, self._match = needle or self.needle, None
        if self.needle:
            await self._find(backwards=self.following)

    async def action_next_match(self) -> None:
        await self._find(backwards=False)

    async def action_previous_match(self) -> None:
        await self._find(backwards=True)

    async def _find(self, *, backwards: bool) -> None:
        if reason := self.objection("next_match"):
            raise Unavailable(reason)
        source, size, needle = self.source, self._page.size, self.needle

        def step(start: int, queue: Queue) -> tuple[int | None, int | None]:
            text = LogText(source.open(queue), size, None)
            return text.find(needle, start, backwards=backwards)

        if self._match is not None:
            start = self._match if backwards else self._match + 1
        else:
            start = self._top.offset if self._top else size
        searched = 0
        for origin in (start, size if backwards else 0):  # the second time, from the other end
            at: int | None = origin
            while at is not None:
                found, onward = await self._monitor.backend.logs.call(partial(step, at))
                if found is not None:
                    return await self._show_match(found, wrapped_round=origin != start)
                searched += abs((onward or at) - at)
                self._activity.key_doing = f"Searched {format_size(searched)}"
                at = onward
        raise Unavailable(f"Not found: {needle}")

    async def _show_match(self, offset: int, *, wrapped_round: bool) -> None:
        source, size = self.source, self._page.size
        self._match = offset
        self._top = line = await self._monitor.backend.logs.call(
            lambda queue: LogText(source.open(queue), size, None).line_at(offset)
        )
        await self.move(-CONTEXT)
        found = (
            self._pattern().search(text_of(row.line)) for row in self.rows if row.place == line
        )
        if not self.wrapped and (match := next(found, None)):
            reach = cell_len(match.string[: match.end()])
            self._column = 0 if reach <= self._text_width else reach - self._text_width // 2
        if wrapped_round:
            self._activity.say("The search went on from the other end", "blocked")

    def _pattern(self) -> re.Pattern[str]:
        either_case = re.IGNORECASE if self.needle == self.needle.lower() else 0
        return re.compile(f"({re.escape(self.needle)})", either_case)

    # Drawing

    def heading(self) -> Line:
        job = self._job()
        return [*job_state(job), DOT, self.title_span(job_label(job))]

    def aside(self) -> Line:
        job, size = self._job(), self._page.size
        if self._top is None:
            place = Span("end", "muted") if job.final else Span("following", "succeeded")
        elif self._page.at_end:
            place = Span("end", "blocked")
        else:
            place = Span(f"{100 * self._top.offset // max(1, size)}%", "blocked")
        # The merged log has a note at the cut, and one stream has none.
        alone = "errors only, middle cut" if self._page.is_cut else "errors only"
        parts = [
            [Span(alone, "failed")] if self.errors_only else [],
            attempt_words(job, min(self.attempt, job.attempt)),
            self._monitor.usage.line(job) if self._room[0] >= 100 else [],
        ]
        return join([*parts, [Span(format_size(size), "muted")], [place]], DOT)

    def thumb(self) -> tuple[float, float] | None:
        rows, size = self.rows, self._page.size
        if not rows or (self._page.at_end and rows[0].place == Place(0)):
            return None
        return rows[0].place.offset / size, 1 if self._page.at_end else rows[-1].place.offset / size

    def body(self, width: int, height: int) -> list[Line]:
        if (width, height) != self._room:
            self._room = width, height
            self.feed.reload()
        if not self.rows and not self._loaded:
            return []
        if not self.rows and self.errors_only and self._job().attempt and not self._page.why_gone:
            return [[Span("Nothing on standard error.", "muted italic")]]
        if not self.rows:
            return no_output(self._job(), width, self._page.why_gone)
        times = dict(self._page.times)
        return [
            [*self._time_of(row, times), *_skip(self._highlighted(row), self._column)]
            for row in self.rows
        ]

    def _time_of(self, row: Row, times: dict[int, float | None]) -> Line:
        """It is blank beside the later rows of a wrapped line, and in a log that has no times."""
        moment = None if row.place.part else times.get(row.place.offset)
        text = time.strftime("%b %d %H:%M:%S", time.localtime(moment)) if moment else ""
        return [Span(text.ljust(TIME_WIDTH), "muted")] if self.with_times else []

    def _highlighted(self, row: Row) -> Line:
        if not self.needle:
            return row.line
        following = (
            each.place.offset for each in self.rows if each.place.offset > row.place.offset
        )
        current = self._match is not None and row.place.offset <= self._match < next(following, FAR)
        style = "blocked badge bold" if current else "accent badge"
        return [
            Span(text, style if n % 2 else span.style)
            for span in row.line
            for n, text in enumerate(self._pattern().split(span.text))
        ]


def _skip(line: Line, cells: int) -> Line:
    """The line from this column on."""
    for n, span in enumerate(line):
        if not cells:
            return line[n:]
        if cell_len(span.text) > cells:
            gone = chop_cells(span.text, cells)[0] or span.text[0]
            return [span._replace(text=span.text[len(gone) :]), *line[n + 1 :]]
        cells -= cell_len(span.text)
    return []
