"""Writing an attempt's output to its file, within `max_log`, on a disk that may fill."""

import os
import re
from contextlib import suppress

from tuirunner.store.db.home import open_private
from tuirunner.store.query.logs import Cut

_MOST_MOVED = 4 << 20  # bytes of the end that a cut copies, while other jobs wait
_MOST_HELD = 1024
_LAST_BYTES = 1024
_STYLE = re.compile(rb"\x1b\[[0-?]*[@-~]")


def last_line(output: bytes) -> str | None:
    """The last one with anything on it."""
    lines = [line for line in output.splitlines() if _STYLE.sub(b"", line).strip()]
    return lines[-1].strip().decode(errors="replace") if lines else None


class LogWriter:
    """A few bytes from a brief job are `held` for the store to keep with the result, which saves
    a file. For any other job the file is made at the first byte."""

    def __init__(self, path: str, max_log: int) -> None:
        self.path = path
        self.size = 0
        self.cut = Cut()
        self._max_log = max_log
        self._descriptor: int | None = None
        self._lost = 0
        self._lost_because = ""
        self._last = b""
        self.held: bytes | None = b""

    def stop_holding(self) -> None:
        held, self.held = self.held, None
        if held:
            self._store(held)

    def write(self, data: bytes) -> None:
        self._last = (self._last + data[-_LAST_BYTES:])[-_LAST_BYTES:]
        if self.held is not None and len(self.held) + len(data) <= min(_MOST_HELD, self._max_log):
            self.held += data
        else:
            self.stop_holding()
            self._store(data)

    def _store(self, data: bytes) -> None:
        size = self.size
        try:
            if self._lost:
                self._note_loss()
                size = self.size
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

    def _append(self, data: bytes) -> None:
        descriptor = self._open()
        while data:
            written = os.pwrite(descriptor, data, self.size)
            self.size += written
            data = data[written:]

    def _note_loss(self) -> None:
        size = self.size
        try:
            self._append(
                f"\n[tuirunner: {self._lost:,} bytes lost here: {self._lost_because}]\n".encode()
            )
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
        end = (os.pread(descriptor, max(0, self.size - start), start) + data)[-kept or len(data) :]
        resumes_at = self.size + self.cut.shift + len(data) - len(end)
        note = f"\n[tuirunner: {resumes_at - head:,} bytes cut here by max_log]\n".encode()
        cut = Cut(head, head + len(note), resumes_at - head - len(note))
        # In this order, a reader that checks the cut after each read is never misled.
        with open(self.path + ".new", "wb", opener=open_private) as file:
            file.write(cut.encode())
        os.ftruncate(descriptor, head)
        os.replace(self.path + ".new", self.path + ".cut")
        self.size, self.cut = head, cut
        self._append(note + end)

    def last_line(self) -> str | None:
        return last_line(self._last)

    def close(self) -> bool:
        """False if output was lost and the log does not say so yet: call it again later."""
        if self._lost:
            with suppress(OSError):
                self._note_loss()
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
        return not self._lost
