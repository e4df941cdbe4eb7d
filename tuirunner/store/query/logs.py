"""Reading and removing attempts' output: files in the home, or chunks in a shared store."""

import os
from binascii import crc32
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from tuirunner.model.errors import StoreError
from tuirunner.model.settings import Settings
from tuirunner.store.db import home
from tuirunner.store.db.database import Database, marks
from tuirunner.store.query.rows import JobRow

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


def spool_prefix(settings: Settings) -> str:
    """Logs on their way to a shared store start with this, and no other store's do."""
    return f"{settings.home}/spool/{crc32(os.fsencode(settings.database_url or '')) & 0xFFFF:x}."


def log_path(settings: Settings, job_id: int, attempt: int) -> str:
    if settings.database_url is not None:
        return f"{spool_prefix(settings)}{job_id}.{attempt}.log"
    return _path_in_home(settings, job_id, attempt)


def _path_in_home(settings: Settings, job_id: int, attempt: int) -> str:
    return f"{settings.home}/logs/{job_id // 1000}/{job_id}.{attempt}.log"


class Log:
    """One attempt's output, exactly as written. It is empty until the job writes something."""

    def __init__(self, db: Database, job_id: int, attempt: int) -> None:
        self._db = db
        self.job_id = job_id
        self.attempt = attempt
        self._path = log_path(db.settings, job_id, attempt)
        self._bytes = _Chunks(db, job_id, attempt) if db.shared else LogFile(self._path)

    def _with_result(self) -> bytes:
        """The little that a brief job wrote is kept with its result, and nowhere else."""
        mine = (self.job_id, self.attempt)
        return (
            self._db.value("SELECT output FROM attempts WHERE job = ? AND number = ?", mine) or b""
        )

    def size(self) -> int:
        return self._bytes.size() or len(self._with_result())

    def read(self, offset: int, count: int) -> bytes:
        return self._bytes.read(offset, count) or self._with_result()[offset : offset + count]

    def why_gone(self) -> str | None:
        """If the attempt has ended and what it wrote can no longer be read, the reason."""
        mine = (self.job_id, self.attempt)
        ended = "SELECT log_size, last_line FROM attempts WHERE job = ? AND number = ?"
        if self.size() or not (found := self._db.query(ended, mine)):
            return None
        [(log_size, last_line)] = found
        path = _path_in_home(self._db.settings, *mine)
        # An attempt that was lost, or is from before format 3, has no size on record.
        if log_size != 0 and self._db.shared and LogFile(path).size():
            return f"`migrate` left it behind, in {path}"
        if not (log_size or last_line):
            return None
        if self._db.shared:
            return "it never reached the database: `migrate` leaves logs in the home they came from"
        return f"{path} was deleted or emptied"

    def cut(self) -> Cut:
        """Changes whenever the middle is cut out, which moves the offsets past it."""
        return self._bytes.cut()

    def path(self) -> str:
        """A file on this machine that holds the output so far."""
        path = self._path + ".copy" if self._db.shared else self._path
        try:
            if self._db.shared or self._with_result():
                with open(path, "wb", opener=home.open_private) as file, self._db.snapshot():
                    while block := self.read(file.tell(), 16 * BLOCK):
                        file.write(block)
            elif not os.path.exists(path):
                os.close(home.open_private(path, os.O_WRONLY))
        except OSError as error:
            raise StoreError(f"cannot write {path}: {error.strerror}") from None
        return path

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


class LogFile:
    def __init__(self, path: str) -> None:
        self._path = path

    def size(self) -> int:
        try:
            return os.stat(self._path).st_size
        except FileNotFoundError:
            return 0

    def read(self, offset: int, count: int) -> bytes:
        return _read(self._path, offset, count)

    def cut(self) -> Cut:
        return Cut.decode(_read(self._path + ".cut", 0, 100))


def _read(path: str, offset: int, count: int) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return os.pread(file.fileno(), count, offset)
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror}") from None


class _Chunks:
    _MINE = "FROM log_chunks WHERE job = ? AND attempt = ?"

    def __init__(self, db: Database, job_id: int, attempt: int) -> None:
        self._db = db
        self._mine = (job_id, attempt)

    def size(self) -> int:
        last = f"""SELECT position + length(data) {self._MINE} AND position >= 0
                   ORDER BY position DESC LIMIT 1"""
        return int(self._db.value(last, self._mine) or 0)

    def read(self, offset: int, count: int) -> bytes:
        chunks = self._db.query(
            f"""SELECT position, data {self._MINE} AND position < ? AND position >= (
                    SELECT max(position) {self._MINE} AND position BETWEEN 0 AND ?)
                ORDER BY position""",
            (*self._mine, offset + count, *self._mine, offset),
        )
        skip = offset - chunks[0][0] if chunks else 0
        return b"".join(data for _, data in chunks)[skip : skip + count]

    def cut(self) -> Cut:
        return Cut.decode(self._db.value(f"SELECT data {self._MINE} AND position = -1", self._mine))


def empty_if_there(path: str) -> bool:
    """A file may be there from before the store was restored, or for someone to follow."""
    if there := os.access(path, os.F_OK):
        with suppress(OSError):
            os.truncate(path, 0)
            os.unlink(path + ".cut")
    return there


def remove_files(path: str) -> None:
    for suffix in ("", ".cut", ".copy"):
        with suppress(FileNotFoundError):
            os.unlink(path + suffix)


def remove(db: Database, jobs: Sequence[JobRow]) -> None:
    if db.shared:
        ids = [row.id for row in jobs]
        db.execute(f"DELETE FROM log_chunks WHERE job IN ({marks(ids)})", ids)
    for row in jobs:
        for attempt in range(row.attempt + 1):
            remove_files(log_path(db.settings, row.id, attempt))
    for folder in {os.path.dirname(log_path(db.settings, row.id, 0)) for row in jobs}:
        with suppress(OSError):  # it still holds other logs
            os.rmdir(folder)
