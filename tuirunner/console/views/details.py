"""The views that give the whole screen to one job."""

from collections.abc import Iterator
from dataclasses import dataclass

from textual.message import Message

from tuirunner.console.data.context import Context
from tuirunner.console.data.feed import Feed
from tuirunner.console.data.marks import Marks
from tuirunner.console.views.job_actions import JobActions
from tuirunner.console.widgets.details import JobDetails
from tuirunner.console.widgets.output import Output
from tuirunner.console.widgets.pane import Pane
from tuirunner.model.errors import NoSuchJob
from tuirunner.model.views import Job


class OneJobView(JobActions):
    @dataclass
    class JobGone(Message):
        view: "OneJobView"

    def __init__(self, data: Context, job: Job, *panes: Pane) -> None:
        super().__init__(data, Marks(), *panes)
        self._job = job
        self._feed = Feed(data.backend, self._load)

    @property
    def job(self) -> Job:
        return self._job

    async def chosen_job(self) -> Job:
        return self._job

    def feeds(self) -> Iterator[Feed]:
        yield from (self._feed, *super().feeds())

    def jobs_in_sight(self) -> list[Job]:
        return [self._job]

    async def _load(self) -> None:
        try:
            self._job = await self.data.backend.status.call(lambda queue: queue.job(self._job.id))
        except NoSuchJob:
            self.post_message(self.JobGone(self))


class DetailsView(OneJobView):
    hints = "back attach log cancel retry priority_up priority_down front hold freeze edit copy"

    def __init__(self, data: Context, job: Job) -> None:
        self._details = JobDetails(data.monitor, lambda: self.job)
        super().__init__(data, job, self._details, Output(data.monitor, lambda: self.job))

    def arrange_panes(self, rows: int) -> None:
        width, height = self.app.size
        needed = len(self._details.lines(self._details.inner_size(width, height)[0]))
        self._details.resize_to(height=min(needed + 1 + self._details.frame_rows, height * 2 // 3))
