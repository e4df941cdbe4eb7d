"""A runner's folder in the home, through which its keepers are found.

    keepers/TOKEN/runner        a `Record`, locked for as long as a runner has the folder
    keepers/TOKEN/NAME.sock     a keeper's socket
    keepers/TOKEN/NAME.exits    what that keeper left when it exited

A runner that succeeds another takes over its token, and with it this folder.
"""

import fcntl
import json
import os
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from tuirunner.keeper.private_files import open_private

_LONGEST_ADDRESS = 100  # a socket's path must fit in 104 bytes on macOS, and in 108 on Linux


class Record(NamedTuple):
    store: str = ""  # tells apart the stores, and the hosts, that use one home
    name: str = ""
    pid: int = 0
    # Every keeper that may have been told to start a job whose end is not stored, oldest first.
    keepers: Sequence[str] = ()


class Directory:
    def __init__(self, home: str, token: str) -> None:
        self.token = token
        self.path = os.path.join(home, "keepers", token)
        self._record_path = os.path.join(self.path, "runner")
        self._lock: int | None = None

    @classmethod
    def all_in(cls, home: str) -> list["Directory"]:
        try:
            return [cls(home, token) for token in sorted(os.listdir(os.path.join(home, "keepers")))]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def create(self) -> None:
        """It is locked, and its record is empty."""
        self._lock = open_private(self._record_path, os.O_RDWR)
        fcntl.flock(self._lock, fcntl.LOCK_EX)

    def try_lock(self) -> bool:
        """False if a live runner has it, or if it is not there."""
        try:
            self._lock = os.open(self._record_path, os.O_RDWR)
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (FileNotFoundError, NotADirectoryError, BlockingIOError):
            self.unlock()
        return self._lock is not None

    def unlock(self) -> None:
        lock, self._lock = self._lock, None
        if lock is not None:
            os.close(lock)

    def read(self) -> Record | None:
        try:
            with open(self._record_path, "rb") as file:
                values = json.loads(file.readline())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        return Record(**{name: values[name] for name in Record._fields if name in values})

    def write(self, record: Record) -> None:
        """In place, since the lock is on the file. Only its first line counts."""
        assert self._lock is not None
        os.pwrite(self._lock, json.dumps(record._asdict()).encode() + b"\n", 0)
        os.fsync(self._lock)

    def exits_path(self, keeper: str) -> str:
        return os.path.join(self.path, f"{keeper}.exits")

    def listen(self, keeper: str) -> socket.socket:
        with ExitStack() as on_error, self._address(keeper) as address:
            listener = on_error.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(address)
            os.chmod(address, 0o600)
            listener.listen()
            on_error.pop_all()
        return listener

    def connect(self, keeper: str, timeout: float) -> socket.socket:
        with ExitStack() as on_error, self._address(keeper) as address:
            peer = on_error.enter_context(socket.socket(socket.AF_UNIX))
            peer.settimeout(timeout)
            peer.connect(address)
            on_error.pop_all()
        return peer

    @contextmanager
    def _address(self, keeper: str) -> Iterator[str]:
        """A path to the keeper's socket that is short enough, however deep the home is."""
        name = f"{keeper}.sock"
        if len(os.fsencode(path := os.path.join(self.path, name))) <= _LONGEST_ADDRESS:
            yield path
        elif sys.platform == "linux":
            folder = os.open(self.path, os.O_RDONLY)
            try:
                yield f"/proc/self/fd/{folder}/{name}"
            finally:
                os.close(folder)
        else:
            from tempfile import TemporaryDirectory

            with TemporaryDirectory(dir="/tmp") as private:
                os.symlink(self.path, f"{private}/link")
                yield f"{private}/link/{name}"

    def remove_keeper(self, keeper: str) -> None:
        for suffix in ("sock", "exits"):
            with suppress(OSError):
                os.unlink(os.path.join(self.path, f"{keeper}.{suffix}"))

    def remove(self) -> None:
        with suppress(OSError):
            for name in os.listdir(self.path):
                os.unlink(os.path.join(self.path, name))
            os.rmdir(self.path)
        self.unlock()
