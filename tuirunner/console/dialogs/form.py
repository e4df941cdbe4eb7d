"""A dialog of labelled entries, each of which shows its own fault."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tuirunner.console.dialogs.dialog import Dialog
from tuirunner.console.dialogs.editor import Completer, Editor
from tuirunner.console.lines import Line, Span, fit, length, wrap
from tuirunner.console.widgets.framed import part_in_sight
from tuirunner.formats.faults import FieldError
from tuirunner.formats.text import plain
from tuirunner.model.errors import BadInput, TuirunnerError

HELP_ROWS = 2
MOST_FAULT_ROWS = 5
LEAST_ENTRY = 14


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
    fault: str | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.editor = Editor(self.initial, self.complete)
        self._recalled = -1
        self._draft = ""

    @property
    def text(self) -> str:
        return self.editor.text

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

    def recall(self, step: int) -> bool:
        """Whether there was history in that direction."""
        to = self._recalled + step
        if not -1 <= to < len(self.history):
            return False
        if self._recalled < 0:
            self._draft = self.text
        self._recalled = to
        self.editor.set(self.history[to] if to >= 0 else self._draft)
        return True

    def press(self, key: str) -> None:
        if key == "space" and self.choices:
            now = self.text or self.placeholder
            after = self.choices.index(now) + 1 if now in self.choices else 0
            self.editor.set(self.choices[after % len(self.choices)])
        else:
            self.editor.press(key)


class Unsent(NamedTuple):
    """What had been typed in a form when Esc closed it."""

    editors: dict[str, Editor]  # of the entries that were changed, by name
    focus: str


class Form(Dialog):
    widest = 100

    def __init__(
        self,
        title: str,
        verb: str,
        entries: Sequence[Entry],
        use: Callable[[dict[str, Entry]], Awaitable[None]],
        *,
        intro: Sequence[Line] = (),
        subject: Hashable = None,
        on_close: Callable[[], None] | None = None,
    ) -> None:
        """If `use` raises, the form stays open and shows why.

        A form with a `subject` keeps what was typed when Esc closes it, for the next form with the
        same one. Esc is easily pressed by mistake, and a slow link makes one of an arrow key.
        """
        super().__init__(title)
        self.entries = {entry.name: entry for entry in entries}
        self._verb = verb
        self._use = use
        self._intro = intro
        self._order = list(entries)
        self._at = self._top = 0
        self._entry_at_row: dict[int, int] = {}
        self._subject = subject
        self._on_close = on_close
        self._restored: list[Entry] = []
        if unsent := self.app.unsent.pop(subject, None):
            self._restore(unsent)

    def _restore(self, unsent: Unsent) -> None:
        for at, entry in enumerate(self._order):
            if entry.name in unsent.editors:
                entry.editor = unsent.editors[entry.name]
                self._restored.append(entry)
            if entry.name == unsent.focus:
                self._at = at

    async def press(self, key: str) -> None:
        editors = {entry.name: entry.editor for entry in self._order if entry.changed}
        if key == "escape" and editors and self._subject:
            self.app.unsent[self._subject] = Unsent(editors, self.entry.name)
            self.app.say("Closed. What you typed will be there when you open it again", "blocked")
        await super().press(key)

    def closed(self) -> None:
        if self._on_close:
            self._on_close()

    @property
    def entry(self) -> Entry:
        return self._order[self._at]

    def hints(self) -> Sequence[tuple[str, str]]:
        entry = self.entry
        offers = [
            ("enter", self._verb, True),
            ("tab", "next field", len(self._order) > 1),
            ("up", "history", entry.history),
            ("right", "complete", entry.editor.suggestion),
            ("space", "change", entry.choices),
            ("escape", "close", True),
            ("ctrl+c", "discard", self._subject and any(each.changed for each in self._order)),
        ]
        return [(key, words) for key, words, works in offers if works]

    async def take_key(self, key: str) -> None:
        if key == "enter":
            await self._send()
        elif key in ("up", "down") and self.entry.recall(1 if key == "up" else -1):
            self.entry.fault = None
        elif key in ("tab", "down", "shift+tab", "up"):
            if key == "tab" and not self.entry.history:
                self.entry.editor.press("end")  # takes what was suggested
            self.go_to(self._at + (1 if key in ("tab", "down") else -1))
        else:
            self.entry.press(key)
            self.entry.fault = None

    def paste(self, text: str) -> None:
        self.entry.editor.insert(text.replace("\r\n", "\n").replace("\r", "\n").strip("\n"))

    async def clicked(self, x: int, y: int, *, double: bool) -> None:
        self.go_to(self._entry_at_row.get(y - 1, self._at))

    async def wheeled(self, rows: int) -> None:
        self.go_to(max(0, min(self._at + rows, len(self._order) - 1)))

    def go_to(self, to: int) -> None:
        self.entry.validate()
        self._at = to % len(self._order)

    async def _send(self) -> None:
        for entry in self._order:
            entry.validate()
        if not any(entry.fault for entry in self._order):
            try:
                await self._use(self.entries)
            except FieldError as error:
                known = error.field in self.entries
                self.entries.get(error.field, self.entry).fault = (
                    error.problem if known else str(error)
                )
            except TuirunnerError as error:
                self.entry.fault = str(error)
            else:
                return await self.accept()
        self._at = next(at for at, entry in enumerate(self._order) if entry.fault)
        return None

    def content(self, width: int, most_rows: int) -> list[Line]:
        label = min(width // 2, max(length([Span(entry.label)]) for entry in self._order) + 2)
        rows = [
            (at, line) for at in range(len(self._order)) for line in self._rows(at, label, width)
        ]
        intro = list(self._intro[: max(0, most_rows - HELP_ROWS - 4)])
        if self._restored:
            # The entries are named because some of them may be out of sight.
            labels = ", ".join(entry.label for entry in self._restored)
            intro.append([Span(f"As you left it: {labels}", "blocked")])
        above = [[], *intro, *([[]] if intro else [])]
        room = max(1, most_rows - len(above) - HELP_ROWS - 1)
        mine = [n for n, (at, _) in enumerate(rows) if at == self._at]
        self._top = max(0, min(max(self._top, mine[-1] + 1 - room), mine[0], len(rows) - room))
        shown = rows[self._top : self._top + room]
        self._entry_at_row = {len(above) + n: at for n, (at, _) in enumerate(shown)}
        self._in_sight = part_in_sight(self._top, room, len(rows))
        explained = [*wrap(self.entry.help, width, "muted"), []][:HELP_ROWS]
        return [*above, *(line for _, line in shown), [], *explained]

    def _rows(self, at: int, label_width: int, width: int) -> list[Line]:
        entry, focused = self._order[at], at == self._at
        style = "failed bold" if entry.fault else "accent bold" if focused else ""
        label = fit([Span(entry.label, style)], label_width)
        room = width - label_width

        def typed(cells: int) -> Line:
            if entry.secret and entry.text and not focused:
                return fit([Span("hidden until selected", "muted italic")], cells)
            return entry.editor.draw(cells, focused=focused, placeholder=entry.placeholder)

        if not entry.fault:
            return [label + typed(room)]
        faults = [plain(line) for line in entry.fault.splitlines()]
        beside = [Span(f" ✗ {faults[0]}", "failed")]
        if len(faults) == 1 and room - length(beside) >= max(LEAST_ENTRY, len(entry.text) + 2):
            return [label + typed(room - length(beside)) + beside]
        below = [line for fault in faults for line in wrap(f"✗ {fault}", room, "failed")]
        indent = Span(" " * label_width)
        return [label + typed(room), *([indent, *line] for line in below[:MOST_FAULT_ROWS])]
