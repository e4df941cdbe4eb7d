"""The end of the selected job's output."""

from collections.abc import Callable

from tuirunner.client.queue import Queue
from tuirunner.console.data.feed import Feed
from tuirunner.console.data.log_page import LogSource, Page, PageRequest, read_page
from tuirunner.console.data.monitor import Monitor
from tuirunner.console.lines import Line, Span, join, wrap
from tuirunner.console.widgets.framed import Framed
from tuirunner.console.words import DOT, job_label, job_reason
from tuirunner.model.views import Job
from tuirunner.present.text import plain

MOST_ROWS = 100


def _attempt(job: Job) -> tuple[int, int]:
    return job.id, job.attempt


def attempt_words(job: Job, number: int) -> Line:
    most = max(job.attempt, job.spec.retries + 1)
    return [Span(f"attempt {number} of {most}", "muted")] if most > 1 and number else []


def no_output(job: Job, width: int, why_gone: str | None = None) -> list[Line]:
    """What to show in place of a log that has nothing in it."""
    if why_gone:
        return wrap(f"The log is gone: {plain(why_gone)}", width, "blocked")
    if job.attempt:
        said = "No output yet." if job.state == "running" else "No output."
    else:
        said = "It never started" if job.final else "Not started"
        said += f": {reason}" if (reason := job_reason(job)) else "."
    return [[Span(said, "muted italic")]]


class Output(Framed):
    def __init__(
        self, monitor: Monitor, job: Callable[[], Job | None], *, without: str = ""
    ) -> None:
        """`without` is what it says while there is no job."""
        super().__init__()
        self._monitor = monitor
        self._without = without
        self._job = job
        self._wanted: tuple[int, int] | None = None
        self._read: tuple[object, ...] = ()  # the attempt and the state of its log, when last read
        self._tail: list[Line] = []
        self._why_gone: str | None = None
        self.feed: Feed = Feed(monitor.backend, self._load, live=self._growing)

    def on_resize(self) -> None:
        self.feed.reload()  # it may have room for more lines than were read

    def heading(self) -> Line:
        job = self._job()
        return [self.title_span("Output"), *([DOT, Span(job_label(job))] if job else [])]

    def aside(self) -> Line:
        job = self._job()
        return (
            join([attempt_words(job, job.attempt), self._monitor.usage.line(job)], DOT)
            if job
            else []
        )

    def body(self, width: int, height: int) -> list[Line]:
        if not (job := self._job()):
            return [[Span(self._without, "muted italic")]]
        if not job.attempt:
            return no_output(job, width)
        if self._wanted != _attempt(job):
            self._wanted = _attempt(job)
            self.feed.reload()
        if self._read[:1] != (self._wanted,):
            return []
        return self._tail[-height:] or no_output(job, width, self._why_gone)

    def opens_at(self, y: int) -> bool:
        return True

    def _growing(self) -> bool:
        job = self._job()
        return job is not None and job.state == "running"

    async def _load(self) -> bool:
        job, before = self._job(), self._read
        if not (job and job.attempt):
            return False
        rows = min(MOST_ROWS, self.size.height or MOST_ROWS)

        def read(queue: Queue) -> tuple[tuple[object, ...], Page | None]:
            log = queue.log(job.id, job.attempt)
            state = _attempt(job), job.state, log.size(), log.cut(), rows
            asked = PageRequest(LogSource(job.id, job.attempt), None, rows)
            return state, None if state == before else read_page(asked, queue)

        self._read, page = await self._monitor.backend.logs.call(read)
        if page:
            self._tail, self._why_gone = [row.line for row in page.rows], page.why_gone
        return page is not None
