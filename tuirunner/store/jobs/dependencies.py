"""`needs` and `after`. Each edge keeps its own status, so no check reads a job's other parents."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from tuirunner.model.errors import BadInput
from tuirunner.model.ids import Ids
from tuirunner.model.spec import JobSpec
from tuirunner.model.states import FINAL, Stage
from tuirunner.store.db.database import Database, marks

MET, PENDING, BROKEN = 0, 1, 2
EDGES_IN_ONE_STEP = 4000  # so that no other writer waits long
_LISTED = 500  # a job may wait for more jobs than one statement can name


class Unmet(NamedTuple):
    status: int
    parent: int


def is_gate(parent: int) -> bool:
    """Jobs that are linked ahead also wait for a negative id, which stands for their own load."""
    return parent < 0


def status_of(parent_stage: Stage, strict: bool) -> int:
    if parent_stage not in FINAL:
        return PENDING
    return BROKEN if strict and parent_stage != "succeeded" else MET


def parent_stages(db: Database, spec: JobSpec) -> dict[int | str, Stage]:
    """Raises BadInput unless every job that the spec names by id is stored."""
    stages: dict[int | str, Stage] = {}
    for field, parents in (("needs", spec.needs), ("after", spec.after)):
        for ids in Ids(parent for parent in parents if isinstance(parent, int)).chunks(_LISTED):
            stages.update(db.query(f"SELECT id, stage FROM jobs WHERE id IN ({marks(ids)})", ids))
        for parent in parents:
            if isinstance(parent, str):
                raise BadInput(f"{field}: no job in this submission is named {parent!r}")
            if parent not in stages:
                raise BadInput(f"{field}: there is no job {parent}")
    return stages


def link(db: Database, job_id: int, spec: JobSpec) -> None:
    stages = parent_stages(db, spec)
    strict = set(spec.needs)
    db.insert(
        "dependencies",
        ("job", "parent", "strict", "status"),
        [
            (job_id, parent, int(parent in strict), status_of(stage, parent in strict))
            for parent, stage in stages.items()
        ],
    )
    mark_needed(db, map(int, stages))


def mark_needed(db: Database, parents: Iterable[int]) -> None:
    for ids in Ids(parents).chunks(_LISTED):
        db.execute(f"UPDATE jobs SET needed = 1 WHERE id IN ({marks(ids)}) AND needed = 0", ids)


def relink(db: Database, job_id: int, old: JobSpec, new: JobSpec) -> None:
    """Edges that stay are left as they are, since their parents may have been deleted."""
    kept = (set(old.needs) & set(new.needs)) | (set(old.after) & set(new.after) - set(new.needs))
    added = new._replace(
        needs=tuple(parent for parent in new.needs if parent not in kept),
        after=tuple(parent for parent in new.after if parent not in kept),
    )
    db.execute_many(
        "DELETE FROM dependencies WHERE job = ? AND parent = ?",
        [(job_id, parent) for parent in {*old.needs, *old.after} - kept],
    )
    link(db, job_id, added)
    db.execute("UPDATE state SET relinks = relinks + 1")


def relinks(db: Database) -> int:
    return int(db.value("SELECT relinks FROM state"))


def refuse_cycle(db: Database, job_id: int, parents: Collection[int]) -> None:
    if not parents:
        return
    dependants = db.column(
        """WITH RECURSIVE below (job) AS (
               SELECT job FROM dependencies WHERE parent = ?
               UNION SELECT d.job FROM dependencies d JOIN below ON d.parent = below.job)
           SELECT job FROM below""",
        (job_id,),
    )
    for parent in (job_id, *dependants):
        if parent in parents:
            raise BadInput(f"job {job_id} cannot wait for job {parent}, which waits for it")


def note_news(db: Database, parents: Sequence[tuple[int, Stage]]) -> None:
    """These jobs have ended or come back. Their dependants may be millions, so are told later."""
    db.execute_many(
        """INSERT INTO untold (parent, status) VALUES (?, ?)
           ON CONFLICT (parent) DO UPDATE SET status = excluded.status, reached = 0""",
        [(parent, status_of(stage, strict=True)) for parent, stage in parents],
    )


def tell_some(db: Database, most: int) -> tuple[set[int], list[int]]:
    """Pass news to up to so many dependants. Returns the jobs whose news it was, and those told."""
    # Fresh news goes first, so that a job with many dependants holds up no other's.
    untold = db.query(
        "SELECT parent, status, reached FROM untold ORDER BY reached, parent LIMIT ?", (most,)
    )
    parents: set[int] = set()
    told: list[int] = []
    for parent, status, reached in untold:
        if not (room := most - len(told)):
            break
        parents.add(parent)
        ids = db.column(
            "SELECT job FROM dependencies WHERE parent = ? AND job > ? ORDER BY job LIMIT ?",
            (parent, reached, room),
        )
        if ids:
            _tell(db, parent, status, ids[0], ids[-1])
        if len(ids) == room:
            db.execute("UPDATE untold SET reached = ? WHERE parent = ?", (ids[-1], parent))
        else:
            db.execute("DELETE FROM untold WHERE parent = ?", (parent,))
        told += ids
    return parents, sorted(set(told))


def catch_up(db: Database, job_id: int) -> None:
    """Tell one job its parents' news out of turn."""
    for parent, status in db.query(
        """SELECT parent, status FROM untold WHERE EXISTS (
               SELECT 1 FROM dependencies WHERE job = ? AND parent = untold.parent)""",
        (job_id,),
    ):
        _tell(db, parent, status, job_id, job_id)


