"""Choosing the database that the settings name. A driver is imported only when it is used."""

import os

from tuirunner.model.errors import BadInput, Refused
from tuirunner.model.settings import Settings
from tuirunner.store.db.database import Database
from tuirunner.store.db.schema import bring_up_to_date


def open_database(settings: Settings, *, read_only: bool = False) -> Database:
    """Connect to the store, creating or migrating it if need be."""
    database = _connect(settings)
    try:
        bring_up_to_date(database)
    except BaseException:
        database.close()
        raise
    database.read_only = read_only or not database.may_write
    return database


def open_transfer_source(settings: Settings) -> Database:
    """Open the home's own store, which is to be copied to the database that the settings name."""
    from tuirunner.store.db.sqlite.connection import STORE_FILE

    if settings.database_url is None:
        raise BadInput("set database_url to the PostgreSQL database to copy this home's jobs to")
    if not os.path.exists(os.path.join(settings.home, STORE_FILE)):
        raise Refused(f"{settings.home} has no SQLite store to copy")
    return open_database(settings._replace(database_url=None))


def _connect(settings: Settings) -> Database:
    if settings.database_url is None:
        from tuirunner.store.db.sqlite.connection import SQLite

        return SQLite(settings)
    try:
        from tuirunner.store.db.postgres.connection import Postgres
    except ImportError as error:
        raise BadInput(
            "database_url needs psycopg: install tuirunner with its `postgres` extra "
            f"(pip install '.[postgres]' in a checkout): {error}"
        ) from None
    return Postgres(settings)
