"""All that is known of one job."""

from collections.abc import Callable, Iterator

from tuirunner.console.data.feed import Feed
from tuirunner.console.data.monitor import Monitor
from tuirunner.console.lines import Line, Span, fit, join, wrap
from tuirunner.console.widgets.scrolling import Document
from tuirunner.console.words import DOT, brief, clock, job_label, job_state, moment, state_badge
from tuirunner.model.units import format_size
from tuirunner.model.views import Attempt, Details, Job
from tuirunner.present.facts import ending, job_facts
from tuirunner.present.text import command_text, plain

LABEL = 11
LONGEST_TEXT = 20_000


class JobDetails(Document):
    def __init__(self, monitor: Monitor, job: Callable[[], Job | None]) -> None:
        super().__init__()
        self._monitor = monitor
        self._job = job
        self._wanted: int | None = None
        self.details: Details | None = None
        self.feed: Feed = Feed(monitor.backend, self._load)

    async def _load(self) -> None:
        if job := self._job():
            self._wanted = job.id
            self.details = await self._monitor.backend.status.call(
                lambda queue: queue.details(job.id)
            )

    def heading(self) -> Line:
        job = self._job()
        return [self.title_span(f"Job {job.id}" if job else "Job")]

    def lines(self, width: int) -> list[Line]:
        if not (job := self._job()):
            return []
        if job.id != self._wanted:
            self._wanted = job.id
            self.feed.reload()
        details = self.details
        if not (details and details.job.id == job.id):
            details = Details(job, [], [], [], None)
        lines: list[Line] = []
        for label, value in self._facts(details, width - LABEL):
            rows = (
                wrap(plain(value[:LONGEST_TEXT]), width - LABEL)
                if isinstance(value, str)
                else value
            )
            for n, row in enumerate(rows if value else []):
                lines.append([*fit([Span("" if n else label, "muted")], LABEL), *row])
        return lines

    def _facts(self, details: Details, width: int) -> Iterator[tuple[str, str | list[Line]]]:
        job, spec, now = details.job, details.job.spec, int(self._monitor.now)
        yield "Name", spec.name or ""
        yield "Command", command_text(spec)
        yield "State", [job_state(job)]
        yield "Why", job.why
        yield "Project", [self._monitor.project_label(job.project)]
        yield from job_facts(details)
        yield "Submitted", moment(job.submitted_at, now)
        yield "Due", moment(job.due_at, now) if job.due_at else ""
        if len(self._monitor.runners) > 1:
            yield "Runner", job.runner or ""
        yield "Waits for", [_relative(other) for other in details.waits_for]
        yield "Needed by", [_relative(other) for other in details.needed_by]
        yield "Attempts", [line for each in details.attempts for line in _attempt(each, now, width)]


def _relative(job: Job) -> Line:
    return [*fit(job_state(job), 12), Span(job_label(job))]


def _attempt(attempt: Attempt, now: float, width: int) -> Iterator[Line]:
    end, start = attempt.finished_at, attempt.started_at
    took = clock(now - start) if end is None else brief(end - start)
    facts = [[Span(fact)] for fact in (ending(attempt), moment(start, now), took) if fact]
    yield [Span(f"{attempt.number} ", "bold"), *join([state_badge(attempt.state), *facts], DOT)]
    used = [
        [Span(f"{brief(attempt.cpu_time)} CPU", "muted")] if attempt.cpu_time is not None else [],
        [Span(f"{format_size(attempt.peak_memory)} peak", "muted")] if attempt.peak_memory else [],
    ]
    if any(used):
        yield [Span("  "), *join(used, DOT)]
    for said in filter(None, (attempt.message, attempt.cause and attempt.last_line)):
        yield from ([Span("  "), *line] for line in wrap(plain(said), width - 2, "muted italic"))
