"""Following a job's output as it is written."""

from collections.abc import Iterator

from tuirunner.client.waiting import Watch, polls
from tuirunner.model.states import FINAL
from tuirunner.store.db.database import Database
from tuirunner.store.query import logs, rows


class _Reader:
    """Reads a growing log once through, though its middle may be cut out meanwhile."""

    def __init__(self, log: logs.Log, tail: int | None) -> None:
        self.log = log
        self._cut = log.cut()
        self._offset = 0 if tail is None else log.tail_offset(tail)

    def more(self) -> Iterator[bytes]:
        while True:
            data = self.log.read(self._offset, 4 * logs.BLOCK)
            if (cut := self.log.cut()) != self._cut:
                self._follow(cut)
            elif data:
                self._offset += len(data)
                yield data
            else:
                return

    def _follow(self, cut: logs.Cut) -> None:
        if self._offset > cut.head:
            moved = self._offset + self._cut.shift - cut.shift
            self._offset = moved if moved >= cut.resume else cut.head
        self._cut = cut


def follow(db: Database, job_id: int, attempt: int | None, tail: int | None) -> Iterator[bytes]:
    row = rows.one(db, job_id)
    # A job that waits to run again is followed from its next start.
    number = attempt or row.attempt + (row.stage not in ("running", *FINAL))
    reader = _Reader(logs.Log(db, job_id, number), tail if number <= row.attempt else None)
    watch = Watch(db)
    for _ in polls():
        with watch:
            if watch.news():
                row = rows.one(db, job_id)
            while number <= row.attempt:
                yield from reader.more()
                if attempt or number == row.attempt:
                    break
                reader, number = _Reader(logs.Log(db, job_id, number + 1), None), number + 1
            ended = row.attempt - (row.stage == "running")
            if row.stage in FINAL or (attempt and ended >= attempt):
                return
