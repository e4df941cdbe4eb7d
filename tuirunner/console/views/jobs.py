"""The main view: projects, jobs, and the selected job's output."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.widget import Widget

from tuirunner.console.dialogs.prompt import FilterPrompt
from tuirunner.console.job_commands import JobCommands, opposites
from tuirunner.console.views.view import View
from tuirunner.console.widgets.details import JobDetails
from tuirunner.console.widgets.jobs import JobTable
from tuirunner.console.widgets.output import Output
from tuirunner.console.widgets.pane import Pane
from tuirunner.console.widgets.projects import ProjectTable
from tuirunner.model.ids import Ids
from tuirunner.model.views import Job

if TYPE_CHECKING:
    from tuirunner.console.app import Console

WIDE_FROM = 160
PROJECT_HINTS = "open pause limits submit drain next_pane back"
JOB_HINTS = (
    "back submit priority_up front cancel retry drain filter log priority_down hold freeze edit"
    " discard details mark pause limits sort next_pane"
)


class JobListView(View):
    """A view built round a list of jobs."""

    def __init__(self, app: "Console", table: JobTable, *others: Pane) -> None:
        self.table = table
        self.output = Output(app, lambda: table.listing.job)
        super().__init__(table, self.output, *others)
        self._job_commands = JobCommands(app, table.listing, table.marks)

    def responders(self) -> Iterator[object]:
        yield from (self.focus_pane, self, self.table, self._job_commands)

    async def do_filter(self) -> None:
        await self.app.open(FilterPrompt(self.table))

    def jobs_in_sight(self) -> list[Job]:
        return list(filter(None, map(self.table.at, self.table.cursor.in_sight)))

    def reworded(self) -> Mapping[str, str]:
        job = self.table.listing.job
        project = self.app.monitor.projects.get(self.project_name or "")
        return {
            **(opposites(job) if job else {}),
            "pause": "resume" if project and project.paused else "pause",
            "back": "clear" if self.can_clear() else "back",
        }

    def can_clear(self) -> bool:
        return bool(self.table.marks.count or self.table.filter_text)

    def clear(self) -> None:
        if self.table.marks.count:
            self.table.marks.set(Ids())
        else:
            self.table.set_filter("")

    @property
    def project_name(self) -> str | None:
        job = self.table.listing.job
        return job.project if job else None

    @property
    def key_name(self) -> str | None:
        job = self.table.listing.job
        return job.spec.key if job else None


class JobsView(JobListView):
    DEFAULT_CSS = """
    JobsView #upper { width: 1fr; height: 1fr; }
    JobsView #side { width: 1fr; height: auto; }
    JobsView.wide #upper { layout: horizontal; }
    JobsView.wide #side { width: 84; max-width: 40%; height: 1fr; }
    """
    tab = "show_jobs"

    def __init__(self, app: "Console") -> None:
        table = JobTable(app, "Jobs")
        self.projects = ProjectTable(table.set_project)
        self._details = JobDetails(app, lambda: table.listing.job)
        self._details.display = False
        super().__init__(app, table, self.projects, self._details)

    def compose(self) -> ComposeResult:
        yield Widget(Widget(self.projects, self._details, id="side"), self.table, id="upper")
        yield self.output

    def arrange_panes(self) -> None:
        self.output.resize_to(height=max(3, (self.rows - 6) // 3))
        wide = self._details.display = self.app.size.width >= WIDE_FROM
        if wide != self.has_class("wide"):
            self.set_class(wide, "wide")
        self.limit_in_focus = self.focus_pane is self.projects
        self.projects.take(self.app.monitor.status)
        self.projects.hug_rows(most=(self.rows + 2) // 4 + wide)

    def hinted(self) -> list[str]:
        return (PROJECT_HINTS if self.focus_pane is self.projects else JOB_HINTS).split()

    def do_next_pane(self) -> None:
        self.focus_pane = self.projects if self.focus_pane is self.table else self.table

    def can_clear(self) -> bool:
        return (
            super().can_clear() or bool(self.projects.project) or self.focus_pane is self.projects
        )

    def clear(self) -> None:
        if super().can_clear():
            super().clear()
        else:
            self.projects.choose(0)
            self.focus_pane = self.table

    @property
    def project_name(self) -> str | None:
        if self.focus_pane is self.projects:
            return self.projects.project
        return super().project_name
