"""Reading and removing attempts' output: files in the home, or chunks in a shared store."""

import os
from abc import ABC, abstractmethod
from binascii import crc32
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from tuirunner.model.errors import StoreError
from tuirunner.model.settings import Settings
from tuirunner.store import home
from tuirunner.store.database import Database, marks
from tuirunner.store.rows import Row

BLOCK = 1 << 18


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


def log_path(settings: Settings, job_id: int, attempt: int) -> str:
    """For a shared store the file is only a stage on the way, apart from any other store's."""
    if settings.database_url is not None:
        store = crc32(os.fsencode(settings.database_url)) & 0xFFFF
        return f"{settings.home}/spool/{store:x}.{job_id}.{attempt}.log"
    return f"{settings.home}/logs/{job_id // 1000}/{job_id}.{attempt}.log"


class Log(ABC):
    """One attempt's output, exactly as written. It is empty until the job writes something."""

    def __init__(self, db: Database, job_id: int, attempt: int) -> None:
        self._db = db
        self.job_id = job_id
        self.attempt = attempt
        self._path = log_path(db.settings, job_id, attempt)

    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def read(self, offset: int, count: int) -> bytes: ...

    @abstractmethod
    def cut(self) -> Cut:
        """Changes whenever the middle is cut out, which moves the offsets past it."""

    @abstractmethod
    def path(self) -> str:
        """A file on this machine that holds the output so far."""

    def tail_offset(self, lines: int) -> int:
        """Where the last so many lines start."""
        end = self.size()
        if lines <= 0:
            return end
        end = max(0, end - 1)  # a final line feed ends a line; it does not start one
        while end:
            start = max(0, end - BLOCK)
            block = self.read(start, end - start)
            if (found := block.count(b"\n")) >= lines:
                return start + len(block.rsplit(b"\n", lines)[0]) + 1
            lines, end = lines - found, start
        return 0


class FileLog(Log):
    def size(self) -> int:
        try:
            return os.stat(self._path).st_size
        except FileNotFoundError:
            return 0

    def read(self, offset: int, count: int) -> bytes:
        return _read(self._path, offset, count)

    def cut(self) -> Cut:
        return Cut.decode(_read(self._path + ".cut", 0, 100))

    def path(self) -> str:
        if not os.path.exists(self._path):
            os.close(home.open_private(self._path, os.O_WRONLY))
        return self._path


def _read(path: str, offset: int, count: int) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return os.pread(file.fileno(), count, offset)
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror}") from None


class ChunkLog(Log):
    _MINE = "FROM log_chunks WHERE job = ? AND attempt = ?"

    def size(self) -> int:
        last = f"""SELECT position + length(data) {self._MINE} AND position >= 0
                   ORDER BY position DESC LIMIT 1"""
        return int(self._db.value(last, (self.job_id, self.attempt)) or 0)

    def read(self, offset: int, count: int) -> bytes:
        mine = (self.job_id, self.attempt)
        chunks = self._db.query(
            f"""SELECT position, data {self._MINE} AND position < ? AND position >= (
                    SELECT max(position) {self._MINE} AND position BETWEEN 0 AND ?)
                ORDER BY position""",
            (*mine, offset + count, *mine, offset),
        )
        skip = offset - chunks[0][0] if chunks else 0
        return b"".join(data for _, data in chunks)[skip : skip + count]

    def cut(self) -> Cut:
        mine = (self.job_id, self.attempt)
        return Cut.decode(self._db.value(f"SELECT data {self._MINE} AND position = -1", mine))

    def path(self) -> str:
        copy = self._path + ".copy"
        with open(copy, "wb", opener=home.open_private) as file, self._db.snapshot():
            while block := self.read(file.tell(), 16 * BLOCK):
                file.write(block)
        return copy


def open_log(db: Database, job_id: int, attempt: int) -> Log:
    return (ChunkLog if db.shared else FileLog)(db, job_id, attempt)


def remove_files(path: str) -> None:
    for suffix in ("", ".cut", ".copy"):
        with suppress(FileNotFoundError):
            os.unlink(path + suffix)


def remove(db: Database, jobs: Sequence[Row]) -> None:
    if db.shared:
        ids = [row.id for row in jobs]
        db.execute(f"DELETE FROM log_chunks WHERE job IN ({marks(ids)})", ids)
    for row in jobs:
        for attempt in range(row.attempt + 1):
            remove_files(log_path(db.settings, row.id, attempt))
    for folder in {os.path.dirname(log_path(db.settings, row.id, 0)) for row in jobs}:
        with suppress(OSError):  # it still holds other logs
            os.rmdir(folder)
