"""What the store knows towards judging whether jobs are up to date, and what was decided."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tuirunner.model.fingerprint import target_of
from tuirunner.model.spec import JobSpec
from tuirunner.store.db.database import Database, marks
from tuirunner.store.query import rows
from tuirunner.store.query.rows import JobRow


class Case(NamedTuple):
    """A job that is to be judged, with the last run that had its target."""

    row: JobRow
    spec: JobSpec
    target: str
    retried: bool
    last_run: int | None = None  # that job's id
    doubt: str | None = None
    fingerprint: str | None = None
    used_at: float = 0
    # That run's time, peak memory, last line and result. They are read with its fingerprint, since
    # another run of the target may take its place before the verdict is stored.
    kept: Sequence[object] = ()


def cases(db: Database, jobs: Iterable[JobRow], *, largest: int = 2**31 - 1) -> list[Case]:
    """A fingerprint is left out if, with its result, it has more than `largest` characters."""
    given = [(row, rows.spec_of(row)) for row in jobs]
    ids, targets = [row.id for row, _ in given], [target_of(spec) for _, spec in given]
    retried = set(
        db.column(f"SELECT job FROM verdicts WHERE job IN ({marks(ids)}) AND retried = 1", ids)
    )
    if_small = "CASE WHEN length(fingerprint) + coalesce(length(result), 0) <= ?"
    found = db.query(
        f"""SELECT target, job, doubt, {if_small} THEN fingerprint END, used_at,
                run_time, peak_memory, last_line, {if_small} THEN result END
            FROM last_runs WHERE target IN ({marks(targets)})""",
        [largest, largest, *targets],
    )
    last_runs = {
        target: (job, doubt, fingerprint, used_at, kept)
        for target, job, doubt, fingerprint, used_at, *kept in found
    }
    return [
        Case(row, spec, target, row.id in retried, *last_runs.get(target, ()))
        for (row, spec), target in zip(given, targets, strict=True)
    ]
