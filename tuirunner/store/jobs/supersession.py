"""`on_conflict = "supersede"`: a key's earlier jobs are cancelled, in chunks if they are many."""

from tuirunner.model.eligibility import PENDING
from tuirunner.model.groups import FIRST_PARENT
from tuirunner.model.states import WAITING
from tuirunner.store.db.database import Database, marks
from tuirunner.store.jobs import keys, placement
from tuirunner.store.jobs.ledger import CHUNK, Ledger
from tuirunner.store.query import rows

# A job spares those whose success it needs, directly or not, since cancelling them would cancel it.
_EARLIER = f"""key = ? AND key <> '' AND id + 0 < ? AND id + 0 NOT IN (
    WITH RECURSIVE awaited (job) AS (
        SELECT CAST(? AS BIGINT) UNION SELECT d.parent FROM awaited
        JOIN dependencies d ON d.job = awaited.job AND d.strict = 1 AND d.status + 0 = {PENDING})
    SELECT job FROM awaited UNION ALL
    SELECT member.id FROM awaited JOIN job_groups g ON g.id = {FIRST_PARENT} - awaited.job
    JOIN jobs member ON member.group_name = g.name AND member.group_name <> ''
    WHERE awaited.job < {FIRST_PARENT})"""


def begin(ledger: Ledger, key: str, job_id: int) -> None:
    for row in rows.select(ledger.db, f"{_EARLIER} AND stage = 'running'", (key, job_id, job_id)):
        placement.cancel(ledger, row, "superseded", f"by job {job_id}")
    under_way = ledger.db.value("SELECT job FROM superseding WHERE key = ?", (key,))
    if under_way:
        ledger.write("UPDATE superseding SET job = ? WHERE key = ?", (max(under_way, job_id), key))
    elif _cancel_some(ledger, key, job_id):
        ledger.write("INSERT INTO superseding (key, job) VALUES (?, ?)", (key, job_id))
        keys.refresh(ledger.db, key)
        ledger.due(0)


def go_on(ledger: Ledger) -> bool:
    """Cancel one more chunk of superseded jobs. True if there may be more."""
    for key, job_id in ledger.db.query("SELECT key, job FROM superseding LIMIT 1"):
        if not _cancel_some(ledger, key, job_id):
            ledger.write("DELETE FROM superseding WHERE key = ?", (key,))
            keys.refresh(ledger.db, key)
        return True
    return False


def finish(db: Database) -> None:
    """Cancel all superseded jobs now. A runner would do it too, but there may be none."""
    while db.query("SELECT 1 FROM superseding LIMIT 1"):
        with Ledger(db) as ledger:
            go_on(ledger)


def _cancel_some(ledger: Ledger, key: str, job_id: int) -> bool:
    """Cancel a chunk of the key's waiting jobs from before this one. True if more may remain."""
    waiting = f"{_EARLIER} AND stage IN ({marks(WAITING)}) LIMIT ?"
    jobs = rows.select(ledger.db, waiting, (key, job_id, job_id, *WAITING, CHUNK))
    for row in jobs:
        placement.cancel(ledger, row, "superseded", f"by job {job_id}")
    return len(jobs) == CHUNK
