"""Rows under column titles, with a cursor. Only the rows in sight are ever drawn."""

from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar

from tuirunner.client.queue import Queue
from tuirunner.console.actions import Unavailable
from tuirunner.console.data.cursor import Cursor
from tuirunner.console.data.feed import Feed
from tuirunner.console.data.monitor import Monitor
from tuirunner.console.lines import Column, Grid, Line, Span, fit, length, tint
from tuirunner.console.widgets.framed import part_in_sight
from tuirunner.console.widgets.scrolling import Scrolling

T = TypeVar("T")


class Table(Scrolling, Generic[T]):
    cursor: Cursor
    titles: Sequence[Span] = ()

    @property
    def title_rows(self) -> int:
        return 1

    def at(self, index: int) -> T | None:
        raise NotImplementedError

    def columns(self, items: Sequence[T]) -> Sequence[Column]:
        """The columns, made wide enough for these items, which are those in sight."""
        raise NotImplementedError

    def cells(self, item: T) -> Sequence[Line]:
        raise NotImplementedError

    def when_empty(self) -> list[Line]:
        return []

    def fit_rows(self, rows: int) -> None:
        raise NotImplementedError

    def hug_rows(self, *, most: int, least: int = 1) -> None:
        """Be no taller than the rows need, which leaves the rest to another pane."""
        rows = min(self.cursor.total or len(self.when_empty()), most)
        self.resize_to(height=max(least, rows) + self.title_rows + self.frame_rows)

    def body(self, width: int, height: int) -> list[Line]:
        self.fit_rows(max(1, height - self.title_rows))
        if not self.cursor.total:
            return centred(self.when_empty(), width, height)
        items = {index: self.at(index) for index in self.cursor.in_sight}
        grid = Grid(self.columns([item for item in items.values() if item is not None]), width)
        self.titles = grid.heading()
        lines = [list(self.titles)] * self.title_rows
        focused = self.screen.focused is self
        for index, item in items.items():
            line = [Span("…", "muted")] if item is None else grid.row(self.cells(item))
            if index == self.cursor.index:
                line = tint(fit(line, width), "on_cursor" if focused else "on_surface bold")
            lines.append(line)
        return lines

    def thumb(self) -> tuple[float, float] | None:
        return part_in_sight(self.cursor.top, self.cursor.height, self.cursor.total)

    async def clicked(self, y: int) -> None:
        self.screen.set_focus(self, scroll_visible=False)
        if self.opens_at(y):
            await self.move(self._index_at(y) - self.cursor.index)

    def opens_at(self, y: int) -> bool:
        return self._index_at(y) in self.cursor.in_sight

    def _index_at(self, y: int) -> int:
        return self.cursor.top + y - 1 - self.title_rows


class ListTable(Table[T]):
    """A table with few enough items to keep in memory. The cursor stays with its item."""

    def __init__(self) -> None:
        super().__init__()
        self.cursor = Cursor()
        self.items: Sequence[T] = ()
        self.loaded = False

    def identity(self, item: T) -> Hashable:
        raise NotImplementedError

    def fill(self, items: Sequence[T]) -> None:
        index = self.cursor.index
        if (item := self.item) is not None:
            was = self.identity(item)
            index = next((n for n, each in enumerate(items) if self.identity(each) == was), index)
        self.items, self.cursor.total, self.loaded = items, len(items), True
        self.cursor.place(index)

    @property
    def item(self) -> T | None:
        return self.at(self.cursor.index)

    def chosen(self) -> T:
        if (item := self.item) is None:
            raise Unavailable("Nothing is selected")
        return item

    def at(self, index: int) -> T | None:
        return self.items[index] if index < len(self.items) else None

    def fit_rows(self, rows: int) -> None:
        if rows != self.cursor.height:
            self.cursor.height, self.cursor.top = rows, 0
            self.cursor.place(self.cursor.index)

    async def move(self, rows: int) -> None:
        self.cursor.place(self.cursor.index + rows)


class QueueTable(ListTable[T]):
    """A table that reads its items from the queue."""

    caption: str
    advice: tuple[str, str, str]  # shown if it is empty: the fact, a lead-in, and a command to run

    def __init__(self, monitor: Monitor) -> None:
        super().__init__()
        self.monitor = monitor
        self.feed: Feed = Feed(monitor.backend, self._load)

    def read(self, queue: Queue) -> Sequence[T]:
        raise NotImplementedError

    async def _load(self) -> None:
        self.fill(await self.monitor.backend.lists.call(self.read))

    def heading(self) -> Line:
        return [self.title_span(self.caption)]

    def aside(self) -> Line:
        return (
            [Span(f"{self.cursor.index + 1:,} of {len(self.items):,}", "muted")]
            if self.items
            else []
        )

    def when_empty(self) -> list[Line]:
        if not self.loaded:
            return [[Span("Reading…", "muted")]]
        fact, lead_in, command = self.advice
        return [[Span(fact, "bold")], [], [Span(lead_in, "muted")], [Span(command, "accent")]]


def centred(lines: list[Line], width: int, height: int) -> list[Line]:
    above: list[Line] = [[]] * ((height - len(lines)) // 2)
    return above + [[Span(" " * ((width - length(line)) // 2)), *line] for line in lines]


def widest(cells: Sequence[Line], least: int, most: int) -> int:
    return max(least, min(most, max(map(length, cells), default=0)))
