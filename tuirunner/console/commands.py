"""The actions that work in every view."""

from functools import partial
from typing import TYPE_CHECKING

from tuirunner.client.queue import Queue
from tuirunner.console.actions import Unavailable
from tuirunner.console.dialogs.drain import open_drain
from tuirunner.console.dialogs.help import Help
from tuirunner.console.dialogs.job_forms import open_submit
from tuirunner.console.dialogs.limits import open_limits
from tuirunner.console.dialogs.palette import Palette
from tuirunner.console.dialogs.quitting import quit_or_ask
from tuirunner.console.themes import remember
from tuirunner.console.views.dead_letters import DeadLettersView
from tuirunner.console.views.details import DetailsView
from tuirunner.console.views.keys import KeysView
from tuirunner.console.views.log import LogView
from tuirunner.console.views.runners import RunnersView
from tuirunner.console.views.schedules import SchedulesView
from tuirunner.console.views.summary import SummaryView
from tuirunner.console.views.timeline import TimelineView
from tuirunner.console.views.view import View
from tuirunner.formats.theme import load_theme, theme_names
from tuirunner.model.errors import BadInput
from tuirunner.model.views import Job

if TYPE_CHECKING:
    from tuirunner.console.app import Console


class Commands:
    def __init__(self, app: "Console") -> None:
        self._app = app
        self.leaving = False  # quit as soon as the hosted runner has drained

    def objection(self, action: str) -> str | None:
        if action == "drain" and not self._app.monitor.runners:
            return "No runner is live"
        if action == "back" and len(self._app.views) == 1 and not self._app.view.can_clear():
            return "There is nothing to go back to"
        return None

    def reworded(self) -> dict[str, str]:
        states = {runner.state for runner in self._app.monitor.runners_named(self._runner_name)}
        return {"drain": "resume"} if states == {"drained"} else {}

    @property
    def _runner_name(self) -> str | None:
        return self._app.view.runner_name or self._app.hosted

    # The queue

    async def do_submit(self) -> None:
        await open_submit(self._app)

    async def do_drain(self) -> None:
        await open_drain(self._app, self._runner_name)

    async def do_limits(self) -> None:
        await open_limits(self._app)

    async def do_pause_all(self) -> None:
        status = self._app.monitor.status
        paused = bool(status and status.paused)
        await self._app.changes.make(Queue.resume if paused else Queue.pause)
        self._app.say("Resumed every project" if paused else "Paused every project")

    async def toggle_pause(self, *names: str) -> None:
        """Pause these projects, or resume them if every one is paused."""
        projects = map(self._app.monitor.projects.get, names)
        paused = all(project and project.paused for project in projects)
        change = Queue.resume if paused else Queue.pause
        await self._app.changes.make(lambda queue: change(queue, *names))
        self._app.say(f"{'Resumed' if paused else 'Paused'} {', '.join(names)}")

    def drain_ended(self) -> None:
        if self.leaving:
            self._app.spawn(self._leave)
            return
        self._app.ring()
        self._app.keyboard.enqueue(self._show_outcome)

    async def _leave(self) -> None:
        await self._app.changes.finished()  # waiting jobs may still be being cancelled
        if self.leaving:
            self._app.exit("quit")

    async def _show_outcome(self) -> None:
        if not self._app.dialog:  # whoever is typing is left in peace
            await self.do_show_summary()

    # Views

    async def _show(self, view: View) -> None:
        await self._app.show(self._app.jobs, view)

    async def do_show_jobs(self) -> None:
        await self._app.show(self._app.jobs)

    async def do_show_timeline(self) -> None:
        await self._show(TimelineView(self._app))

    async def do_show_dead_letters(self) -> None:
        await self._show(DeadLettersView(self._app))

    async def do_show_keys(self) -> None:
        await self._show(KeysView(self._app))

    async def do_show_runners(self) -> None:
        await self._show(RunnersView(self._app))

    async def do_show_schedules(self) -> None:
        await self._show(SchedulesView(self._app))

    async def do_show_summary(self) -> None:
        await self._show(SummaryView(self._app))

    async def show_log(self, job: Job) -> None:
        await self._descend(LogView(self._app, job))

    async def show_details(self, job: Job) -> None:
        await self._descend(DetailsView(self._app, job))

    async def _descend(self, view: View) -> None:
        """Esc comes back from it. Going to and fro between two views piles up no more."""
        under = [each for each in self._app.views if type(each) is not type(view)]
        await self._app.show(*under, view)

    async def do_back(self) -> None:
        app = self._app
        if app.changes.stop():
            self.leaving = False
            return
        if app.view.can_clear():
            app.view.clear()
        elif len(app.views) > 1:
            await app.show(*app.views[:-1])
        else:
            app.clear_notifications()

    # The console

    async def do_help(self) -> None:
        await self._app.open(Help())

    async def do_palette(self) -> None:
        await self._app.open(Palette(self._app))

    def do_theme(self) -> None:
        names = theme_names(self._app.settings.config_dir)
        worn = self._app.look.theme.name
        start = names.index(worn) + 1 if worn in names else 0
        for name in names[start:] + names[:start]:
            try:
                return self.use_theme(name)
            except BadInput as error:
                self._app.toast(str(error), title="Theme not used", severity="warning")
        return None

    def use_theme(self, name: str) -> None:
        app = self._app
        theme = load_theme(name, app.settings.config_dir)
        app.wear(theme)
        if not app.read_only:
            app.spawn(partial(app.links.writes.call, lambda _: remember(app.settings, theme)))
        app.say(f"Theme: {name}")

    def do_redraw(self) -> None:
        self._app.refresh()

    def do_suspend(self) -> None:
        if not self._app.stop_terminal:
            raise Unavailable("There is no shell to go back to")
        self._app.lend_terminal(self._app.stop_terminal)

    async def do_quit(self) -> None:
        self._app.changes.check_idle()
        await quit_or_ask(self._app)
