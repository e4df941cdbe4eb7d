"""Reading the graph of `needs` and `after`."""

from collections.abc import Collection, Iterable, Sequence

from tuirunner.model.eligibility import BROKEN
from tuirunner.model.errors import BadInput
from tuirunner.model.ids import Ids
from tuirunner.model.spec import JobSpec
from tuirunner.model.states import Stage
from tuirunner.store.db.database import Database, marks
from tuirunner.store.query.rows import MOST_LISTED

EDGES_IN_A_CHUNK = 4000  # so that no other writer waits long


def parent_stages(db: Database, spec: JobSpec) -> dict[int | str, Stage]:
    """The stage of each job that the spec waits for. Raises BadInput if one is not stored."""
    stages: dict[int | str, Stage] = {}
    for field, parents in (("needs", spec.needs), ("after", spec.after)):
        for ids in Ids(parent for parent in parents if isinstance(parent, int)).chunks(MOST_LISTED):
            stages.update(db.query(f"SELECT id, stage FROM jobs WHERE id IN ({marks(ids)})", ids))
        for parent in parents:
            if isinstance(parent, str):
                raise BadInput(f"{field}: no job in this submission is named {parent!r}")
            if parent not in stages:
                raise BadInput(f"{field}: there is no job {parent}")
    return stages


def relinks(db: Database) -> int:
    """A number that changes whenever an edit changes a job's dependencies."""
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


def job_that_fills_a_chunk(db: Database, ids: Sequence[int]) -> int | None:
    """Going through these jobs by id, the first at which their dependencies add up to more than one
    transaction should touch. None if they never do."""
    found: int | None = db.value(
        f"""SELECT job FROM dependencies WHERE job IN ({marks(ids)})
            ORDER BY job LIMIT 1 OFFSET {EDGES_IN_A_CHUNK}""",
        ids,
    )
    return found


def still_wanted(db: Database, ids: Iterable[int]) -> set[int]:
    """Those of these final jobs that retention must keep: an unfinished or failed job waits for
    them, or a retry of a stored parent would bring them back."""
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


def waiting_for(db: Database, job_id: int) -> set[int]:
    """A running job, and every job that cannot start until it has ended."""
    return set(
        db.column(
            """WITH RECURSIVE waiting (id) AS (
                   SELECT CAST(? AS BIGINT) UNION
                   SELECT job FROM dependencies JOIN waiting ON parent = waiting.id WHERE status = 1
               ) SELECT id FROM waiting""",
            (job_id,),
        )
    )
