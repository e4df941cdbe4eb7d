"""Lines of a log of any size, found by byte offset. Nothing is indexed and no read is unbounded."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple, Protocol

from rich.ansi import AnsiDecoder
from rich.cells import cell_len, chop_cells
from rich.style import Style

from tuirunner.console.lines import Line, Span
from tuirunner.present.text import terminal_line

# A very long line is broken at the end of each block that holds no newline. Finding such a break
# needs only the bytes near it, so reading forwards and reading backwards agree on the breaks.
BLOCK = 4096
FIRST_READ = 4 * BLOCK
MAX_READ = 256 * BLOCK
LONGEST_BAR = MAX_READ // 4  # a progress bar takes a new row after this many bytes
SEARCH_STEP = 1 << 20
_CONTINUATION = re.compile(rb"[\x80-\xbf]{0,3}")
_OVERWRITES = re.compile(rb"\r[^\r\n]")


class Bytes(Protocol):
    def read(self, offset: int, n: int, /) -> bytes: ...


class Place(NamedTuple):
    offset: int  # where a line starts
    part: int = 0  # which of its rows, when lines are wrapped


class Row(NamedTuple):
    place: Place
    line: Line


class LogText:
    """The first `size` bytes of a log as rows, wrapped to `width` if there is one."""

    def __init__(self, log: Bytes, size: int, width: int | None) -> None:
        self._log = log
        self._size = size
        self._width = width

    @property
    def end(self) -> Place:
        return Place(self._size)

    def rows_from(self, place: Place, count: int) -> list[Row]:
        start = max(0, place.offset - BLOCK) // BLOCK * BLOCK
        rows: list[Row] = []
        for reach in _read_sizes():
            stop = min(self._size, start + reach)
            lines = _lines(each for each in self._pieces(start, stop) if each[0] >= place.offset)
            if stop < self._size and len(lines) > 1:
                lines.pop()  # the last line may continue past what was read
            rows = [row for row in self._rows(lines, count + place.part) if row.place >= place]
            if len(rows) >= count or stop == self._size:
                break
        return rows[:count]

    def rows_before(self, place: Place, count: int) -> list[Row]:
        stop = min(self._size, place.offset + (3 * BLOCK if place.part else 0))
        rows: list[Row] = []
        for reach in _read_sizes():
            start = max(0, stop - reach) // BLOCK * BLOCK
            lines = [line for line in _lines(self._pieces(start, stop)) if Place(line[0]) < place]
            if start and len(lines) > 1:
                del lines[0]  # the first line may have begun before what was read
            rows = [row for row in self._rows(self._last(lines, count)) if row.place < place]
            if len(rows) >= count or not start:
                break
        return rows[-count:]

    def reaches_end(self, place: Place) -> bool:
        """Whether `rows_from` can see from here to the end."""
        return self._size - place.offset <= MAX_READ - 2 * BLOCK

    def line_at(self, offset: int) -> Place:
        """Where the line that holds this byte starts."""
        start = max(0, offset // BLOCK - 2) * BLOCK
        starts = [at for at, _ in self._pieces(start, min(self._size, offset + 4)) if at <= offset]
        return Place(starts[-1] if starts else 0)

    def find(self, needle: str, start: int, *, backwards: bool) -> tuple[int | None, int | None]:
        """Search one stretch of the log, and return a match's offset and where to continue.

        The first is None without a match, and the second is None after a match or at the end.
        A needle in lower case matches either case.
        """
        wanted = needle.encode(errors="replace")
        low = max(0, start - SEARCH_STEP) if backwards else start
        high = start if backwards else min(self._size, start + SEARCH_STEP)
        data = self._log.read(low, min(self._size, high + len(wanted) - 1) - low)
        if needle == needle.lower():
            data = _lowered(data, needle)
        found = data.rfind(wanted) if backwards else data.find(wanted)
        if found >= 0:
            return low + found, None
        onward = low if backwards else high
        return None, onward if 0 < onward < self._size else None

    def _last(self, lines: list[tuple[int, bytes]], count: int) -> list[tuple[int, bytes]]:
        """Enough of the last lines to fill `count` rows, besides the very last."""
        at, rows = len(lines) - 1, 0
        while at > 0 and rows < count:
            at -= 1
            rows += len(self._fold(_decode(lines[at][1], Style.null())[0]))
        return lines[max(0, at) :]

    def _pieces(self, start: int, stop: int) -> Iterator[tuple[int, bytes]]:
        """The offset and bytes of each line, with very long lines broken at blocks."""
        data = self._log.read(start, stop - start)
        at = 0
        while at < len(data):
            end = data.find(b"\n", at, at + 2 * BLOCK) + 1 or len(data)
            # A piece that began at a break may be a few bytes into its block.
            began = at - at % BLOCK if data[at - 1 : at] not in (b"", b"\n") else at
            limit = -(-began // BLOCK) * BLOCK + BLOCK
            if end > limit:
                rest_of_character = _CONTINUATION.match(data, limit)
                end = rest_of_character.end() if rest_of_character else limit
            yield start + at, data[at:end]
            at = end

    def _rows(self, lines: list[tuple[int, bytes]], enough: int | None = None) -> list[Row]:
        rows: list[Row] = []
        style = Style.null()
        for offset, data in lines:
            line, style = _decode(data, style)
            rows += (Row(Place(offset, n), part) for n, part in enumerate(self._fold(line)))
            if enough is not None and len(rows) >= enough:
                break
        return rows

    def _fold(self, line: Line) -> list[Line]:
        if not self._width:
            return [line]
        rows: list[Line] = [[]]
        room = self._width
        for text, style, _ in line:
            if cell_len(text) > room:
                head = chop_cells(text[: room * 4], room)[0] if room else ""
                head = head if cell_len(head) <= room else ""
                rows[-1].append(Span(head, style))
                *full, text = chop_cells(text[len(head) :], self._width)
                rows += [*([Span(part, style)] for part in full), []]
                room = self._width
            rows[-1].append(Span(text, style))
            room = max(0, room - cell_len(text))
        return rows


def _lines(pieces: Iterable[tuple[int, bytes]]) -> list[tuple[int, bytes]]:
    """Join the pieces of a progress bar, which overwrites one line over many blocks."""
    lines: list[tuple[int, bytes]] = []
    for offset, piece in pieces:
        began, before = lines[-1] if lines else (0, b"\n")
        near = began // LONGEST_BAR == offset // LONGEST_BAR
        if near and not before.endswith(b"\n") and _OVERWRITES.search(piece):
            lines[-1] = began, before[before.rfind(b"\r") + 1 :] + piece
        else:
            lines.append((offset, piece))
    return lines


def _lowered(data: bytes, needle: str) -> bytes:
    """Lower the case of ASCII and of the needle's other letters, without moving any byte."""
    data = data.lower()
    for letter in {each for each in needle if not each.isascii() and each.islower()}:
        capital, small = letter.upper().encode(), letter.encode()
        if len(capital) == len(small):
            data = data.replace(capital, small)
    return data


def _read_sizes() -> Iterator[int]:
    reach = FIRST_READ
    while reach <= MAX_READ:
        yield reach
        reach *= 4


@lru_cache(512)
def _decode(data: bytes, style: Style) -> tuple[Line, Style]:
    """Turn a line's colour codes into spans. It takes the style before and gives the one after."""
    decoder = AnsiDecoder()
    decoder.style = style
    text = decoder.decode_line(terminal_line(data))
    line: Line = []
    at = 0
    for span in text.spans:
        line += (
            Span(text.plain[at : span.start]),
            Span(text.plain[span.start : span.end], span.style),
        )
        at = span.end
    line.append(Span(text.plain[at:]))
    return [span for span in line if span.text], decoder.style
