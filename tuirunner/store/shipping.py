"""Copying a runner's log files into a shared store, so that any machine can read them."""

from typing import NamedTuple

from tuirunner.store.database import Database
from tuirunner.store.logs import BLOCK, Cut, LogFile, log_path

_PUT = """INSERT INTO log_chunks VALUES (?, ?, ?, ?)
          ON CONFLICT (job, attempt, position) DO UPDATE SET data = excluded.data"""
_MOST_AT_ONCE = 16 * BLOCK


class Shipped(NamedTuple):
    """How far one attempt's log has been copied."""

    job_id: int
    attempt: int
    size: int = 0
    cut: Cut = Cut()


def ship(db: Database, progress: Shipped) -> Shipped:
    """Copy some more. It may be repeated after an error; when nothing is new it changes nothing."""
    log, mine = LogFile(log_path(db.settings, *progress[:2])), progress[:2]
    cut = log.cut()
    if cut != progress.cut:
        # One statement, so that no reader sees the new cut with the old chunks.
        db.execute(
            """WITH past AS (DELETE FROM log_chunks
                   WHERE job = ? AND attempt = ? AND position >= ?),
               across AS (UPDATE log_chunks SET data = substr(data, 1, (? - position)::integer)
                   WHERE job = ? AND attempt = ? AND position BETWEEN 0 AND ? - 1
                   AND position + length(data) > ?)"""
            + _PUT,
            (*mine, cut.head, cut.head, *mine, cut.head, cut.head, *mine, -1, cut.encode()),
        )
        return progress._replace(size=min(progress.size, cut.head), cut=cut)
    data = log.read(progress.size, _MOST_AT_ONCE)
    if log.cut() != cut:
        return ship(db, progress)
    starts = range(0, len(data), BLOCK)
    db.execute_many(_PUT, [(*mine, progress.size + at, data[at : at + BLOCK]) for at in starts])
    return progress._replace(size=progress.size + len(data))
