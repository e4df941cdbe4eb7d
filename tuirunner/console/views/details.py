"""One job, with the whole screen to itself."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from tuirunner.console.feed import Feed
from tuirunner.console.job_commands import JobCommands, opposites
from tuirunner.console.views.view import View
from tuirunner.console.widgets.details import JobDetails
from tuirunner.console.widgets.output import Output
from tuirunner.console.widgets.pane import Pane
from tuirunner.model.errors import NoSuchJob
from tuirunner.model.views import Job

if TYPE_CHECKING:
    from tuirunner.console.app import Console


class OneJobView(View):
    """A view of one job, on which the job keys work."""

    def __init__(self, app: "Console", job: Job, *panes: Pane) -> None:
        super().__init__(*panes)
        self.job = job
        self._feed = Feed(app, self._load)
        self._job_commands = JobCommands(app, self)

    async def chosen_job(self) -> Job:
        return self.job

    def chase(self) -> None:
        pass

    def feeds(self) -> Iterator[Feed]:
        yield from (self._feed, *super().feeds())

    def responders(self) -> Iterator[object]:
        yield from (*super().responders(), self._job_commands)

    def jobs_in_sight(self) -> list[Job]:
        return [self.job]

    def reworded(self) -> Mapping[str, str]:
        return opposites(self.job)

    async def _load(self) -> None:
        try:
            self.job = await self.app.links.status.call(lambda queue: queue.job(self.job.id))
        except NoSuchJob:
            self.app.keyboard.enqueue(self._leave)

    async def _leave(self) -> None:
        if self is self.app.view:
            await self.app.show(*(v for v in self.app.views if not isinstance(v, OneJobView)))
            self.app.say(f"Job {self.job.id} has been discarded")

    @property
    def project_name(self) -> str:
        return self.job.project

    @property
    def key_name(self) -> str | None:
        return self.job.spec.key


class DetailsView(OneJobView):
    hints = "back log cancel retry priority_up priority_down front hold freeze edit copy"

    def __init__(self, app: "Console", job: Job) -> None:
        self._details = JobDetails(app, lambda: self.job)
        super().__init__(app, job, self._details, Output(app, lambda: self.job))

    def arrange_panes(self) -> None:
        width, height = self.app.size
        rows = len(self._details.lines(self._details.inner_size(width, height)[0]))
        self._details.resize_to(height=min(rows + 1 + self._details.frame_rows, height * 2 // 3))

    async def do_details(self) -> None:
        await self.app.commands.do_back()
