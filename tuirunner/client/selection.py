"""The jobs that an operation names."""

from collections.abc import Sequence

from tuirunner.model.errors import NoSuchJob
from tuirunner.model.ids import Ids
from tuirunner.model.selection import Selection
from tuirunner.model.states import STAGES, Stage
from tuirunner.store.db.database import Database
from tuirunner.store.query import finder as finding
from tuirunner.store.query import rows


def resolve(
    db: Database, selection: Selection, within: Sequence[Stage] = STAGES, limit: int | None = None
) -> Ids:
    """In order. An id that stands alone must exist; a range may have gaps."""
    with finding.find(db, selection, within) as finder:
        if selection.last and not db.value("SELECT last_submitted FROM state"):
            raise NoSuchJob("no job has been submitted yet")
        for run in (finder.selection.ids or Ids()).runs:
            if len(run) == 1:
                rows.one(db, run[0])
        return finder.ids(limit)
