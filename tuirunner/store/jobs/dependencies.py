"""Storing `needs` and `after`, and passing each parent's outcome on to its dependants.

Each dependency keeps its own status, so a change to one parent never reads a job's other parents.
Outcomes that have yet to be passed on wait in the table `untold`.
"""

from collections.abc import Iterable, Sequence

from tuirunner.model.eligibility import BROKEN, MET, PENDING, status_of
from tuirunner.model.groups import group_in, is_group
from tuirunner.model.ids import Ids
from tuirunner.model.spec import JobSpec
from tuirunner.model.states import WAITING
from tuirunner.store.db.database import Database, marks
from tuirunner.store.jobs import placement
from tuirunner.store.jobs.ledger import CHUNK, Ledger
from tuirunner.store.query import groups, rows
from tuirunner.store.query.dependencies import (
    EDGES_IN_A_CHUNK,
    job_that_fills_a_chunk,
    parent_stages,
)
from tuirunner.store.query.rows import JobRow

# Picks out the dependants that may change their stage. In a dense graph most go on waiting.
_MAY_MOVE = f"""AND CASE stage
    WHEN 'needs' THEN {PENDING} <> coalesce(
        (SELECT max(status) FROM dependencies WHERE job = jobs.id AND status > 0), 0)
    WHEN 'cancelled' THEN cause = 'dependency'
    ELSE stage || '' NOT IN ('running', 'failed', 'succeeded') END"""


def link(db: Database, job_id: int, spec: JobSpec) -> None:
    link_all(db, [job_id], spec)


def link_all(db: Database, ids: Sequence[int], spec: JobSpec) -> None:
    """Make each of these jobs wait for what the spec waits for."""
    stages, strict = parent_stages(db, spec), set(spec.needs)
    edges = [
        (_stored_parent(db, parent), int(parent in strict), status_of(stage, parent in strict))
        for parent, stage in stages.items()
    ]
    db.insert(
        "dependencies",
        ("job", "parent", "strict", "status"),
        [(job_id, *edge) for job_id in ids for edge in edges],
    )
    mark_needed(db, [parent for parent in stages if isinstance(parent, int)])


def _stored_parent(db: Database, reference: int | str) -> int:
    """From now on, a group that it names tells its dependants of each change in its stage."""
    if isinstance(reference, int):
        return reference
    [group] = groups.by_names(db, [rows.storable(group_in(reference) or "")])
    if not group.told:
        db.execute("UPDATE job_groups SET told = ? WHERE id = ?", (group.stage, group.id))
    return group.parent


def mark_needed(db: Database, parents: Iterable[int]) -> None:
    for ids in Ids(parents).chunks(rows.MOST_LISTED):
        db.execute(f"UPDATE jobs SET needed = 1 WHERE id IN ({marks(ids)}) AND needed = 0", ids)


def relink(db: Database, job_id: int, old: JobSpec, new: JobSpec) -> None:
    """Change a job's dependencies. Those that stay are not stored again, because their parents may
    have been deleted."""
    kept = (set(old.needs) & set(new.needs)) | (set(old.after) & set(new.after) - set(new.needs))
    added = new._replace(
        needs=tuple(parent for parent in new.needs if parent not in kept),
        after=tuple(parent for parent in new.after if parent not in kept),
    )
    db.execute_many(
        "DELETE FROM dependencies WHERE job = ? AND parent = ?",
        [(job_id, _stored_parent(db, parent)) for parent in {*old.needs, *old.after} - kept],
    )
    link(db, job_id, added)
    db.execute("UPDATE state SET relinks = relinks + 1")


def _propagate_some(db: Database, most: int) -> tuple[set[int], list[int]]:
    """Pass outcomes on to at most `most` dependants. Returns those parents and those dependants."""
    # Parents that have not been begun on go first, so one with many dependants holds up no other.
    outcomes = db.query(
        "SELECT parent, status, reached FROM untold ORDER BY reached, parent LIMIT ?", (most,)
    )
    parents: set[int] = set()
    told: list[int] = []
    for parent, status, reached in outcomes:
        if not (room := most - len(told)):
            break
        parents.add(parent)
        ids = db.column(
            "SELECT job FROM dependencies WHERE parent = ? AND job > ? ORDER BY job LIMIT ?",
            (parent, reached, room),
        )
        if ids:
            _set_status(db, parent, status, ids[0], ids[-1])
        if len(ids) == room:
            db.execute("UPDATE untold SET reached = ? WHERE parent = ?", (ids[-1], parent))
        else:
            db.execute("DELETE FROM untold WHERE parent = ?", (parent,))
        told += ids
    return parents, sorted(set(told))


