"""The running jobs that hold a key, or that a runner has."""

from collections.abc import Callable

from tuirunner.console.data.feed import Feed
from tuirunner.console.data.monitor import Monitor
from tuirunner.console.labels import label_alone
from tuirunner.console.lines import REST, Column, Grid, Line, Span
from tuirunner.console.widgets.scrolling import Document
from tuirunner.console.widgets.table import widest
from tuirunner.console.words import job_state, job_time
from tuirunner.model.selection import Selection
from tuirunner.model.views import Job


class RunningJobs(Document):
    def __init__(self, monitor: Monitor, caption: str, belongs: Callable[[Job], bool]) -> None:
        super().__init__()
        self._monitor = monitor
        self._caption = caption
        self._belongs = belongs
        self._jobs: list[Job] | None = None
        self.feed: Feed = Feed(monitor.backend, self._load)

    async def _load(self) -> None:
        running = Selection(states=("running",))
        self._jobs = await self._monitor.backend.lists.call(lambda queue: list(queue.jobs(running)))

    def heading(self) -> Line:
        return [self.title_span(self._caption)]

    def lines(self, width: int) -> list[Line]:
        if self._jobs is None:
            return []
        if not (jobs := list(filter(self._belongs, self._jobs))):
            return [[Span("None.", "muted italic")]]
        cards = [[Span(",".join(job.gpus))] for job in jobs if job.gpus]
        columns = (
            Column("ID", widest([[Span(str(job.id))] for job in jobs], 3, 18), right=True),
            Column("PROJECT", widest([[Span(job.project)] for job in jobs], 7, 20), drop=1),
            Column("STATE", 11),
            Column("TIME", 7, right=True),
            Column("GPU", widest(cards, 3, 16) if cards else 0),
            Column("JOB", 14, wants=REST),
        )
        grid = Grid(columns, width)
        return [grid.heading(), *(grid.row(self._cells(job)) for job in jobs)]

    def _cells(self, job: Job) -> list[Line]:
        return [
            [Span(str(job.id), "muted")],
            self._monitor.project_label(job.project),
            job_state(job),
            job_time(job, int(self._monitor.now)),
            [Span(",".join(job.gpus))],
            label_alone(job.spec).whole,
        ]
