"""Reading and removing attempts' output."""

import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from tuirunner.keeper.log_format import (
    CUT_SUFFIX,
    GAP,
    INDEX_SUFFIX,
    STDERR,
    STDOUT,
    Cut,
    Mark,
    marks_in,
)
from tuirunner.keeper.private_files import open_private
from tuirunner.model.errors import StoreError
from tuirunner.store.db.database import Database, marks
from tuirunner.store.query.log_storage import (
    COPY_SUFFIX,
    LogFile,
    Packed,
    Storage,
    path_in_home,
    storage_of,
)
from tuirunner.store.query.log_storage import log_path as log_path
from tuirunner.store.query.rows import JobRow

BLOCK = 1 << 18
CUT = 4  # stands for the stream of the note that `max_log` leaves, which the index does not mark
_COPIES = (COPY_SUFFIX, f"{COPY_SUFFIX}{STDOUT}", f"{COPY_SUFFIX}{STDERR}")
WHY_MISSING = {
    GAP: "some of it could not be written to the disk",
    CUT: "`max_log` cut out its middle",
}


class Run(NamedTuple):
    """A stretch of a log that came from one stream at one time."""

    start: int
    stop: int
    stream: int  # STDOUT or STDERR, or GAP or CUT for a note in the place of missing output
    time: float | None  # None in a log with no index, all of which counts as standard output


class _Ending(NamedTuple):
    """What an attempt's result says of its log."""

    packed: Packed
    log_size: int | None = None  # not known of an attempt that was lost, or is from before format 3
    last_line: str | None = None


class Log:
    """One attempt's output, exactly as written. It is empty until the job writes something."""

    def __init__(self, db: Database, job_id: int, attempt: int, *, remembers: bool = False) -> None:
        """One that `remembers` reads the attempt's result once, and so may outlast a discard."""
        self._db = db
        self._remembers = remembers
        self.job_id = job_id
        self.attempt = attempt
        self._path = log_path(db, job_id, attempt)
        self._stored = storage_of(db, job_id, attempt)
        self._is_stored = self._is_packed = False
        self._ended: _Ending | None = None

    def _ending(self) -> _Ending:
        if self._ended is None or not self._remembers:
            self._ended = None
            for output, *rest in self._db.query(
                "SELECT output, log_size, last_line FROM attempts WHERE job = ? AND number = ?",
                (self.job_id, self.attempt),
            ):
                self._ended = _Ending(Packed(output or b""), *rest)
        return self._ended or _Ending(Packed(b""))

    def _source(self) -> Storage:
        """Until the first byte is there, it is not known where the output will be kept."""
        if self._remembers and self._ended and self._is_packed:
            return self._ended.packed
        self._is_stored = self._is_stored or self._stored.size() > 0
        if self._is_stored:
            return self._stored
        self._is_packed = (packed := self._ending().packed).size() > 0
        return packed

    def size(self) -> int:
        return self._source().size()

    def read(self, offset: int, count: int) -> bytes:
        return self._source().read(offset, count)

    def cut(self) -> Cut:
        """Changes whenever the middle is cut out, which moves the offsets past it."""
        return self._stored.cut()

    def runs(self, start: int, stop: int) -> Iterator[Run]:
        """Which stream each of these bytes came from, and when."""
        head, resume, shift = self.cut()
        yield from self._marked(start, min(stop, head), 0)
        if max(start, head) < min(stop, resume):
            [after] = self._marked(resume, resume + 1, shift)
            yield Run(max(start, head), min(stop, resume), CUT, after.time)
        yield from self._marked(max(start, resume), stop, shift)

    def _marked(self, start: int, stop: int, shift: int) -> Iterator[Run]:
        if start >= stop:
            return
        _, stream, milliseconds = Mark(0, STDOUT, 0)
        for page in self._source().pages(start + shift, stop + shift):
            for mark in marks_in(page):
                if (end := mark.offset - shift) >= stop:
                    break
                if end > start:
                    yield Run(start, end, stream, milliseconds / 1000 or None)
                    start = end
                _, stream, milliseconds = mark
        yield Run(start, stop, stream, milliseconds / 1000 or None)

    def why_gone(self) -> str | None:
        """If the attempt has ended and what it wrote can no longer be read, the reason."""
        _, log_size, last_line = self._ending()
        if self._ended is None or self._source().size():
            return None
        path = path_in_home(self._db.settings, self.job_id, self.attempt)
        if log_size != 0 and self._db.keeps_logs and LogFile(path).size():  # as it did in 0.2.0
            return f"`migrate` left it behind, in {path}"
        if not (log_size or last_line):
            return None
        if self._db.keeps_logs:
            return "it never reached the database"
        return f"{path} was deleted or emptied"

    def why_ends_early(self) -> str | None:
        """If the attempt has ended and its log lacks an end with no note to say so, the reason."""
        packed, log_size, _ = self._ending()
        if any(mark.stream == GAP for mark in marks_in(packed.page)):
            return WHY_MISSING[GAP]
        if 0 < (size := self._source().size()) < (log_size or 0):
            return f"only {size:,} of its {log_size:,} bytes are left"
        return None

    def why_incomplete(self) -> str | None:
        """If any of what the attempt wrote is missing, the reason. It reads the whole index."""
        size = self._source().size()
        for start in range(0, size, 4 * BLOCK):
            for run in self.runs(start, min(size, start + 4 * BLOCK)):
                if run.stream in WHY_MISSING:
                    return WHY_MISSING[run.stream]
        return self.why_ends_early() or self.why_gone()

    def path(self) -> str:
        """A file on this machine that holds the output so far."""
        if self._db.keeps_logs:
            return self._copy_to(self._path + COPY_SUFFIX)
        source = self._source()
        try:
            if isinstance(source, Packed) and source.size():
                # The index goes first, because readers take the log from its file once it has one.
                for suffix, data in ((INDEX_SUFFIX, source.page), ("", source.output)):
                    with open(open_private(self._path + suffix, os.O_WRONLY), "wb") as file:
                        file.write(data)
            elif not os.path.exists(self._path):
                os.close(open_private(self._path, os.O_WRONLY))
        except OSError as error:
            raise StoreError(f"cannot write {self._path}: {error.strerror}") from None
        return self._path

    def _copy_to(self, path: str) -> str:
        try:
            with open(path, "wb", opener=open_private) as file, self._db.snapshot():
                while block := self.read(file.tell(), 16 * BLOCK):
                    file.write(block)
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


