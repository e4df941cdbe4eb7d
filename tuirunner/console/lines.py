"""Lines of styled text. They are plain values, so that what has not changed is cheap to spot."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.style import Style


class Span(NamedTuple):
    text: str  # already safe to show, and never markup
    style: str | Style = ""  # words that `Look` knows, or a job's own colours
    key: str | None = None  # what a click on it presses


Line = list[Span]


def length(line: Iterable[Span]) -> int:
    return sum(cell_len(span.text) for span in line)


def text_of(line: Iterable[Span]) -> str:
    return "".join(span.text for span in line)


def clip(line: Iterable[Span], width: int) -> Line:
    """At most `width` cells, with an ellipsis where something was cut."""
    line = list(line)
    if length(line) <= width:
        return line
    clipped: Line = []
    for span in line:
        cells = cell_len(span.text)
        if cells >= width:
            if width > 0:
                clipped.append(span._replace(text=set_cell_size(span.text, width - 1) + "…"))
            break
        clipped.append(span)
        width -= cells
    return clipped


def fit(line: Line, width: int, *, right: bool = False) -> Line:
    """Exactly `width` cells."""
    room = width - length(line)
    if room < 0:
        return clip(line, width)
    padding = [Span(" " * room)] if room else []
    return padding + line if right else line + padding


def spread(left: Line, right: Line, width: int) -> Line:
    """One part at each end. The left gives way."""
    right = clip(right, width)
    return fit(left, width - length(right)) + right


def join(parts: Iterable[Line], separator: Span) -> Line:
    line: Line = []
    for part in parts:
        if part:
            line += [separator, *part] if line else part
    return line


def tint(line: Line, words: str) -> Line:
    """Add style words to a line. Those that it has already come later, and so prevail."""
    return [
        Span(text, f"{words} {style}" if isinstance(style, str) else style, key)
        for text, style, key in line
    ]


def wrap(text: str, width: int, style: str = "") -> list[Line]:
    """Break after a space where there is one."""
    width = max(2, width)
    lines = []
    while cell_len(text) > width:
        head = chop_cells(text[: width * 4], width)[0]
        head = head[: head.rfind(" ") + 1] or head
        lines.append([Span(head, style)])
        text = text[len(head) :]
    return [*lines, [Span(text, style)]]


def meter(parts: Sequence[tuple[float, str]], total: float, width: int) -> Line:
    """A bar of amounts, each with its style. Any amount at all gets a cell."""
    line: Line = []
    used, reached = 0, 0.0
    parts = [part for part in parts if part[0] > 0 and total > 0]
    for index, (amount, style) in enumerate(parts):
        reached += amount
        reserved = len(parts) - index - 1 + (reached < total)
        cells = min(max(1, round(width * reached / total) - used), width - used - reserved)
        line.append(Span("━" * cells, style))
        used += max(0, cells)
    return [*line, Span("─" * (width - used), "border")]


def sparkline(values: Sequence[float], width: int) -> Line:
    values = values[-width:]
    top = max(values, default=0) or 1
    bars = [
        Span("▁▂▃▄▅▆▇█"[round(7 * value / top)], "accent" if value else "border")
        for value in values
    ]
    return [Span("▁" * (width - len(bars)), "border"), *bars]


class Column(NamedTuple):
    title: str
    width: int  # the least, if it grows
    right: bool = False
    grow: int = 0  # its share of the room left over
    drop: int = 0  # where room is short the highest go first; 0 never goes


class Grid:
    """Columns, fitted to a width."""

    GAP = 2

    def __init__(self, columns: Sequence[Column], width: int) -> None:
        self._columns = columns
        shown = dict(enumerate(columns))

        def spare(gap: int) -> int:
            return width + gap - sum(column.width + gap for column in shown.values())

        while spare(1) < 0 and (most := max(shown, key=lambda at: shown[at].drop, default=None)):
            if not shown[most].drop:
                break
            del shown[most]
        gap = self.GAP if spare(self.GAP) >= 0 else 1
        room, shares = max(0, spare(gap)), sum(column.grow for column in shown.values()) or 1
        self.widths = {at: each.width + room * each.grow // shares for at, each in shown.items()}
        self._gap = Span(" " * gap)

    def row(self, cells: Sequence[Line]) -> Line:
        line: Line = []
        for at, width in self.widths.items():
            line += fit(cells[at], width, right=self._columns[at].right)
            line.append(self._gap)
        return line[:-1]

    def heading(self) -> Line:
        return self.row([[Span(column.title, "muted bold")] for column in self._columns])
