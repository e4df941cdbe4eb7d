"""Jobs that failed with no retry left, which stay until they are retried or discarded."""

from tuirunner.console.data.context import Context
from tuirunner.console.views.jobs import JobListView
from tuirunner.console.widgets.jobs import JobTable
from tuirunner.model.selection import Selection


class DeadLettersView(JobListView):
    tab = "show_dead_letters"
    hints = "retry discard log mark mark_all filter edit details back sort"

    def __init__(self, data: Context) -> None:
        super().__init__(
            data, JobTable(data.monitor, "Dead letters", Selection(states=("failed",)))
        )

    def arrange_panes(self, rows: int) -> None:
        self.table.hug_rows(least=3, most=rows // 2)
