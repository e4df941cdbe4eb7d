"""The state of the queue as a whole: its counts, projects, runners and rate."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from time import monotonic, time

from tuirunner.client.queue import Queue
from tuirunner.console.data.backend import Backend
from tuirunner.console.data.feed import Feed
from tuirunner.console.data.throughput import WINDOW, Throughput
from tuirunner.console.data.usage import UsageMeter
from tuirunner.console.lines import Line, Span
from tuirunner.model.errors import StoreError
from tuirunner.model.selection import Selection
from tuirunner.model.states import Stage
from tuirunner.model.views import Job, Project, Runner, Status
from tuirunner.present.text import plain

MOST_RECALLED = 500

Progress = Mapping[str, Mapping[Stage, int]]  # as `Queue.progress` gives it


class Monitor:
    def __init__(
        self,
        backend: Backend,
        jobs_in_sight: Callable[[], list[Job]],
        on_status: Callable[[Status | None, Status, Job | None], None],
        on_drain_end: Callable[[], None],
    ) -> None:
        """`on_status` gets the status before, the new one, and the latest job to have failed."""
        self.backend = backend
        self._on_status = on_status
        self.on_drain_end = on_drain_end
        self._clock_offset = 0.0
        self._project_numbers: dict[str, int] = {}
        self.hosted: str | None = None  # the name of the runner in this process
        self.quit_after_drain = False
        self.status: Status | None = None
        self.projects: dict[str, Project] = {}
        self.progress: Progress = {}
        self.finished_attempts = 0
        self.throughput = Throughput()
        self.usage = UsageMeter(backend, jobs_in_sight, lambda: self.now)
        self.feed = Feed(backend, self._load)

    @property
    def now(self) -> float:
        """The time on the store's clock, which may not be this machine's."""
        return time() + self._clock_offset

    @property
    def runners(self) -> list[Runner]:
        return self.status.runners if self.status else []

    def runners_named(self, name: str | None) -> list[Runner]:
        """The runner with this name, or this home's if the name is None."""
        return [each for each in self.runners if (each.name == name if name else each.is_here)]

    def is_paused(self, project: str | None) -> bool:
        return project in self.projects and self.projects[project].paused

    def project_style(self, name: str) -> str:
        """Projects take the theme's colours in the order they are first drawn, and keep them."""
        return f"project{self._project_numbers.setdefault(name, len(self._project_numbers))}"

    def project_label(self, name: str) -> Line:
        return [Span(plain(name), self.project_style(name))]

    async def _load(self) -> None:
        def read(queue: Queue) -> tuple[Status, Progress, int, list[Job]]:
            failed = queue.page(Selection(states=("failed",)), limit=1)
            return queue.status(), queue.progress(), queue.finished_attempts(), failed

        status, self.progress, self.finished_attempts, failed = await self.backend.status.call(read)
        before, self.status = self.status, status
        # If the offset followed the delay of each read, the seconds on the screen would stutter.
        if abs(status.now - self.now) > 1:
            self._clock_offset = status.now - time()
        self.projects = {project.name: project for project in status.projects}
        self.backend.outage = None
        if before is None:
            self.backend.spawn(partial(self._recall_rate, self.finished_attempts))
        self._on_status(before, status, failed[0] if failed else None)

    async def _recall_rate(self, finished: int) -> None:
        """Work out the rate of the minute before the console opened, if that is cheap."""
        with suppress(StoreError):
            latest = await self.backend.status.call(
                lambda queue: queue.timeline(WINDOW, limit=MOST_RECALLED)
            )
            if len(latest) < MOST_RECALLED:
                ages = [self.now - each.finished_at for each in latest if each.finished_at]
                began = min((each.started_at for each in latest), default=self.now)
                self.throughput.recall(monotonic(), finished, ages, self.now - began)
