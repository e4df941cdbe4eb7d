"""Reading a job's output once through: as it stands, or as it is written."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import groupby
from typing import Literal, NamedTuple, TypedDict

from tuirunner.client.waiting import Watch, polls
from tuirunner.keeper.log_format import STDERR, STDOUT, Cut
from tuirunner.model.errors import BadInput, IncompleteOutput, Refused
from tuirunner.model.states import FINAL
from tuirunner.model.units import shown
from tuirunner.store.db.database import Database
from tuirunner.store.query import rows
from tuirunner.store.query.logs import BLOCK, WHY_MISSING, StreamLog
from tuirunner.store.query.logs import Log as Log
from tuirunner.store.query.rows import JobRow

Stream = Literal["stdout", "stderr"]

_STREAMS = {"stdout": STDOUT, "stderr": STDERR}


class View(TypedDict, total=False):
    """Which part of a job's output to read, and in what form."""

    attempt: int | None
    tail: int | None  # lines
    stream: Stream | None
    timestamps: bool


def open_log(db: Database, job_id: int, attempt: int | None, stream: Stream | None) -> Log:
    number = _attempt_of(rows.one(db, job_id), attempt)
    if stream is None:
        return Log(db, job_id, number)
    return StreamLog(db, job_id, number, _number_of(stream))


def _attempt_of(row: JobRow, attempt: int | None) -> int:
    if attempt is not None and not 1 <= attempt <= max(row.attempt, 1):
        raise Refused(f"job {row.id} has no attempt {attempt}; it has had {row.attempt}")
    return attempt or max(row.attempt, 1)


def _number_of(stream: Stream) -> int:
    if stream not in _STREAMS:
        raise BadInput(f'stream: expected "stdout" or "stderr", not {shown(stream)}')
    return _STREAMS[stream]


class _Piece(NamedTuple):
    data: bytes
    stream: int
    time: float | None


