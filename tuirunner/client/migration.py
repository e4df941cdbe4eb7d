"""Moving up from one machine to several."""

from contextlib import closing

from tuirunner.model.settings import Settings
from tuirunner.store.admin.transfer import Moved, transfer
from tuirunner.store.db.connect import open_database, open_transfer_source


def move_to_postgres(settings: Settings, dry_run: bool = False) -> Moved:
    """Copy the home's SQLite store to `database_url`, whole or not at all."""
    with (
        closing(open_transfer_source(settings)) as source,
        closing(open_database(settings)) as target,
    ):
        return transfer(source, target, dry_run=dry_run)
