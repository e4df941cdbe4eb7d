"""Numbered migrations. Each is `NNNN.sql`, and then `NNNN.<dialect>.sql` if there is one."""

import os
import re

from tuirunner.model.errors import StoreBusy, StoreError
from tuirunner.store.db.database import Database

VERSION = 3
_FOLDER = os.path.join(os.path.dirname(__file__), "migrations")


def bring_up_to_date(db: Database) -> None:
    if _checked_version(db) == VERSION:
        return
    db.begin()
    try:
        # Another process may have migrated while this one waited for the lock.
        version = _checked_version(db)
        if 0 < version < VERSION:
            _check_unattended(db, version)
        for number in range(version + 1, VERSION + 1):
            for statement in _statements(db, number):
                db.execute(statement)
            db.set_version(number)
        db.commit()
    except BaseException:
        db.rollback()
        raise


def _check_unattended(db: Database, version: int) -> None:
    """An older runner would go on writing the old format, so none may be live."""
    places = dict(db.query("SELECT token, 'pid ' || pid || ' on ' || host FROM runners"))
    if live := [places[token] for token in db.attending(places)]:
        raise StoreBusy(
            f"the store has format {version} and this tuirunner needs {VERSION}, but an older "
            f"runner is still using it ({', '.join(live)}). `tuirunner restart` on its host "
            "replaces it while its jobs go on. A runner of 0.2.0 or earlier must be drained with "
            "its own version's `tuirunner drain`, or with SIGTERM, which allows its jobs `grace`"
        )


def _checked_version(db: Database) -> int:
    version = db.version()
    if version > VERSION:
        raise StoreError(
            f"the store has format {version}, from a newer tuirunner; this one reads up to format "
            f"{VERSION}. Nothing was changed: upgrade tuirunner to use it"
        )
    return version


def _statements(db: Database, number: int) -> list[str]:
    script = ""
    for name in (f"{number:04}.sql", f"{number:04}.{db.dialect.name}.sql"):
        if os.path.exists(path := os.path.join(_FOLDER, name)):
            with open(path, encoding="utf-8") as file:
                script += re.sub(r"--.*", "", file.read())
    script = re.sub(r"\$(\w+)", lambda word: db.dialect.types[word[1]], script)
    return [statement for statement in script.split(";") if statement.strip()]
