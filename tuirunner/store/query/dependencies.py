"""Reading the graph of `needs` and `after`."""

from collections.abc import Collection, Iterable, Sequence
from itertools import islice

from tuirunner.model.eligibility import BROKEN, MET, PENDING
from tuirunner.model.errors import BadInput
from tuirunner.model.groups import FIRST_PARENT, MARK, group_in, job_or_group
from tuirunner.model.ids import Ids
from tuirunner.model.spec import JobSpec
from tuirunner.model.states import Stage
from tuirunner.store.db.database import Database, marks
from tuirunner.store.query import groups
from tuirunner.store.query.rows import MOST_LISTED, storable

EDGES_IN_A_CHUNK = 4000  # so that no other writer waits long


def parent_stages(db: Database, spec: JobSpec) -> dict[int | str, Stage]:
    """The stage of each job and group that the spec waits for. Each must be stored."""
    stages: dict[int | str, Stage] = {}
    for field, parents in (("needs", spec.needs), ("after", spec.after)):
        for ids in Ids(parent for parent in parents if isinstance(parent, int)).chunks(MOST_LISTED):
            stages.update(db.query(f"SELECT id, stage FROM jobs WHERE id IN ({marks(ids)})", ids))
        for parent in parents:
            if name := group_in(parent):
                if not (group := groups.named(db, storable(name))):
                    raise BadInput(f"{field}: there is no group {name!r}")
                stages[parent] = group.stage
            elif isinstance(parent, str):
                raise BadInput(f"{field}: no job in this submission is named {parent!r}")
            if parent not in stages:
                raise BadInput(f"{field}: there is no job {parent}")
    return stages


def relinks(db: Database) -> int:
    """A number that changes whenever an edit changes a job's dependencies."""
    return int(db.value("SELECT relinks FROM state"))


def downstream(db: Database, parents: Iterable[int], status: int = MET) -> set[int | str]:
    """Jobs or groups, all the jobs that wait for them directly or not, and `@GROUP` for the groups
    of all these. With a `status`, only dependencies that have at least that one are followed."""
    found: set[int | str] = set()
    unseen = (parent for parent in parents if parent not in found)
    while chunk := list(islice(unseen, MOST_LISTED)):
        found |= _downstream(db, chunk, status)
    return found


def _downstream(db: Database, parents: Sequence[int], status: int) -> set[int | str]:
    """From each job it goes two ways: to the job's dependants, and to its group.

    The join is on a range of one value. On an equality, or on either of two, PostgreSQL may read
    every dependency at each level.
    """
    first = ", ".join(["(CAST(? AS BIGINT))"] * len(parents))
    parent = "CASE to_group WHEN 0 THEN below.job END"
    found = db.query(
        f"""WITH RECURSIVE below (job) AS (
                SELECT * FROM (VALUES {first}) AS parents UNION
                SELECT coalesce(d.job, (
                    SELECT {FIRST_PARENT} - id FROM job_groups
                    WHERE name = (SELECT group_name FROM jobs WHERE id = below.job)))
                FROM below CROSS JOIN (SELECT 0 AS to_group UNION ALL SELECT 1) AS ways
                LEFT JOIN dependencies d
                    ON d.parent BETWEEN {parent} AND {parent} AND d.status + 0 >= ?
                WHERE to_group = 1 OR d.job IS NOT NULL)
            SELECT job, (SELECT group_name FROM jobs WHERE id = below.job) FROM below
            WHERE job > {FIRST_PARENT}""",
        (*parents, status),
    )
    return {job_id for job_id, _ in found} | {MARK + name for _, name in found if name}


def refuse_cycle(db: Database, ids: Ids, parents: Collection[int | str]) -> None:
    if parents and (cyclic := downstream(db, ids).intersection(parents)):
        other = job_or_group(min(cyclic, key=str))
        if len(ids) == 1:
            raise BadInput(f"job {ids} cannot wait for {other}, which waits for it")
        raise BadInput(f"these jobs cannot wait for {other}, which is or waits for one of them")


def refuse_group_cycle(db: Database, spec: JobSpec) -> None:
    """A job cannot wait for its own group, nor for anything that waits for that."""
    if not spec.group or not (parents := {*spec.needs, *spec.after}):
        return
    waiting: set[int | str] = {MARK + spec.group}
    if (group := groups.named(db, storable(spec.group))) and group.told:
        waiting |= downstream(db, [group.parent])
    if cyclic := waiting & parents:
        raise group_cycle(spec.group, min(cyclic, key=str))


def group_cycle(name: str, parent: int | str) -> BadInput:
    why = "its own group" if parent == MARK + name else f"which waits for {MARK}{name}"
    return BadInput(f"a job of {MARK}{name} cannot wait for {job_or_group(parent)}, {why}")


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
            f"""SELECT 1 FROM dependencies d JOIN jobs j ON j.id = d.job WHERE d.parent = ?
                   AND j.stage || '' NOT IN ('succeeded', 'cancelled')
               UNION ALL
               SELECT 1 FROM dependencies d JOIN jobs p ON p.id = d.parent
                   JOIN jobs j ON j.id = d.job
                   WHERE d.job = ? AND d.status > 0 AND j.cause = 'dependency'
               UNION ALL
               SELECT 1 FROM dependencies d JOIN job_groups g ON g.id = {FIRST_PARENT} - d.parent
                   JOIN jobs j ON j.id = d.job WHERE d.job = ? AND d.parent < {FIRST_PARENT}
                   AND g.failed + g.cancelled > 0 AND j.cause = 'dependency'
               LIMIT 1""",
            (job_id, job_id, job_id),
        )
    }


def broken_parents(db: Database, job_id: int) -> list[int]:
    return db.column(
        "SELECT parent FROM dependencies WHERE job = ? AND status > 0 AND status = ?",
        (job_id, BROKEN),
    )


def waiting_for(db: Database, job_id: int) -> set[int]:
    """A running job, and every job that cannot start until it has ended."""
    return {each for each in downstream(db, [job_id], PENDING) if isinstance(each, int)}
