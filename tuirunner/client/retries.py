"""Finding the jobs that `retry --downstream` adds to a selection."""

from tuirunner.model.ids import Ids
from tuirunner.model.states import WAITING
from tuirunner.store.db.database import Database
from tuirunner.store.jobs.operations import WORTH_A_RETRY
from tuirunner.store.query import rows
from tuirunner.store.query.dependencies import downstream


def with_downstream(db: Database, ids: Ids) -> Ids:
    """A dependant that is waiting will wait for these anyway, and one that was skipped or
    superseded has had its work done by another."""
    with db.snapshot():
        below = {each for each in downstream(db, ids) if isinstance(each, int)}.difference(ids)
        found = Ids(
            row.id
            for chunk in Ids(sorted(below)).chunks(rows.MOST_LISTED)
            for row in rows.by_ids(db, chunk)
            if row.stage not in WAITING and row.cause in (None, *WORTH_A_RETRY)
        )
    found.extend(ids)
    return found.ascending()
