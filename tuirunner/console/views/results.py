"""A group's results. The keys for jobs act on the run under the cursor."""

from tuirunner.console.actions import Unavailable, bindings
from tuirunner.console.data.context import Context
from tuirunner.console.data.marks import Marks
from tuirunner.console.views.job_actions import JobActions
from tuirunner.console.widgets.results import ResultPlot, ResultTable
from tuirunner.model.outline import Entry

LEAST_PLOT_ROWS = 7


class ResultsView(JobActions):
    BINDINGS = bindings("sort_column plot")
    hints = "back right sort_column plot log retry cancel submit_copy details"
    shows_clocks = False

    def __init__(self, data: Context, name: str) -> None:
        self.table = ResultTable(data.monitor, name)
        self._plot = ResultPlot(self.table)
        super().__init__(data, Marks(), self.table, self._plot)

    @property
    def entry(self) -> Entry | None:
        return Entry(self.table.job) if self.table.job else None

    async def chosen(self) -> Entry | None:
        if not self.table.loaded:
            await self.table.feed.settled()
        self.table.hold_row()
        await self.table.read_job()
        return self.entry

    def arrange_panes(self, rows: int) -> None:
        self._plot.display = rows >= 2 * LEAST_PLOT_ROWS
        if self._plot.display:
            self.table.hug_rows(least=3, most=rows // 2 - 1)
        else:
            self.table.resize_to(height=rows)

    def objection(self, action: str) -> str | None:
        if action == "plot" and len(self._plot.parameters) < 2:
            return "There is no other parameter to plot against"
        return super().objection(action)

    def reworded(self) -> dict[str, str]:
        return super().reworded() | {"right": "column"}

    async def action_sort_column(self) -> None:
        if not self.table.loaded:
            await self.table.feed.settled()
        self.data.activity.key_doing = "Sorting"
        await self.table.sort_next()

    def action_plot(self) -> None:
        if reason := self.objection("plot"):
            raise Unavailable(reason)
        self._plot.next_parameter()
