"""Writing an attempt's output to its log, within `max_log`, on a disk that may fill."""

import os
import time
from contextlib import suppress

from tuirunner.keeper.log_format import (
    CUT_SUFFIX,
    GAP,
    INDEX_SUFFIX,
    LAST_LINE_BYTES,
    PAGE,
    STDOUT,
    Cut,
    Mark,
    last_line,
    pack,
    page_numbers,
)
from tuirunner.keeper.private_files import open_private

_MOST_MOVED = 1 << 20  # bytes of the end that a cut holds in memory, while other jobs wait
_MOST_HELD = 1024
_MOST_PIECES_HELD = 128  # whose marks fit in one page of an index
_LINE_PATIENCE = 0.25  # seconds for which one stream waits for the other to finish its line
_MOST_WAITING = 1 << 16
_TIME_STEP = 10  # milliseconds within which the writes to one stream share a mark

_Piece = tuple[bytes, int, int]  # the bytes, their stream, and the milliseconds since the epoch


class LogWriter:
    """A few bytes from a brief job are `held` for the store to keep with the result, which saves
    its files. For any other job the log and its index are made at the first byte.

    While one stream is in the middle of a line, what the other writes waits a moment. Whenever
    `flush_at` is not None after a `write`, call `flush` once the monotonic clock has reached it.
    """

    def __init__(self, path: str, max_log: int) -> None:
        self.path = path
        self.size = 0  # of the file
        self.cut = Cut()
        self.flush_at: float | None = None
        self._max_log = max_log
        self._descriptor: int | None = None
        self._index = _IndexWriter(path + INDEX_SUFFIX)
        self._held: list[_Piece] | None = []
        self._room_to_hold = min(_MOST_HELD, max_log)
        self._mid_line: int | None = None  # the stream whose line the log ends in the middle of
        self._waiting: list[_Piece] = []
        self._waiting_size = 0
        self._lost = 0
        self._lost_because = ""
        self._last = b""

    @property
    def held(self) -> bytes | None:
        """What the store is to keep with the result, once the writer is closed: all the output of
        a brief job, or the note of a loss that the disk had no room for."""
        if self._lost:
            return pack([(self._note_of_loss(), GAP, _milliseconds())])
        return None if self._held is None else pack(self._held)

    def stop_holding(self) -> None:
        held, self._held = self._held, None
        for piece in held or ():
            self._store(*piece)

    def write(self, data: bytes, stream: int = STDOUT) -> None:
        now = _milliseconds()
        if self._waiting and stream == self._mid_line and (end := data.find(b"\n") + 1):
            self._accept(data[:end], stream, now)
            self.flush()
            data = data[end:]
        if not data:
            return
        if self._mid_line in (None, stream):
            self._accept(data, stream, now)
            return
        self._waiting.append((data, stream, now))
        self._waiting_size += len(data)
        if self._waiting_size > _MOST_WAITING:
            self.flush()
        elif self.flush_at is None:
            self.flush_at = time.monotonic() + _LINE_PATIENCE

    def flush(self) -> None:
        """Stop waiting for the end of a line."""
        waiting, self._waiting, self._waiting_size, self.flush_at = self._waiting, [], 0, None
        for piece in waiting:
            self._accept(*piece)

    def last_line(self) -> str | None:
        return last_line(self._last)

    def close(self) -> bool:
        """False if output was lost and the log does not say so yet: call it again later."""
        self.flush()
        if self._lost:
            with suppress(OSError):
                self._note_loss()
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
        self._index.close()
        return not self._lost

    def _accept(self, data: bytes, stream: int, milliseconds: int) -> None:
        self._mid_line = None if data.endswith(b"\n") else stream
        self._last = (self._last + data[-LAST_LINE_BYTES:])[-LAST_LINE_BYTES:]
        fits = len(data) <= self._room_to_hold
        if self._held is not None and fits and len(self._held) < _MOST_PIECES_HELD:
            self._held.append((data, stream, milliseconds))
            self._room_to_hold -= len(data)
        else:
            self.stop_holding()
            self._store(data, stream, milliseconds)

    def _store(self, data: bytes, stream: int, milliseconds: int) -> None:
        size = self.size
        try:
            if self._lost:
                self._note_loss()
                size = self.size
            self._index.add(Mark(size + self.cut.shift, stream, milliseconds))
            if size + len(data) > self._max_log:
                self._cut_middle(data)
            else:
                self._append(data)
        except OSError as error:
            self._lost += len(data) - max(0, self.size - size)
            self._lost_because = error.strerror or ""

    def _open(self) -> int:
        if self._descriptor is None:
            self._descriptor = open_private(self.path, os.O_RDWR)
        return self._descriptor

    def _append(self, data: bytes | memoryview) -> None:
        descriptor = self._open()
        while data:
            written = os.pwrite(descriptor, data, self.size)
            self.size += written
            data = data[written:]

    def _note_of_loss(self) -> bytes:
        return f"\n[tuirunner: {self._lost:,} bytes lost here: {self._lost_because}]\n".encode()

    def _note_loss(self) -> None:
        size = self.size
        try:
            self._index.add(Mark(size + self.cut.shift, GAP, _milliseconds()))
            self._append(self._note_of_loss())
        except OSError:
            self.size = size
            raise
        self._lost = 0

    def _cut_middle(self, data: bytes) -> None:
        """Keep the first half of the allowance and the latest bytes; the end then grows again."""
        head, kept = self._max_log // 2, min(self._max_log // 4, _MOST_MOVED)
        if (room := head - self.size) > 0:
            self._append(data[:room])
            data = data[room:]
        descriptor = self._open()
        start = max(head, self.cut.resume, self.size + len(data) - kept)
        earlier = os.pread(descriptor, max(0, self.size - start), start)
        latest = memoryview(data)[max(0, len(data) - kept) :]
        resumes_at = self.size + self.cut.shift + len(data) - len(earlier) - len(latest)
        note = f"\n[tuirunner: {resumes_at - head:,} bytes cut here by max_log]\n".encode()
        cut = Cut(head, head + len(note), resumes_at - head - len(note))
        # In this order, a reader that checks the cut after each read is never misled.
        with open(self.path + ".new", "wb", opener=open_private) as file:
            file.write(cut.encode())
        os.ftruncate(descriptor, head)
        os.replace(self.path + ".new", self.path + CUT_SUFFIX)
        self.size, self.cut = head, cut
        for part in (note, earlier, latest):
            self._append(part)
        with suppress(OSError):  # an index that keeps those pages is only larger
            self._index.drop(head, resumes_at, self.path + ".new")


