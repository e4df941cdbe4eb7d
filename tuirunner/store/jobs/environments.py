"""Submitters' environments. They hold secrets, so each is stored once and is deleted as soon as no
job or schedule uses it."""

import json
import os
from binascii import crc32
from collections import Counter
from collections.abc import Mapping, Sequence

from tuirunner.model import variables
from tuirunner.model.inheritance import LOCALE_IS_UTF8, Inheritance, ProcessAttributes, from_locale
from tuirunner.store.db.database import Database
from tuirunner.store.jobs import submitter
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query.rows import JobRow, options_of


def keep(ledger: Ledger, environ: Mapping[str, str] | None) -> int | None:
    """Store these variables (by default this process's) with this process's umask, nice value and
    limits, and return their id. The caller must then `count_uses`.

    A store that several machines share is never given the variables.
    """
    return _keep(ledger, None if ledger.db.shared else _inherited(environ), submitter.attributes())


def keep_no_variables(ledger: Ledger, attributes: ProcessAttributes | None) -> int | None:
    """As `keep`, for what inherits no variables, and so should keep no secrets in the store."""
    return _keep(ledger, None, attributes or submitter.attributes())


def _keep(ledger: Ledger, inherited: dict[str, str] | None, wanted: ProcessAttributes) -> int:
    text = json.dumps(inherited, sort_keys=True)
    host = submitter.host_and_pid()[0] if ledger.db.shared else None
    attributes = json.dumps({**wanted._asdict(), "host": host})
    checksum = crc32((text + attributes).encode())
    found: int | None = ledger.db.value(
        "SELECT id FROM environments WHERE checksum = ? AND variables = ? AND attributes = ?",
        (checksum, text, attributes),
    )
    if found is None:
        found = ledger.state.next_turn()  # never reused, so runners can cache by it
        ledger.write(
            "INSERT INTO environments (id, checksum, variables, attributes) VALUES (?, ?, ?, ?)",
            (found, checksum, text, attributes),
        )
    return found


def _inherited(environ: Mapping[str, str] | None) -> dict[str, str]:
    if environ is None or environ is os.environ:
        environ = submitter.variables()
    return variables.submitters(as_stored(environ))


def as_stored(environ: Mapping[str, str]) -> Mapping[str, str]:
    """Variables that were decoded in this process's locale, decoded as UTF-8 instead."""
    if LOCALE_IS_UTF8:
        return environ
    return {from_locale(name): from_locale(value) for name, value in environ.items()}


def count_uses(ledger: Ledger, environment: int | None, change: int) -> None:
    if environment is not None:
        ledger.write("UPDATE environments SET uses = uses + ? WHERE id = ?", (change, environment))
        ledger.write("DELETE FROM environments WHERE id = ? AND uses = 0", (environment,))


def renew(ledger: Ledger, jobs: Sequence[JobRow]) -> None:
    """Give the jobs this process's environment in place of their submitters'."""
    for inherits in (True, False):
        if alike := [row for row in jobs if options_of(row.options).inherit_env == inherits]:
            environment = keep(ledger, None) if inherits else keep_no_variables(ledger, None)
            count_uses(ledger, environment, len(alike))
            for row in alike:
                ledger.update(row, environment=environment)
    for environment, uses in Counter(row.environment for row in jobs).items():
        count_uses(ledger, environment, -uses)


def read(db: Database, environment: int | None) -> Inheritance:
    if environment is None:
        return Inheritance()
    [(text, attributes)] = db.query(
        "SELECT variables, attributes FROM environments WHERE id = ?", (environment,)
    )
    return Inheritance(json.loads(text), _attributes_from(attributes) if attributes else None)


def _attributes_from(text: str) -> ProcessAttributes:
    stored = json.loads(text)
    # Limits are sized for one machine: a laptop's number of processes would cripple a server.
    limits = stored["limits"] if stored["host"] in (None, os.uname().nodename) else {}
    pairs = {name: (soft, hard) for name, (soft, hard) in limits.items()}
    return ProcessAttributes(stored["umask"], stored["nice"], pairs)
