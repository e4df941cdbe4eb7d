"""Reading stored input, and the copies of it in the home that jobs are given to read."""

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial

from tuirunner.keeper.private_files import open_private
from tuirunner.model.errors import BadInput
from tuirunner.model.spec import JobSpec
from tuirunner.model.stored_input import StoredInput, is_stored
from tuirunner.store.db.database import Database


def load(db: Database, name: str) -> StoredInput:
    if (data := db.value("SELECT data FROM stdin_data WHERE name = ?", (str(name),))) is None:
        raise missing(name)
    loaded = StoredInput(name)
    loaded.data = data
    return loaded


def with_their_bytes(
    db: Database, specs: Iterable[tuple[int, JobSpec]]
) -> Iterator[tuple[int, JobSpec]]:
    """So that the jobs can be submitted to another store, or after these have been deleted."""
    loaded = cache(partial(load, db))
    for job_id, spec in specs:
        yield job_id, spec._replace(stdin=loaded(spec.stdin)) if is_stored(spec.stdin) else spec


def missing(name: str) -> BadInput:
    return BadInput(f"stdin: this queue has no {name}, which goes with the last job that uses it")


def file_of(db: Database, name: str) -> str:
    """The path of a copy of the input, which is made if need be. Raises OSError."""
    path = db.spool_prefix + name
    size = db.value("SELECT length(data) FROM stdin_data WHERE name = ?", (name,))
    # A copy may have been left short by a crash or a full disk. No job was started with that one.
    if not os.path.exists(path) or os.path.getsize(path) != size:
        data = load(db, name).data
        with open(open_private(path, os.O_WRONLY), "wb") as file:
            file.write(data)
    return path


def remove_file(db: Database, name: str) -> None:
    with suppress(OSError):
        os.unlink(db.spool_prefix + name)


def remove_unused_files(db: Database) -> None:
    """Those of inputs whose last job was deleted from another machine."""
    for path in glob.glob(glob.escape(db.spool_prefix) + "*"):
        name = path.removeprefix(db.spool_prefix)
        if is_stored(name) and not db.query("SELECT 1 FROM stdin_uses WHERE name = ?", (name,)):
            remove_file(db, name)
