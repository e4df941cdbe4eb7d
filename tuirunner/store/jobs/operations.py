"""The logic of each operation that `model/operations.py` declares, under the same name."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from tuirunner.model.groups import MARK, is_group
from tuirunner.model.ids import Ids
from tuirunner.model.states import CAUSES, STAGES, WAITING
from tuirunner.model.units import MAX_PRIORITY
from tuirunner.model.views import Refusal
from tuirunner.store.db.database import Database, marks
from tuirunner.store.jobs import (
    dependencies,
    drafts,
    environments,
    groups,
    history,
    max_failures,
    placement,
    schedules,
    stored_stdin,
    verdicts,
)
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import logs, rows
from tuirunner.store.query.dependencies import broken_parents
from tuirunner.store.query.groups import of_parent
from tuirunner.store.query.rows import HELD_BY_EDITOR, HELD_BY_FAILURES, HELD_BY_USER, JobRow

WORTH_A_RETRY = tuple(cause for cause in CAUSES if cause not in ("skipped", "superseded"))


class Change(NamedTuple):
    """What one operation does to the jobs that it applies to.

    `apply` gets them a chunk at a time, except for those to which `objection` objects.
    """

    apply: Callable[[Ledger, list[JobRow]], object]
    objection: Callable[[Database, JobRow], Refusal | None] = lambda db, row: None
    afterwards: Callable[[Database, list[JobRow]], None] = lambda db, jobs: None  # once committed
    stops_jobs: bool = False
    prepare: Callable[[Database, Ids], None] = lambda db, ids: None  # first, with all the ids
    # A retried job brings back its dependants, so a later chunk may find its jobs waiting already.
    # Each job's dependencies are read too, so a chunk has fewer jobs when those are many.
    brings_back: bool = False
    sees_all_at_once: bool = False  # so it cannot be prepared anew for each chunk


def _each(change: Callable[[Ledger, JobRow], object]) -> Callable[[Ledger, list[JobRow]], object]:
    return lambda ledger, jobs: [change(ledger, row) for row in jobs]


def cancel(message: str | None) -> Change:
    apply = partial(placement.cancel, cause="user", message=message, cancelled_by=history.actor())
    return Change(_each(apply), stops_jobs=True)


def priority(priority: int) -> Change:
    return Change(_each(lambda ledger, row: ledger.move(row, row.stage, priority=priority)))


def front() -> Change:
    """All the jobs get the same priority, so they keep their order among themselves."""
    rival, best = 0, -MAX_PRIORITY - 1

    def prepare(db: Database, ids: Ids) -> None:
        nonlocal rival, best
        line = "SELECT id, priority FROM jobs WHERE stage = 'queued' ORDER BY sort_key, id LIMIT ?"
        chosen = set(ids)
        others = (
            (job_id, priority)
            for job_id, priority in db.query(line, (len(chosen) + 1,))
            if job_id not in chosen
        )
        rival, best = next(others, (rival, best))

    def objection(_: Database, row: JobRow) -> Refusal | None:
        if best < MAX_PRIORITY:
            return None
        return Refusal(row.id, "top_priority", rival)

    def apply(ledger: Ledger, row: JobRow) -> None:
        if best >= row.priority:
            ledger.move(row, row.stage, priority=best + 1)
        # Otherwise the fair share might give the very next start to another job.
        ledger.state.streak = 0

    return Change(_each(apply), objection, prepare=prepare, sees_all_at_once=True)


def hold() -> Change:
    return Change(
        _each(lambda ledger, row: placement.place(ledger, row, hold=row.hold | HELD_BY_USER))
    )


def release() -> Change:
    def objection(db: Database, row: JobRow) -> Refusal | None:
        editor = row.hold == HELD_BY_EDITOR and drafts.editor_of(db, row.id)
        return Refusal(row.id, "edited", editor) if editor else None

    def apply(ledger: Ledger, jobs: list[JobRow]) -> None:
        max_failures.overrule(ledger, jobs)
        for row in jobs:
            placement.place(ledger, row, **released(ledger, row))

    return Change(apply, objection, prepare=_hold_halted)


def _hold_halted(db: Database, _: Ids) -> None:
    if not db.read_only:
        max_failures.hold_all_halted(db)


def released(ledger: Ledger, row: JobRow) -> dict[str, Any]:
    """The new columns of a job that a person releases. An open editor still holds it."""
    edited = row.hold & HELD_BY_EDITOR and drafts.editor_of(ledger.db, row.id)
    columns: dict[str, Any] = {"hold": HELD_BY_EDITOR if edited else 0}
    return columns | ({"message": None} if row.stage == "held" else {})


def freeze(frozen: int = 1) -> Change:
    def apply(ledger: Ledger, row: JobRow) -> None:
        ledger.update(row, frozen=frozen)
        ledger.order()

    return Change(_each(apply))


def thaw() -> Change:
    return freeze(0)


def retry(hold: bool, fresh_env: bool) -> Change:
    taken: dict[str, int] = {}
    coming_back: set[int | str] = set()

    def objection(db: Database, row: JobRow) -> Refusal | None:
        if row.stage in WAITING:
            return None
        for parent in broken_parents(db, row.id) if row.has_needs else ():
            if (other := rows.reference(db, parent)) not in coming_back:
                group = of_parent(db, parent) if is_group(parent) else None
                if group and group.is_cut_short:
                    return Refusal(row.id, "needs_cut_short", other)
                exists = group.stage == "failed" if group else rows.by_ids(db, [parent])
                return Refusal(row.id, "needs_failed" if exists else "needs_discarded", other)
        if row.unique_key:
            holder = rows.holder_of(db, row.unique_key)
            holder = taken.setdefault(row.unique_key, holder or row.id)
            if holder != row.id:
                return Refusal(row.id, "unique", holder)
        if row.needed:
            coming_back.add(row.id)
        coming_back.add(MARK + row.group_name)
        return None

    def apply(ledger: Ledger, jobs: list[JobRow]) -> None:
        max_failures.overrule(ledger, jobs)
        max_failures.count_failures(ledger, [row for row in jobs if row.stage == "failed"], -1)
        verdicts.note_retries(ledger, jobs)
        if fresh_env:
            environments.renew(ledger, jobs)
        for row in jobs:
            # Otherwise it might start before a parent that is retried along with it.
            if row.has_needs:
                dependencies.catch_up(ledger.db, row.id)
            placement.place(
                ledger,
                row,
                hold=row.hold & ~HELD_BY_FAILURES | (HELD_BY_USER if hold else 0),
                failures=0,
                # A backoff is over, but a time that the job was given still holds.
                due_at=None if row.failures else row.due_at,
            )

    return Change(apply, objection, prepare=_hold_halted, brings_back=True)


def discard() -> Change:
    return Change(delete, afterwards=logs.remove)


def delete(ledger: Ledger, jobs: list[JobRow]) -> None:
    """Remove final jobs. The caller removes their logs, once this has been committed."""
    schedules.stop_waiting_for(ledger, jobs)
    groups.before_deleting(ledger, jobs)
    ids = [row.id for row in jobs]
    for row in jobs:
        ledger.discard(row)
    untag(ledger.db, jobs)
    dependencies.forget(ledger.db, ids)
    verdicts.forget(ledger, jobs)
    ledger.write(f"DELETE FROM attempts WHERE job IN ({marks(ids)})", ids)
    ledger.write(f"DELETE FROM jobs WHERE id IN ({marks(ids)})", ids)
    for environment, uses in Counter(row.environment for row in jobs).items():
        environments.count_uses(ledger, environment, -uses)
    for stdin, uses in Counter(rows.options_of(row.options).stdin for row in jobs).items():
        stored_stdin.count_uses(ledger, stdin, -uses)
    placement.place_next_runs(ledger, jobs)
    groups.forget_unused(ledger, {row.group_name for row in jobs})
    forget_empty_projects(ledger, list({row.project for row in jobs}))


def untag(db: Database, jobs: Sequence[JobRow]) -> None:
    db.execute_many(
        "DELETE FROM tags WHERE tag = ? AND job = ?",
        [(rows.storable(tag), row.id) for row in jobs for tag in rows.options_of(row.options).tags],
    )


def forget_empty_projects(ledger: Ledger, projects: list[str]) -> None:
    ledger.counters.write(ledger.db)
    found = ledger.db.query(
        f"""SELECT name, attempts FROM projects WHERE name IN ({marks(projects)})
            AND paused + {" + ".join(STAGES)} = 0""",
        projects,
    )
    if not found:
        return
    empty, attempts = zip(*found, strict=True)
    ledger.write(f"DELETE FROM projects WHERE name IN ({marks(empty)})", empty)
    ledger.write("UPDATE state SET forgotten_attempts = forgotten_attempts + ?", (sum(attempts),))
    ledger.write(f"DELETE FROM fronts WHERE project IN ({marks(empty)})", empty)
