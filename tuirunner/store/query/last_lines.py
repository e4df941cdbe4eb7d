"""The latest line of jobs' output, for many jobs at a time."""

from collections.abc import Sequence

from tuirunner.store.db.database import Database, marks
from tuirunner.store.query.rows import JobRow

# The line of an attempt that has ended is stored with its result, unless its runner was lost.
_ENDED = """SELECT job, number, last_line, cause IS NOT NULL AND log_size IS NULL
            FROM attempts WHERE job IN ({})"""


def of_jobs(db: Database, jobs: Sequence[JobRow]) -> dict[int, str | None]:
    ended = {row.id: row.attempt for row in jobs if row.attempt and row.stage != "running"}
    in_logs = [(row.id, row.attempt) for row in jobs if row.stage == "running"]
    lines = {}
    if ended:
        for job_id, number, line, was_lost in db.query(_ENDED.format(marks(ended)), list(ended)):
            if number == ended[job_id]:
                lines[job_id] = line
                if was_lost and line is None:
                    in_logs.append((job_id, number))
    if in_logs:
        # These are imported here so that listing jobs that have all ended starts sooner.
        from tuirunner.keeper.log_format import LAST_LINE_BYTES, last_line
        from tuirunner.store.query.log_storage import ends_of

        for (job_id, _), end in zip(in_logs, ends_of(db, in_logs, LAST_LINE_BYTES), strict=True):
            lines[job_id] = last_line(end)
    return lines
