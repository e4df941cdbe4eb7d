"""A small scatter plot in text."""

from collections.abc import Callable, Sequence
from math import exp, log
from typing import NamedTuple

from tuirunner.console.lines import Line, Span, clip, fit, length

_LOG_FROM = 100  # values that are this many times apart get a logarithmic scale
_LONGEST_TICK = 14
_ROWS_A_LABEL = 3


class Point(NamedTuple):
    x: int  # the place of its value among the ticks
    y: float
    mark: Span


def scatter(points: Sequence[Point], ticks: Sequence[str], width: int, height: int) -> list[Line]:
    """The ticks are spaced evenly, which suits a grid, a range and a logarithmic sweep alike.
    Where points fall together, the last is seen."""
    rows = max(2, height - 2)
    low, high = min(point.y for point in points), max(point.y for point in points)
    scale: Callable[[float], float] = float
    back: Callable[[float], float] = float
    if low > 0 and high / low >= _LOG_FROM:
        scale, back = log, exp
    top, step = scale(high), (scale(high) - scale(low)) / (rows - 1)
    labelled = {*range(0, rows - _ROWS_A_LABEL + 1, _ROWS_A_LABEL), rows - 1} if step else {0}
    labels = {row: f"{back(top - row * step):.4g}" for row in labelled} | {0: f"{high:.4g}"}
    labels |= {rows - 1: f"{low:.4g}"} if step else {}
    margin = max(map(len, labels.values()))
    cells = max(1, width - margin - 2)

    def column(x: int) -> int:
        return int((x + 0.5) * cells / len(ticks))

    marks: list[dict[int, Span]] = [{} for _ in range(rows)]
    for x, y, mark in points:
        marks[round((top - scale(y)) / step) if step else 0][column(x)] = mark
    lines = []
    for row, placed in enumerate(marks):
        label = Span(f"{labels.get(row, ''):>{margin}} ", "muted")
        edge = Span("┤" if row in labels else "│", "border")
        lines.append([label, edge, *_placed({at: [mark] for at, mark in placed.items()})])
    axis, names = _axis({column(x): tick for x, tick in enumerate(ticks)}, cells)
    indent = Span(" " * (margin + 1))
    return [*lines, [indent, Span(f"╰{axis}", "border")], [indent, Span(" "), *names]]


def _axis(ticks: dict[int, str], cells: int) -> tuple[str, Line]:
    """The rule, and below it as many of the ticks' names as fit."""
    names: dict[int, Line] = {}
    named, free_from = set(), 0
    for at, tick in ticks.items():
        name = clip([Span(tick, "muted")], _LONGEST_TICK)
        start = max(0, min(at - length(name) // 2, cells - length(name)))
        if start >= free_from:
            names[start], free_from = name, start + length(name) + 2
            named.add(at)
    return "".join("┬" if at in named else "─" for at in range(cells)), _placed(names)


def _placed(pieces: dict[int, Line]) -> Line:
    """Each piece at its column."""
    line: Line = []
    for at in sorted(pieces):
        line = fit(line, at) + pieces[at]
    return line