def _tell(db: Database, parent: int, status: int, first: int, last: int) -> None:
    db.execute(
        """UPDATE dependencies SET status = CASE strict WHEN 1 THEN ? ELSE ? + 0 END
           WHERE parent = ? AND job BETWEEN ? AND ?""",
        (status, MET if status == BROKEN else status, parent, first, last),
    )


def worst_unmet(db: Database, job_id: int) -> Unmet | None:
    rows = db.query(
        """SELECT status, parent FROM dependencies WHERE job = ? AND status > 0
           ORDER BY status DESC LIMIT 1""",
        (job_id,),
    )
    return Unmet._make(rows[0]) if rows else None


def with_parents(db: Database, job_id: int, spec: JobSpec) -> JobSpec:
    edges = db.query(
        "SELECT parent, strict FROM dependencies WHERE job = ? AND parent > 0 ORDER BY parent",
        (job_id,),
    )
    return spec._replace(
        needs=tuple(parent for parent, strict in edges if strict),
        after=tuple(parent for parent, strict in edges if not strict),
    )


def job_that_fills_a_step(db: Database, ids: Sequence[int]) -> int | None:
    """The first at which these jobs, by id, have more dependencies than one step should touch."""
    found: int | None = db.value(
        f"""SELECT job FROM dependencies WHERE job IN ({marks(ids)})
            ORDER BY job LIMIT 1 OFFSET {EDGES_IN_ONE_STEP}""",
        ids,
    )
    return found


def forget(db: Database, ids: Sequence[int]) -> None:
    """Only a deleted job's own edges go: a dependant must still know that it failed."""
    if job_that_fills_a_step(db, ids) is None:
        db.execute(f"DELETE FROM dependencies WHERE job IN ({marks(ids)})", ids)
    else:
        note_strays(db, Ids(sorted(ids)), 0)


def note_strays(db: Database, ids: Ids, expires_at: float) -> None:
    """These ids have no jobs. Their edges harm nothing, and are deleted from that time on."""
    db.execute_many(
        """INSERT INTO stray_dependencies (first_job, last_job, expires_at) VALUES (?, ?, ?)
           ON CONFLICT (first_job) DO UPDATE SET expires_at = excluded.expires_at""",
        [(run[0], run[-1], expires_at) for run in ids.runs],
    )


def delete_some_strays(db: Database, now: float) -> None:
    expired = "SELECT first_job, last_job FROM stray_dependencies WHERE expires_at <= ? LIMIT 1"
    for first, last in db.query(expired, (now,)):
        most = EDGES_IN_ONE_STEP // 4  # each may lie on another page of the index by parent
        edges = db.query(
            """SELECT job, parent FROM dependencies WHERE job BETWEEN ? AND ?
               ORDER BY job, parent LIMIT ?""",
            (first, last, most),
        )
        db.execute_many("DELETE FROM dependencies WHERE job = ? AND parent = ?", edges)
        if len(edges) < most:
            db.execute("DELETE FROM stray_dependencies WHERE first_job = ?", (first,))
        else:  # a load that was only slow can tell from this that its edges are no longer whole
            db.execute("UPDATE stray_dependencies SET expires_at = 0 WHERE first_job = ?", (first,))


def still_wanted(db: Database, ids: Iterable[int]) -> set[int]:
    """Those that an unfinished job waits for, or that a retry of a stored job would bring back."""
    return {
        job_id
        for job_id in ids
        if db.query(
            """SELECT 1 FROM dependencies d JOIN jobs j ON j.id = d.job WHERE d.parent = ?
                   AND j.stage || '' NOT IN ('succeeded', 'cancelled')
               UNION ALL
               SELECT 1 FROM dependencies d JOIN jobs p ON p.id = d.parent
                   JOIN jobs j ON j.id = d.job
                   WHERE d.job = ? AND d.status > 0 AND j.cause = 'dependency'
               LIMIT 1""",
            (job_id, job_id),
        )
    }


def broken_parents(db: Database, job_id: int) -> list[int]:
    return db.column(
        "SELECT parent FROM dependencies WHERE job = ? AND status > 0 AND status = ?",
        (job_id, BROKEN),
    )
