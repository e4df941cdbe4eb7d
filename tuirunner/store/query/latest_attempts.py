"""What jobs' latest attempts left, for many jobs at a time."""

import json
from collections.abc import Sequence

from tuirunner.store.db.database import Database, marks
from tuirunner.store.query.rows import JobRow

# The line of an attempt that has ended is stored with its result, unless its runner was lost.
_ENDED = """SELECT job, number, last_line, cause IS NOT NULL AND log_size IS NULL,
                   finished_at, result
            FROM attempts WHERE job IN ({})"""
_KEPT = "SELECT job, last_line, result FROM verdicts WHERE job IN ({})"


def lines_and_results(
    db: Database, jobs: Sequence[JobRow]
) -> tuple[dict[int, str | None], dict[int, object]]:
    """Each job's latest line of output, and its result, by id."""
    ended = {row.id: row for row in jobs if row.attempt and row.stage != "running"}
    in_logs = [(row.id, row.attempt) for row in jobs if row.stage == "running"]
    lines, results = {}, {}
    if ended:
        found = db.query(_ENDED.format(marks(ended)), list(ended))
        for job_id, number, line, was_lost, finished_at, result in found:
            if number == ended[job_id].attempt:
                lines[job_id] = line
                # A job that waits for a retry, or was cancelled while it did, has no result.
                if result and finished_at == ended[job_id].finished_at:
                    results[job_id] = json.loads(result)
                if was_lost and line is None:
                    in_logs.append((job_id, number))
    if up_to_date := [row.id for row in jobs if row.is_up_to_date]:
        for job_id, line, result in db.query(_KEPT.format(marks(up_to_date)), up_to_date):
            lines[job_id], results[job_id] = line, result and json.loads(result)
    if in_logs:
        # These are imported here so that listing jobs that have all ended starts sooner.
        from tuirunner.keeper.log_format import LAST_LINE_BYTES, last_line
        from tuirunner.store.query.log_storage import ends_of

        for (job_id, _), end in zip(in_logs, ends_of(db, in_logs, LAST_LINE_BYTES), strict=True):
            lines[job_id] = last_line(end)
    return lines, results
