"""The rows of a table of results, read a few at a time."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from tuirunner.jobspec.faults import suggestion
from tuirunner.model.errors import BadInput
from tuirunner.model.results import ResultRow, SortKey, full_name
from tuirunner.model.states import FINAL
from tuirunner.model.units import shown
from tuirunner.store.db.database import Database, marks
from tuirunner.store.query import job_views, latest_attempts, rows
from tuirunner.store.query.obstacles import Obstacles

_CHUNK = 200  # jobs, whose results may be large


def stream(db: Database, ids: Iterable[int]) -> Iterator[ResultRow]:
    """In the order given."""
    unread = iter(ids)
    while chunk := list(islice(unread, _CHUNK)):
        yield from _read(db, chunk)


def _read(db: Database, ids: Sequence[int]) -> list[ResultRow]:
    """It makes no whole `Job`, which would take twice as long."""
    with db.snapshot():
        obstacles, jobs = Obstacles(db), rows.by_ids(db, ids)
        states = [job_views.state_of(obstacles, job) for job in jobs]
        ended = [job for job in jobs if job.stage in FINAL]
        _, results = latest_attempts.lines_and_results(db, ended)
        attempts = db.query(
            f"""SELECT job, finished_at, finished_at - started_at, peak_memory FROM attempts
                WHERE job IN ({marks(ids)})""",
            ids,
        )
        if up_to_date := [job.id for job in ended if job.is_up_to_date]:
            attempts += db.query(
                f"""SELECT job, (SELECT finished_at FROM jobs WHERE id = job), run_time, peak_memory
                    FROM verdicts WHERE job IN ({marks(up_to_date)})""",
                up_to_date,
            )
    used = {(job, end): (took and round(took, 6), memory) for job, end, took, memory in attempts}
    return [
        ResultRow(
            *(job.id, state, job.name or None, rows.params_of(job), results.get(job.id)),
            *used.get((job.id, job.finished_at), (None, None)),
        )
        for job, state in zip(jobs, states, strict=True)
    ]


def in_order(db: Database, ids: Iterable[int], sort: Sequence[str], limit: int | None) -> list[int]:
    """The ids, sorted by these columns and then by id. Only the sort's own values are held."""
    keys = [SortKey(text) for text in sort]
    example: ResultRow | None = None  # the first row with a result, or else the last row
    all_final = True

    def ranks() -> Iterator[tuple[Any, ...]]:
        nonlocal example, all_final
        for row in stream(db, ids):
            example = example if example and example.result is not None else row
            all_final = all_final and row.state in FINAL
            cells = row.cells()
            yield (*[part for key in keys for part in key.rank(cells)], row.id)

    ranked = sorted(ranks()) if limit is None else heapq.nsmallest(limit, ranks())
    # Until the first result is in, a misspelt column cannot be told from one that is yet to come.
    if example and (example.result is not None or all_final):
        names = [column[1] or full_name(column) for column in example.cells()]
        for key in keys:
            if not key.found:
                raise BadInput(
                    f"none of these jobs has {shown(key.name)} to sort by"
                    + suggestion(key.name, dict.fromkeys(names))
                )
    return [rank[-1] for rank in ranked]
