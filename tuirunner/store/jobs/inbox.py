"""Jobs submitted inside a caller's own PostgreSQL transaction.

That transaction may stay open for long, so it takes no lock and changes no shared row: it only
adds to the inbox. Once it has committed, the next runner or client to look admits the job.
"""

import json
from typing import TYPE_CHECKING, Any, cast

from tuirunner.model.errors import BadInput, Refused
from tuirunner.model.spec import JobSpec
from tuirunner.store.db.database import Database, marks
from tuirunner.store.jobs import admission
from tuirunner.store.jobs.ledger import STEP, Ledger
from tuirunner.store.query import rows

if TYPE_CHECKING:
    from tuirunner.store.db.postgres import Postgres

SCHEMA = "tuirunner"
CHANNEL = "tuirunner"

# Tells one database from every other: no two running servers started in the same microsecond.
LOCATION = "current_database(), extract(epoch FROM pg_postmaster_start_time())::text"


def _check_usable(connection: object) -> None:
    from psycopg import AsyncConnection, Connection
    from psycopg.pq import TransactionStatus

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


def _check_location(db: Database, theirs: tuple[Any, ...]) -> None:
    # Behind a pooler the caller may hold the last free session, so ours is asked only if the
    # answer that it got on connecting does not match, as after a restart of the server.
    if list(theirs) == cast("Postgres", db).location:
        return
    [ours] = db.query(f"SELECT {LOCATION}")
    if theirs != ours:
        where = "on another server" if theirs[1] != ours[1] else f"named {theirs[0]}"
        raise BadInput(f"`connection` is to a database {where}, not to the queue's, {ours[0]}")


def enqueue(db: Database, connection: Any, spec: JobSpec) -> int:
    if not db.shared:
        raise BadInput("`connection` is for a PostgreSQL store, and database_url is not set")
    if db.read_only:
        raise Refused("this queue was opened read-only")
    from psycopg import Cursor
    from psycopg.rows import tuple_row

    _check_usable(connection)
    rows.check_storable(spec)
    # The caller's row factory and search path are not ours to rely on, and its session, which may
    # be a pooler's, is not ours to prepare statements on.
    with Cursor(connection, row_factory=tuple_row) as cursor:

        def query(sql: str, *params: object) -> list[tuple[Any, ...]]:
            return cursor.execute(sql.encode(), params, prepare=False).fetchall()

        _check_location(db, *query(f"SELECT {LOCATION}"))
        if spec.unique and (holder := rows.holder_of(db, spec.unique)):
            return holder
        exists = " UNION ".join(
            f"SELECT 1 FROM {SCHEMA}.{table} WHERE id = %s" for table in ("jobs", "inbox")
        )
        for parent in (*spec.needs, *spec.after):
            if isinstance(parent, str) or not query(exists, parent, parent):
                raise BadInput(f"there is no job {parent!r} to wait for")
        [(job_id, _)] = query(
            f"""INSERT INTO {SCHEMA}.inbox VALUES (nextval('{SCHEMA}.job_ids'), %s)
                RETURNING id, pg_notify('{CHANNEL}', 'orders')""",
            rows.to_json(spec._asdict()),
        )
        return int(job_id)


def admit(ledger: Ledger) -> None:
    found = ledger.db.query("SELECT id, spec FROM inbox ORDER BY id LIMIT ?", (STEP,))
    for job_id, spec in found:
        admission.admit_unattended(ledger, rows.spec_from_fields(json.loads(spec)), None, job_id)
    if ids := [job_id for job_id, _ in found]:
        ledger.write(f"DELETE FROM inbox WHERE id IN ({marks(ids)})", ids)
    if len(ids) == STEP:
        ledger.due(0)


def admit_all(db: Database) -> None:
    while db.shared and not db.read_only and db.query("SELECT 1 FROM inbox LIMIT 1"):
        with Ledger(db) as ledger:
            admit(ledger)
