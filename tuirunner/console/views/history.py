"""Who did what, and what the runners found, the latest first."""

from collections.abc import Sequence

from tuirunner.client.queue import Queue
from tuirunner.console.data.context import Context
from tuirunner.console.lines import REST, Column, Line, Span, fit, wrap
from tuirunner.console.views.view import View
from tuirunner.console.widgets.framed import Framed
from tuirunner.console.widgets.table import QueueTable, widest
from tuirunner.console.words import moment, toned
from tuirunner.model.history import Entry
from tuirunner.present.health import entry_detail
from tuirunner.present.text import plain

MOST_ENTRIES = 2000
LABEL = 8
ENTRY_ROWS = 7


class HistoryTable(QueueTable[Entry]):
    caption = "History"
    advice = "Nothing has happened yet.", "From a shell:", "tuirunner history --since 12h"

    def read(self, queue: Queue) -> list[Entry]:
        return queue.history(limit=MOST_ENTRIES)[::-1]

    def fill(self, items: Sequence[Entry]) -> None:
        """A cursor at the top stays there, so that new entries come into sight."""
        follows = not self.cursor.index
        super().fill(items)
        if follows:
            self.cursor.place(0)

    def identity(self, item: Entry) -> int:
        return item.id

    def columns(self, items: Sequence[Entry]) -> Sequence[Column]:
        when, by, action, target, _ = zip(*map(self.cells, items), strict=True)
        return (
            Column("WHEN", widest(when, 8, 16)),
            Column("BY", widest(by, 4, 28), drop=2),
            Column("ACTION", widest(action, 8, 18)),
            Column("TARGET", widest(target, 8, 24)),
            Column("DETAIL", 12, wants=REST, drop=1),
        )

    def cells(self, item: Entry) -> Sequence[Line]:
        return (
            [Span(moment(item.at, self.monitor.now), "muted")],
            [Span(plain(item.by))],
            toned(item.action),
            [Span(plain(item.target), "bold")],
            [Span(plain(entry_detail(item)), "muted")],
        )


class WholeEntry(Framed):
    """What the selected row has no room for."""

    def __init__(self, table: HistoryTable) -> None:
        super().__init__()
        self._table = table

    def heading(self) -> Line:
        return [self.title_span(plain(self._table.item.action) if self._table.item else "")]

    def body(self, width: int, height: int) -> list[Line]:
        if not (entry := self._table.item):
            return []
        facts = {"By": entry.by, "Detail": entry_detail(entry), "Target": entry.target}
        return [
            [*fit([Span("" if number else label, "muted")], LABEL), *line]
            for label, text in facts.items()
            if text
            for number, line in enumerate(wrap(plain(text), width - LABEL))
        ][:height]


class HistoryView(View):
    tab = "show_history"
    hints = "back submit"
    shows_clocks = False

    def __init__(self, data: Context) -> None:
        self.table = HistoryTable(data.monitor)
        self._entry = WholeEntry(self.table)
        super().__init__(data, self.table, self._entry)

    def arrange_panes(self, rows: int) -> None:
        self._entry.display = bool(self.table.items) and rows >= 3 * ENTRY_ROWS - 1
        self._entry.resize_to(height=ENTRY_ROWS)
        self.table.resize_to(height=rows - ENTRY_ROWS * self._entry.display)
