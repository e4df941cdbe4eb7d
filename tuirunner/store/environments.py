"""Submitters' environments. They hold secrets: each is stored once and goes with its last use."""

import json
import os
from binascii import crc32
from collections.abc import Mapping

from tuirunner.model import variables
from tuirunner.store.database import Database
from tuirunner.store.ledger import Ledger


def keep(ledger: Ledger, environ: Mapping[str, str] | None) -> int | None:
    """The environment's id; `count_uses` must follow. A shared store is never given one."""
    if ledger.db.shared:
        return None
    text = json.dumps(
        variables.submitters(os.environ if environ is None else environ), sort_keys=True
    )
    checksum = crc32(text.encode())
    found: int | None = ledger.db.value(
        "SELECT id FROM environments WHERE checksum = ? AND variables = ?", (checksum, text)
    )
    if found is None:
        found = ledger.state.next_turn()  # never reused, so runners can cache by it
        ledger.write(
            "INSERT INTO environments (id, checksum, variables) VALUES (?, ?, ?)",
            (found, checksum, text),
        )
    return found


def count_uses(ledger: Ledger, environment: int | None, change: int) -> None:
    if environment is not None:
        ledger.write("UPDATE environments SET uses = uses + ? WHERE id = ?", (change, environment))
        ledger.write("DELETE FROM environments WHERE id = ? AND uses = 0", (environment,))


def read(db: Database, environment: int) -> dict[str, str]:
    found: dict[str, str] = json.loads(
        db.value("SELECT variables FROM environments WHERE id = ?", (environment,))
    )
    return found
