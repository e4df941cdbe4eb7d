"""Panes that hold more than they can show."""

from tuirunner.console.actions import bindings
from tuirunner.console.lines import Line
from tuirunner.console.widgets.framed import Framed, part_in_sight

FAR = 1 << 62  # a move of this many rows reaches either end


class Scrolling(Framed):
    """A pane that the moving keys and the wheel move through."""

    BINDINGS = bindings("up down previous_page next_page first last")

    @property
    def page(self) -> int:
        return max(1, self.inner_size(*self.size)[1] - 2)

    async def action_up(self) -> None:
        await self.move(-1)

    async def action_down(self) -> None:
        await self.move(1)

    async def action_previous_page(self) -> None:
        await self.move(-self.page)

    async def action_next_page(self) -> None:
        await self.move(self.page)

    async def action_first(self) -> None:
        await self.move(-FAR)

    async def action_last(self) -> None:
        await self.move(FAR)


class Document(Scrolling):
    """Lines to read, with no cursor."""

    def __init__(self) -> None:
        super().__init__()
        self._top = self._rows = self._total = 0

    def lines(self, width: int) -> list[Line]:
        raise NotImplementedError

    async def move(self, rows: int) -> None:
        self._top = max(0, min(self._top + rows, self._total - self._rows))

    def body(self, width: int, height: int) -> list[Line]:
        lines = self.lines(width)
        self._rows, self._total = height, len(lines)
        self._top = max(0, min(self._top, len(lines) - height))
        return lines[self._top :]

    def thumb(self) -> tuple[float, float] | None:
        return part_in_sight(self._top, self._rows, self._total)
