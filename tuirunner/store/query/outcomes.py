"""How jobs ended, for those who wait for their results."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tuirunner.model.ids import Ids
from tuirunner.model.states import FINAL, Cause
from tuirunner.store.db.database import Database, marks
from tuirunner.store.query.rows import MOST_LISTED

_OF_JOBS = """SELECT id, stage, cause, message, exit_code,
                  coalesce(
                      (SELECT result FROM verdicts WHERE job = jobs.id),
                      (SELECT result FROM attempts WHERE job = jobs.id AND number = jobs.attempt))
              FROM jobs WHERE id IN ({})"""
_EVENTS_READ = 5000


class Outcome(NamedTuple):
    cause: Cause | None
    message: str | None
    exit_code: int | None
    result: str | None  # JSON


def of_jobs(db: Database, ids: Sequence[int]) -> dict[int, Outcome | None]:
    """None for a job that is unfinished, and nothing for one that is not stored."""
    found: dict[int, Outcome | None] = {}
    for start in range(0, len(ids), MOST_LISTED):
        chunk = ids[start : start + MOST_LISTED]
        for job_id, stage, *outcome in db.query(_OF_JOBS.format(marks(chunk)), chunk):
            found[job_id] = Outcome(*outcome) if stage in FINAL else None
    return found


def ended_since(db: Database, cursor: int, among: Collection[int]) -> tuple[int, list[int]]:
    """A later cursor, and those of these jobs that may have ended or been discarded up to it. Its
    cost follows what has happened, and not how many jobs are waited for."""
    events = db.query(
        "SELECT id, stage, jobs FROM events WHERE id > ? ORDER BY id LIMIT ?",
        (cursor, _EVENTS_READ),
    )
    if not events:
        return cursor, []
    if events[0][0] > cursor + 1:  # those between have been trimmed
        return events[-1][0], list(among)
    ended: list[int] = []
    for _, stage, jobs in events:
        if stage in FINAL or stage == "discarded":
            ended += filter(among.__contains__, Ids.from_text(jobs))
    return events[-1][0], ended
