"""The screen under the dialogs: a header, a footer, and a stack of views between them."""

import asyncio

from tuirunner.console.actions import GROUPS, Unavailable, bindings
from tuirunner.console.data.activity import SLOW
from tuirunner.console.data.context import Context
from tuirunner.console.data.feed import Feed
from tuirunner.console.data.operations import toggle_pause
from tuirunner.console.dialogs.drain import Whom, open_drain
from tuirunner.console.dialogs.job_forms import open_submit
from tuirunner.console.dialogs.limits import open_limits
from tuirunner.console.textual_private import BaseScreen
from tuirunner.console.views.dead_letters import DeadLettersView
from tuirunner.console.views.details import DetailsView, OneJobView
from tuirunner.console.views.graph import GraphView
from tuirunner.console.views.history import HistoryView
from tuirunner.console.views.jobs import JobsView
from tuirunner.console.views.keys import KeysView
from tuirunner.console.views.log import LogView
from tuirunner.console.views.results import ResultsView
from tuirunner.console.views.runners import RunnersView
from tuirunner.console.views.schedules import SchedulesView
from tuirunner.console.views.summary import SummaryView
from tuirunner.console.views.timeline import TimelineView
from tuirunner.console.views.view import View
from tuirunner.console.widgets.footer import Footer
from tuirunner.console.widgets.header import Header
from tuirunner.console.widgets.too_small import TooSmall
from tuirunner.model.groups import MARK

LEAST_BAR_ROWS = 3
# These are made afresh each time. The list of jobs is always kept, at the bottom of the stack.
TAB_VIEWS = (
    TimelineView,
    DeadLettersView,
    KeysView,
    RunnersView,
    SchedulesView,
    SummaryView,
    HistoryView,
)


class MainScreen(BaseScreen):
    BLANK = True  # its widgets cover it, so Textual need not render it
    BINDINGS = bindings(
        "submit drain limits pause_all back", *(action.name for action in GROUPS["Views"])
    )

    def __init__(self, data: Context) -> None:
        super().__init__()
        self._data = data
        self.header = Header(data.monitor)
        self.footer = Footer(data.activity, read_only=data.backend.read_only)
        self.too_small = TooSmall()
        self.jobs = JobsView(data)
        self.views: list[View] = [self.jobs]  # the last is shown; Esc goes back through them

    @property
    def view(self) -> View:
        return self.views[-1]

    def feeds(self) -> list[Feed]:
        return list(self.view.feeds())

    async def reload(self) -> None:
        """Read everything in sight again, and wait for it unless it is slow."""
        feeds = [self._data.monitor.feed, *self.feeds()]
        for feed in feeds:
            feed.reload()
        with self._data.activity.uninterrupted():
            waits = [self._data.backend.spawn(feed.settled) for feed in feeds]
            await asyncio.wait(waits, timeout=SLOW)

    def redraw(self) -> None:
        self.header.tab = self.views[:2][-1].tab
        self.header.redraw()
        self.footer.redraw()
        bar_rows = max(LEAST_BAR_ROWS, len(self.header.drawn) + len(self.footer.drawn))
        self.view.arrange_panes(self.app.size.height - bar_rows)
        for pane in (*self.view.panes(), self.too_small):
            pane.redraw()

    def objection(self, action: str) -> str | None:
        """Why an action would do nothing just now."""
        if action == "drain" and not self._data.monitor.runners:
            return "No runner is live"
        if action == "drain" and not self._data.monitor.runners_named(self._runner):
            return "This home has no runner; choose one in Runners (5)"
        if action == "back" and len(self.views) == 1 and not self.view.can_clear():
            return "There is nothing to go back to"
        return self.view.objection(action)

    def reworded(self) -> dict[str, str]:
        """Footer words for the actions that would now do something other than usual."""
        words = {"back": "clear"} if self.view.can_clear() else {}
        if {each.state for each in self._data.monitor.runners_named(self._runner)} == {"drained"}:
            words["drain"] = "resume"
        return words | self.view.reworded()

    @property
    def _runner(self) -> str | None:
        return self.view.runner_name or self._data.monitor.hosted

    # The queue

    async def action_submit(self, field: str | None = None) -> None:
        await open_submit(self._data, self.jobs.projects.project, first=field)

    async def action_drain(self) -> None:
        if self._data.monitor.runners and (objection := self.objection("drain")):
            raise Unavailable(objection)
        await self._open_drain({"runner": self._runner})

    async def action_drain_all(self) -> None:
        await self._open_drain({"all_runners": True})

    async def _open_drain(self, whom: Whom) -> None:
        async def leave_summary() -> None:
            if isinstance(self.view, SummaryView):
                await self.action_show("show_jobs")

        await open_drain(self._data, whom, on_resume=leave_summary)

    async def action_limits(self) -> None:
        view = self.view
        await view.chosen()
        selected = view.group_name, view.project_name, view.key_name, view.runner_name
        await open_limits(self._data, *selected, skip_workers=view.limit_in_focus)

    async def action_pause_all(self) -> None:
        await toggle_pause(self._data)

    # Views

    async def _show(self, *views: View) -> None:
        """Make these the stack of views, with the last in sight."""
        self.view.remember_focus()
        before, self.views = self.views, list(views)
        with self._data.activity.uninterrupted(), self.app.batch_update():
            self.set_focus(None)
            for view in before:
                view.display = view is self.view
                for feed in view.feeds():
                    feed.stop()
                if view not in views:
                    await view.remove()
            if not self.view.is_attached:
                await self.mount(self.view, before=self.footer)
            self.view.display = True
            self.set_focus(self.view.last_focused, scroll_visible=False)
            await self.reload()
        self.check_idle()  # Textual does not itself retry a layout that fell due during the batch

    async def action_show(self, tab: str) -> None:
        await self._show(self.jobs, *(view(self._data) for view in TAB_VIEWS if view.tab == tab))

    async def action_log(self) -> None:
        if isinstance(self.view, LogView):
            await self.view.pane.action_last()
        elif fold := (entry := await self.view.entry_for("log")).heading:
            self.jobs.toggle_fold(fold)
        else:
            await self._push(LogView(self._data, entry.job))

    async def action_details(self) -> None:
        if isinstance(self.view, DetailsView):
            await self.action_back()
        else:
            await self._push(DetailsView(self._data, await self.view.entry_for("details")))

    async def action_results(self) -> None:
        if isinstance(self.view, ResultsView):
            await self.action_back()
        elif name := (await self.view.job_for("results")).group:
            await self._push(ResultsView(self._data, name))

    async def action_graph(self) -> None:
        if isinstance(self.view, GraphView):
            await self.action_back()
        else:
            await self._push(GraphView(self._data, await self.view.entry_for("graph")))

    async def _push(self, view: View) -> None:
        """An earlier view of the same kind is dropped, so that the way back stays short."""
        await self._show(*(each for each in self.views if type(each) is not type(view)), view)

    async def leave(self, view: OneJobView) -> None:
        """Close the views of a job that has been discarded."""
        if view is self.view:
            await self._show(*(each for each in self.views if not isinstance(each, OneJobView)))
            what = f"{MARK}{view.entry.subject}" if view.heading else f"Job {view.job.id}"
            self._data.activity.say(f"{what} has been discarded")

    async def action_back(self) -> None:
        if self._data.changes.stop():
            self._data.monitor.quit_after_drain = False
        elif self.view.can_clear():
            self.view.clear()
        elif len(self.views) > 1:
            await self._show(*self.views[:-1])
        else:
            self.app.clear_notifications()
