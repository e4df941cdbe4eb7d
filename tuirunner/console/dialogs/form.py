"""A dialog of labelled entries, each of which shows its own fault."""

from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from textual.widgets.input import Selection

from tuirunner.console.data.context import Context, Unsent
from tuirunner.console.dialogs.dialog import Box, Dialog, dialog_keys
from tuirunner.console.labels import one_line
from tuirunner.console.lines import Line, Span, fit, length, wrap
from tuirunner.console.widgets.footer import Hints
from tuirunner.console.widgets.framed import part_in_sight
from tuirunner.console.widgets.line_input import Completer, LineInput
from tuirunner.console.words import text_lines
from tuirunner.jobspec.faults import FieldError
from tuirunner.model.errors import BadInput, TuirunnerError
from tuirunner.present.text import plain

HELP_ROWS = 2
MOST_FAULT_ROWS = 5
MOST_TEXT_ROWS = 6  # of a text that has several lines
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
    topic: str = ""  # under which a `TopicForm` offers it
    on_change: Callable[[str], None] | None = None
    fault: str | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.text = self.initial
        self.selection = Selection(0 if self.selected else len(self.text), len(self.text))
        self._recalled = -1
        self._own_text = ""  # what had been typed before going back through the history

    @property
    def changed(self) -> bool:
        return self.text != self.initial

    def set_text(self, text: str) -> None:
        """For an entry that does not have the cursor."""
        self.text, self.selection = text, Selection.cursor(len(text))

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


class Row(NamedTuple):
    at: int  # the entry that a click on it goes to
    line: Line
    is_entry: bool = True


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
        first: str | None = None,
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
        self._order = self.arranged(entries)
        self._at = self._top = 0
        self._entry_at_row: dict[int, int] = {}
        self._subject = subject
        self._on_close = on_close
        if unsent := data.unsent.pop(subject, None):
            self._restore(unsent)
        start = first or (unsent and unsent.focus)
        self._at = next((at for at, entry in enumerate(self._order) if entry.name == start), 0)

    def arranged(self, entries: Sequence[Entry]) -> list[Entry]:
        return list(entries)

    def _restore(self, unsent: Unsent) -> None:
        restored = [entry for entry in self._order if entry.name in unsent.typed]
        for entry in restored:
            entry.text, cursor = unsent.typed[entry.name]
            entry.selection = Selection.cursor(cursor)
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
            if self.entry.on_change:
                self.entry.on_change(text)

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
        typed = {e.name: (e.text, e.selection.end) for e in self.entries.values() if e.changed}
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
        return self.scrolled(width, most_rows)

    def scrolled(self, width: int, most_rows: int, *, fill: bool = False) -> list[Line]:
        """The introduction, the rows round the cursor, and the help for its entry."""
        label = min(width // 2, max(length([Span(_label(entry))]) for entry in self._order) + 2)
        rows = list(self.rows(label, width))
        intro = self._intro[: max(0, most_rows - HELP_ROWS - 3)]
        above = [[], *intro, *([[]] if intro else [])]
        room = max(1, most_rows - len(above) - HELP_ROWS - 1)
        mine = [n for n, row in enumerate(rows) if row.at == self._at and row.is_entry]
        # The rows that lead up to the next entry, such as a search's matches, are kept in sight.
        end = next((n for n in range(mine[-1] + 1, len(rows)) if rows[n].is_entry), len(rows))
        start = mine[0] - (mine[0] > 0 and not rows[mine[0] - 1].is_entry and room > 1)
        self._top = max(
            0, min(max(self._top, min(end, mine[-1] + 4) - room), start, len(rows) - room)
        )
        shown = rows[self._top : self._top + room]
        first_row = 1 + len(above)
        self._entry_at_row = {first_row + n: row.at for n, row in enumerate(shown)}
        self.box.in_sight = part_in_sight(self._top, room, len(rows))
        cells = width - label - length(_fault_beside(self.entry, width - label))
        self.place_line(2 + label, first_row + mine[0] - self._top, cells)
        explained = [*wrap(self.entry.help, width, "muted"), []][:HELP_ROWS]
        gap: list[Line] = [[]] * (1 + fill * (room - len(shown)))
        return [*above, *(row.line for row in shown), *gap, *explained]

    def rows(self, label: int, width: int) -> Iterator[Row]:
        for at in range(len(self._order)):
            yield from self.entry_rows(at, label, width)

    def entry_rows(self, at: int, label_width: int, width: int) -> list[Row]:
        entry, focused, room = self._order[at], at == self._at, width - label_width
        style = "failed bold" if entry.fault else "accent bold" if focused else ""
        text = Span(one_line(entry.text) if "\n" in entry.text else plain(entry.text[: room + 1]))
        if focused or not entry.text:  # the input covers the entry that has the cursor
            text = Span("" if focused else entry.placeholder, "muted")
        elif entry.secret:
            text = Span("hidden until selected", "muted italic")
        beside = _fault_beside(entry, room)
        row = fit([Span(_label(entry), style)], label_width) + fit([text], room - length(beside))
        faults = entry.fault.splitlines() if entry.fault and not beside else []
        below = [line for fault in faults for line in wrap(f"✗ {plain(fault)}", room, "failed")]
        below = below[:MOST_FAULT_ROWS]
        if "\n" in entry.text and focused:  # the input itself has only one row
            lines = text_lines(entry.text[: room * MOST_TEXT_ROWS], room - 2, "muted")
            below += ([Span("│ ", "border"), *line] for line in lines[:MOST_TEXT_ROWS])
        indent = Span(" " * label_width)
        return [Row(at, row + beside), *(Row(at, [indent, *line]) for line in below)]


def _label(entry: Entry) -> str:
    return f"  {entry.label}" if entry.topic else entry.label


def _fault_beside(entry: Entry, room: int) -> Line:
    """The entry's fault, if it fits on the entry's own row."""
    if not entry.fault or "\n" in entry.fault:
        return []
    beside = [Span(f" ✗ {plain(entry.fault)}", "failed")]
    return beside if room - length(beside) >= max(LEAST_ENTRY, len(entry.text) + 2) else []
