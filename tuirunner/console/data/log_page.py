"""One screenful of a log that may be growing, and may be cut while it is read."""

from typing import NamedTuple

from tuirunner.client.queue import Queue
from tuirunner.console.data.log_text import LogText, Place, Row


class PageRequest(NamedTuple):
    job_id: int
    attempt: int
    width: int | None
    height: int
    top: Place | None  # None means the end of the log
    shift: int  # how far `max_log` had moved the log's end when `top` was found
    scroll: int  # rows to move down from `top`, or up if negative


class Page(NamedTuple):
    rows: list[Row]
    size: int
    shift: int
    at_end: bool = True
    why_gone: str | None = None


def read_page(asked: PageRequest, queue: Queue) -> Page:
    log = queue.log(asked.job_id, asked.attempt)
    size, cut, height, top = log.size(), log.cut(), asked.height, asked.top
    if not size:
        return Page([], 0, cut.shift, why_gone=log.why_gone())
    text = LogText(log, size, asked.width)
    if top is not None:
        if cut.shift != asked.shift and top.offset > cut.head:
            top = text.line_at(min(size, max(cut.head, top.offset - (cut.shift - asked.shift))))
        if asked.scroll < 0 and (before := text.rows_before(top, -asked.scroll)):
            top = before[0].place
        down = max(0, asked.scroll)
        rows = text.rows_from(top, down + height + 1)
        if len(rows) > down + height or (rows and not text.reaches_end(top)):
            return Page(rows[min(down, len(rows) - 1) :][:height], size, cut.shift, at_end=False)
    return Page(text.rows_before(text.end, height), size, cut.shift)
