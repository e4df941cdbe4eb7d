"""Every key, from the registry of actions."""

from itertools import zip_longest

from tuirunner.console.actions import GROUPS, key_label
from tuirunner.console.dialogs.dialog import Box, Dialog, dialog_keys
from tuirunner.console.lines import Line, Span, fit
from tuirunner.console.widgets.footer import Hints

KEYS = 16
COLUMN = 70


class Help(Dialog):
    BINDINGS = dialog_keys({"?,q,enter": "close", "space": "page"})

    widest = 2 * COLUMN + 4

    def __init__(self, *, read_only: bool) -> None:
        super().__init__(Box("Keys"))
        self.box.can_focus = True  # so that the moving keys scroll it
        self._read_only = read_only

    def hints(self) -> Hints:
        return [*([("down", "more")] if self.box.thumb() else []), ("escape", "close")]

    async def action_page(self) -> None:
        await self.box.action_next_page()

    def content(self, width: int, most_rows: int) -> list[Line]:
        groups = [group for title in GROUPS if (group := self._group(title))]
        if width < 2 * COLUMN:
            return [line for group in groups for line in group]
        left: list[Line] = []
        right: list[Line] = []
        half = sum(map(len, groups)) / 2
        for group in groups:
            (right if len(left) + len(group) / 2 > half else left).extend(group)
        return [
            fit(one or [], width // 2) + (other or []) for one, other in zip_longest(left, right)
        ]

    def _group(self, title: str) -> list[Line]:
        lines = [
            [
                *fit([Span("  " + " ".join(map(key_label, action.keys)), "accent bold")], KEYS),
                Span(action.help),
            ]
            for action in GROUPS[title]
            if not (action.writes and self._read_only)
        ]
        return [[Span(title, "bold")], *lines, []] if lines else []
