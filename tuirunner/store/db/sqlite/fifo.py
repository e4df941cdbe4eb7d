"""A runner's wake-ups, through a FIFO that also shows whether the runner is alive."""

import errno
import os
import stat
from collections.abc import Collection
from contextlib import suppress

from tuirunner.model.errors import StoreError
from tuirunner.store.db.database import Listener
from tuirunner.store.db.sqlite.locks import is_at


def tell_runner(path: str, message: bytes = b"") -> bool | None:
    """Send a message, and return whether a runner is there, or None if there is no FIFO.

    A FIFO opens for writing only while some process has it open for reading.
    """
    try:
        fifo = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        return False if error.errno == errno.ENXIO else None
    try:
        if not stat.S_ISFIFO(os.fstat(fifo).st_mode):
            return None
        with suppress(BlockingIOError, BrokenPipeError):
            os.write(fifo, message)
        return True
    finally:
        os.close(fifo)


def make_fifo(path: str) -> None:
    with suppress(FileNotFoundError):
        if stat.S_ISFIFO(os.stat(path).st_mode):
            return
        os.unlink(path)
    os.mkfifo(path, 0o600)


class Fifo(Listener):
    def __init__(self, path: str) -> None:
        self._path = path
        self._lost = self._closed = False
        make_fifo(path)
        # Open for writing too, or it would read as ended whenever the last writer left.
        self._descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)

    def fileno(self) -> int:
        return self._descriptor

    def check(self) -> None:
        """If the FIFO was deleted or replaced, wake the runner, which then listens on a new one."""
        if not self._closed and not is_at(self._descriptor, self._path):
            self._lost = True
            with suppress(BlockingIOError):
                os.write(self._descriptor, b"o")

    def heard(self) -> Collection[str]:
        if self._lost:
            raise StoreError(f"{self._path} was deleted or replaced")
        try:
            data = os.read(self._descriptor, 65536)
        except BlockingIOError:
            return ()
        return ["orders" if b"o" in data else "work"]

    def close(self) -> None:
        self._closed = True
        os.close(self._descriptor)
