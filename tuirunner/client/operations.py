"""Applying an operation to any number of jobs, in transactions short enough to hold up nobody."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import TypedDict

from tuirunner.model.ids import Ids
from tuirunner.model.operations import Operation
from tuirunner.model.selection import Selection
from tuirunner.model.states import STAGES
from tuirunner.model.views import Changed, Refusal
from tuirunner.present.reasons import why_refused
from tuirunner.store.db.database import NEAR, Database
from tuirunner.store.dispatch import changes
from tuirunner.store.dispatch.changes import REFUSALS_GIVEN, Outcome
from tuirunner.store.jobs import dependencies, history
from tuirunner.store.jobs.ledger import CHUNK, Ledger
from tuirunner.store.jobs.operations import Change
from tuirunner.store.query import rows
from tuirunner.store.query.dependencies import job_that_fills_a_chunk
from tuirunner.store.query.finder import resolve


class ChangeOptions(TypedDict, total=False):
    dry_run: bool
    progress: Callable[[int, int], None] | None  # (done, total); it may raise to stop


def change(
    db: Database,
    operation: Operation,
    selection: Selection,
    what: Change,
    options: ChangeOptions,
    detail: str = "",
    parameters: Mapping[str, object] | None = None,
) -> Changed:
    """The jobs are chosen at the start, so one that comes to match meanwhile is left alone. The
    history gets one entry for them all, with the `detail`. Given the `parameters` that `what` was
    made from, a cluster's leader can make it too, and do the work for a client that is far away."""
    ids = resolve(db, selection, operation.stages)
    what.prepare(db, ids)
    # A job that was named by its id gets a reason if it is left alone. One that a filter matched
    # does not.
    named = named_part(db, selection)
    is_named = named == selection
    unfit = _unfit(db, operation, named) if named else []
    changed, done, total = Ids(), 0, len(ids)
    dry_run, progress = options.get("dry_run", False), options.get("progress")
    in_chunks = what.stops_jobs and total > CHUNK and not dry_run
    order = _safe_order(db, selection, ids) if in_chunks else iter(ids)
    entry = None if dry_run else history.Bulk(operation.name, detail)
    if what.sees_all_at_once and total > CHUNK:
        parameters = None
    while True:
        refusals, refused, changed_before = unfit.copy(), Ids(), len(changed)
        for chunk in _chunks(db, order, what):
            outcome = _take_chunk(db, operation, chunk, what, entry, parameters)
            # A job's state may have changed since it was chosen.
            new = [
                r for r in outcome.refusals if (is_named or r.kind != "state") and r not in unfit
            ]
            refusals += new[: max(0, REFUSALS_GIVEN - len(refusals))]
            taken = {row.id for row in outcome.jobs}
            changed.extend(sorted(taken))
            refused.extend(job_id for job_id in chunk if job_id not in taken)
            done = min(total, done + (len(taken) if in_chunks else len(chunk)))
            if progress:
                progress(done, total)
        # A job may have been refused for a parent that has since been retried, so those are tried
        # again.
        if dry_run or not (what.brings_back and refused and len(changed) > changed_before):
            return Changed(changed.ascending(), [why_refused(operation, each) for each in refusals])
        order = iter(refused)


def named_part(db: Database, selection: Selection) -> Selection | None:
    """The part of a selection that names its jobs one by one, if it has one.

    A group is like a filter: `retry @sweep` means those of its jobs that call for it. So is `last`,
    or a job's name, where that stands for several jobs.
    """

    def is_one_job(reference: Selection) -> bool:
        return len(resolve(db, reference, limit=2)) < 2

    part = selection._replace(
        groups=(),
        last=selection.last and is_one_job(Selection(last=True)),
        names=tuple(name for name in selection.names if is_one_job(Selection(names=(name,)))),
    )
    return part if part.ids or part.last or part.names else None


def _take_chunk(
    db: Database,
    operation: Operation,
    ids: list[int],
    what: Change,
    entry: history.Bulk | None,
    parameters: Mapping[str, object] | None,
) -> Outcome:
    """With no entry, it is a dry run."""
    if entry is None:
        with db.snapshot():
            return changes.rehearse(db, operation, what, ids)
    outcome = None
    if parameters is not None and db.distance() > NEAR and not db.read_only:
        from tuirunner.store.dispatch import errands

        outcome = errands.change(db, operation.name, parameters, ids, entry)
    if outcome is None:
        with Ledger(db) as ledger:
            outcome = changes.carry_out(ledger, operation, what, ids, entry)
    what.afterwards(db, outcome.jobs)
    if outcome.unsettled:
        dependencies.settle_all(db)
    return outcome


def _chunks(db: Database, ids: Iterator[int], what: Change) -> Iterator[list[int]]:
    chunk: list[int] = []
    while chunk := chunk + list(islice(ids, CHUNK - len(chunk))):
        last = what.brings_back and job_that_fills_a_chunk(db, chunk)
        size = chunk.index(last) + 1 if last else len(chunk)
        yield chunk[:size]
        chunk = chunk[size:]


def _safe_order(db: Database, selection: Selection, ids: Ids) -> Iterator[int]:
    """The order in which to cancel: dependants before what they wait for, and running jobs last.

    No chunk then frees a worker for a job of a later chunk. Nor does it cancel such a job with the
    cause `dependency`, which a retry of its parent would undo.
    """
    running = set(resolve(db, selection, ["running"]))
    out_of_line = set(resolve(db, selection, ["needs", "held", "backoff", "scheduled"]))
    yield from sorted(out_of_line.intersection(ids), reverse=True)
    yield from (job_id for job_id in ids if job_id not in running and job_id not in out_of_line)
    yield from running.intersection(ids) - out_of_line


def _unfit(db: Database, operation: Operation, selection: Selection) -> list[Refusal]:
    """Refusals for the first few selected jobs whose state does not allow the operation."""
    # Running jobs are few and are all read, since their stage does not say if they are frozen.
    others = [stage for stage in STAGES if stage not in (*operation.stages, "running")]
    ids = [*resolve(db, selection, others, REFUSALS_GIVEN), *resolve(db, selection, ["running"])]
    jobs = (row for chunk in Ids(sorted(ids)).chunks(CHUNK) for row in rows.by_ids(db, chunk))
    unfit = islice((row for row in jobs if not operation.applies_to(row)), REFUSALS_GIVEN)
    return [Refusal(row.id, "state", stage=row.stage, frozen=row.frozen) for row in unfit]
