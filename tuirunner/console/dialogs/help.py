"""Every key, from the registry."""

from collections.abc import Sequence

from tuirunner.console.actions import GROUPS, key_label
from tuirunner.console.dialogs.dialog import Dialog
from tuirunner.console.lines import Line, Span, fit
from tuirunner.console.widgets.framed import part_in_sight

KEYS = 14
COLUMN = 64
_SCROLL = {"up": -1, "k": -1, "down": 1, "j": 1, "pageup": -15, "pagedown": 15, "space": 15}
_SCROLL |= {"g": -1000, "home": -1000, "G": 1000, "end": 1000}


class Help(Dialog):
    widest = 2 * COLUMN + 4

    def __init__(self) -> None:
        super().__init__("Keys")
        self._top = 0

    def hints(self) -> Sequence[tuple[str, str]]:
        return [*([("down", "more")] if self._in_sight else []), ("escape", "close")]

    async def take_key(self, key: str) -> None:
        if key in ("?", "q", "enter"):
            self.app.close_dialog()
        self._top += _SCROLL.get(key, 0)

    async def wheeled(self, rows: int) -> None:
        self._top += rows

    def content(self, width: int, most_rows: int) -> list[Line]:
        groups = [group for title in GROUPS if (group := self._group(title))]
        columns: list[list[Line]] = [[], []] if width >= 2 * COLUMN else [[]]
        half = sum(map(len, groups)) / len(columns)
        for group in groups:
            columns[-1 if len(columns[0]) + len(group) / 2 > half else 0] += group
        lines = [
            [
                span
                for column in columns
                for span in fit(column[y] if y < len(column) else [], width // len(columns))
            ]
            for y in range(max(map(len, columns)))
        ]
        self._top = max(0, min(self._top, len(lines) - most_rows))
        self._in_sight = part_in_sight(self._top, most_rows, len(lines))
        return lines[self._top :]

    def _group(self, title: str) -> list[Line]:
        lines = [
            [
                *fit([Span("  " + " ".join(map(key_label, action.keys)), "accent bold")], KEYS + 2),
                Span(action.help),
            ]
            for action in GROUPS[title]
            if not (action.writes and self.app.read_only)
        ]
        return [[Span(title, "bold")], *lines, []] if lines else []
