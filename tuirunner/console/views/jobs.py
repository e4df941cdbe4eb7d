"""The main view: projects, jobs, and the selected job's output."""

from textual.app import ComposeResult
from textual.widget import Widget

from tuirunner.client.submission import Receipt
from tuirunner.console.actions import JOB_OPERATIONS, Unavailable, bindings
from tuirunner.console.data.context import Context
from tuirunner.console.data.operations import toggle_pause
from tuirunner.console.dialogs.prompt import FilterPrompt
from tuirunner.console.views.job_actions import JobActions
from tuirunner.console.widgets.details import JobDetails
from tuirunner.console.widgets.jobs import JobTable
from tuirunner.console.widgets.output import Output
from tuirunner.console.widgets.pane import Pane
from tuirunner.console.widgets.projects import ProjectTable
from tuirunner.model.ids import Ids
from tuirunner.model.outline import Entry, Fold
from tuirunner.model.selection import Selection
from tuirunner.model.views import Job

WIDE_FROM = 160
FEWEST_PROJECTS = 3
ROWS_BESIDE_RUNNING = 5  # the panes' titles, a group's row and the job that is next
PROJECT_HINTS = "open pause limits submit drain next_pane back"
GROUP_HINTS = "back log submit results priority_up cancel retry limits drain graph filter"
JOB_HINTS = (
    "back attach submit priority_up front cancel retry drain filter log priority_down hold freeze"
    " edit discard details results graph mark pause limits sort next_pane"
)


class JobListView(JobActions):
    """A view built round a list of jobs."""

    BINDINGS = bindings("filter sort mark mark_all")

    def __init__(self, data: Context, table: JobTable, *others: Pane) -> None:
        self.table = table
        self.output = Output(data.monitor, lambda: table.listing.job)
        super().__init__(data, table.marks, table, self.output, *others)

    @property
    def entry(self) -> Entry | None:
        return self.table.listing.entry

    async def chosen(self) -> Entry | None:
        return await self.table.listing.chosen()

    def follow(self) -> None:
        self.table.listing.follow()

    def jobs_in_sight(self) -> list[Job]:
        return self.table.listing.jobs_in_sight()

    def objection(self, action: str) -> str | None:
        if action in ("mark", "mark_all") and not self.table.cursor.total:
            return "No job is selected"
        return super().objection(action)

    def action_filter(self) -> None:
        FilterPrompt(self.data.monitor, self.table.filter_text, self.table.set_filter).open()

    def action_sort(self) -> None:
        self.table.sort_next()

    async def action_mark(self) -> None:
        entry = await self.entry_for("mark")
        if fold := entry.heading:
            self.marks.toggle_all(await self._ids(Selection(groups=(fold.group.name,))))
        else:
            self.marks.toggle(entry.job.id)
        await self.table.move(1 + (fold.shown if fold else 0))

    async def action_mark_all(self) -> None:
        self.marks.set(Ids() if self.marks.count else await self._ids(self.table.listing.selection))

    async def _ids(self, selection: Selection) -> Ids:
        self.data.activity.key_doing = "Marking"
        # This is waited for however slow it is, because the next key may be meant for these jobs.
        return await self.data.backend.lists.call(lambda queue: queue.ids(selection))

    def can_clear(self) -> bool:
        return bool(self.marks.count or self.table.filter_text)

    def clear(self) -> None:
        if self.marks.count:
            self.marks.set(Ids())
        else:
            self.table.set_filter("")


class _Group(Widget):
    BLANK = True


