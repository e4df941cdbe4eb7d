"""The views that give the whole screen to one job, or to a group's own facts."""

from collections.abc import Iterator
from dataclasses import dataclass

from textual.message import Message

from tuirunner.client.queue import Queue
from tuirunner.console.data.context import Context
from tuirunner.console.data.feed import Feed
from tuirunner.console.data.job_page import job_if_stored
from tuirunner.console.data.marks import Marks
from tuirunner.console.views.job_actions import JobActions
from tuirunner.console.widgets.details import JobDetails
from tuirunner.console.widgets.output import Output
from tuirunner.console.widgets.pane import Pane
from tuirunner.model.outline import Entry
from tuirunner.model.views import Job


class OneJobView(JobActions):
    @dataclass
    class JobGone(Message):
        view: "OneJobView"

    def __init__(self, data: Context, entry: Entry, *panes: Pane) -> None:
        super().__init__(data, Marks(), *panes)
        self._entry = entry
        self._feed = Feed(data.backend, self._load)

    @property
    def entry(self) -> Entry:
        return self._entry

    @property
    def job(self) -> Job:
        return self._entry.job

    def feeds(self) -> Iterator[Feed]:
        yield from (self._feed, *super().feeds())

    def jobs_in_sight(self) -> list[Job]:
        return [self.job]

    async def _load(self) -> None:
        def read(queue: Queue) -> Entry | None:
            if not self._entry.is_heading:
                job = job_if_stored(self.job.id, queue)
                return job and Entry(job)
            with queue.outline({}) as outline:
                return outline.entry(self._entry.subject)

        if entry := await self.data.backend.status.call(read):
            self._entry = entry
        else:
            self.post_message(self.JobGone(self))


class DetailsView(OneJobView):
    hints = (
        "back attach log cancel retry priority_up priority_down front hold freeze edit copy"
        " results graph"
    )

    def __init__(self, data: Context, entry: Entry) -> None:
        self._details = JobDetails(data.monitor, lambda: self.entry)
        super().__init__(data, entry, self._details, Output(data.monitor, lambda: self.job))

    def arrange_panes(self, rows: int) -> None:
        width, height = self.app.size
        needed = len(self._details.lines(self._details.inner_size(width, height)[0]))
        self._details.resize_to(height=min(needed + 1 + self._details.frame_rows, height * 2 // 3))
