"""Jobs submitted inside a caller's own PostgreSQL transaction.

That transaction may stay open for long, so it takes no lock and changes no shared row: it only
adds to the inbox. Once it has committed, the next runner or client to look admits the job.
"""

import json

from tuirunner.model.spec import JobSpec
from tuirunner.model.stored_input import StoredInput, is_stored, stored_input
from tuirunner.store.db.database import Database, marks
from tuirunner.store.jobs import admission
from tuirunner.store.jobs.ledger import CHUNK, Ledger
from tuirunner.store.query import rows, stored_stdin


def enqueue(db: Database, connection: object, spec: JobSpec) -> int:
    def holder() -> int | None:
        return rows.holder_of(db, spec.unique) if spec.unique else None

    rows.check_storable(spec)
    fields = spec._asdict()
    if is_stored(name := spec.stdin):  # the inbox holds the bytes, since it counts no uses
        given = name if isinstance(name, StoredInput) else stored_stdin.load(db, name)
        fields["stdin"] = {"hex": given.data.hex()}
    return db.add_to_inbox(connection, spec, rows.to_json(fields), holder)


def _decode(text: str) -> JobSpec:
    fields = json.loads(text)
    if isinstance(stdin := fields.get("stdin"), dict):
        fields["stdin"] = stored_input(bytes.fromhex(stdin["hex"]))
    return rows.spec_from_fields(fields)


def admit(ledger: Ledger) -> None:
    found = ledger.db.inbox(CHUNK)
    for job_id, spec in found:
        admission.admit_unattended(ledger, _decode(spec), None, job_id)
    if ids := [job_id for job_id, _ in found]:
        ledger.write(f"DELETE FROM inbox WHERE id IN ({marks(ids)})", ids)
    if len(ids) == CHUNK:
        ledger.due(0)


def admit_all(db: Database) -> None:
    while db.inbox(1):
        with Ledger(db) as ledger:
            admit(ledger)
