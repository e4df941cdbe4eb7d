"""A line to type on at the foot of the screen, which leaves the view in sight."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from tuirunner.console.dialogs.dialog import Dialog
from tuirunner.console.dialogs.editor import Editor
from tuirunner.console.lines import Line, Span, clip, length, tint
from tuirunner.console.widgets.jobs import JobTable
from tuirunner.console.words import hint
from tuirunner.formats.text import plain
from tuirunner.model.errors import BadInput
from tuirunner.model.states import CAUSES, STATES


class Prompt(Dialog):
    DEFAULT_CSS = "Prompt { dock: bottom; width: 1fr; height: 1; }"

    placeholder = ""

    def __init__(
        self, label: str, editor: Editor, use: Callable[[str], Awaitable[None] | None]
    ) -> None:
        super().__init__(label)
        self.editor = editor
        self._use = use
        self.fault: str | None = None

    def edited(self) -> None:
        pass

    async def take_key(self, key: str) -> None:
        if key != "enter":
            self.editor.press("right" if key == "tab" else key)
            self.edited()
        elif not self.fault:
            await self.accept(partial(self._use, self.editor.text))

    def paste(self, text: str) -> None:
        self.editor.insert(text.strip("\r\n"))
        self.edited()

    def _fit(self) -> None:
        pass

    def draw(self, width: int, height: int) -> list[Line]:
        label = [Span(f" {self._title} ", "accent badge bold"), Span(" ")]
        note = hint("enter", "done") + hint("escape", "cancel")
        if self.fault:
            note = [Span(f" {plain(self.fault)} ", "failed")]
        note = clip(tint(note, "on_surface"), width * 3 // 5)
        room = width - length(label) - length(note)
        return [[*label, *self.editor.draw(room, placeholder=self.placeholder), *note]]


class FilterPrompt(Prompt):
    """The list follows each letter. Esc puts back the filter that there was."""

    placeholder = "text  project:web  state:failed  tag:x"

    def __init__(self, table: JobTable) -> None:
        super().__init__("Filter", Editor(table.filter_text, self._completions), table.set_filter)
        self._table = table
        self._before = table.filter_text

    def edited(self) -> None:
        try:
            self._table.set_filter(self.editor.text)
            self.fault = None
        except BadInput as error:
            self.fault = str(error)

    def dismissed(self) -> None:
        self._table.set_filter(self._before)

    def _completions(self, text: str) -> Iterator[str]:
        start = text[: text.rfind(" ") + 1]
        choices = {"project:": self.app.monitor.projects, "state:": STATES, "cause:": CAUSES}
        for field, values in choices.items():
            if text.startswith(field, len(start)):
                yield from (f"{start}{field}{value}" for value in values)
            elif len(text) > len(start) + 1:
                yield start + field