class JobsView(JobListView):
    DEFAULT_CSS = """
    JobsView #upper { width: 1fr; height: 1fr; }
    JobsView #side { width: 1fr; height: auto; }
    JobsView.wide #upper { layout: horizontal; }
    JobsView.wide #side { width: 84; max-width: 40%; height: 1fr; }
    """
    BINDINGS = bindings("next_pane unfold fold group")
    shows_clocks = False

    def __init__(self, data: Context) -> None:
        table = JobTable(data.monitor, "Jobs")
        self.projects = ProjectTable(data.monitor, table.set_project)
        self._details = JobDetails(data.monitor, lambda: table.listing.entry)
        self._details.display = False
        super().__init__(data, table, self.projects, self._details)

    def compose(self) -> ComposeResult:
        yield _Group(_Group(self.projects, self._details, id="side"), self.table, id="upper")
        yield self.output

    def arrange_panes(self, rows: int) -> None:
        for_output = max(3, (rows - 6) // 3)
        self.output.resize_to(height=for_output)
        wide = self._details.display = self.app.size.width >= WIDE_FROM
        if wide != self.has_class("wide"):
            self.set_class(wide, "wide")
        self.projects.update()
        most, status = (rows + 2) // 4 + wide, self.data.monitor.status
        if status and not (wide or self._in_projects):  # what runs matters more than a project
            spare = rows - for_output - status.max_workers - ROWS_BESIDE_RUNNING
            most = min(most, max(FEWEST_PROJECTS, spare))
        self.projects.hug_rows(most=most)

    @property
    def _in_projects(self) -> bool:
        return self.screen.focused is self.projects

    @property
    def limit_in_focus(self) -> bool:
        return self._in_projects or super().limit_in_focus

    @property
    def group_name(self) -> str | None:
        return None if self._in_projects else super().group_name

    @property
    def project_name(self) -> str | None:
        return self.projects.project if self._in_projects else super().project_name

    def hinted(self) -> list[str]:
        if self._in_projects:
            return PROJECT_HINTS.split()
        # An operation that has been given no place in the order comes after those that have.
        first = GROUP_HINTS.split() if self.heading else []
        return list(dict.fromkeys([*first, *JOB_HINTS.split(), *JOB_OPERATIONS]))

    def objection(self, action: str) -> str | None:
        if action == "group" and not self.table.listing.can_fold:
            return "A list that is filtered or sorted shows the jobs themselves"
        if action in ("fold", "unfold") and not (self.entry and self.entry.fold):
            return "No group is selected"
        return None if action == "log" and self.heading else super().objection(action)

    def reworded(self) -> dict[str, str]:
        fold = self.heading
        return super().reworded() | ({"log": "fold" if fold.is_open else "open"} if fold else {})

    def toggle_fold(self, fold: Fold) -> None:
        self.table.listing.fold(fold.group.name, is_open=not fold.is_open)

    async def action_unfold(self) -> None:
        if (fold := (await self.entry_for("unfold")).fold) and not fold.is_open:
            self.toggle_fold(fold)

    async def action_fold(self) -> None:
        if fold := (await self.entry_for("fold")).fold:
            self.table.listing.fold(fold.group.name, is_open=False)

    def action_group(self) -> None:
        if reason := self.objection("group"):
            raise Unavailable(reason)
        self.table.toggle_grouping()

    def go_to(self, receipt: Receipt) -> None:
        """Put the cursor on what has just been submitted."""
        listing, is_one_group = (
            self.table.listing,
            len(receipt.new) > 1 and len(receipt.groups) == 1,
        )
        if is_one_group and listing.folds is not None:
            listing.go_to(min(receipt.groups))
        elif first := next(iter(receipt.new or receipt.ids), None):
            listing.go_to(first)

    def action_next_pane(self) -> None:
        other = self.table if self._in_projects else self.projects
        self.screen.set_focus(other, scroll_visible=False)

    async def action_pause(self) -> None:
        if self._in_projects:
            await toggle_pause(self.data, *filter(None, [self.projects.project]))
        else:
            await super().action_pause()

    def can_clear(self) -> bool:
        return super().can_clear() or bool(self.projects.project) or self._in_projects

    def clear(self) -> None:
        if super().can_clear():
            super().clear()
        else:
            self.projects.choose(0)
            self.screen.set_focus(self.table, scroll_visible=False)
