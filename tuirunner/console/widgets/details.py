"""All that is known of one job, or of a group."""

from collections.abc import Callable, Iterator

from tuirunner.console.data.feed import Feed
from tuirunner.console.data.monitor import Monitor
from tuirunner.console.labels import group_title
from tuirunner.console.lines import Line, Span, fit, join, wrap
from tuirunner.console.widgets.scrolling import Document
from tuirunner.console.words import (
    DOT,
    brief,
    clock,
    job_label,
    job_state,
    moment,
    outcomes,
    state_badge,
    text_lines,
)
from tuirunner.model.groups import MARK
from tuirunner.model.outline import Entry, Fold
from tuirunner.model.states import STATES
from tuirunner.model.units import format_size
from tuirunner.model.views import Attempt, Details, Job
from tuirunner.present.facts import ending, job_facts
from tuirunner.present.text import command_text, counted, plain

LABEL = 11
LONGEST_TEXT = 20_000

Facts = Iterator[tuple[str, str | list[Line]]]  # each with its label


class JobDetails(Document):
    def __init__(self, monitor: Monitor, entry: Callable[[], Entry | None]) -> None:
        super().__init__()
        self._monitor = monitor
        self._entry = entry
        self._wanted: int | None = None
        self.details: Details | None = None
        self.feed: Feed = Feed(monitor.backend, self._load)

    async def _load(self) -> None:
        if (entry := self._entry()) and not entry.is_heading:
            job = entry.job
            self._wanted = job.id
            self.details = await self._monitor.backend.status.call(
                lambda queue: queue.details(job.id)
            )

    def heading(self) -> Line:
        entry = self._entry()
        if entry and entry.heading:
            return [self.title_span(plain(f"Group {MARK}{entry.subject}"))]
        return [self.title_span(f"Job {entry.job.id}" if entry else "Job")]

    def lines(self, width: int) -> list[Line]:
        if not (entry := self._entry()):
            return []
        if entry.heading:
            facts = self._group_facts(entry.heading, width - LABEL)
        else:
            facts = self._facts(self._details_of(entry.job), width - LABEL)
        lines: list[Line] = []
        for label, value in facts:
            rows = (
                text_lines(value[:LONGEST_TEXT], width - LABEL) if isinstance(value, str) else value
            )
            for n, row in enumerate(rows if value else []):
                lines.append([*fit([Span("" if n else label, "muted")], LABEL), *row])
        return lines

    def _details_of(self, job: Job) -> Details:
        if job.id != self._wanted:
            self._wanted = job.id
            self.feed.reload()
        is_read = self.details and self.details.job.id == job.id
        return self.details if self.details and is_read else Details(job, [], [], [], None)

    def _group_facts(self, fold: Fold, width: int) -> Facts:
        group, done = fold.group, fold.size - fold.group.unfinished
        bar = outcomes(group.counts, group.unfinished, min(30, width // 2))
        yield "Runs", group_title(fold)
        yield "Project", [self._monitor.project_label(group.project)]
        yield "Done", [[*bar, Span(f" {done:,} of {fold.size:,}")]]
        counts = ((state, group.counts[state]) for state in STATES)
        yield "Jobs", [[*fit(state_badge(state), 12), Span(f"{n:,}")] for state, n in counts if n]
        yield "Mean run", brief(group.mean_run) if group.mean_run else ""
        yield "Time left", f"about {clock(group.time_left)}" if group.time_left else ""
        yield "Limit", f"{group.limit:,} at once" if group.limit else ""
        if group.max_failures:
            yield "Halts", f"after {counted(group.max_failures, 'failure')}"

    def _facts(self, details: Details, width: int) -> Facts:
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
