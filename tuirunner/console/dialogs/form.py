"""A dialog of labelled entries, each of which shows its own fault."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass, field

from textual.widgets.input import Selection

from tuirunner.console.data.context import Context, Unsent
from tuirunner.console.dialogs.dialog import Box, Dialog, dialog_keys
from tuirunner.console.lines import Line, Span, fit, length, wrap
from tuirunner.console.widgets.footer import Hints
from tuirunner.console.widgets.framed import part_in_sight
from tuirunner.console.widgets.line_input import Completer, LineInput
from tuirunner.jobspec.faults import FieldError
from tuirunner.model.errors import BadInput, TuirunnerError
from tuirunner.present.text import plain

HELP_ROWS = 2
MOST_FAULT_ROWS = 5
LEAST_ENTRY = 14  # cells that are kept for typing when a fault is shown on the same row


@dataclass
class Entry:
    name: str
    label: str
    help: str
    initial: str = ""
    placeholder: str = ""
    check: Callable[[str], object] = str  # raises BadInput
    complete: Completer | None = None
    choices: tuple[str, ...] = ()  # Space steps through them
    history: Sequence[str] = ()  # newest first; the up arrow goes back through it
    secret: bool = False  # hidden until the cursor is on it
    selected: bool = False  # the text starts selected, so that typing replaces it
    fault: str | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.text = self.initial
        self.selection = Selection(0 if self.selected else len(self.text), len(self.text))
        self._recalled = -1
        self._own_text = ""  # what had been typed before going back through the history

    @property
    def changed(self) -> bool:
        return self.text != self.initial

    def validate(self) -> None:
        self.fault = None
        try:
            if self.changed and self.text.strip():
                self.check(self.text)
        except BadInput as error:
            self.fault = str(error)

    def recall(self, step: int) -> str | None:
        """Move back through the history, or forward if `step` is -1. Past an end, give None."""
        to = self._recalled + step
        if not -1 <= to < len(self.history):
            return None
        if self._recalled < 0:
            self._own_text = self.text
        self._recalled = to
        return self.history[to] if to >= 0 else self._own_text

    def next_choice(self) -> str:
        now = self.text or self.placeholder
        after = self.choices.index(now) + 1 if now in self.choices else 0
        return self.choices[after % len(self.choices)]


class Form(Dialog):
    """One `Input` moves to the entry that has the cursor, and the box draws the other entries.

    With an `Input` for each of the submit form's entries, it took seven times as long to open.
    """

    BINDINGS = dialog_keys(
        {
            "enter": "submit",
            "tab": "next",
            "shift+tab": "step(-1)",
            "up": "arrow(-1)",
            "down": "arrow(1)",
        }
    )

    line: LineInput

    def __init__(
        self,
        data: Context,
        title: str,
        verb: str,
        entries: Sequence[Entry],
        use: Callable[[dict[str, Entry]], Awaitable[None]],
        *,
        intro: Sequence[Line] = (),
        subject: Hashable = None,
        on_close: Callable[[], None] | None = None,
        widest: int = 100,
        first: int = 0,
    ) -> None:
        """If `use` raises, the form stays open and shows why. The cursor starts on entry `first`.

        A form with a `subject` keeps what was typed when Esc closes it, for the next form with the
        same subject. Esc is easily pressed by mistake, and a slow link can turn an arrow into it.
        """
        super().__init__(Box(title, on_click=self._clicked, on_wheel=self._wheeled))
        self.line = LineInput()
        self.entries = {entry.name: entry for entry in entries}
        self.widest = widest
        self._data = data
        self._verb = verb
        self._use = use
        self._intro = list(intro)
        self._order = list(entries)
        self._at, self._top = first, 0
        self._entry_at_row: dict[int, int] = {}
        self._subject = subject
        self._on_close = on_close
        if unsent := data.unsent.pop(subject, None):
            self._restore(unsent)

    def _restore(self, unsent: Unsent) -> None:
        restored = [entry for entry in self._order if entry.name in unsent.typed]
        for entry in restored:
            entry.text, cursor = unsent.typed[entry.name]
            entry.selection = Selection.cursor(cursor)
        if unsent.focus in self.entries:
            self._at = list(self.entries).index(unsent.focus)
        if restored:  # The entries are named because some of them may be out of sight.
            labels = ", ".join(entry.label for entry in restored)
            self._intro.append([Span(f"As you left it: {labels}", "blocked")])

    @property
    def entry(self) -> Entry:
        return self._order[self._at]

    def on_mount(self) -> None:
        self._edit(self._at)
        self.watch(self.line, "value", self._typed, init=False)

    def _typed(self, text: str) -> None:
        if text != self.entry.text:
            self.entry.text, self.entry.fault = text, None

    def _edit(self, at: int) -> None:
        """Load an entry into the input."""
        self._at = at % len(self._order)
        line, entry = self.line, self.entry
        line.complete, line.placeholder = entry.complete, entry.placeholder
        line.value, line.selection = entry.text, entry.selection

    def _go_to(self, at: int) -> None:
        self.entry.selection = self.line.selection
        self._edit(at)

    def _replace_text(self, text: str) -> None:
        self.line.replace(text, 0, len(self.line.value))

    # Keys and the mouse

    def hints(self) -> Hints:
        offers = [
            ("enter", self._verb, True),
            ("tab", "next field", len(self._order) > 1),
            ("up", "history", self.entry.history),
            ("right", "complete", self.line.completion),
            ("space", "change", self.entry.choices),
            ("escape", "close", True),
            ("ctrl+c", "discard", self._subject and any(each.changed for each in self._order)),
        ]
        return [(key, words) for key, words, works in offers if works]

    async def unbound_key(self, key: str) -> None:
        if key == " " and self.entry.choices:
            self._replace_text(self.entry.next_choice())
        else:
            await super().unbound_key(key)

    def action_step(self, entries: int) -> None:
        self.entry.validate()
        self._go_to(self._at + entries)

    def action_next(self) -> None:
        if not self.entry.history:  # Tab should not turn a short command into an earlier, long one
            self.line.action_end()
        self.action_step(1)

    def action_arrow(self, down: int) -> None:
        if (text := self.entry.recall(-down)) is None:
            self.action_step(down)
        else:
            self._replace_text(text)

    async def _clicked(self, y: int) -> None:
        self.action_step(self._entry_at_row.get(y, self._at) - self._at)

    def _wheeled(self, rows: int) -> None:
        self.action_step(max(-self._at, min(rows, len(self._order) - 1 - self._at)))

    def action_close(self) -> None:
        self.entry.selection = self.line.selection
        typed = {e.name: (e.text, e.selection.end) for e in self._order if e.changed}
        if typed and self._subject:
            self._data.unsent[self._subject] = Unsent(typed, self.entry.name)
            said = "Closed. What you typed will be there when you open it again"
            self._data.activity.say(said, "blocked")
        super().action_close()

    def release(self) -> None:
        if self._on_close:
            self._on_close()

    async def action_submit(self) -> None:
        for entry in self._order:
            entry.validate()
        if not any(entry.fault for entry in self._order):
            try:
                await self._use(self.entries)
            except TuirunnerError as error:
                if isinstance(error, FieldError) and error.field in self.entries:
                    self.entries[error.field].fault = error.problem
                else:
                    self.entry.fault = str(error)
            else:
                return await self.accept()
        return self._go_to(next(at for at, entry in enumerate(self._order) if entry.fault))

    # Drawing

    def content(self, width: int, most_rows: int) -> list[Line]:
        label = min(width // 2, max(length([Span(entry.label)]) for entry in self._order) + 2)
        rows = [
            (at, line) for at in range(len(self._order)) for line in self._rows(at, label, width)
        ]
        intro = self._intro[: max(0, most_rows - HELP_ROWS - 3)]
        above = [[], *intro, *([[]] if intro else [])]
        room = max(1, most_rows - len(above) - HELP_ROWS - 1)
        mine = [n for n, (at, _) in enumerate(rows) if at == self._at]
        self._top = max(0, min(max(self._top, mine[-1] + 1 - room), mine[0], len(rows) - room))
        shown = rows[self._top : self._top + room]
        first_row = 1 + len(above)
        self._entry_at_row = {first_row + n: at for n, (at, _) in enumerate(shown)}
        self.box.in_sight = part_in_sight(self._top, room, len(rows))
        cells = width - label - length(_fault_beside(self.entry, width - label))
        self.place_line(2 + label, first_row + mine[0] - self._top, cells)
        explained = [*wrap(self.entry.help, width, "muted"), []][:HELP_ROWS]
        return [*above, *(line for _, line in shown), [], *explained]

    def _rows(self, at: int, label_width: int, width: int) -> list[Line]:
        entry, focused, room = self._order[at], at == self._at, width - label_width
        style = "failed bold" if entry.fault else "accent bold" if focused else ""
        text = Span(plain(entry.text[: room + 1]))
        if focused or not entry.text:  # the input covers the entry that has the cursor
            text = Span("" if focused else entry.placeholder, "muted")
        elif entry.secret:
            text = Span("hidden until selected", "muted italic")
        beside = _fault_beside(entry, room)
        row = fit([Span(entry.label, style)], label_width) + fit([text], room - length(beside))
        faults = entry.fault.splitlines() if entry.fault and not beside else []
        below = [line for fault in faults for line in wrap(f"✗ {plain(fault)}", room, "failed")]
        indent = Span(" " * label_width)
        return [row + beside, *([indent, *line] for line in below[:MOST_FAULT_ROWS])]


def _fault_beside(entry: Entry, room: int) -> Line:
    """The entry's fault, if it fits on the entry's own row."""
    if not entry.fault or "\n" in entry.fault:
        return []
    beside = [Span(f" ✗ {plain(entry.fault)}", "failed")]
    return beside if room - length(beside) >= max(LEAST_ENTRY, len(entry.text) + 2) else []
