"""Changing any number of jobs, in short steps."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import TypedDict

from tuirunner.client.selection import resolve
from tuirunner.model.ids import Ids
from tuirunner.model.operations import Operation
from tuirunner.model.selection import Selection
from tuirunner.model.states import STAGES, WAITING
from tuirunner.model.views import Changed
from tuirunner.store.db.database import Database
from tuirunner.store.jobs import dependencies, placement
from tuirunner.store.jobs.ledger import STEP, Ledger
from tuirunner.store.jobs.operations import Change
from tuirunner.store.query import rows

_REFUSALS_GIVEN = 20


class ChangeOptions(TypedDict, total=False):
    dry_run: bool
    progress: Callable[[int, int], None] | None  # (done, total); it may raise to stop


def change(
    db: Database, operation: Operation, selection: Selection, what: Change, options: ChangeOptions
) -> Changed:
    """Jobs are chosen first, so one that comes to match meanwhile is left alone."""
    ids = resolve(db, selection, operation.stages)
    what.prepare(db, ids)
    # A job that was named deserves a reason; one that a filter did not fit does not.
    is_named = selection.ids is not None or selection.last
    unfit = _unfit(db, operation, selection) if is_named else []
    changed, done, total = Ids(), 0, len(ids)
    dry_run, progress = options.get("dry_run", False), options.get("progress")
    in_steps = what.stops_jobs and total > STEP and not dry_run
    order = _safe_order(db, selection, ids) if in_steps else iter(ids)
    while True:
        refusals, refused, changed_before = unfit.copy(), Ids(), len(changed)
        for chunk in _steps(db, order, what):
            taken = _take_step(db, operation, chunk, what, refusals, dry_run=dry_run)
            changed.extend(sorted(taken))
            refused.extend(job_id for job_id in chunk if job_id not in taken)
            done = min(total, done + (len(taken) if in_steps else len(chunk)))
            if progress:
                progress(done, total)
        # What a refused job needs may have come back since, along with one that was not refused.
        if dry_run or not (what.brings_back and refused and len(changed) > changed_before):
            return Changed(changed.ascending(), refusals)
        order = iter(refused)


def _take_step(
    db: Database,
    operation: Operation,
    ids: list[int],
    what: Change,
    refusals: list[str],
    *,
    dry_run: bool,
) -> set[int]:
    if dry_run:
        with db.snapshot():
            return {row.id for row in _willing(db, operation, ids, what, refusals)}
    with Ledger(db) as ledger:
        jobs = _willing(db, operation, ids, what, refusals)
        what.apply(ledger, jobs)
        unsettled = placement.settle(ledger)
    what.afterwards(db, jobs)
    if unsettled:
        placement.settle_all(db)
    return {row.id for row in jobs}


def _steps(db: Database, ids: Iterator[int], what: Change) -> Iterator[list[int]]:
    chunk: list[int] = []
    while chunk := chunk + list(islice(ids, STEP - len(chunk))):
        last = what.brings_back and dependencies.job_that_fills_a_step(db, chunk)
        size = chunk.index(last) + 1 if last else len(chunk)
        yield chunk[:size]
        chunk = chunk[size:]


def _safe_order(db: Database, selection: Selection, ids: Ids) -> Iterator[int]:
    """Dependants go before what they wait for, and running jobs last. No step of a cancel then lets
    a later step's job start, or cancels it with cause `dependency`, which a retry would undo."""
    running = set(resolve(db, selection, ["running"]))
    out_of_line = set(resolve(db, selection, ["needs", "held", "backoff", "scheduled"]))
    yield from sorted(out_of_line.intersection(ids), reverse=True)
    yield from (job_id for job_id in ids if job_id not in running and job_id not in out_of_line)
    yield from running.intersection(ids) - out_of_line


def _willing(
    db: Database, operation: Operation, ids: list[int], what: Change, refusals: list[str]
) -> list[rows.Row]:
    willing = []
    for row in rows.by_ids(db, ids):
        if not (operation.applies_to(row) or (what.brings_back and row.stage in WAITING)):
            continue
        if (objection := what.objection(db, row)) is None:
            willing.append(row)
        elif len(refusals) < _REFUSALS_GIVEN:
            refusals.append(f"job {row.id} {objection}")
    return willing


def _unfit(db: Database, operation: Operation, selection: Selection) -> list[str]:
    # Running jobs are few, and their stage alone does not always tell.
    others = [stage for stage in STAGES if stage not in (*operation.stages, "running")]
    ids = [*resolve(db, selection, others, _REFUSALS_GIVEN), *resolve(db, selection, ["running"])]
    jobs = (row for chunk in Ids(sorted(ids)).chunks(STEP) for row in rows.by_ids(db, chunk))
    unfit = islice((row for row in jobs if not operation.applies_to(row)), _REFUSALS_GIVEN)
    return [f"job {row.id} {operation.refusal(row)}" for row in unfit]
