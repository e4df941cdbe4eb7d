"""Naming the process that keeps a SQLite store's other writers waiting."""

import os
import re
from contextlib import suppress

from tuirunner.store.db.database import StuckWriter

_WRITE_LOCK_BYTE = 120  # of the `-shm` file, in SQLite's WAL format


def describe(pid: int | None) -> StuckWriter:
    import psutil

    if pid is not None:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            who = f"pid {pid} ({process.name()})"
            if process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP):
                return StuckWriter(who, f"It was stopped while writing: run `kill -CONT {pid}`")
            return StuckWriter(who, "Let it finish, or end it, which undoes only that write")
    return StuckWriter("another process", "It may have been stopped while writing")


def holder_of_sqlites_lock(store_file: str) -> int | None:
    """Such as a `sqlite3` shell in a transaction. Only Linux lists its locks."""
    with suppress(OSError), open("/proc/locks", encoding="ascii") as locks:
        inode = os.stat(f"{store_file}-shm").st_ino
        held = rf"\d: POSIX +ADVISORY +WRITE +(\d+) \w+:\w+:{inode} {_WRITE_LOCK_BYTE} "
        if found := re.search(held, locks.read()):
            return int(found[1])
    return None
