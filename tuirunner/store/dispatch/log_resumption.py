"""Taking up the copying of a log where a runner that has gone left off."""

from tuirunner.store.db.database import Database
from tuirunner.store.dispatch.log_shipping import Shipped
from tuirunner.store.query.logs import Log


def stored_so_far(db: Database, job_id: int, attempt: int) -> Shipped:
    stored = Log(db, job_id, attempt)
    return Shipped(job_id, attempt, stored.size(), stored.cut())
