"""Where a log's bytes and its index are kept: in files, in the database, or with a result."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Protocol

from tuirunner.keeper.log_format import (
    CUT_SUFFIX,
    INDEX_SUFFIX,
    PAGE,
    Cut,
    page_numbers,
    unpack,
)
from tuirunner.model.errors import StoreError
from tuirunner.model.settings import Settings
from tuirunner.store.db.database import Database

COPY_SUFFIX = ".copy"
# In `log_chunks`, the positions from 0 up are the log's. The cut is at -1, and a page of the index
# is at `PAGES - n`, where n is the offset of its first mark.
CUT_POSITION, PAGES = -1, -2


def log_path(db: Database, job_id: int, attempt: int) -> str:
    """The file that the attempt's output is written to."""
    if db.keeps_logs:
        return f"{db.spool_prefix}{job_id}.{attempt}.log"
    return path_in_home(db.settings, job_id, attempt)


def path_in_home(settings: Settings, job_id: int, attempt: int) -> str:
    return f"{settings.home}/logs/{job_id // 1000}/{job_id}.{attempt}.log"


class Storage(Protocol):
    def size(self) -> int: ...

    def read(self, offset: int, count: int) -> bytes: ...

    def cut(self) -> Cut: ...

    def pages(self, start: int, stop: int) -> list[bytes]:
        """Those of the index that describe the bytes from `start` up to `stop`, in order."""


def storage_of(db: Database, job_id: int, attempt: int) -> Storage:
    if db.keeps_logs:
        return Chunks(db, job_id, attempt)
    return LogFile(log_path(db, job_id, attempt))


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

    def end(self, count: int) -> bytes:
        return self.read(max(0, self.size() - count), count)

    def cut(self) -> Cut:
        return Cut.decode(_read(self._path + CUT_SUFFIX, 0, 100))

    def pages(self, start: int, stop: int) -> list[bytes]:
        with suppress(FileNotFoundError), _opened(self._path + INDEX_SUFFIX) as index:
            return [os.pread(index, PAGE, n * PAGE) for n in page_numbers(index, start, stop)]
        return []


def _read(path: str, offset: int, count: int) -> bytes:
    with suppress(FileNotFoundError), _opened(path) as descriptor:
        return os.pread(descriptor, count, offset)
    return b""


@contextmanager
def _opened(path: str) -> Iterator[int]:
    try:
        with open(path, "rb", buffering=0) as file:
            yield file.fileno()
    except FileNotFoundError:
        raise
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror}") from None


class Chunks:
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
        cut = f"SELECT data {self._MINE} AND position = {CUT_POSITION}"
        return Cut.decode(self._db.value(cut, self._mine))

    def pages(self, start: int, stop: int) -> list[bytes]:
        return self._db.column(
            f"""SELECT data {self._MINE} AND position > ? AND position <= (
                    SELECT min(position) {self._MINE} AND position BETWEEN ? AND {PAGES})
                ORDER BY position DESC""",
            (*self._mine, PAGES - stop, *self._mine, PAGES - start),
        )


class Packed:
    """The little that a brief job wrote, which is kept with its result and nowhere else."""

    def __init__(self, packed: bytes) -> None:
        self.output, self.page = unpack(packed)

    def size(self) -> int:
        return len(self.output)

    def read(self, offset: int, count: int) -> bytes:
        return self.output[offset : offset + count]

    def cut(self) -> Cut:
        return Cut()

    def pages(self, start: int, stop: int) -> list[bytes]:
        return [self.page]


def ends_of(db: Database, attempts: Sequence[tuple[int, int]], count: int) -> list[bytes]:
    """The last so many bytes of each attempt's log, with one query at most."""
    if db.keeps_logs:
        return _ends_of_chunks(db, attempts, count)
    return [LogFile(log_path(db, *attempt)).end(count) for attempt in attempts]


def _ends_of_chunks(db: Database, attempts: Sequence[tuple[int, int]], count: int) -> list[bytes]:
    # A slow job's chunks may each hold a few bytes, so one line may be spread over several.
    found = db.query(
        """SELECT wanted.job, substr(data, greatest(1, length(data) - ?::integer + 1))
           FROM unnest(?::bigint[], ?::integer[]) AS wanted (job, attempt), LATERAL (
               SELECT position, data FROM log_chunks
               WHERE job = wanted.job AND attempt = wanted.attempt AND position >= 0
               AND position >= (
                   SELECT coalesce(max(position), 0) FROM log_chunks
                   WHERE job = wanted.job AND attempt = wanted.attempt AND position >= 0
                   AND position <= (
                       SELECT max(position) FROM log_chunks
                       WHERE job = wanted.job AND attempt = wanted.attempt
                   ) - ?)
           ) AS last ORDER BY position""",
        (count, *map(list, zip(*attempts, strict=True)), count),
    )
    ends = {job_id: b"" for job_id, _ in attempts}
    for job_id, data in found:
        ends[job_id] += data
    return [ends[job_id][-count:] for job_id, _ in attempts]
