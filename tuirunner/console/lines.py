"""Lines of styled text. They are plain values, so a pane can compare them to see what changed."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.style import Style


class Span(NamedTuple):
    text: str  # already safe to show, and never markup
    style: str | Style = ""  # words that `Look` knows, or a job's own colours
    key: str | None = None  # the key that a click on it presses


Line = list[Span]

REST = 10_000  # as a column's `wants`, this takes all the room that is left


def length(line: Iterable[Span]) -> int:
    return sum([len(text) if text.isascii() else cell_len(text) for text, _, _ in line])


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
    """Put one part at each end. If they do not fit, the left one is cut."""
    right = clip(right, width)
    return fit(left, width - length(right)) + right


def join(parts: Iterable[Line], separator: Span) -> Line:
    line: Line = []
    for part in parts:
        if part:
            line += [separator, *part] if line else part
    return line


def tint(line: Line, words: str) -> Line:
    """Add style words to a line. A span's own words win over the new ones."""
    return [
        Span(text, f"{words} {style}" if isinstance(style, str) else style, key)
        for text, style, key in line
    ]


def wrap(text: str, width: int, style: str = "") -> list[Line]:
    """Break after a space where there is one."""
    width = max(2, width)
    lines: list[Line] = []
    at = 0
    while True:
        head = next(iter(chop_cells(text[at : at + width * 4], width)), "")
        if at + len(head) == len(text):
            return [*lines, [Span(head, style)]]
        head = head[: head.rfind(" ") + 1] or head
        lines.append([Span(head, style)])
        at += len(head)


def meter(parts: Sequence[tuple[float, str]], total: float, width: int) -> Line:
    """A bar of amounts, each with its style. Even the smallest amount gets a cell."""
    rest = total - sum(amount for amount, _ in parts)
    amounts = [*(amount for amount, _ in parts), rest]
    cells = [max(1, round(width * each / (total or 1))) if each > 0 else 0 for each in amounts]
    largest = cells.index(max(cells)) if total > 0 else -1
    cells[largest] += width - sum(cells)
    filled = [Span("━" * n, style) for n, (_, style) in zip(cells, parts, strict=False) if n]
    return [*filled, Span("─" * cells[-1], "border")]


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
    width: int  # a column with none is left out
    right: bool = False
    wants: int = 0  # it grows to this if there is room, before the columns to its right do
    drop: int = 0  # on a narrow screen the highest is left out first; 0 is always shown
    needs: int = 0  # the gaps between columns widen only if that leaves it this much
    style: str = "muted bold"  # of its title


class Grid:
    """Columns, fitted to a width."""

    def __init__(self, columns: Sequence[Column], width: int) -> None:
        self._columns = columns
        self.widths = {at: column.width for at, column in enumerate(columns) if column.width}

        def spare(gap: int) -> int:
            return width + gap - sum(cells + gap for cells in self.widths.values())

        for at in sorted(self.widths, key=lambda at: -columns[at].drop):
            if spare(1) < 0 and columns[at].drop:
                del self.widths[at]
        growth = sum(max(0, columns[at].needs - cells) for at, cells in self.widths.items())
        gap = 2 if spare(2) >= growth else 1
        for at in self.widths:
            self.widths[at] += max(0, min(spare(gap), columns[at].wants - self.widths[at]))
        self._gap = Span(" " * gap)

    def row(self, cells: Sequence[Line]) -> Line:
        line: Line = []
        for at, width in self.widths.items():
            line += fit(cells[at], width, right=self._columns[at].right)
            line.append(self._gap)
        return line[:-1]

    def heading(self) -> Line:
        return self.row([[Span(column.title, column.style)] for column in self._columns])
