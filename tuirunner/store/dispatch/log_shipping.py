"""Copying a runner's log files into a shared store, so that any machine can read them."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from tuirunner.keeper.log_format import Cut, first_offset
from tuirunner.store.db.database import Database
from tuirunner.store.query.log_storage import (
    COPY_SUFFIX,
    CUT_POSITION,
    PAGES,
    Chunks,
    LogFile,
    log_path,
)
from tuirunner.store.query.logs import BLOCK

_PUT = """INSERT INTO log_chunks VALUES (?, ?, ?, ?)
          ON CONFLICT (job, attempt, position) DO UPDATE SET data = excluded.data"""
_MOST_AT_ONCE = 16 * BLOCK
_SPOOLED = re.compile(r"(\d+)\.(\d+)\.log(\.\w+)?")
# The store shows the start of an offered job only at the leader's next step.
_MAY_BE_RUNNING = """SELECT 1 FROM jobs
                     WHERE id = ? AND (attempt < ? OR attempt = ? AND stage = 'running')"""
_UNREPORTED = "SELECT 1 FROM attempts WHERE job = ? AND number = ? AND cpu_time IS NULL"


class Shipped(NamedTuple):
    """How far one attempt's log has been copied."""

    job_id: int
    attempt: int
    size: int = 0
    cut: Cut = Cut()


def ship(db: Database, progress: Shipped, log: LogFile | None = None) -> Shipped:
    """Copy some more. It may be repeated after an error; when nothing is new it changes nothing."""
    log, mine = log or LogFile(log_path(db, *progress[:2])), progress[:2]
    cut = log.cut()
    if cut != progress.cut:
        if cut == Cut():  # the files have been removed, which must not empty the copy
            return progress
        _cut_copy(db, mine, cut)
        return progress._replace(size=min(progress.size, cut.head), cut=cut)
    if not (data := log.read(progress.size, _MOST_AT_ONCE)):
        return progress
    start, stop = progress.size, progress.size + len(data)
    pages = log.pages(start, min(stop, cut.head)) if start < cut.head else []
    if stop > cut.head:
        low, high = max(start, cut.resume), max(stop, cut.resume + 1)
        pages += log.pages(low + cut.shift, high + cut.shift)
    if log.cut() != cut:
        return ship(db, progress, log)
    # The index goes first, so that no reader finds bytes that it does not describe.
    chunks = [(PAGES - first_offset(page), page) for page in pages]
    chunks += [(start + at, data[at : at + BLOCK]) for at in range(0, len(data), BLOCK)]
    db.execute_many(_PUT, [(*mine, *chunk) for chunk in chunks])
    return progress._replace(size=stop)


def _cut_copy(db: Database, mine: tuple[int, int], cut: Cut) -> None:
    """It takes one statement, so that no reader sees the new cut with the old chunks."""
    db.execute(
        """WITH past AS (DELETE FROM log_chunks
               WHERE job = ? AND attempt = ? AND (position >= ? OR position <= ?)),
           across AS (UPDATE log_chunks SET data = substr(data, 1, (? - position)::integer)
               WHERE job = ? AND attempt = ? AND position BETWEEN 0 AND ? - 1
               AND position + length(data) > ?)"""
        + _PUT,
        (
            *(*mine, cut.head, PAGES - cut.head),
            *(cut.head, *mine, cut.head, cut.head),
            *(*mine, CUT_POSITION, cut.encode()),
        ),
    )


def stored_so_far(db: Database, job_id: int, attempt: int) -> Shipped:
    """Where a runner that has gone left off."""
    stored = Chunks(db, job_id, attempt)
    return Shipped(job_id, attempt, stored.size(), stored.cut())


def ship_the_rest(db: Database, job_id: int, attempt: int) -> Iterator[None]:
    """Copy what a runner that has gone left uncopied. It pauses at each `yield`."""
    progress = stored_so_far(db, job_id, attempt)
    while progress != (progress := ship(db, progress)):
        yield


def salvage(db: Database) -> Iterator[None]:
    """Copy the rest of the logs that dead runners left in this home, and remove their files.

    It pauses at each `yield`. A live runner removes a log before it reports the attempt's end.
    """
    prefix = db.spool_prefix
    paths = sorted(glob.glob(glob.escape(prefix) + "*"))  # each log before its cut and index
    for path in paths:
        if not (name := _SPOOLED.fullmatch(path.removeprefix(prefix))):
            continue
        attempt, suffix = (int(name[1]), int(name[2])), name[3] or ""
        is_copy = suffix.startswith(COPY_SUFFIX)
        in_use = is_copy and db.query("SELECT 1 FROM jobs WHERE id = ?", attempt[:1])
        if in_use or db.query(_MAY_BE_RUNNING, (*attempt, attempt[1])):
            continue
        if not suffix and db.query(_UNREPORTED, attempt):
            yield from ship_the_rest(db, *attempt)
        with suppress(FileNotFoundError):
            os.unlink(path)
