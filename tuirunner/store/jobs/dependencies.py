"""`needs` and `after`. Each edge keeps its own status, so no check reads a job's other parents."""

from collections.abc import Iterable, Sequence

from tuirunner.model.eligibility import BROKEN, MET, PENDING, status_of
from tuirunner.model.ids import Ids
from tuirunner.model.spec import JobSpec
from tuirunner.model.states import WAITING
from tuirunner.store.db.database import Database, marks
from tuirunner.store.jobs import placement
from tuirunner.store.jobs.ledger import CHUNK, Ledger
from tuirunner.store.query import rows
from tuirunner.store.query.dependencies import (
    EDGES_IN_A_CHUNK,
    job_that_fills_a_chunk,
    parent_stages,
)
from tuirunner.store.query.rows import JobRow

# Of the dependants that have had news, those worth reading. In a dense graph most still wait.
_MAY_MOVE = f"""AND CASE stage
    WHEN 'needs' THEN {PENDING} <> coalesce(
        (SELECT max(status) FROM dependencies WHERE job = jobs.id AND status > 0), 0)
    WHEN 'cancelled' THEN cause = 'dependency'
    ELSE stage || '' NOT IN ('running', 'failed', 'succeeded') END"""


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
    for ids in Ids(parents).chunks(rows.MOST_LISTED):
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


def _propagate_some(db: Database, most: int) -> tuple[set[int], list[int]]:
    """Pass news to up to so many dependants. Returns the jobs whose news it was, and those told."""
    # Fresh news goes first, so that a job with many dependants holds up no other's.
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
    """Tell one job its parents' news out of turn."""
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


def forget(db: Database, ids: Sequence[int]) -> None:
    """Only a deleted job's own edges go: a dependant must still know that it failed."""
    if job_that_fills_a_chunk(db, ids) is None:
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
        most = EDGES_IN_A_CHUNK // 4  # each may lie on another page of the index by parent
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


def settle(ledger: Ledger) -> bool:
    """Place some of the jobs whose parents have ended or come back. True if more may remain."""
    budget = CHUNK
    while budget > 0:
        parents, ids = _propagate_some(ledger.db, budget)
        if not parents:
            return False
        for row in rows.by_ids(ledger.db, ids, _MAY_MOVE):
            if row.stage in WAITING or not _is_replaced(ledger, row):
                placement.place(ledger, row)
        placement.place_next_runs(
            ledger, rows.by_ids(ledger.db, list(parents), "AND schedule || '' <> ''")
        )
        # A round for one link of a chain costs about as much as ten jobs placed together.
        budget -= len(ids) + 10
    ledger.due(0)
    return True


def settle_all(db: Database) -> None:
    """A runner would too, but none may be live."""
    while db.query("SELECT 1 FROM untold LIMIT 1"):
        with Ledger(db) as ledger:
            settle(ledger)


def _is_replaced(ledger: Ledger, row: JobRow) -> bool:
    return bool(row.unique_key and rows.holder_of(ledger.db, row.unique_key))
