"""The CPU and memory of the running jobs that are in sight."""

from collections.abc import Callable
from time import monotonic

from tuirunner.console.data.backend import Backend
from tuirunner.console.data.feed import Feed
from tuirunner.console.lines import Line, Span, join
from tuirunner.console.words import DOT
from tuirunner.model.units import format_size
from tuirunner.model.views import Job, Usage

TITLE = "  CPU  MEMORY"
PERIOD = 3.0
PERIOD_WHILE_UNKNOWN = 1.0  # the use of CPU is known only after a second sample
# Reading the machine's processes is slow, so it is not done for a job that has only just started.
YOUNG = 0.5


class UsageMeter:
    def __init__(
        self, backend: Backend, jobs_in_sight: Callable[[], list[Job]], now: Callable[[], float]
    ) -> None:
        self._backend = backend
        self._jobs_in_sight = jobs_in_sight
        self._now = now
        self._sampled_at = 0.0
        self._usage: dict[tuple[int, int], Usage | None] = {}  # None if it runs elsewhere
        self.feed = Feed(backend, self._load, live=self._due)

    def of(self, job: Job) -> Usage | None:
        return self._usage.get((job.id, job.attempt)) if job.state == "running" else None

    def line(self, job: Job, *, processes: bool = True) -> Line:
        if not (usage := self.of(job)):
            return []
        cpu = usage.cpu_percent
        parts = [
            [] if cpu is None else [Span(f"{cpu:.0f}% CPU", "running")],
            [Span(f"{format_size(usage.memory)} RAM", "running")],
            [Span(f"{usage.processes} processes", "muted")]
            if processes and usage.processes > 1
            else [],
        ]
        return join(parts, DOT)

    def cell(self, job: Job) -> Line:
        """Like `line`, but with fixed widths, for a column with the title `TITLE`."""
        if not (usage := self.of(job)):
            return []
        cpu = "" if usage.cpu_percent is None else f"{usage.cpu_percent:.0f}%"
        busy = (usage.cpu_percent or 0) >= 1
        memory = Span(f"{format_size(usage.memory):>8}", "muted")
        return [Span(f"{cpu:>5}", "running" if busy else "muted"), memory]

    def _watched(self) -> list[Job]:
        started_by = self._now() - YOUNG
        running = (job for job in self._jobs_in_sight() if job.state == "running")
        return [job for job in running if (job.started_at or 0) < started_by]

    def _due(self) -> bool:
        def known(job: Job) -> bool:
            usage = self.of(job)
            return usage.cpu_percent is not None if usage else (job.id, job.attempt) in self._usage

        jobs = self._watched()
        period = PERIOD if all(map(known, jobs)) else PERIOD_WHILE_UNKNOWN
        return bool(jobs) and monotonic() - self._sampled_at > period

    async def _load(self) -> bool:
        if not self._due():
            return False
        jobs = self._watched()
        ids = [job.id for job in jobs]
        usage = await self._backend.status.call(lambda queue: queue.usage(ids))
        before = self._usage
        self._usage = {(job.id, job.attempt): usage.get(job.id) for job in jobs}
        self._sampled_at = monotonic()
        return self._usage != before
