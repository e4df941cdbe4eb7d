"""Any action of this view, found by typing part of what it does."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from textual.fuzzy import Matcher

from tuirunner.console.actions import ACTIONS, GROUPS, key_label
from tuirunner.console.cursor import Cursor
from tuirunner.console.dialogs.dialog import Dialog
from tuirunner.console.dialogs.editor import Editor
from tuirunner.console.keyboard import Step
from tuirunner.console.lines import Line, Span, spread, tint
from tuirunner.formats.text import plain
from tuirunner.formats.theme import theme_names

if TYPE_CHECKING:
    from tuirunner.console.app import Console

ROWS = 12
LONGEST_QUERY = 40
_MOVES = {
    "up": -1,
    "ctrl+p": -1,
    "down": 1,
    "ctrl+n": 1,
    "tab": 1,
    "pageup": -ROWS,
    "pagedown": ROWS,
}


class _Command(NamedTuple):
    words: str
    key: str
    step: Step
    objection: str | None = None


class Palette(Dialog):
    def __init__(self, app: "Console") -> None:
        super().__init__("Commands")
        keyboard = app.keyboard
        self._commands = [
            _Command(
                f"Show {action.help.lower()}" if action in GROUPS["Views"] else action.help,
                key_label(action.keys[0]),
                partial(keyboard.perform, action),
                keyboard.objection(action),
            )
            for action in ACTIONS.values()
            if keyboard.offers(action)
            and action not in GROUPS["Moving"]
            and action.name != "palette"
        ]
        self._commands += [
            _Command(f"Theme: {plain(name)}", "", partial(app.commands.use_theme, name))
            for name in theme_names(app.settings.config_dir)
        ]
        self._editor = Editor()
        self._cursor = Cursor()
        self._search()

    def hints(self) -> Sequence[tuple[str, str]]:
        return [("enter", "do it"), ("down", "next"), ("escape", "close")]

    async def take_key(self, key: str) -> None:
        if key in _MOVES:
            await self.wheeled(_MOVES[key])
        elif key != "enter":
            self._editor.press(key)
            self._search()
        elif self._found:
            await self.accept(self._found[self._cursor.index].step)

    async def wheeled(self, rows: int) -> None:
        self._cursor.place(self._cursor.index + rows)

    async def clicked(self, x: int, y: int, *, double: bool) -> None:
        if (index := self._cursor.top + y - 3) in self._cursor.in_sight:
            await self.accept(self._found[index].step)

    def _search(self) -> None:
        query = self._editor.text.strip().lower()[:LONGEST_QUERY]
        matcher = Matcher(query)

        def rank(command: _Command) -> tuple[bool, bool, float]:
            words = command.words.lower()
            return words.startswith(query), query in words, matcher.match(words) if query else 1

        found = [command for command in self._commands if rank(command)[2]]
        self._found = sorted(found, key=rank, reverse=True)
        self._cursor.total = len(found)
        self._cursor.place(0)

    def content(self, width: int, most_rows: int) -> list[Line]:
        rows = self._cursor.height = min(ROWS, most_rows - 2)
        lines = [self._editor.draw(width, placeholder="Type part of what you want to do"), []]
        for index in self._cursor.in_sight:
            words, key, _, objection = self._found[index]
            aside = [Span(objection, "muted italic")] if objection else [Span(key, "accent bold")]
            line = spread([Span(words, "muted" if objection else "")], aside, width)
            lines.append(tint(line, "on_cursor") if index == self._cursor.index else line)
        if not self._found:
            lines.append([Span("Nothing matches.", "muted")])
        return lines + [[]] * (rows + 2 - len(lines))
