"""Finding the runner that a new one succeeds, and clearing away what dead ones left."""

import os
import time
from collections.abc import Collection
from contextlib import closing, suppress

from tuirunner.keeper import sockets
from tuirunner.keeper.client import reach
from tuirunner.keeper.directory import RUNNER, Directory, Record
from tuirunner.keeper.processes import list_processes
from tuirunner.model import variables
from tuirunner.model.errors import Refused
from tuirunner.store.db.database import LOCK_TIMEOUT, Database
from tuirunner.store.dispatch import mail
from tuirunner.store.query import runners


def attend(db: Database) -> Directory:
    """Become a runner of the store. The directory, which is locked, gives the token: that of a
    runner which used this home and has gone, or else a new one."""
    if not db.shared:  # the home's lock comes first, since its holder may be just leaving
        db.attend("")
    if (directory := _lock_a_predecessors(db)) is None:
        directory = Directory(db.settings.home, db.identity + os.urandom(8).hex())
        directory.create(Record(db.settings.store_key()))
    if db.shared:
        try:
            db.attend(directory.token)
        except BaseException:
            release(directory)
            raise
    return directory


def release(directory: Directory) -> None:
    """If no runner ever registered with it, it has nothing for a successor."""
    if (record := directory.read()) and not record.name:
        directory.remove()
    directory.unlock()


def _lock_a_predecessors(db: Database) -> Directory | None:
    tokens = runners.tokens(db)
    registered = [runner for runner, _ in runners.registered(db)]
    # First itself, from before it restarted, and then one of its name.
    registered.sort(
        key=lambda each: (each.pid != os.getpid(), each.name != db.settings.runner_name)
    )
    for runner in registered:
        token = tokens.get(runner.name, "")
        directory = Directory(db.settings.home, token)
        if (
            token
            and directory.serves(db.settings.store_key(), db.identity)
            and _lock_unless_live(directory)
        ):
            return directory
    return None


def _lock_unless_live(directory: Directory) -> bool:
    """A command holds the lock for a moment while it records exits."""
    give_up_at = time.monotonic() + LOCK_TIMEOUT
    while not directory.try_lock():
        if not directory.exists() or sockets.has_listener(directory.socket_path(RUNNER)):
            return False
        if time.monotonic() > give_up_at:
            raise Refused(f"another process keeps {directory.record_path} locked")
        time.sleep(0.01)
    return True


def markers_with_no_keeper(db: Database, token: str, kept: Collection[str]) -> list[str]:
    """Of this machine's jobs whose runner and keeper have both died."""
    if db.shared:  # jobs may have started on offers, which the store does not show yet
        host = os.uname().nodename
        gone = {
            each.name for each, live in runners.registered(db) if not live and each.host == host
        }
        for name, theirs in runners.tokens(db).items():
            if name in gone or theirs == token:
                mail.dismiss_now(db, theirs)
    markers = [marker for marker in runners.markers(db).values() if marker not in kept]
    if not db.shared:
        return [marker for marker in markers if marker.startswith(db.identity)]
    table, tokens, host = list_processes(), runners.tokens(db), os.uname().nodename
    pids, seen = {each.pid for each in table}, {each.marker for each in table}
    dead = {
        tokens.get(runner.name, "")
        for runner, is_live in runners.registered(db)
        # One that is not live may only have lost its connection.
        if not is_live and runner.host == host and runner.pid not in pids
    }
    dead = {each for each in dead if variables.keepers_marker(each) not in seen} | {token}
    return [marker for marker in markers if variables.token_in(marker) in dead]


def remove_stale_directories(db: Database) -> None:
    """Their runners are no longer in the store, which has given their jobs up for lost."""
    for directory in Directory.all_in(db.settings.home):
        record = directory.read()
        if not record or record.store != db.settings.store_key() or not directory.try_lock():
            continue
        try:
            if directory.token not in runners.tokens(db).values():
                for keeper in record.keepers:
                    _dismiss(directory, keeper)
                directory.remove()
        finally:
            directory.unlock()


def _dismiss(directory: Directory, keeper: str) -> None:
    with suppress(OSError, Refused):
        if channel := reach(directory, keeper, "list")[0]:
            with closing(channel):
                channel.send("quit")
                while True:  # until it has gone
                    channel.read()