class _IndexWriter:
    def __init__(self, path: str) -> None:
        self._path = path
        self._descriptor: int | None = None
        self._size = 0
        self._last = Mark()

    def add(self, mark: Mark) -> None:
        last, position = self._last, self._size
        delay = mark.milliseconds - last.milliseconds
        if mark.stream == last.stream and 0 <= delay < _TIME_STEP:
            return
        if -1000 < delay < 0:  # it waited for the end of a line
            mark, delay = mark._replace(milliseconds=last.milliseconds), 0
        # A difference cannot be negative, as it is when the clock has been set back.
        encoded = mark.encode(last) if delay >= 0 and mark.offset >= last.offset else b""
        room = -position % PAGE
        if not encoded or len(encoded) > room:
            position, encoded = position + room, mark.encode(Mark())
        if self._descriptor is None:
            self._descriptor = open_private(self._path, os.O_RDWR | (0 if position else os.O_TRUNC))
        try:
            while encoded:
                written = os.pwrite(self._descriptor, encoded, position)
                position, encoded = position + written, encoded[written:]
        except OSError:
            os.ftruncate(self._descriptor, self._size)
            raise
        self._size, self._last = position, mark

    def drop(self, start: int, stop: int, scratch_path: str) -> None:
        """Take out the pages that describe nothing but the bytes from `start` up to `stop`."""
        if self._descriptor is None:
            return
        if not (dropped := page_numbers(self._descriptor, start - 1, stop + 1)[1:-1]):
            return
        with open(scratch_path, "wb", opener=open_private) as file:
            for position in range(0, self._size, PAGE):
                if position // PAGE not in dropped:
                    file.write(os.pread(self._descriptor, PAGE, position))
        os.replace(scratch_path, self._path)
        self._size -= len(dropped) * PAGE
        self.close()

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def _milliseconds() -> int:
    return time.time_ns() // 1_000_000
