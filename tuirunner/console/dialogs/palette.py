"""The command palette: any action of this view, found by typing part of what it does.

This uses Textual's input and fuzzy matcher, but not its `CommandPalette`. That searches in a
worker, and Enter runs whatever is highlighted at the time. With `retry` and Enter typed in one
burst, it ran the first command of the unfiltered list, which could be one that cancels a job.
"""

from collections.abc import Sequence
from typing import NamedTuple

from textual.fuzzy import Matcher

from tuirunner.console.data.cursor import Cursor
from tuirunner.console.dialogs.dialog import Box, Dialog, Step, dialog_keys
from tuirunner.console.lines import Line, Span, spread, tint
from tuirunner.console.widgets.footer import Hints
from tuirunner.console.widgets.line_input import LineInput

ROWS = 12
FIRST_ROW = 3  # below the frame, the input and a blank line
LONGEST_QUERY = 40


class Command(NamedTuple):
    words: str
    step: Step
    key: str = ""
    objection: str | None = None  # why it would do nothing just now
    minor: bool = False  # it is listed only once its words are typed, and after the others


class Palette(Dialog):
    BINDINGS = dialog_keys(
        {"enter": "run", "up,ctrl+p": "move(-1)", "down,ctrl+n,tab": "move(1)"}
        | {"pageup": f"move({-ROWS})", "pagedown": f"move({ROWS})"}
    )

    line: LineInput

    def __init__(self, commands: Sequence[Command]) -> None:
        super().__init__(Box("Commands", on_click=self._clicked, on_wheel=self.action_move))
        self.line = LineInput(placeholder="Type part of what you want to do")
        self._commands = commands
        self._cursor = Cursor()
        self._search("")

    def on_mount(self) -> None:
        self.watch(self.line, "value", self._search, init=False)

    def hints(self) -> Hints:
        return [("enter", "do it"), ("down", "next"), ("escape", "close")]

    def action_move(self, rows: int) -> None:
        self._cursor.place(self._cursor.index + rows)

    async def action_run(self) -> None:
        if self._found:
            await self.accept(self._found[self._cursor.index].step)

    async def _clicked(self, y: int) -> None:
        if (index := self._cursor.top + y - FIRST_ROW) in self._cursor.in_sight:
            await self.accept(self._found[index].step)

    def _search(self, text: str) -> None:
        query = text.strip().lower()[:LONGEST_QUERY]
        matcher = Matcher(query)

        def rank(command: Command) -> tuple[bool, bool, bool, float]:
            words = command.words.lower()
            if command.minor:  # its name comes first, and then what it does
                score = (query in words) + (query in words.partition(":")[0]) if query else 0
                return False, score > 1, False, score
            return (
                words.startswith(query),
                query in words,
                True,
                matcher.match(words) if query else 1,
            )

        found = [command for command in self._commands if rank(command)[-1]]
        self._found = sorted(found, key=rank, reverse=True)
        self._cursor.total = len(found)
        self._cursor.place(0)

    def content(self, width: int, most_rows: int) -> list[Line]:
        self.place_line(2, 1, width)
        rows = self._cursor.height = min(ROWS, most_rows - 2)
        lines: list[Line] = [[], []]
        for index in self._cursor.in_sight:
            words, _, key, objection, _ = self._found[index]
            aside = (
                [Span(f"  {objection}", "muted italic")]
                if objection
                else [Span(key, "accent bold")]
            )
            line = spread([Span(words, "muted" if objection else "")], aside, width)
            lines.append(tint(line, "on_cursor") if index == self._cursor.index else line)
        if not self._found:
            lines.append([Span("Nothing matches.", "muted")])
        return lines + [[]] * (rows + 2 - len(lines))
