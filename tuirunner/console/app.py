"""The console: it joins the data to the screens, and carries out what each key is bound to."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import ActiveBinding
from textual.dom import DOMNode
from textual.filter import LineFilter
from textual.message import Message
from textual.notifications import SeverityLevel

from tuirunner.config.theme import Theme, load_theme, theme_names
from tuirunner.console.actions import ACTIONS, GROUPS, Unavailable, bindings, key_label
from tuirunner.console.data.activity import Activity
from tuirunner.console.data.alerts import Alerts
from tuirunner.console.data.backend import Backend
from tuirunner.console.data.changes import Changes
from tuirunner.console.data.context import Context
from tuirunner.console.data.monitor import Monitor
from tuirunner.console.data.poller import Poller
from tuirunner.console.dialogs.dialog import Dialog
from tuirunner.console.dialogs.help import Help
from tuirunner.console.dialogs.job_entries import SUBMIT_FIELDS, label_of
from tuirunner.console.dialogs.palette import Command, Palette
from tuirunner.console.dialogs.quit import Outcome, quit_or_ask
from tuirunner.console.keyboard import Keyboard
from tuirunner.console.look import AsciiOnly, Look
from tuirunner.console.main_screen import MainScreen
from tuirunner.console.suspension import lend_terminal
from tuirunner.console.textual_private import BaseApp, key_of_character
from tuirunner.console.themes import opening_theme, remember
from tuirunner.console.views.details import OneJobView
from tuirunner.console.widgets.footer import Hints
from tuirunner.console.widgets.pane import Pane
from tuirunner.console.widgets.toast import toast, toast_text
from tuirunner.model.errors import BadInput
from tuirunner.model.settings import Settings
from tuirunner.present.text import plain

Keymap = dict[str, ActiveBinding]  # by Textual's name for each key


class Console(BaseApp[Outcome]):
    TITLE = "tuirunner"
    ALLOW_SELECT = False
    AUTO_FOCUS = None
    ENABLE_COMMAND_PALETTE = False  # dialogs/palette.py says why
    BINDINGS = bindings("theme palette redraw suspend help quit")
    CSS: ClassVar[str] = """
    Screen { layers: default notice; align: center middle; overflow: hidden; }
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
        returns a hint to show. `stop_terminal` returns once the shell gives the terminal back.
        """
        self._colourless = bool(os.environ.get("NO_COLOR"))
        super().__init__(ansi_color=self._colourless)
        self.settings = settings
        self._read_only = read_only
        self._stop_terminal = stop_terminal
        self._ascii_filter = [AsciiOnly()] if ascii_only else []
        self._guide = guide
        self._announce_ready = on_ready
        self._repaint_due = False
        self._news: dict[SeverityLevel, tuple[str, str]] = {}  # toasts that wait for a dialog
        self._last_keymap: tuple[DOMNode | None, Keymap] = None, {}
        self._open_dialog: Dialog | None = None
        self._last_action: str | None = None

        backend = Backend(
            settings, read_only=read_only, on_change=self.repaint, on_crash=self._task_failed
        )
        self.activity = Activity()
        self.monitor: Monitor = Monitor(
            backend,
            jobs_in_sight=lambda: self.main.view.jobs_in_sight(),
            on_status=lambda *statuses: alerts.notice(*statuses),
            on_drain_end=self._drain_ended,
        )
        alerts: Alerts = Alerts(self.monitor, lambda *news: self.announce(*news), self._withdraw)
        changes = Changes(
            backend,
            self.activity,
            reload=lambda: self.main.reload(),
            on_late_failure=partial(self.announce, severity="error"),
        )
        self.data = Context(
            backend,
            self.monitor,
            changes,
            self.activity,
            {},
            lambda receipt: self.main.jobs.go_to(receipt),
        )
        self.main: MainScreen = MainScreen(self.data)
        self.poller = Poller(self.data, self.main.feeds, lambda: self.main.view.shows_clocks)
        self._lent_at = 0.0
        self.keyboard = Keyboard(self.data, self._handle_key, self._after_step, self._show_error)
        self.hosted = hosted
        opening, self._theme_fault = opening_theme(settings, theme)
        self._apply_theme(opening)

    @property
    def hosted(self) -> str | None:
        return self.monitor.hosted

    @hosted.setter
    def hosted(self, name: str | None) -> None:
        self.monitor.hosted = name

    @property
    def dialog(self) -> Dialog | None:
        return next((each for each in self.screen_stack if isinstance(each, Dialog)), None)

    # Starting and ending

    def get_default_screen(self) -> MainScreen:
        return self.main

    def compose(self) -> ComposeResult:
        yield from (self.main.header, self.main.jobs, self.main.footer, self.main.too_small)

    def on_mount(self) -> None:
        self._tell_guide(None)
        self.keyboard.enqueue(partial(self.main.action_show, "show_jobs"))
        self.spawn(self.keyboard.run)
        self.spawn(self.poller.run)
        if self._theme_fault:
            toast(self, "Theme not used", self._theme_fault, "warning")
        if self._announce_ready:
            self._announce_ready()

    async def on_unmount(self) -> None:
        self.data.changes.stop()
        if self._open_dialog:
            self._open_dialog.release()
        await self.data.backend.close()

    def spawn(self, work: Callable[[], Awaitable[object]]) -> asyncio.Task[None]:
        return self.data.backend.spawn(work)

    def _task_failed(self, error: Exception) -> None:
        if self.is_running:
            self.crash(error)

    def _drain_ended(self) -> None:
        async def leave() -> None:
            await self.data.changes.finished()  # waiting jobs may still be being cancelled
            if self.monitor.quit_after_drain:
                self.exit("quit")

        async def show_summary() -> None:
            if not self.dialog:  # someone who is typing is not interrupted
                await self.main.action_show("show_summary")

        if self.monitor.quit_after_drain:
            self.spawn(leave)
        else:
            self._ring()
            self.keyboard.enqueue(show_summary)

    # Keys and the mouse

    @contextmanager
    def suspend(self) -> Iterator[None]:
        """What was typed ahead was meant for whoever gets the terminal, and may be a password. It
        must not act as the console's keys afterwards."""
        with super().suspend():
            self.keyboard.drop_typed_ahead()
            self._lent_at = Message().time  # on the clock of the keys that are still on their way
            yield

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and event.time < self._lent_at:
            return
        if isinstance(event, events.InputEvent):
            self.poller.wake()
        if isinstance(event, events.Key):
            typed = event.character if event.is_printable else None
            # An Enter that was typed before the terminal became raw arrives as a line feed.
            self.keyboard.press(typed or ("enter" if event.key == "ctrl+j" else event.key))
        elif isinstance(event, events.Paste):
            self.keyboard.enqueue(lambda: self.dialog.paste(event.text) if self.dialog else None)
        # When the terminal's window loses the focus, Textual would take it from the pane too.
        elif not isinstance(event, events.AppBlur):
            await super().on_event(event)

    def on_pane_key_clicked(self, message: Pane.KeyClicked) -> None:
        self.keyboard.press(message.key)

    def on_pane_mouse_used(self, message: Pane.MouseUsed) -> None:
        pane = message.pane  # By the time its turn comes, it may be closed or under a dialog.
        self.keyboard.enqueue(
            lambda: message.step() if self.screen in pane.ancestors and pane.is_attached else None
        )

    def on_dialog_clicked_outside(self, message: Dialog.ClickedOutside) -> None:
        if key := self.main.footer.key_at(message.at):
            self.keyboard.press(key)

    def on_pane_resized(self) -> None:
        self.repaint()

    def on_one_job_view_job_gone(self, message: OneJobView.JobGone) -> None:
        self.keyboard.enqueue(partial(self.main.leave, message.view))

    async def _handle_key(self, key: str) -> None:
        self.activity.say("")
        if key in ACTIONS["suspend"].keys:  # the one key that works in every dialog too
            self.action_suspend()
        elif bound := self._bound_keys().get(key_of_character(key) if len(key) == 1 else key):
            await self._perform(bound)
        elif self.dialog:
            await self.dialog.unbound_key(key)

    async def _perform(self, bound: ActiveBinding) -> None:
        name = bound.binding.id  # only the actions of the registry have one
        if name and ACTIONS[name].writes and self._read_only:
            raise Unavailable("This console is read-only")
        if name:
            self._last_action = name
        await self.run_action(bound.binding.action, bound.node)
        if name and not self.dialog:
            self._tell_guide(name)
            self._last_action = None

    async def _after_step(self) -> None:
        before, dialog = self._open_dialog, self.dialog
        self._open_dialog = dialog
        if dialog:
            await dialog.ready.wait()
        elif before and before.accepted and self._last_action:
            self._tell_guide(self._last_action)  # an action that asks is done only now
        if not dialog or dialog is not before:
            self.repaint()
        elif not self.keyboard.typed_ahead:  # a burst of text is drawn only once
            self._repaint_dialog(dialog)

    def _bound_keys(self) -> Keymap:
        """The bindings in force. They depend only on the focus, and are slow to collect."""
        node = self.screen.focused or self.screen
        if node is not self._last_keymap[0]:
            self._last_keymap = node, self.screen.active_bindings
        return self._last_keymap[1]

    def _offered(self) -> dict[str, ActiveBinding]:
        """The actions that this view has, by name."""
        named = {bound.binding.id: bound for bound in self._bound_keys().values()}
        usable = (
            name for name, action in ACTIONS.items() if not (action.writes and self._read_only)
        )
        return {name: named[name] for name in usable if name in named}

    def _tell_guide(self, action: str | None) -> None:
        if self._guide:
            self.main.footer.guidance = plain(self._guide(action))

    # Drawing, toasts and the bell

    def repaint(self) -> None:
        """Draw again soon. Several calls in a row lead to one drawing."""
        if not self._repaint_due:
            self._repaint_due = True
            self.spawn(self._repaint)

    async def _repaint(self) -> None:
        self._repaint_due = False
        dialog = self.dialog
        while self._news and not dialog:
            severity, (title, message) = self._news.popitem()
            toast(self, title, message, severity)
        if not dialog:
            self.main.footer.hints, self.main.footer.for_dialog = self._hints(), False
        elif dialog.ready.is_set():
            self._repaint_dialog(dialog)
        self.main.redraw()

    def _repaint_dialog(self, dialog: Dialog) -> None:
        footer = self.main.footer
        dialog.rows_kept_clear = max(0, len(footer.drawn) - 1)
        dialog.redraw()
        footer.hints, footer.for_dialog = dialog.hints(), True
        footer.redraw()

    def _hints(self) -> Hints:
        offered, words = self._offered(), self.main.reworded()
        return [
            (ACTIONS[name].keys[0], words.get(name, ACTIONS[name].hint))
            for name in (*self.main.view.hinted(), "palette", "help", "quit")
            if name in offered and not self.main.objection(name)
        ]

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii_filter]

    def copy_to_clipboard(self, text: str) -> None:
        # A command may hold bytes that are not UTF-8, on which Textual would crash.
        super().copy_to_clipboard(text.encode(errors="replace").decode())

    def announce(self, title: str, message: str, severity: SeverityLevel = "information") -> None:
        """News that nobody asked for. The bell rings now; the toast waits for a dialog to close."""
        self._news[severity] = title, message
        self._ring()
        self.repaint()

    def _withdraw(self, message: str) -> None:
        """Take back news that is no longer true, whether or not it has been shown yet."""
        self._news = {severity: news for severity, news in self._news.items() if news[1] != message}
        self.remove_toast(toast_text(message))

    def _ring(self) -> None:
        if self.settings.bell:
            self.bell()

    def _show_error(self, message: str) -> None:
        self.clear_notifications()
        toast(self, "", message)

    # The console's own actions

    def action_help(self) -> None:
        Help(read_only=self._read_only).open()

    def action_palette(self) -> None:
        commands = [
            Command(
                f"Show {action.help.lower()}" if action in GROUPS["Views"] else action.help,
                partial(self._perform, bound),
                key_label(action.keys[0]),
                self.main.objection(name),
            )
            for name, bound in self._offered().items()
            if (action := ACTIONS[name]) not in GROUPS["Moving"] and name != "palette"
        ]
        for field in () if self._read_only else SUBMIT_FIELDS:
            words = f"Submit with {label_of(field)}: {field.help}"
            commands.append(
                Command(words, partial(self.main.action_submit, field.name), minor=True)
            )
        for name in theme_names(self.settings.config_dir):
            commands.append(Command(f"Theme: {plain(name)}", partial(self._choose_theme, name)))
        Palette(commands).open()

    def action_theme(self) -> None:
        names, current = theme_names(self.settings.config_dir), self.look.source.name
        start = names.index(current) + 1 if current in names else 0
        for name in names[start:] + names[:start]:
            try:
                return self._choose_theme(name)
            except BadInput as error:
                toast(self, "Theme not used", str(error), "warning")
        return None

    def _choose_theme(self, name: str) -> None:
        theme = load_theme(name, self.settings.config_dir)
        self._apply_theme(theme)
        if not self._read_only:
            self.data.backend.writes.clean_up(partial(remember, self.settings, theme))
        self.activity.say(f"Theme: {name}")

    def _apply_theme(self, theme: Theme) -> None:
        self.look = Look(theme, None if self._colourless else self.console.color_system)
        self.register_theme(self.look)
        self.theme = self.look.name

    def action_redraw(self) -> None:
        self.refresh()

    def action_suspend(self) -> None:
        if not self._stop_terminal:
            raise Unavailable("There is no shell to go back to")
        lend_terminal(self, self._stop_terminal)

    async def action_quit(self) -> None:
        self.data.changes.check_idle()
        await quit_or_ask(self.data, self.exit)
