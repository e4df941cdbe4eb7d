"""A job that waits for other jobs must not wait for itself."""

import os
from contextlib import closing

from tuirunner.model.ids import Ids
from tuirunner.model.settings import Settings
from tuirunner.model.variables import MARKER
from tuirunner.store.db.connect import open_database
from tuirunner.store.query import dependencies, runners


def without_own_job(settings: Settings, ids: Ids) -> Ids:
    """Those that can be waited for: not this process's own job, nor any that waits for it."""
    if (marker := os.environ.get(MARKER)) is None:
        return ids
    with closing(open_database(settings, read_only=True)) as db:
        # By its marker, since a job of another store has an id too.
        own = [job_id for job_id, known in runners.markers(db).items() if known == marker]
        if not own:
            return ids
        left_out = dependencies.waiting_for(db, own[0])
    return Ids(job_id for job_id in ids if job_id not in left_out)
