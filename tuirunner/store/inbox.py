"""Jobs submitted inside a caller's own PostgreSQL transaction.

That transaction may stay open for long, so it takes no lock and changes no shared row: it only
adds to the inbox. Once it has committed, the next runner or client to look admits the job.
"""

import json
from typing import Any

from tuirunner.model.errors import BadInput, Refused
from tuirunner.model.spec import JobSpec
from tuirunner.store import admitting, rows
from tuirunner.store.database import Database, marks
from tuirunner.store.ledger import STEP, Ledger

SCHEMA = "tuirunner"
CHANNEL = "tuirunner"


def enqueue(db: Database, connection: Any, spec: JobSpec) -> int:
    if not db.shared:
        raise BadInput("`connection` is for a PostgreSQL store, and database_url is not set")
    if db.read_only:
        raise Refused("this queue was opened read-only")
    from psycopg import Cursor
    from psycopg.rows import tuple_row

    rows.check_storable(spec)
    if spec.unique and (holder := rows.holder_of(db, spec.unique)):
        return holder
    # The caller's row factory and search path are not ours to rely on.
    with Cursor(connection, row_factory=tuple_row) as cursor:
        for parent in (*spec.needs, *spec.after):
            exists = (
                f"SELECT 1 FROM {SCHEMA}.{table} WHERE id = %(id)s" for table in ("jobs", "inbox")
            )
            if (
                isinstance(parent, str)
                or not cursor.execute(" UNION ".join(exists).encode(), {"id": parent}).rowcount
            ):
                raise BadInput(f"there is no job {parent!r} to wait for")
        cursor.execute(
            f"""INSERT INTO {SCHEMA}.inbox VALUES (nextval('{SCHEMA}.job_ids'), %s)
                RETURNING id, pg_notify('{CHANNEL}', 'orders')""",
            (rows.to_json(spec._asdict()),),
        )
        return int(cursor.fetchall()[0][0])


def admit(ledger: Ledger) -> None:
    found = ledger.db.query("SELECT id, spec FROM inbox ORDER BY id LIMIT ?", (STEP,))
    for job_id, spec in found:
        admitting.admit_unattended(ledger, rows.spec_from_fields(json.loads(spec)), None, job_id)
    if ids := [job_id for job_id, _ in found]:
        ledger.write(f"DELETE FROM inbox WHERE id IN ({marks(ids)})", ids)
    if len(ids) == STEP:
        ledger.due(0)


def admit_all(db: Database) -> None:
    while db.shared and not db.read_only and db.query("SELECT 1 FROM inbox LIMIT 1"):
        with Ledger(db) as ledger:
            admit(ledger)
