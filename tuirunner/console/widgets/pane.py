"""The base of the console's widgets. It draws lines, and sends only those that have changed."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

from rich.cells import cell_len
from textual import events
from textual.cache import LRUCache
from textual.geometry import Offset, Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from tuirunner.console.data.feed import Feed
from tuirunner.console.lines import Line, Span, fit, length
from tuirunner.console.look import Look

WHEEL_ROWS = 3
CACHED_LINES = 200


class Pane(Widget):
    DEFAULT_CSS = "Pane { width: 1fr; height: 1fr; }"
    FOCUS_ON_CLICK = False  # a click must wait its turn behind the keys that were typed before it

    feed: Feed | None = None  # what keeps it up to date

    @dataclass
    class KeyClicked(Message):
        """The mouse did something that stands for this key."""

        key: str

    @dataclass
    class MouseUsed(Message):
        """The mouse did something else. The step carries it out, in turn with the keys."""

        pane: "Pane"
        step: Callable[[], Awaitable[None]]

    class Resized(Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self.drawn: list[Line] = []
        self._strips: LRUCache[tuple[Span, ...], Strip] = LRUCache(CACHED_LINES)
        self._look: Look | None = None

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def feeds(self) -> list[Feed]:
        return [self.feed] if self.feed else []

    async def clicked(self, y: int) -> None:
        """Handle a click on this line, where the text stands for no key."""

    def opens_at(self, y: int) -> bool:
        """Whether a double click on this line should press Enter."""
        return False

    async def move(self, rows: int) -> None:
        """Scroll, or move the cursor, down by this many rows. The mouse wheel calls it too."""

    def redraw(self) -> None:
        width, height = self.size
        if not (width and height and self.display):
            return
        lines = [fit(line, width) for line in self.draw(width, height)[:height]]
        if (look := self.app.current_theme) is not self._look and isinstance(look, Look):
            self._look = look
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
        """A pane has no CSS border or padding, so Textual's work to add those is skipped."""
        width = self.size.width
        if not self.drawn or length(self.drawn[0]) != width:
            self.redraw()
        if self._look is None:
            return super().render_lines(crop)
        filters, background = self.get_line_filters(), self.background_colors[1]
        strips = []
        for y in crop.line_range:
            line = tuple(self.drawn[y]) if y < len(self.drawn) else (Span(" " * width),)
            strip = self._strips.get(line)
            if strip is None:
                strip = self._strips[line] = self._look.strip(line)
            for each in filters:
                strip = strip.apply_filter(each, background)
            strips.append(strip.crop(crop.x, crop.right))
        return strips

    def on_resize(self) -> None:
        self.post_message(self.Resized())

    def on_click(self, event: events.Click) -> None:
        event.stop()
        if key := self.key_at(event.screen_offset):
            self.post_message(self.KeyClicked(key))
            return
        y = event.screen_y - self.region.y
        self.post_message(self.MouseUsed(self, partial(self.clicked, y)))
        if event.chain > 1 and self.opens_at(y):
            self.post_message(self.KeyClicked("enter"))

    def on_mouse_scroll_down(self) -> None:
        self.post_message(self.MouseUsed(self, partial(self.move, WHEEL_ROWS)))

    def on_mouse_scroll_up(self) -> None:
        self.post_message(self.MouseUsed(self, partial(self.move, -WHEEL_ROWS)))

    def key_at(self, on_screen: Offset) -> str | None:
        """The key that the text at this place stands for."""
        x, y = on_screen - self.region.offset
        for span in self.drawn[y] if 0 <= y < len(self.drawn) else ():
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
