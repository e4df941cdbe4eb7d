"""What people do to stored jobs."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tuirunner import store
from tuirunner.model.errors import Refused
from tuirunner.model.spec import JobSpec
from tuirunner.model.states import CAUSES, FINAL, STAGES, UNFINISHED, WAITING, Stage
from tuirunner.store import dependencies, environments, logs, placing, rows
from tuirunner.store.database import Database, marks
from tuirunner.store.ledger import Ledger
from tuirunner.store.rows import Row

WORTH_A_RETRY = tuple(cause for cause in CAUSES if cause not in ("skipped", "superseded"))


class Change(NamedTuple):
    """`apply` gets jobs in `stages`; `objection` gives the reason, if any, to leave one alone."""

    stages: tuple[Stage, ...]
    apply: Callable[[Ledger, list[Row]], object]
    objection: Callable[[Database, Row], str | None] = lambda db, row: None
    afterwards: Callable[[Database, list[Row]], None] = lambda db, jobs: None  # once committed
    stops_jobs: bool = False


def _each(change: Callable[[Ledger, Row], object]) -> Callable[[Ledger, list[Row]], object]:
    return lambda ledger, jobs: [change(ledger, row) for row in jobs]


def cancel(message: str | None) -> Change:
    return Change(
        UNFINISHED,
        _each(lambda ledger, row: placing.cancel(ledger, row, "user", message)),
        stops_jobs=True,
    )


def set_priority(priority: int) -> Change:
    return Change(
        WAITING, _each(lambda ledger, row: ledger.move(row, row.stage, priority=priority))
    )


def front() -> Change:
    def apply(ledger: Ledger, row: Row) -> None:
        best = ledger.db.value(
            """SELECT priority FROM jobs WHERE stage = 'queued' AND id <> ?
               ORDER BY sort_key LIMIT 1""",
            (row.id,),
        )
        if best is not None and best >= row.priority:
            ledger.move(row, row.stage, priority=best + 1)
        ledger.state.streak = 0  # or the very next start might be the fair share's

    return Change(WAITING, _each(apply))


def hold() -> Change:
    return Change(WAITING, _each(lambda ledger, row: placing.place(ledger, row, hold=1)))


def release() -> Change:
    # A person has looked at it, so its submission's failures no longer hold it.
    changes = {"hold": 0, "submission": None, "message": None}
    return Change(("held",), _each(lambda ledger, row: placing.place(ledger, row, **changes)))


def freeze(frozen: bool) -> Change:
    def apply(ledger: Ledger, row: Row) -> None:
        ledger.update(row, frozen=int(frozen))
        ledger.order()

    def objection(_: Database, row: Row) -> str | None:
        return None if frozen or row.frozen else "is not frozen"

    return Change(("running",), _each(apply), objection)


def retry(held: bool) -> Change:
    taken: dict[str, int] = {}
    coming_back: set[int] = set()

    def objection(db: Database, row: Row) -> str | None:
        if row.has_needs:
            for parent in dependencies.broken_parents(db, row.id):
                if parent not in coming_back:
                    return f"needs job {parent}, which did not succeed: retry that one"
        if row.unique_key:
            holder = rows.holder_of(db, row.unique_key)
            holder = taken.setdefault(row.unique_key, holder or row.id)
            if holder != row.id:
                return f"has the same `unique` value as job {holder}"
        if row.needed:
            coming_back.add(row.id)
        return None

    def apply(ledger: Ledger, row: Row) -> None:
        if row.has_needs:  # or it might start before a parent that is retried with it
            dependencies.catch_up(ledger.db, row.id)
        placing.place(ledger, row, hold=int(held), failures=0, due_at=None, submission=None)

    return Change(FINAL, _each(apply), objection)


def discard() -> Change:
    return Change(FINAL, delete, afterwards=logs.remove)


def delete(ledger: Ledger, jobs: list[Row]) -> None:
    """Remove final jobs. The caller removes their logs, once this has been committed."""
    store.schedules.stop_waiting_for(ledger, jobs)
    ids = [row.id for row in jobs]
    for row in jobs:
        ledger.discard(row)
    _untag(ledger.db, jobs)
    dependencies.forget(ledger.db, ids)
    ledger.write(f"DELETE FROM attempts WHERE job IN ({marks(ids)})", ids)
    ledger.write(f"DELETE FROM jobs WHERE id IN ({marks(ids)})", ids)
    for environment, uses in Counter(row.environment for row in jobs).items():
        environments.count_uses(ledger, environment, -uses)
    _forget_empty_projects(ledger, list({row.project for row in jobs}))


def _untag(db: Database, jobs: Sequence[Row]) -> None:
    db.execute_many(
        "DELETE FROM tags WHERE tag = ? AND job = ?",
        [(rows.storable(tag), row.id) for row in jobs for tag in rows.options_of(row.options).tags],
    )


def _forget_empty_projects(ledger: Ledger, projects: list[str]) -> None:
    ledger.tally.write(ledger.db)
    deleted = ledger.db.query(
        f"""DELETE FROM projects WHERE name IN ({marks(projects)})
            AND paused + {" + ".join(STAGES)} = 0 RETURNING name, attempts""",
        projects,
    )
    if not deleted:
        return
    empty, attempts = zip(*deleted, strict=True)
    ledger.write("UPDATE state SET forgotten_attempts = forgotten_attempts + ?", (sum(attempts),))
    ledger.write(f"DELETE FROM fronts WHERE project IN ({marks(empty)})", empty)


def edit(ledger: Ledger, job_id: int, spec: JobSpec) -> None:
    row = rows.one(ledger.db, job_id)
    if row.stage == "running":
        raise Refused(f"job {job_id} is running; cancel it first, or edit it once it has ended")
    old = dependencies.with_parents(ledger.db, job_id, rows.spec_of(row))
    holder = spec.unique and rows.holder_of(ledger.db, spec.unique)
    if holder and holder != job_id:
        raise Refused(f"job {holder} already has that `unique` value")
    dependencies.relink(ledger.db, job_id, old, spec)
    _untag(ledger.db, [row])
    ledger.tag([job_id], spec.tags)
    columns = rows.shared_columns(spec, ledger.now)
    columns.update(zip(rows.OWN_COLUMNS, rows.own_values(spec), strict=True))
    if (spec.delay, spec.at) == (old.delay, old.at):
        del columns["due_at"]
    if row.stage in WAITING:
        placing.place(ledger, row, **columns)
    else:
        ledger.leave(row)
        ledger.tally.count(columns["project"], row.stage, row.cause, 1)
        ledger.update(row, **columns)
    _forget_empty_projects(ledger, [row.project])
