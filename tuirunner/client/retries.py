"""Which jobs a retry takes."""

from tuirunner.client.operations import named_part
from tuirunner.model.ids import Ids
from tuirunner.model.selection import Selection
from tuirunner.model.states import WAITING
from tuirunner.store.db.database import Database
from tuirunner.store.jobs.operations import WORTH_A_RETRY
from tuirunner.store.query import rows
from tuirunner.store.query.dependencies import downstream
from tuirunner.store.query.finder import resolve


def worth_a_retry(db: Database, selection: Selection) -> Selection:
    """A job that succeeded, or was skipped or superseded, must have been asked for."""
    if selection.states or selection.causes or (named := named_part(db, selection)) == selection:
        return selection
    calling_for_it = selection._replace(causes=WORTH_A_RETRY)
    if not named:
        return calling_for_it
    ids = resolve(db, named)
    ids.extend(resolve(db, calling_for_it))
    return Selection(ids=ids.ascending())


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
