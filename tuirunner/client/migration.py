"""Moving up from one machine to several."""

import os
from contextlib import closing

from tuirunner.model.errors import BadInput, Refused
from tuirunner.model.settings import Settings
from tuirunner.store.admin.transfer import Moved, transfer
from tuirunner.store.db.database import open_database
from tuirunner.store.db.sqlite import STORE_FILE


def move_to_postgres(settings: Settings, dry_run: bool = False) -> Moved:
    """Copy the home's SQLite store to `database_url`, whole or not at all."""
    if settings.database_url is None:
        raise BadInput("set database_url to the PostgreSQL database to copy this home's jobs to")
    if not os.path.exists(os.path.join(settings.home, STORE_FILE)):
        raise Refused(f"{settings.home} has no SQLite store to copy")
    with (
        closing(open_database(settings._replace(database_url=None))) as source,
        closing(open_database(settings)) as target,
    ):
        return transfer(source, target, dry_run=dry_run)
