"""How an attempt's output is kept. The keeper writes this format and the store reads it.

The log is a plain file that holds both streams, in the order in which they came. An index beside
it has a mark wherever the stream changes or time has passed. A mark is written before the bytes
that it describes, so the index covers the whole log even if the writer is killed.

The index is a row of pages of one size. A page's first mark is written in full and each of the
others as its difference from the one before, which usually takes two bytes. So any offset can be
looked up by bisection, and pages can be dropped or copied without being decoded.
"""

import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# What a run of bytes is. A gap is tuirunner's own note, in the place of output that is missing.
STDOUT, STDERR, GAP = 1, 2, 3
INDEX_SUFFIX, CUT_SUFFIX = ".index", ".cut"
PAGE = 1024
LAST_LINE_BYTES = 1024

_PACKED = b"\xff\0log\xfe"  # tells packed output from the bare bytes that older versions stored
STYLE = re.compile(rb"\x1b\[[0-?]*[@-~]")


class Cut(NamedTuple):
    """Where `max_log` took the middle out. A byte that the job wrote at `n`, past the cut, is at
    `n - shift` in the log; what follows the cut's note starts at `resume`."""

    head: int = 0
    resume: int = 0
    shift: int = 0

    def encode(self) -> bytes:
        return b"%d %d %d" % self

    @classmethod
    def decode(cls, data: bytes | None) -> "Cut":
        return cls(*map(int, (data or b"").split()))


class Mark(NamedTuple):
    """The bytes from here to the next mark are of this stream, and came at this time."""

    offset: int = 0  # as if nothing had been cut, so that a cut changes no mark
    stream: int = 0
    milliseconds: int = 0  # since the epoch

    def encode(self, previous: "Mark") -> bytes:
        return _encode_number((self.offset - previous.offset) << 2 | self.stream) + _encode_number(
            self.milliseconds - previous.milliseconds
        )


def _encode_number(number: int) -> bytes:
    """Seven bits to a byte, lowest first. The high bit says that another byte follows."""
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _decode_numbers(data: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield number
            number = shift = 0


def marks_in(page: bytes) -> Iterator[Mark]:
    """Zeros fill the end of a page. A mark that was only partly written is left out."""
    offset = milliseconds = 0
    numbers = _decode_numbers(page)
    for place, delay in zip(numbers, numbers, strict=False):
        if not place:
            return
        offset += place >> 2
        milliseconds += delay
        yield Mark(offset, place & 3, milliseconds)


def first_offset(page: bytes) -> int:
    return next(marks_in(page), Mark(1 << 62)).offset


def page_numbers(index: int, start: int, stop: int) -> range:
    """The pages of an open index that describe the bytes from `start` up to `stop`."""
    every = range(-(-os.fstat(index).st_size // PAGE))

    def offset_of(number: int) -> int:
        return first_offset(os.pread(index, PAGE, number * PAGE))

    first = max(0, bisect_right(every, start, key=offset_of) - 1)
    return range(first, bisect_right(every, stop - 1, first, key=offset_of))


def pack(pieces: Iterable[tuple[bytes, int, int]]) -> bytes:
    """A small log and its index in one value. A piece is its bytes, stream and milliseconds."""
    output, page, previous = b"", b"", Mark()
    for data, stream, milliseconds in pieces:
        mark = Mark(len(output), stream, max(milliseconds, previous.milliseconds))
        output, page, previous = output + data, page + mark.encode(previous), mark
    return _PACKED + len(page).to_bytes(2) + page + output if output else b""


def unpack(packed: bytes) -> tuple[bytes, bytes]:
    """The output, and the one page of its index."""
    if not packed.startswith(_PACKED):
        return packed, b""
    start = len(_PACKED) + 2
    end = start + int.from_bytes(packed[start - 2 : start])
    return packed[end:], packed[start:end]


def last_line(output: bytes) -> str | None:
    """The last one with anything on it."""
    for line in reversed(output.splitlines()):
        if STYLE.sub(b"", line).strip():
            return line.strip().decode(errors="replace")
    return None
