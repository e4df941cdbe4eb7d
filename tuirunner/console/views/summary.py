"""How each project has fared, which is also the outcome of a drain."""

from collections.abc import Sequence

from tuirunner.client.queue import Queue
from tuirunner.console.data.context import Context
from tuirunner.console.lines import REST, Column, Line, Span, join, wrap
from tuirunner.console.views.view import TableView
from tuirunner.console.widgets.framed import Framed
from tuirunner.console.widgets.table import QueueTable, widest
from tuirunner.console.words import DOT, brief, job_label, tally
from tuirunner.model.states import CAUSES, FINAL, final_state
from tuirunner.model.views import ProjectSummary, Times
from tuirunner.present.text import plain


class SummaryTable(QueueTable[ProjectSummary]):
    caption = "Summary"
    advice = (
        "No jobs yet.",
        "Once there are, this sums up each project, as does",
        "tuirunner summary",
    )

    def read(self, queue: Queue) -> list[ProjectSummary]:
        return queue.summary()

    def identity(self, item: ProjectSummary) -> str:
        return item.name

    def aside(self) -> Line:
        return [Span("times are mean / longest", "muted")] if self.items else super().aside()

    def columns(self, items: Sequence[ProjectSummary]) -> Sequence[Column]:
        rows = [self.cells(item) for item in items]

        def column(at: int, title: str, drop: int = 0) -> Column:
            width = widest([row[at] for row in rows], len(title), 20)
            width += at >= 5  # these cells hold spaces, so they need a wider gap
            return Column(title, width, right=at > 0, drop=drop)

        titles = ("PROJECT", "PEAK", "SUCCEEDED", "FAILED", "CANCELLED", "TO GO")
        counted = [column(at, title) for at, title in enumerate(titles)]
        causes = Column("CAUSES", 30, wants=REST, drop=3)
        return (*counted, column(6, "WAIT", drop=2), column(7, "RUN", drop=1), causes)

    def cells(self, item: ProjectSummary) -> Sequence[Line]:
        left = sum(number for state, number in item.counts.items() if state not in FINAL)
        return (
            self.monitor.project_label(item.name),
            [Span(str(item.peak)), Span(f"/{item.limit}", "muted")],
            tally(item.counts["succeeded"], "succeeded"),
            tally(item.counts["failed"], "failed"),
            tally(item.counts["cancelled"], "cancelled"),
            tally(left, "queued"),
            _times(item.wait),
            _times(item.run),
            _causes(item),
        )


def _times(times: Times | None) -> Line:
    return [Span(brief(times.mean)), Span(f" / {brief(times.longest)}", "muted")] if times else []


def _causes(project: ProjectSummary) -> Line:
    causes = [(cause, number) for cause in CAUSES if (number := project.causes.get(cause))]
    return join([[Span(f"{n:,} {cause}", final_state(cause))] for cause, n in causes], DOT)


class Errors(Framed):
    """The latest errors of the selected project, and then of the others."""

    def __init__(self, table: SummaryTable) -> None:
        super().__init__()
        self._table = table

    def heading(self) -> Line:
        return [self.title_span("Latest errors")]

    def aside(self) -> Line:
        project = self._table.item
        causes = _causes(project) if project else []
        return (
            [*self._table.monitor.project_label(project.name), Span(": "), *causes]
            if project and causes
            else []
        )

    def body(self, width: int, height: int) -> list[Line]:
        at, projects = self._table.cursor.index, list(self._table.items)
        lines: list[Line] = []
        for project in projects[at:] + projects[:at]:
            for job, last_line in project.errors:
                name, why = (
                    self._table.monitor.project_label(project.name),
                    Span(plain(job.why), "failed"),
                )
                lines.append(
                    [Span("✗ ", "failed"), *join([name, [Span(job_label(job, 40))], [why]], DOT)]
                )
                if last_line:
                    lines += (
                        [Span("  "), *line] for line in wrap(plain(last_line), width - 2, "muted")
                    )
            if len(lines) >= height:
                break
        return lines or [[Span("✓ None.", "succeeded")]]


class SummaryView(TableView):
    tab = "show_summary"
    hints = "back drain limits submit"

    def __init__(self, data: Context) -> None:
        self.table = SummaryTable(data.monitor)
        super().__init__(data, self.table, Errors(self.table))

    @property
    def project_name(self) -> str | None:
        return self.table.item.name if self.table.item else None
