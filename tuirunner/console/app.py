"""The console: its bars, the view between them, a dialog over that, and what drives them."""

import asyncio
import os
import traceback
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import ClassVar, Literal

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.filter import LineFilter
from textual.notifications import SeverityLevel

from tuirunner.console.changes import Changes
from tuirunner.console.commands import Commands
from tuirunner.console.dialogs.dialog import Dialog
from tuirunner.console.dialogs.form import Unsent
from tuirunner.console.feed import SLOW, Feed
from tuirunner.console.keyboard import Keyboard
from tuirunner.console.link import Links
from tuirunner.console.look import AsciiOnly, Look
from tuirunner.console.monitor import Monitor
from tuirunner.console.themes import opening_theme
from tuirunner.console.usage import UsageMeter
from tuirunner.console.views.jobs import JobsView
from tuirunner.console.views.view import View
from tuirunner.console.widgets.footer import Footer
from tuirunner.console.widgets.header import Header
from tuirunner.console.widgets.too_small import TooSmall
from tuirunner.formats.text import plain
from tuirunner.formats.theme import Theme
from tuirunner.model.settings import Settings

Outcome = Literal["quit", "background"]

MAX_TOAST = 300


class Console(App[Outcome], inherit_bindings=False):
    TITLE = "tuirunner"
    ALLOW_SELECT = False
    AUTO_FOCUS = None
    ENABLE_COMMAND_PALETTE = False
    CSS: ClassVar[str] = """
    Screen { layers: default dialog notice; align: center middle; overflow: hidden; }
    ToastRack { margin-bottom: 3; }
    Toast { width: 52; max-width: 70%; padding: 0 1; margin-top: 0; background: $surface; }
    Toast.-information { border: round $success; }
    Toast.-warning { border: round $warning; }
    Toast.-error { border: round $error; }
    """

    def __init__(
        self,
        settings: Settings,
        *,
        hosted: str | None = None,
        read_only: bool = False,
        theme: str | None = None,
        ascii_only: bool = False,
        guide: Callable[[str | None], str] | None = None,
        on_ready: Callable[[], None] | None = None,
        stop_terminal: Callable[[], None] | None = None,
    ) -> None:
        """`hosted` names the runner in this process. `guide` is told of each action done, and
        gives a hint to show. `stop_terminal` returns once the shell gives the terminal back.
        """
        self._colourless = bool(os.environ.get("NO_COLOR"))
        super().__init__(ansi_color=self._colourless)
        self.settings = settings
        self.hosted = hosted
        self.read_only = read_only
        self.stop_terminal = stop_terminal
        self.ascii_only = ascii_only
        self._ascii_filter = [AsciiOnly()] if ascii_only else []
        self._guide = guide
        self._announce_ready = on_ready
        self._background: set[asyncio.Task[None]] = set()
        self._repaint_due = False
        self._news: dict[SeverityLevel, tuple[str, str]] = {}  # the latest of each kind, untold

        self.links = Links(settings, read_only=read_only)
        self.monitor = Monitor(self)
        self.usage = UsageMeter(self)
        self.keyboard = Keyboard(self)
        self.changes = Changes(self)
        self.commands = Commands(self)
        self.header, self.footer, self.too_small = Header(), Footer(), TooSmall()
        self.jobs = JobsView(self)
        self.views: list[View] = [self.jobs]  # the last is shown; Esc goes back through them
        self.dialog: Dialog | None = None
        self.unsent: dict[Hashable, Unsent] = {}  # by the subject of each form that Esc closed
        opening, self._theme_fault = opening_theme(settings, theme)
        self.wear(opening)

    # Starting and ending

    def compose(self) -> ComposeResult:
        yield from (self.header, self.jobs, self.footer, self.too_small)

    def on_mount(self) -> None:
        self.guide_past(None)
        self.keyboard.enqueue(self.reload)
        self.spawn(self.keyboard.run)
        self.spawn(self.monitor.run)
        if self._theme_fault:
            self.toast(self._theme_fault, title="Theme not used", severity="warning")
        if self._announce_ready:
            self._announce_ready()

    async def on_unmount(self) -> None:
        self.changes.stop()
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        if self.dialog:
            self.dialog.closed()
        self.links.close()

    def spawn(self, work: Callable[[], Awaitable[object]]) -> asyncio.Task[None]:
        """Run something beside the screen until it ends or the console does."""

        async def guarded() -> None:
            try:
                await work()
            except Exception as error:  # noqa: BLE001 - a crash of the console, to be reported
                if self.is_running:
                    self._handle_exception(error)

        task = asyncio.create_task(guarded())
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    def _fatal_error(self) -> None:
        # Textual's own report prints local variables, and those can hold a job's environment.
        self.panic(Text("\n".join(map(plain, traceback.format_exc().splitlines()))))

    # Input

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent):
            self.monitor.stir()
        if isinstance(event, events.Key):
            typed = event.character if event.is_printable and event.key != "space" else None
            # An Enter that was typed before the terminal became raw arrives as a line feed.
            self.keyboard.press(typed or ("enter" if event.key == "ctrl+j" else event.key))
        elif isinstance(event, events.Paste):
            self.keyboard.enqueue(partial(self._paste, event.text))
        else:
            await super().on_event(event)

    def _paste(self, text: str) -> None:
        if self.dialog:
            self.dialog.paste(text)

    def lend_terminal(self, use: Callable[[], None]) -> None:
        suspended = ExitStack()
        suspended.enter_context(self.suspend())
        try:
            use()
        finally:
            suspended.close()  # told of an error, Textual would not take the terminal back

    def responders(self) -> Iterator[object]:
        yield from self.view.responders()
        yield self.commands

    # What is on the screen

    @property
    def view(self) -> View:
        return self.views[-1]

    async def show(self, *views: View) -> None:
        """Make these the views, with the last in sight."""
        before, self.views = self.views, list(views)
        with self.keyboard.uninterrupted(), self.batch_update():
            for view in before:
                view.display = view is self.view
                for feed in view.feeds():
                    feed.stop()
                if view not in views:
                    await view.remove()
            if not self.view.is_attached:
                await self.mount(self.view, before=self.footer)
            self.view.display = True
            await self.reload()
        self.screen.check_idle()  # a layout that fell due during the batch is not retried unasked

    async def open(self, dialog: Dialog) -> None:
        self.close_dialog()
        self.clear_notifications()  # they would lie on top of it
        self.dialog = dialog
        with self.keyboard.uninterrupted():
            await self.mount(dialog)

    def close_dialog(self) -> None:
        if self.dialog:
            self.dialog.closed()
            self.dialog.remove()
            self.dialog = None

    def feeds(self) -> list[Feed]:
        return [self.monitor.feed, *self.view.feeds()]

    async def reload(self) -> None:
        """Read everything in sight again, waiting for all but what is slow."""
        for feed in self.feeds():
            feed.reload()
        with self.keyboard.uninterrupted():
            await asyncio.wait([self.spawn(feed.settled) for feed in self.feeds()], timeout=SLOW)

    @property
    def working(self) -> bool:
        """Whether something slow is under way."""
        slow_read = any(feed.slow for feed in self.view.feeds())
        return bool(self.changes.errand or self.keyboard.stalled or slow_read)

    def repaint(self) -> None:
        """Draw again soon, once for all who ask meanwhile. Only what differs is sent."""
        if not self._repaint_due:
            self._repaint_due = True
            self.spawn(self._repaint)

    async def _repaint(self) -> None:
        self._repaint_due = False
        while self._news and not self.dialog:
            severity, (title, message) = self._news.popitem()
            self.toast(message, title=title, severity=severity)
        self.header.redraw()
        self.footer.redraw()
        self.view.arrange_panes()  # in the room that the bars leave
        for pane in (*self.view.panes(), self.dialog, self.too_small):
            if pane is not None:
                pane.redraw()

    def wear(self, theme: Theme) -> None:
        self.look = Look(theme, None if self._colourless else self.console.color_system)
        textual_theme = self.look.for_textual()
        self.register_theme(textual_theme)
        self.theme = textual_theme.name

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii_filter]

    # Telling the person

    def say(self, message: str | None, style: str = "succeeded", *, lasting: bool = False) -> None:
        """A remark in the footer, until the next key. Unless `lasting`, it soon goes anyway."""
        self.footer.remark(message and plain(message), style, lasting=lasting)

    def toast(self, message: str, *, severity: SeverityLevel, title: str = "") -> None:
        self.notify(plain(message)[:MAX_TOAST], title=title, severity=severity, markup=False)

    def announce(self, title: str, message: str, severity: SeverityLevel = "information") -> None:
        """News that nobody asked for. The bell rings now; the toast waits for a dialog to close."""
        self._news[severity] = title, message
        self.ring()
        self.repaint()

    def ring(self) -> None:
        if self.settings.bell:
            self.bell()

    def guide_past(self, action: str | None) -> None:
        if self._guide:
            self.footer.guidance = plain(self._guide(action))
