"""Adding a job to the inbox through a caller's own connection."""

import json
from typing import Any

from psycopg import AsyncConnection, Connection, Cursor
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from tuirunner.model.errors import BadInput
from tuirunner.model.groups import group_in
from tuirunner.model.spec import JobSpec
from tuirunner.store.db.database import Database
from tuirunner.store.db.postgres.server import LEADERS_CHANNEL, LOCATION, SCHEMA

_Cursor = Cursor[tuple[Any, ...]]


def callers_cursor(connection: object) -> _Cursor:
    """A cursor that gives tuples, whatever row factory the caller has set."""
    if isinstance(connection, AsyncConnection):
        raise BadInput(
            "`connection` is an AsyncConnection, which `submit` cannot await: "
            "give it a psycopg.Connection"
        )
    if not isinstance(connection, Connection):
        kind = f"{type(connection).__module__}.{type(connection).__qualname__}"
        raise BadInput(f"`connection` must be a psycopg.Connection, not a {kind}")
    if connection.closed:
        raise BadInput("`connection` is closed")
    if connection.info.transaction_status == TransactionStatus.INERROR:
        raise BadInput("`connection` is in a transaction that has failed: roll it back first")
    return Cursor(connection, row_factory=tuple_row)


def _query(cursor: _Cursor, sql: str, *params: object) -> list[tuple[Any, ...]]:
    # The session may be a pooler's, on which a prepared statement would be left for others.
    return cursor.execute(sql.encode(), params, prepare=False).fetchall()


def check_same_database(cursor: _Cursor, db: Database, known: tuple[object, ...]) -> None:
    """`known` is the `LOCATION` that `db` read when it connected."""
    [theirs] = _query(cursor, f"SELECT {LOCATION}")
    # Behind a pooler the caller may hold the last free session. So `db` is asked again only if its
    # earlier answer does not match, as happens after a restart of the server.
    if theirs == known:
        return
    [ours] = db.query(f"SELECT {LOCATION}")
    if theirs != ours:
        (their_name, their_server), (our_name, our_server) = theirs, ours
        where = "on another server" if their_server != our_server else f"named {their_name}"
        raise BadInput(f"`connection` is to a database {where}, not to the queue's, {our_name}")


def _has_group(cursor: _Cursor, name: str) -> bool:
    """Its first job may still be in the inbox, whose JSON is searched as text because PostgreSQL's
    own parser refuses some escapes."""
    field = f'"group":{json.dumps(name, ensure_ascii=False)}'
    exists = f"""SELECT 1 FROM {SCHEMA}.job_groups WHERE name = %s
                 UNION ALL SELECT 1 FROM {SCHEMA}.inbox WHERE strpos(spec, %s) > 0 LIMIT 1"""
    return bool(_query(cursor, exists, name, field))


def insert(cursor: _Cursor, spec: JobSpec, encoded: str) -> int:
    """Tables are named with their schema, since the search path is the caller's."""
    exists = " UNION ".join(
        f"SELECT 1 FROM {SCHEMA}.{table} WHERE id = %s" for table in ("jobs", "inbox")
    )
    for parent in (*spec.needs, *spec.after):
        if group := group_in(parent):
            if not _has_group(cursor, group):
                raise BadInput(f"there is no group {group!r} to wait for")
        elif isinstance(parent, str) or not _query(cursor, exists, parent, parent):
            raise BadInput(f"there is no job {parent!r} to wait for")
    [(job_id, _)] = _query(
        cursor,
        f"""INSERT INTO {SCHEMA}.inbox VALUES (nextval('{SCHEMA}.job_ids'), %s)
            RETURNING id, pg_notify({LEADERS_CHANNEL}, 'orders')""",
        encoded,
    )
    return int(job_id)
