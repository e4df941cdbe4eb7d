"""The one kind of widget: it draws lines, and only those that changed reach the terminal."""

from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING

from rich.cells import cell_len
from textual import events
from textual.cache import LRUCache
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from tuirunner.console.feed import Feed
from tuirunner.console.lines import Line, Span, fit, length

if TYPE_CHECKING:
    from tuirunner.console.app import Console
    from tuirunner.console.look import Look

WHEEL_ROWS = 3
CACHED_LINES = 200


class Pane(Widget):
    DEFAULT_CSS = "Pane { width: 1fr; height: 1fr; }"

    app: "Console"
    feed: Feed | None = None  # what keeps it up to date

    def __init__(self) -> None:
        super().__init__()
        self.drawn: list[Line] = []
        self._strips: LRUCache[tuple[Span, ...], Strip] = LRUCache(CACHED_LINES)
        self._look: Look | None = None

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def feeds(self) -> list[Feed]:
        return [self.feed] if self.feed else []

    async def clicked(self, x: int, y: int, *, double: bool) -> None:
        """A click on something that stands for no key."""

    async def wheeled(self, rows: int) -> None:
        """The mouse wheel turned."""

    def redraw(self) -> None:
        width, height = self.size
        if not (width and height and self.display):
            return
        lines = [fit(line, width) for line in self.draw(width, height)[:height]]
        if self._look is not self.app.look:
            self._look = self.app.look
            self._strips.clear()
            self.refresh()
        for y, (old, new) in enumerate(zip_longest(self.drawn, lines)):
            if old != new:
                self.refresh(Region(0, y, width - _same_at_end(old or [], new or []), 1))
        self.drawn = lines

    def resize_to(self, *, width: int | None = None, height: int | None = None) -> None:
        """Set a size in cells. Textual lays the screen out again only if it is a new one."""
        for name, cells in (("width", width), ("height", height)):
            now = getattr(self.styles, name)
            if cells is not None and (now is None or now.cells != cells):
                setattr(self.styles, name, cells)

    def render_lines(self, crop: Region) -> list[Strip]:
        """With no border or padding to add, Textual's own work on each line can be skipped."""
        width = self.size.width
        if not self.drawn or length(self.drawn[0]) != width:
            self.redraw()
        filters, paper = self.get_line_filters(), self.background_colors[1]
        strips = []
        for y in crop.line_range:
            line = tuple(self.drawn[y]) if y < len(self.drawn) else (Span(" " * width),)
            strip = self._strips.get(line)
            if strip is None:
                strip = self._strips[line] = self.app.look.strip(line)
            for each in filters:
                strip = strip.apply_filter(each, paper)
            strips.append(strip.crop(crop.x, crop.right))
        return strips

    def on_resize(self) -> None:
        self.app.repaint()

    def on_click(self, event: events.Click) -> None:
        if key := self._key_at(event.x, event.y):
            self.app.keyboard.press(key)
        elif self.app.dialog in (None, self):
            click = partial(self.clicked, event.x, event.y, double=event.chain > 1)
            self.app.keyboard.enqueue(click)

    def on_mouse_scroll_down(self) -> None:
        self._wheel(WHEEL_ROWS)

    def on_mouse_scroll_up(self) -> None:
        self._wheel(-WHEEL_ROWS)

    def _wheel(self, rows: int) -> None:
        if self.app.dialog in (None, self):
            self.app.keyboard.enqueue(partial(self.wheeled, rows))

    def _key_at(self, x: int, y: int) -> str | None:
        # Under a dialog, only the footer's keys are meant for it.
        if self.app.dialog in (None, self) or self is self.app.footer:
            for span in self.drawn[y] if y < len(self.drawn) else ():
                x -= cell_len(span.text)
                if x < 0:
                    return span.key
        return None


def _same_at_end(old: Line, new: Line) -> int:
    """How many cells at the end of a line need not be sent again."""
    cells = 0
    for one, other in zip(reversed(old), reversed(new), strict=False):
        if one != other:
            break
        cells += cell_len(one.text)
    return cells
