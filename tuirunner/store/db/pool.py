"""The connections behind one `Queue`, which any number of threads may use at once."""

import os
import time
from _thread import RLock, get_ident  # `threading` and `weakref` would slow every command's start
from _weakrefset import WeakSet
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar, cast

from tuirunner.model.errors import Refused
from tuirunner.model.settings import Settings
from tuirunner.store.db.connect import open_database
from tuirunner.store.db.database import (
    LOCK_TIMEOUT,
    Database,
    Params,
    WakeUp,
)

MOST_CONNECTIONS = 8
_POLL = 0.001


_Method = TypeVar("_Method", bound=Callable[..., Any])


def _borrowing(method: _Method) -> _Method:
    """A pool's form of a method of `Database`: it borrows a connection for the one call."""
    name = method.__name__

    def call(pool: "ConnectionPool", *args: object, **keywords: object) -> object:
        with pool._borrowed() as db:
            return getattr(db, name)(*args, **keywords)

    return cast("_Method", call)


class ConnectionPool(Database):
    """Lends a thread a connection for one statement or one transaction.

    A thread holds nothing between those. So one that waits for a job keeps no connection, an
    iterator may move to another thread, and threads that never overlap share one connection.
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
            self.dialect, self.identity = db.dialect, db.identity
            self.read_only, self.may_write = db.read_only, db.may_write
            self.shared, self.lease = db.shared, db.lease
            self.keeps_logs, self.spool_prefix = db.keeps_logs, db.spool_prefix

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

    query = _borrowing(Database.query)
    execute = _borrowing(Database.execute)
    execute_many = _borrowing(Database.execute_many)
    insert = _borrowing(Database.insert)
    now = _borrowing(Database.now)
    new_ids = _borrowing(Database.new_ids)
    version = _borrowing(Database.version)
    set_version = _borrowing(Database.set_version)
    attend = _borrowing(Database.attend)
    attending = _borrowing(Database.attending)
    listen = _borrowing(Database.listen)
    still_in_place = _borrowing(Database.still_in_place)
    damage = _borrowing(Database.damage)
    stuck_writer = _borrowing(Database.stuck_writer)
    copy_to = _borrowing(Database.copy_to)
    add_to_inbox = _borrowing(Database.add_to_inbox)
    distance = _borrowing(Database.distance)
    now_sql = _borrowing(Database.now_sql)
    wake_leader_sql = _borrowing(Database.wake_leader_sql)
    call = _borrowing(Database.call)
    inbox = _borrowing(Database.inbox)
    allow_long_transaction = _borrowing(Database.allow_long_transaction)
    skip_ids = _borrowing(Database.skip_ids)
    columns = _borrowing(Database.columns)


_pools: WeakSet[ConnectionPool] = WeakSet()
_pools_lock = RLock()
_forking = ExitStack()


def _before_fork() -> None:
    """No connection may cross a fork. On PostgreSQL, two processes would share a socket. SQLite
    would believe that the child holds the parent's locks, even on a new connection, and the parent
    could then delete the write-ahead log under it."""
    _pools_lock.acquire()
    for pool in _pools:
        pool.disconnect_until(_forking)


def _after_fork() -> None:
    _forking.close()
    _pools_lock.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
