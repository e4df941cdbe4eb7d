"""Jobs submitted inside a caller's own PostgreSQL transaction.

That transaction may stay open for long, so it takes no lock and changes no shared row: it only
adds to the inbox. Once it has committed, the next runner or client to look admits the job.
"""

import json
from typing import Any

from tuirunner.model.spec import JobSpec
from tuirunner.model.stored_input import StoredInput, is_stored, stored_input
from tuirunner.store.db.database import Database, marks
from tuirunner.store.jobs import admission, groups
from tuirunner.store.jobs.ledger import CHUNK, Ledger
from tuirunner.store.query import rows, stored_stdin

_USUAL = rows.spec_from_fields({})


def enqueue(db: Database, connection: object, spec: JobSpec) -> int:
    def holder() -> int | None:
        return rows.holder_of(db, spec.unique) if spec.unique else None

    rows.check_storable(spec)
    groups.check_names(db, [spec.group])
    return db.add_to_inbox(connection, spec, rows.to_json(as_fields(db, spec)), holder)


def as_fields(db: Database, spec: JobSpec) -> dict[str, Any]:
    """For a job that is on its way to the writer that will store it."""
    fields: dict[str, Any] = {
        name: value
        for name, value, usual in zip(spec._fields, spec, _USUAL, strict=True)
        if value != usual
    }
    if is_stored(name := spec.stdin):  # the bytes go along, since no use is counted yet
        given = name if isinstance(name, StoredInput) else stored_stdin.load(db, name)
        fields["stdin"] = {"hex": given.data.hex()}
    return fields


def from_fields(fields: dict[str, Any]) -> JobSpec:
    if isinstance(stdin := fields.get("stdin"), dict):
        fields["stdin"] = stored_input(bytes.fromhex(stdin["hex"]))
    return rows.spec_from_fields(fields)


def admit(ledger: Ledger) -> None:
    found = ledger.db.inbox(CHUNK)
    for job_id, spec in found:
        admission.admit_unattended(ledger, from_fields(json.loads(spec)), None, job_id)
    if ids := [job_id for job_id, _ in found]:
        ledger.write(f"DELETE FROM inbox WHERE id IN ({marks(ids)})", ids)
    if len(ids) == CHUNK:
        ledger.due(0)


def admit_all(db: Database) -> None:
    while db.inbox(1):
        with Ledger(db) as ledger:
            admit(ledger)
