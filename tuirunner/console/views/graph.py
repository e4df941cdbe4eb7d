"""A pipeline's graph, and below it the selected job's output."""

from tuirunner.console.data.context import Context
from tuirunner.console.data.marks import Marks
from tuirunner.console.views.job_actions import JobActions
from tuirunner.console.widgets.graph import GraphTable
from tuirunner.console.widgets.output import Output
from tuirunner.model.outline import Entry
from tuirunner.model.views import Job


class GraphView(JobActions):
    hints = "back log retry retry_downstream cancel details edit hold results"

    def __init__(self, data: Context, start: Entry) -> None:
        self.table = GraphTable(data.monitor, start)
        super().__init__(data, Marks(), self.table, Output(data.monitor, lambda: self.job))

    @property
    def entry(self) -> Entry | None:
        return self.table.item.entry if self.table.item else None

    async def chosen(self) -> Entry | None:
        if not self.table.loaded:
            await self.table.feed.settled()
        return self.entry

    def jobs_in_sight(self) -> list[Job]:
        return [self.job] if self.job else []

    def arrange_panes(self, rows: int) -> None:
        self.table.hug_rows(least=3, most=rows * 2 // 3)
