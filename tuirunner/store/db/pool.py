"""The connections behind one `Queue`, which any number of threads may use at once."""

import os
import sys
import time
from _thread import RLock, get_ident  # `threading` and `weakref` would slow every command's start
from _weakrefset import WeakSet
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from tuirunner.model.errors import Refused
from tuirunner.model.settings import Settings
from tuirunner.store.db.database import (
    LOCK_TIMEOUT,
    Database,
    Listener,
    Params,
    StuckWriter,
    WakeUp,
    open_database,
)

MOST_CONNECTIONS = 8
_POLL = 0.001


class ConnectionPool(Database):
    """Lends a thread a connection for one statement or one transaction.

    Nothing is held between two of those. So a thread that waits for a job keeps no connection,
    an iterator may move to another thread, and threads that never overlap share one connection.
    """

    def __init__(self, settings: Settings, *, read_only: bool = False) -> None:
        self.settings = settings
        self.read_only = read_only
        self._lock = RLock()
        self._closed = False
        self._idle: list[Database] = []
        self._lent: dict[int, Database | None] = {}  # by thread; None while it connects
        self._writes: dict[int, ExitStack] = {}  # by thread, the loan that `begin` took out
        with _pools_lock:
            _pools.add(self)
        with self._borrowed() as db:
            self.name, self.shared = db.name, db.shared
            self.identity, self.skip_locked = db.identity, db.skip_locked

    @contextmanager
    def _borrowed(self) -> Iterator[Database]:
        thread = get_ident()
        if db := self._lent.get(thread):
            yield db
            return
        try:
            while not self._reserve(thread):
                time.sleep(_POLL)
            db = self._lent[thread] or open_database(self.settings, read_only=self.read_only)
            self._lent[thread] = db
            yield db
        finally:
            # Without the lock, because a fork holds that while it waits for the loans to end.
            if db := self._lent.get(thread):
                self._idle.append(db)
            self._lent.pop(thread, None)
            if self._closed:
                self._close_idle()

    def _reserve(self, thread: int) -> bool:
        with self._lock:
            if self._closed:
                raise Refused("this queue has been closed")
            if has_room := len(self._lent) < MOST_CONNECTIONS:
                self._lent[thread] = self._idle.pop() if self._idle else None
            return has_room

    def _close_idle(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    def close(self) -> None:
        """A transaction that another thread has begun may finish; its connection closes then."""
        self._closed = True
        self._close_idle()

    def interrupt(self) -> None:
        with self._lock:
            for db in filter(None, self._lent.copy().values()):
                db.interrupt()

    def disconnect_until(self, resumption: ExitStack) -> None:
        """Close every connection, and open no other until `resumption` is closed."""
        resumption.enter_context(self._lock)
        deadline = time.monotonic() + LOCK_TIMEOUT
        while self._lent.copy().keys() - {get_ident()} and time.monotonic() < deadline:
            time.sleep(_POLL)
        self._close_idle()

    def begin(self) -> float:
        loan = self._writes.setdefault(get_ident(), ExitStack())
        try:
            return loan.enter_context(self._borrowed()).begin()
        except BaseException:
            self.rollback()
            raise

    def commit(self, wake_up: WakeUp | None = None) -> None:
        with self._borrowed() as db:
            db.commit(wake_up)
        self._writes.pop(get_ident()).close()

    def rollback(self) -> None:
        with self._writes.pop(get_ident(), ExitStack()):
            if db := self._lent.get(get_ident()):
                db.rollback()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        with self._borrowed() as db, db.snapshot():
            yield

    def stream(self, sql: str, params: Params = ()) -> Iterator[Any]:
        with self._borrowed() as db:
            yield from db.stream(sql, params)

    def query(self, sql: str, params: Params = ()) -> list[Any]:
        with self._borrowed() as db:
            return db.query(sql, params)

    def execute(self, sql: str, params: Params = ()) -> None:
        with self._borrowed() as db:
            db.execute(sql, params)

    def execute_many(self, sql: str, rows: Iterable[Params]) -> None:
        with self._borrowed() as db:
            db.execute_many(sql, rows)

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Params]) -> None:
        with self._borrowed() as db:
            db.insert(table, columns, rows)

    def now(self) -> float:
        with self._borrowed() as db:
            return db.now()

    def new_ids(self, count: int, last_id: int) -> Sequence[int]:
        with self._borrowed() as db:
            return db.new_ids(count, last_id)

    def version(self) -> int:
        with self._borrowed() as db:
            return db.version()

    def set_version(self, version: int) -> None:
        with self._borrowed() as db:
            db.set_version(version)

    def attend(self, token: str) -> None:
        with self._borrowed() as db:
            db.attend(token)

    def attending(self, tokens: Collection[str]) -> Collection[str]:
        with self._borrowed() as db:
            return db.attending(tokens)

    def listen(self) -> Listener:
        with self._borrowed() as db:
            return db.listen()

    def still_in_place(self) -> bool:
        with self._borrowed() as db:
            return db.still_in_place()

    def damage(self) -> list[str]:
        with self._borrowed() as db:
            return db.damage()

    def stuck_writer(self, patience: float) -> StuckWriter | None:
        with self._borrowed() as db:
            return db.stuck_writer(patience)

    def copy_to(self, path: str) -> None:
        with self._borrowed() as db:
            db.copy_to(path)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            """What only one kind of connection has, as found on the one that was last used."""
            with self._borrowed() as db:
                return getattr(db, name)


_pools: WeakSet[ConnectionPool] = WeakSet()
_pools_lock = RLock()
_forking = ExitStack()


def _before_fork() -> None:
    """No connection may cross a fork. On PostgreSQL, two processes would share a socket. SQLite
    would believe that the child holds the parent's locks, even on a new connection, and the parent
    could then delete the write-ahead log under it."""
    _pools_lock.acquire()
    # The child of `subprocess` only starts another program. A runner starts some jobs that way,
    # and must not wait for the queries of the console that hosts it.
    if sys._getframe(1).f_globals.get("__name__") == "subprocess":
        return
    for pool in _pools:
        pool.disconnect_until(_forking)


def _after_fork() -> None:
    _forking.close()
    _pools_lock.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
