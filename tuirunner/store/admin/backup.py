"""Copies of a SQLite store."""

import os

from tuirunner.model.errors import Refused
from tuirunner.store.db.database import Database


def backup(db: Database, path: str) -> None:
    """The copy gets its name only when it is whole, so a file with that name can be trusted."""
    exists = Refused(f"{path} exists, and a backup never replaces a file")
    if os.path.lexists(path):
        raise exists
    partial = f"{path}.{os.getpid()}.partial"
    try:
        os.close(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        try:
            db.copy_to(partial)
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
            os.replace(partial, path)
        except BaseException:
            os.unlink(partial)
            raise
    except FileExistsError:
        raise exists from None
    except OSError as error:
        raise Refused(f"cannot write {path}: {error.strerror}") from None
