"""Jobs that failed with no retry left, which stay until they are retried or discarded."""

from typing import TYPE_CHECKING

from tuirunner.console.views.jobs import JobListView
from tuirunner.console.widgets.jobs import JobTable
from tuirunner.model.selection import Selection

if TYPE_CHECKING:
    from tuirunner.console.app import Console


class DeadLettersView(JobListView):
    tab = "show_dead_letters"
    hints = "retry discard log mark mark_all filter edit details back sort"

    def __init__(self, app: "Console") -> None:
        super().__init__(app, JobTable(app, "Dead letters", Selection(states=("failed",))))

    def arrange_panes(self) -> None:
        self.table.hug_rows(least=3, most=self.rows // 2)
