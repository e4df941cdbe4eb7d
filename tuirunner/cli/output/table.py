"""Aligned columns. Rich would take longer to import than `list` may take to run."""

import os
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import TextIO

from tuirunner.cli.output.messages import Painter
from tuirunner.present.text import GLYPHS, fit, plain, width

_GLYPHS = "".join(GLYPHS.values())

Cell = str | tuple[str, str]  # text, or text and its style
_Measured = tuple[str, str, int]  # safe text, its style and its width

_GAP = "  "
_NARROWEST = 12
_MEASURED_ROWS = 1000


def print_table(stream: TextIO, headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> int:
    """A heading that starts with ">" aligns right; one with "?" is left out if it has no cells.

    On a terminal the widest columns are cut to fit. Elsewhere nothing is cut, and a long table is
    streamed, its columns growing as needed. Returns the number of rows.
    """
    paint = Painter(stream)
    header = [_measured((heading.lstrip("?>"), "bold")) for heading in headings]
    body = ([*map(_measured, row)] for row in rows)
    widths = [0 if heading.startswith("?") else width(heading.lstrip(">")) for heading in headings]
    room = terminal_size(stream).columns if stream.isatty() else None
    printed = 0
    while block := list(islice(body, _MEASURED_ROWS)):
        for column, (_, _, of_heading) in enumerate(header):
            if widest := max([row[column][2] for row in block]):
                widths[column] = max(widths[column], widest, of_heading)
        shown = _squeezed(widths, room) if room else widths
        for row in chain([] if printed else [header], block):
            cells = []
            for heading, (text, style, taken), cells_wide in zip(headings, row, shown, strict=True):
                if cells_wide:
                    if (spare := cells_wide - taken) < 0:
                        text, spare = fit(text, cells_wide - 1, "") + paint.ellipsis, 0
                    pad = " " * spare
                    text = paint(text, style)
                    cells.append(pad + text if ">" in heading else text + pad)
            stream.write(_GAP.join(cells).rstrip() + "\n")
        printed += len(block)
    return printed


def terminal_size(stream: TextIO) -> os.terminal_size:
    columns, lines = os.get_terminal_size(stream.fileno())
    return os.terminal_size((columns or 80, lines or 24))


def count_cell(number: int, style: str = "") -> Cell:
    return (f"{number:,}", style if number else "dim")


def _measured(cell: Cell) -> _Measured:
    text, style = (cell, "") if isinstance(cell, str) else cell
    if text.isascii() and text.isprintable():
        return text, style, len(text)
    # To measure anything but ASCII takes Rich's tables, so our own glyphs are counted here.
    rest = (text := plain(text)).lstrip(_GLYPHS)
    return text, style, len(text) - len(rest) + width(rest)


def _squeezed(widths: list[int], room: int) -> list[int]:
    room -= len(_GAP) * (sum(map(bool, widths)) - 1)
    cap = min(max(widths), room)
    while cap > _NARROWEST and sum(min(cells, cap) for cells in widths) > room:
        cap -= 1
    return [min(cells, max(cap, _NARROWEST)) for cells in widths]