def catch_up(db: Database, job_id: int) -> None:
    """Pass on to one job, ahead of all others, the outcomes of its parents."""
    for parent, status in db.query(
        """SELECT parent, status FROM untold WHERE EXISTS (
               SELECT 1 FROM dependencies WHERE job = ? AND parent = untold.parent)""",
        (job_id,),
    ):
        _set_status(db, parent, status, job_id, job_id)


def _set_status(db: Database, parent: int, status: int, first: int, last: int) -> None:
    db.execute(
        """UPDATE dependencies SET status = CASE strict WHEN 1 THEN ? ELSE ? + 0 END
           WHERE parent = ? AND job BETWEEN ? AND ?""",
        (status, MET if status == BROKEN else status, parent, first, last),
    )
    if status == MET and is_group(parent):
        db.execute(
            """UPDATE dependencies SET status = ?
               WHERE parent = ? AND job BETWEEN ? AND ? AND strict = 1""",
            (BROKEN, parent, first, min(last, groups.of_parent(db, parent).spoiled_up_to)),
        )


def forget(db: Database, ids: Sequence[int]) -> None:
    """Delete the dependencies of these jobs, which are being deleted. Those that other jobs have on
    them stay, since a dependant must still know that its parent failed."""
    if job_that_fills_a_chunk(db, ids) is None:
        db.execute(f"DELETE FROM dependencies WHERE job IN ({marks(ids)})", ids)
    else:
        note_strays(db, Ids(sorted(ids)), 0)


def note_strays(db: Database, ids: Ids, expires_at: float) -> None:
    """Record that these ids have dependencies but no jobs. Such rows harm nothing, and retention
    deletes them after `expires_at`."""
    db.execute_many(
        """INSERT INTO stray_dependencies (first_job, last_job, expires_at) VALUES (?, ?, ?)
           ON CONFLICT (first_job) DO UPDATE SET expires_at = excluded.expires_at""",
        [(run[0], run[-1], expires_at) for run in ids.runs],
    )


def delete_some_strays(db: Database, now: float) -> None:
    expired = "SELECT first_job, last_job FROM stray_dependencies WHERE expires_at <= ? LIMIT 1"
    for first, last in db.query(expired, (now,)):
        most = EDGES_IN_A_CHUNK // 4  # each may lie on another page of the index by parent
        edges = db.query(
            """SELECT job, parent FROM dependencies WHERE job BETWEEN ? AND ?
               ORDER BY job, parent LIMIT ?""",
            (first, last, most),
        )
        db.execute_many("DELETE FROM dependencies WHERE job = ? AND parent = ?", edges)
        if len(edges) < most:
            db.execute("DELETE FROM stray_dependencies WHERE first_job = ?", (first,))
        else:  # a load that was only slow can tell from this that it has lost dependencies
            db.execute("UPDATE stray_dependencies SET expires_at = 0 WHERE first_job = ?", (first,))


def settle(ledger: Ledger) -> bool:
    """Move some of the jobs whose parents have ended or been retried. True if more may remain."""
    budget = CHUNK
    while budget > 0:
        parents, ids = _propagate_some(ledger.db, budget)
        if not parents:
            return False
        for row in ledger.unstarted(rows.by_ids(ledger.db, ids, _MAY_MOVE)):
            if row.stage in WAITING or not _is_replaced(ledger, row):
                placement.place(ledger, row)
        placement.place_next_runs(
            ledger, rows.by_ids(ledger.db, list(parents), "AND schedule || '' <> ''")
        )
        # Each round has a cost of its own, about that of ten jobs, which adds up in a long chain.
        budget -= len(ids) + 10
    ledger.due(0)
    return True


def settle_all(db: Database) -> None:
    """Move all such jobs now. A runner would do it too, but there may be none."""
    while db.query("SELECT 1 FROM untold LIMIT 1"):
        with Ledger(db) as ledger:
            settle(ledger)


def _is_replaced(ledger: Ledger, row: JobRow) -> bool:
    """Whether another job has taken this one's `unique` value since it was cancelled."""
    return bool(row.unique_key and rows.holder_of(ledger.db, row.unique_key))