class Output(Iterator[bytes]):
    """An iterator of bytes. Once it has been read to the end, its attributes say how that went."""

    def __init__(
        self,
        db: Database,
        job_id: int,
        *,
        follow: bool,
        attempt: int | None = None,
        tail: int | None = None,
        stream: Stream | None = None,
        timestamps: bool = False,
    ) -> None:
        self._db = db
        self._row = rows.one(db, job_id)
        self._attempt = attempt if follow else _attempt_of(self._row, attempt)
        self._tail = tail
        self._stream = None if stream is None else _number_of(stream)
        self._timestamps = timestamps
        self._follow = follow
        self._mid_line = False
        self.why_gone: str | None = None  # if a log could not be read at all
        self.why_incomplete: str | None = None  # if a part of what was asked for is missing
        self.lacks_index = False  # as an older version's log does: it has no streams and no times
        self._blocks = self._joined()

    def __next__(self) -> bytes:
        return next(self._blocks)

    def _joined(self) -> Iterator[bytes]:
        for _, pieces in self._read():
            if self._stream:
                pieces = [piece for piece in pieces if piece.stream == self._stream]
            if pieces and self._timestamps:
                yield b"".join(map(self._stamped, pieces))
            elif pieces:
                yield b"".join([piece.data for piece in pieces])
        if self._stream and (why := self.why_gone or self.why_incomplete):
            raise IncompleteOutput(f"the output of job {self._row.id} is not whole: {why}")

    def apart(self, *, last_attempt_only: bool) -> Iterator[tuple[Stream, bytes]]:
        """Both streams, each piece with its stream's name. Notes of missing output go to "stderr".

        With `last_attempt_only`, a job that has `retries` gives its standard output once it has
        ended, and only that of its last attempt. Its errors still come as they are written.
        """
        withheld = last_attempt_only and rows.options_of(self._row.options).retries > 0
        passed_on: set[int] = set()
        for attempt, pieces in self._read():
            for is_stdout, run in groupby(pieces, lambda piece: piece.stream == STDOUT):
                if not is_stdout:
                    yield "stderr", b"".join(piece.data for piece in run)
                elif not withheld:
                    passed_on.add(attempt)
                    yield "stdout", b"".join(piece.data for piece in run)
        if withheld:
            self.why_gone = self.why_incomplete = None  # earlier attempts no longer count
            self._attempt, self._follow = max(self._row.attempt, 1), False
            for _, pieces in self._read():
                yield "stdout", b"".join(piece.data for piece in pieces if piece.stream == STDOUT)
        elif last_attempt_only and passed_on - {self._row.attempt}:
            self.why_incomplete = "it was run again, and an earlier attempt's is mixed in with it"

    def _stamped(self, piece: _Piece) -> bytes:
        moment = datetime.fromtimestamp(piece.time or self._row.started_at or 0, UTC).astimezone()
        stamp = moment.isoformat(timespec="milliseconds").encode() + b" "
        first = b"" if self._mid_line else stamp
        self._mid_line = not piece.data.endswith(b"\n")
        return first + piece.data[:-1].replace(b"\n", b"\n" + stamp) + piece.data[-1:]

    def _read(self) -> Iterator[tuple[int, list[_Piece]]]:
        """A block at a time, with the number of its attempt."""
        row, db = self._row, self._db
        # A job that waits to run again is followed from its next start.
        number = self._attempt or row.attempt + (row.stage not in ("running", *FINAL))
        log = Log(db, row.id, number, remembers=True)
        to_come = self._follow and number > row.attempt
        cursor = _Cursor(log, 0 if to_come else self._start(log))
        if not self._follow:
            yield from self._noting_gaps(number, cursor.blocks(to_present_end=True))
            self._note_end(log)
            return
        watch = Watch(db)
        for _ in polls():
            with watch:
                if watch.news():
                    row = self._row = rows.one(db, row.id)
                last_ended = row.attempt - (row.stage == "running")
                while number <= row.attempt:
                    yield from self._noting_gaps(number, cursor.blocks())
                    if number <= last_ended:
                        self._note_end(cursor.log)
                    if number > last_ended or self._attempt:
                        break
                    number += 1
                    cursor = _Cursor(Log(db, row.id, number, remembers=True), 0)
                if row.stage in FINAL or (self._attempt and last_ended >= self._attempt):
                    return

    def _start(self, log: Log) -> int:
        if self._tail is None:
            return 0
        if self._stream is None or not self._tail:
            return log.tail_offset(self._tail)
        alone = StreamLog(self._db, log.job_id, log.attempt, self._stream)
        return alone.offset_in_whole(alone.tail_offset(self._tail))

    def _noting_gaps(
        self, attempt: int, blocks: Iterable[list[_Piece]]
    ) -> Iterator[tuple[int, list[_Piece]]]:
        for pieces in blocks:
            for piece in pieces:
                self.why_incomplete = WHY_MISSING.get(piece.stream, self.why_incomplete)
            self.lacks_index |= pieces[0].time is None
            yield attempt, pieces

    def _note_end(self, log: Log) -> None:
        self.why_gone = self.why_gone or log.why_gone()
        self.why_incomplete = self.why_incomplete or log.why_ends_early()


class _Cursor:
    """Reads a growing log once through, though its middle may be cut out meanwhile."""

    def __init__(self, log: Log, offset: int) -> None:
        self.log = log
        self._cut = log.cut()
        self._offset = offset

    def blocks(self, *, to_present_end: bool = False) -> Iterator[list[_Piece]]:
        """Until there is no more just now, which may be never for a job that writes fast."""
        end = self.log.size() + self._cut.shift if to_present_end else float("inf")
        while self._uncut_offset() < end:
            start = self._offset
            data = self.log.read(start, 4 * BLOCK)
            runs = list(self.log.runs(start, start + len(data))) if data else []
            if (cut := self.log.cut()) != self._cut:
                self._follow(cut)
            elif data:
                self._offset += len(data)
                yield [
                    _Piece(data[run.start - start : run.stop - start], run.stream, run.time)
                    for run in runs
                ]
            else:
                return

    def _uncut_offset(self) -> int:
        head, resume, shift = self._cut
        return self._offset + shift if self._offset >= resume else min(self._offset, head)

    def _follow(self, cut: Cut) -> None:
        if self._offset > cut.head:
            moved = self._offset + self._cut.shift - cut.shift
            self._offset = moved if moved >= cut.resume else cut.head
        self._cut = cut
