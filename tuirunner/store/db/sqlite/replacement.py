"""Putting another store in the place of a home's, which may be damaged or of any format."""

import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from typing import NamedTuple

from tuirunner.keeper.private_files import open_private
from tuirunner.model.errors import BadInput, RunnerLive, StoreBusy, StoreError
from tuirunner.store.db.database import LOCK_TIMEOUT
from tuirunner.store.db.sqlite.connection import STORE_FILE
from tuirunner.store.db.sqlite.fifo import tell_runner
from tuirunner.store.db.sqlite.locks import RunnerLock, WriteLock

# SQLite gives the last when the two stores' pages differ in size.
_CANNOT_OVERWRITE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_READONLY)


class Counters(NamedTuple):
    """The columns of `state` that others may have seen, and that so must never go back."""

    last_id: int = 0
    last_event: int = 0
    changes: int = 0


@contextmanager
def runners_kept_out(home: str) -> Iterator[None]:
    deadline = time.monotonic() + LOCK_TIMEOUT
    with closing(RunnerLock(home)) as lock:
        # The lock's holder may be only looking for a runner, or be one that is on its way out.
        while not lock.try_take():
            if tell_runner(os.path.join(home, "wake")) or time.monotonic() > deadline:
                raise RunnerLive(f"a runner is live on {home}: `tuirunner drain` stops it")
            time.sleep(0.01)
        yield


@contextmanager
def writers_kept_out(home: str) -> Iterator[Counters]:
    with closing(WriteLock(home)) as lock:
        if not lock.take(LOCK_TIMEOUT):
            raise StoreBusy(f"process {lock.holder()} keeps writing to the store in {home}")
        yield _counters(os.path.join(home, STORE_FILE)) or Counters()


def _counters(path: str) -> Counters | None:
    """None if there is no store there that can be read."""
    with suppress(sqlite3.DatabaseError):
        if os.path.exists(path):
            with closing(sqlite3.connect(path)) as store:
                for row in store.execute(f"SELECT {', '.join(Counters._fields)} FROM state"):
                    return Counters(*row)
    return None


def copy_in(backup: str, home: str, scratch: str) -> str:
    """Make the backup the store of a scratch home, so that the backup itself is never written."""
    present, copy = os.path.join(home, STORE_FILE), os.path.join(scratch, STORE_FILE)
    if not os.path.isfile(backup):
        raise BadInput(f"{backup} is not a file")
    if os.path.exists(present) and os.path.samefile(backup, present):
        raise BadInput(f"{backup} is the store itself, not a backup of it")
    os.close(open_private(copy, os.O_WRONLY))
    shutil.copyfile(backup, copy)
    with suppress(FileNotFoundError):  # only a store that was moved aside by hand has one
        shutil.copyfile(f"{backup}-wal", f"{copy}-wal")
    if _counters(copy) is None:
        raise BadInput(f"{backup} is not a tuirunner store, or is damaged")
    return copy


def put_in_place(new: str, home: str) -> str | None:
    """Returns the path at which the store that was there is kept, if there was one."""
    present, kept = os.path.join(home, STORE_FILE), None
    if os.path.exists(present):
        stem = os.path.join(home, time.strftime("store-replaced-%Y%m%d-%H%M%S"))
        names = (f"{stem}-{number}.db" if number else f"{stem}.db" for number in count())
        kept = next(name for name in names if not os.path.lexists(name))
        if _overwrite(present, new, kept):
            return kept
        os.replace(present, kept)
        with suppress(FileNotFoundError):
            os.replace(f"{present}-wal", f"{kept}-wal")
    for suffix in ("-wal", "-shm"):
        with suppress(FileNotFoundError):
            os.unlink(present + suffix)
    os.replace(new, present)
    return kept


def _overwrite(present: str, new: str, kept: str) -> bool:
    """In one transaction, so that a console or a program that has the store open sees the new one.
    Were the file replaced, what they write would go to the old one. False if it must be."""
    os.close(open_private(kept, os.O_WRONLY))
    try:
        _copy(present, kept)
        _copy(new, present)
    except sqlite3.DatabaseError as error:
        os.unlink(kept)
        if error.sqlite_errorcode & 0xFF in _CANNOT_OVERWRITE:
            return False
        raise StoreError(f"cannot replace {present}, which was left as it is: {error}") from None
    return True


def _copy(source: str, target: str) -> None:
    def give_up_if_busy(status: int, *_: int) -> None:
        if status == sqlite3.SQLITE_BUSY:  # Python would try again for ever
            raise StoreBusy(f"another program keeps {target} locked, so it was left as it is")

    with (
        closing(sqlite3.connect(source, timeout=LOCK_TIMEOUT)) as reader,
        closing(sqlite3.connect(target, timeout=LOCK_TIMEOUT)) as writer,
    ):
        reader.backup(writer, pages=4096, progress=give_up_if_busy, sleep=0)