class StreamLog(Log):
    """One stream of an attempt's output, with offsets that count only its own bytes.

    The first use goes through the whole index, and each later one through what has been added.
    """

    def __init__(self, db: Database, job_id: int, attempt: int, stream: int) -> None:
        super().__init__(db, job_id, attempt)
        self.whole = Log(db, job_id, attempt)
        self._stream = stream
        self._start_again(Cut())

    def _start_again(self, cut: Cut) -> None:
        self._cut = cut
        self._scanned = self._size = 0
        # For each stretch of the whole log that holds some of this stream: its offset in this one,
        # and its start and stop in the whole.
        self._stretches: list[tuple[int, int, int]] = []

    def _own_runs(self, start: int, stop: int) -> list[Run]:
        return [run for run in self.whole.runs(start, stop) if run.stream == self._stream]

    def size(self) -> int:
        if (cut := self.whole.cut()) != self._cut:
            self._start_again(cut)
        size = self.whole.size()
        while self._scanned < size:
            stop = min(size, self._scanned + BLOCK)
            if runs := self._own_runs(self._scanned, stop):
                self._stretches.append((self._size, runs[0].start, runs[-1].stop))
                self._size += sum(run.stop - run.start for run in runs)
            self._scanned = stop
        return self._size

    def _in_whole(self, start: int, stop: int) -> Iterator[list[Run]]:
        """The runs of the whole log that hold these bytes of the stream, a stretch at a time."""
        if start >= (stop := min(stop, self.size())):
            return
        first = bisect_right(self._stretches, start, key=lambda stretch: stretch[0]) - 1
        for offset, *stretch in self._stretches[first:]:
            if offset >= stop:
                return
            runs = []
            for run in self._own_runs(*stretch):
                moved, offset = run.start - offset, offset + run.stop - run.start
                low, high = max(run.start, start + moved), min(run.stop, stop + moved)
                if low < high:
                    runs.append(Run(low, high, run.stream, run.time))
            if runs:
                yield runs

    def read(self, offset: int, count: int) -> bytes:
        pieces: list[bytes] = []
        for runs in self._in_whole(offset, offset + count):
            base = runs[0].start
            data = self.whole.read(base, runs[-1].stop - base)
            pieces += (data[run.start - base : run.stop - base] for run in runs)
        return b"".join(pieces)

    def cut(self) -> Cut:
        """The whole log's, but with a `head` before which no offset of this stream has moved."""
        head, *rest = self.whole.cut()
        before = [stretch[0] for stretch in self._stretches if stretch[1] <= head]
        return Cut(before[-1] if before else 0, *rest)

    def runs(self, start: int, stop: int) -> Iterator[Run]:
        for runs in self._in_whole(start, stop):
            for run in runs:
                yield run._replace(start=start, stop=(start := start + run.stop - run.start))

    def offset_in_whole(self, offset: int) -> int:
        """Just after the byte before this one, so that no gap between the two is passed over."""
        return next(self._in_whole(offset - 1, offset))[0].stop if offset else 0

    def why_incomplete(self) -> str | None:
        return self.whole.why_incomplete()

    def path(self) -> str:
        return self._copy_to(f"{self._path}{COPY_SUFFIX}{self._stream}")


def empty_if_there(path: str) -> bool:
    """A file may be there from before the store was restored, or for someone to follow."""
    if there := os.access(path, os.F_OK):
        with suppress(OSError):
            os.truncate(path, 0)
            _remove(path, CUT_SUFFIX, INDEX_SUFFIX)
    return there


def remove_files(path: str) -> None:
    _remove(path, "", CUT_SUFFIX, INDEX_SUFFIX, *_COPIES)


def _remove(path: str, *suffixes: str) -> None:
    for suffix in suffixes:
        with suppress(FileNotFoundError):
            os.unlink(path + suffix)


def remove(db: Database, jobs: Sequence[JobRow]) -> None:
    if db.keeps_logs:
        ids = [row.id for row in jobs]
        db.execute(f"DELETE FROM log_chunks WHERE job IN ({marks(ids)})", ids)
    for row in jobs:
        for attempt in range(row.attempt + 1):
            remove_files(log_path(db, row.id, attempt))
    for folder in {os.path.dirname(log_path(db, row.id, 0)) for row in jobs}:
        with suppress(OSError):  # it still holds other logs
            os.rmdir(folder)
