"""A line to type on at the foot of the screen, which leaves the view in sight."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from tuirunner.console.data.monitor import Monitor
from tuirunner.console.dialogs.dialog import Box, Dialog, dialog_keys
from tuirunner.console.lines import Line, Span, clip, length, spread, tint
from tuirunner.console.widgets.line_input import LineInput
from tuirunner.console.words import hint
from tuirunner.model.errors import BadInput
from tuirunner.model.states import CAUSES, STATES
from tuirunner.present.text import plain


class PromptBar(Box):
    DEFAULT_CSS = "PromptBar { dock: bottom; width: 1fr; height: 1; }"

    def __init__(self, label: str) -> None:
        super().__init__(label)
        self.label = [Span(f" {label} ", "accent badge bold"), Span(" ")]
        self.note: Line = []

    def draw(self, width: int, height: int) -> list[Line]:
        return [spread(self.label, self.note, width)]


class Prompt(Dialog):
    BINDINGS = dialog_keys({"enter": "submit", "tab": "complete"})

    box: PromptBar
    line: LineInput

    def __init__(
        self, label: str, line: LineInput, use: Callable[[str], Awaitable[None] | None]
    ) -> None:
        super().__init__(PromptBar(label))
        self.line = line
        self._use = use
        self._fault: str | None = None

    async def action_submit(self) -> None:
        if not self._fault:
            await self.accept(partial(self._use, self.line.value))

    def action_complete(self) -> None:
        self.line.action_cursor_right()

    def fit_box(self) -> None:
        width, note = self.app.size.width, hint("enter", "done") + hint("escape", "cancel")
        if self._fault:
            note = [Span(f" {plain(self._fault)} ", "failed")]
        self.box.note = clip(tint(note, "on_surface"), width * 3 // 5)
        label = length(self.box.label)
        self.place_line(label, 0, width - label - length(self.box.note))


class FilterPrompt(Prompt):
    """The list follows each letter. Esc puts back the filter that there was."""

    def __init__(self, monitor: Monitor, text: str, set_filter: Callable[[str], None]) -> None:
        example = "text  project:web  state:failed  @group  param:lr=0.1"
        line = LineInput(text, example, partial(_filter_completions, monitor))
        super().__init__("Filter", line, set_filter)
        self._before = text

    def on_mount(self) -> None:
        # A watcher runs at once, whereas `Input.Changed` could arrive after the next key.
        self.watch(self.line, "value", self._apply, init=False)

    def _apply(self, text: str) -> None:
        try:
            self._use(text)
            self._fault = None
        except BadInput as error:
            self._fault = str(error)

    def action_discard(self) -> None:
        self._apply(self._before)
        super().action_discard()


def _filter_completions(monitor: Monitor, text: str) -> Iterator[str]:
    start = text[: text.rfind(" ") + 1]
    choices = {"project:": monitor.projects, "state:": STATES, "cause:": CAUSES}
    for field, values in choices.items():
        if text.startswith(field, len(start)):
            yield from (f"{start}{field}{value}" for value in values)
        elif len(text) > len(start) + 1:
            yield start + field
