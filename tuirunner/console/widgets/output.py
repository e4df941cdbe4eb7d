"""The end of the selected job's output."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from tuirunner.client.queue import Queue
from tuirunner.console.feed import Feed
from tuirunner.console.lines import Line, Span, join
from tuirunner.console.logtext import LogText
from tuirunner.console.widgets.framed import Framed
from tuirunner.console.words import DOT, job_label
from tuirunner.formats.text import plain
from tuirunner.model.views import Job

if TYPE_CHECKING:
    from tuirunner.console.app import Console

MOST_ROWS = 100


def _attempt(job: Job) -> tuple[int, int]:
    return job.id, job.attempt


def attempt_words(job: Job, number: int) -> Line:
    most = max(job.attempt, job.spec.retries + 1)
    return [Span(f"attempt {number} of {most}", "muted")] if most > 1 and number else []


def no_output(job: Job) -> Line:
    if job.attempt:
        return [Span("No output yet." if job.state == "running" else "No output.", "muted italic")]
    start = "It never started" if job.final else "Not started"
    why = "." if job.why in ("", job.state) else f": {plain(job.why)}"
    return [Span(start + why, "muted italic")]


class Output(Framed):
    def __init__(self, app: "Console", job: Callable[[], Job | None], *, without: str = "") -> None:
        """`without` is what it says while there is no job."""
        super().__init__()
        self._without = without
        self._job = job
        self._wanted: tuple[int, int] | None = None
        self._read: tuple[object, ...] = ()  # the attempt and the state of its log, when last read
        self._tail: list[Line] = []
        self.feed: Feed = Feed(app, self._load, live=self._growing)

    def on_resize(self) -> None:
        self.feed.reload()  # it may have room for more lines than were read

    def heading(self) -> Line:
        job = self._job()
        return [self.title_span("Output"), *([DOT, Span(job_label(job))] if job else [])]

    def aside(self) -> Line:
        job = self._job()
        return join([attempt_words(job, job.attempt), self.app.usage.line(job)], DOT) if job else []

    def body(self, width: int, height: int) -> list[Line]:
        if not (job := self._job()):
            return [[Span(self._without, "muted italic")]]
        if not job.attempt:
            return [no_output(job)]
        if self._wanted != _attempt(job):
            self._wanted = _attempt(job)
            self.feed.reload()
        if self._read[:1] != (self._wanted,):
            return []
        return self._tail[-height:] or [no_output(job)]

    async def clicked(self, x: int, y: int, *, double: bool) -> None:
        if double:
            self.app.keyboard.press("enter")

    def _growing(self) -> bool:
        job = self._job()
        return job is not None and job.state == "running"

    async def _load(self) -> bool:
        job, before = self._job(), self._read
        if not (job and job.attempt):
            return False
        rows = min(MOST_ROWS, self.size.height or MOST_ROWS)

        def read(queue: Queue) -> tuple[tuple[object, ...], list[Line] | None]:
            log = queue.log(job.id, job.attempt)
            size = log.size()
            state = _attempt(job), size, log.cut(), rows
            if state == before:
                return state, None
            text = LogText(log, size, None)
            return state, [row.line for row in text.rows_before(text.end, rows)]

        self._read, tail = await self.app.links.logs.call(read)
        if tail is not None:
            self._tail = tail
        return tail is not None
