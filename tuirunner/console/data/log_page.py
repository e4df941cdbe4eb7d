"""One screenful of a log that may be growing, and may be cut while it is read."""

from bisect import bisect_right
from typing import NamedTuple

from tuirunner.client.logs import Log, Stream
from tuirunner.client.queue import Queue
from tuirunner.console.data.log_text import LogText, Place, Row


class LogSource:
    """A log that stays open between reads, since the first read of one stream can be slow."""

    def __init__(self, job_id: int, attempt: int, stream: Stream | None = None) -> None:
        self.identity = job_id, attempt, stream
        self._log: Log | None = None

    def open(self, queue: Queue) -> Log:
        job_id, attempt, stream = self.identity
        if self._log is None or stream is None:
            self._log = queue.log(job_id, attempt, stream=stream)
        return self._log


class PageRequest(NamedTuple):
    source: LogSource
    width: int | None
    height: int
    top: Place | None = None  # None means the end of the log
    shift: int = 0  # how far `max_log` had moved the log's end when `top` was found
    scroll: int = 0  # rows to move down from `top`, or up if negative
    with_times: bool = False


class Page(NamedTuple):
    rows: list[Row]
    size: int
    shift: int
    at_end: bool = True
    why_gone: str | None = None
    times: tuple[tuple[int, float | None], ...] = ()  # of the lines, by their offsets
    is_cut: bool = False


def read_page(asked: PageRequest, queue: Queue) -> Page:
    log = asked.source.open(queue)
    size, cut = log.size(), log.cut()
    if not size:
        return Page([], 0, cut.shift, why_gone=log.why_gone(), is_cut=bool(cut.resume))
    text, top = LogText(log, size, asked.width), asked.top
    if top is not None and cut.shift != asked.shift and top.offset > cut.head:
        top = text.line_at(min(size, max(cut.head, top.offset - (cut.shift - asked.shift))))
    rows, at_end = _rows(text, top, asked.scroll, asked.height)
    times = _times(log, [row.place.offset for row in rows]) if asked.with_times and rows else ()
    return Page(rows, size, cut.shift, at_end, times=times, is_cut=bool(cut.resume))


def _rows(text: LogText, top: Place | None, scroll: int, height: int) -> tuple[list[Row], bool]:
    """Also whether they are the last."""
    if top is not None:
        if scroll < 0 and (before := text.rows_before(top, -scroll)):
            top = before[0].place
        down = max(0, scroll)
        rows = text.rows_from(top, down + height + 1)
        if len(rows) > down + height or (rows and not text.reaches_end(top)):
            return rows[min(down, len(rows) - 1) :][:height], False
    return text.rows_before(text.end, height), True


def _times(log: Log, offsets: list[int]) -> tuple[tuple[int, float | None], ...]:
    runs = list(log.runs(offsets[0], offsets[-1] + 1))
    starts = [run.start for run in runs]
    return tuple((at, runs[bisect_right(starts, at) - 1].time) for at in offsets if runs)
