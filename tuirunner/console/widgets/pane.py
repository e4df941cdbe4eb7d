"""The one kind of widget: it draws lines, and only those that changed reach the terminal."""

from collections.abc import Iterator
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
from tuirunner.console.lines import Line, Span, clip, fit, length, tint

if TYPE_CHECKING:
    from tuirunner.console.app import Console
    from tuirunner.console.look import Look

WHEEL_ROWS = 3
CACHED_LINES = 200
# On a screen shorter than this, a frame is only a rule along the top.
BOXED_FROM = 30


class Pane(Widget):
    DEFAULT_CSS = "Pane { width: 1fr; height: 1fr; }"

    app: "Console"

    def __init__(self) -> None:
        super().__init__()
        self.drawn: list[Line] = []
        self._strips: LRUCache[tuple[Span, ...], Strip] = LRUCache(CACHED_LINES)
        self._look: Look | None = None

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def feeds(self) -> Iterator[Feed]:
        return iter(())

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


class Framed(Pane):
    """A pane with a title, and a box round it where there is room."""

    paper = ""  # the style of its background

    def heading(self) -> Line:
        raise NotImplementedError

    def aside(self) -> Line:
        """For the other end of the title's rule."""
        return []

    def body(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def thumb(self) -> tuple[float, float] | None:
        """The part of the whole that is in sight, as fractions, unless all of it is."""
        return None

    @property
    def boxed(self) -> bool:
        return self.app.size.height >= BOXED_FROM

    @property
    def active(self) -> bool:
        return self.app.view.focus_pane is self and not self.app.dialog

    @property
    def frame_rows(self) -> int:
        return 2 if self.boxed else 1

    def inner_size(self, width: int, height: int) -> tuple[int, int]:
        return max(1, width - (4 if self.boxed else 2)), max(1, height - self.frame_rows)

    def draw(self, width: int, height: int) -> list[Line]:
        columns, rows = self.inner_size(width, height)
        body = self.body(columns, rows)[:rows]
        body += [[]] * (rows - len(body))
        edge = "accent" if self.active else "border"
        left = [Span("│", edge)] if self.boxed else []
        thumb = self._thumb_rows(rows)
        lines = [self.rule(width, edge)]
        for y, line in enumerate(body):
            right = [Span("┃", "muted")] if y in thumb else left
            lines.append(left + _margins(fit(line, columns), last=self.boxed or not right) + right)
        if self.boxed:
            lines.append([Span(f"╰{'─' * (width - 2)}╯", edge)])
        return [tint(line, self.paper) for line in lines] if self.paper else lines

    def rule(self, width: int, edge: str) -> Line:
        start, end = ("╭─", "─╮") if self.boxed else ("─", "─")
        room = width - len(start + end)
        heading = [Span(" "), *self.heading(), Span(" ")]
        aside = self.aside()
        aside = clip([Span(" "), *aside, Span(" ")], max(room - length(heading), room * 2 // 3))
        aside = aside if length(aside) > 2 else []
        heading = clip(heading, room - length(aside))
        rule = Span("─" * (room - length(heading) - length(aside)), edge)
        return [Span(start, edge), *heading, rule, *aside, Span(end, edge)]

    def _thumb_rows(self, rows: int) -> range:
        if not (thumb := self.thumb()):
            return range(0)
        size = max(1, min(rows - 1, round((thumb[1] - thumb[0]) * rows)))
        start = rows - size if thumb[1] >= 1 else min(rows - size, int(thumb[0] * rows))
        return range(start, start + size)

    def title_span(self, text: str) -> Span:
        return Span(text, "accent bold" if self.active else "bold")


def _margins(line: Line, *, last: bool) -> Line:
    """A cell on each side, which a selected row's highlight reaches into."""
    first = line[0].style if line else ""
    if isinstance(first, str) and first.startswith("on_cursor"):
        return [Span("▌", "on_cursor accent"), *line, Span(" " * last, "on_cursor")]
    return [Span(" "), *line, Span(" " * last)]
