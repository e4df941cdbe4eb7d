"""SQLite: a file in the home, kernel locks for taking turns and a FIFO for wake-ups."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

from tuirunner.model.errors import Interrupted, RunnerLive, StoreError
from tuirunner.model.settings import Settings
from tuirunner.store import home
from tuirunner.store.database import LOCK_TIMEOUT, Database, Listener, Params, WakeUp, insert_sql

STORE_FILE = "store.db"
_OLDEST_SQLITE = (3, 35)  # for RETURNING
_PRAGMAS = """
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA journal_size_limit = 16000000;
"""
# A commit touches a few rows in each of many tables, so small pages make it cheaper.
_PAGE_SIZE = 2048


class SQLite(Database):
    name = "sqlite"
    shared = False
    spelling: ClassVar = {
        "id": "INTEGER PRIMARY KEY",
        "clustered": "WITHOUT ROWID",
        "text": "TEXT",
        "bytes": "BLOB",
    }
    skip_locked = ""

    def __init__(self, settings: Settings) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StoreError(f"SQLite 3.35 or later is needed; this is {sqlite3.sqlite_version}")
        self.settings = settings
        self.read_only = False
        self.path = os.path.join(settings.home, STORE_FILE)
        self._fifo = os.path.join(settings.home, "wake")
        self._locks: dict[str, int] = {}
        home.prepare(settings.home)
        try:
            home.claim_for_this_host(settings.home)
            # Not open and close: closing any descriptor drops all of a process's POSIX locks.
            if not os.path.exists(self.path):
                with suppress(FileExistsError):
                    os.close(home.open_private(self.path, os.O_RDWR | os.O_EXCL))
            self.identity = _identity(self.path)
            self._connection = sqlite3.connect(
                self.path, timeout=LOCK_TIMEOUT, isolation_level=None, check_same_thread=False
            )
        except (OSError, sqlite3.Error) as error:
            raise self._explain(error) from None
        try:
            self._connection.executescript(_PRAGMAS)
            # Python runs signal handlers only between its own instructions, so a long query
            # needs some for Ctrl+C to stop it.
            self._connection.set_progress_handler(lambda: 0, 1_000_000)
        except sqlite3.Error as error:
            self._connection.close()
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> StoreError:
        if isinstance(error, OSError):
            return StoreError(f"cannot use the store in {self.settings.home}: {error.strerror}")
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_INTERRUPT:
            return Interrupted("interrupted")
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return StoreError(
                f"the store {self.path} is damaged ({error}) and was left as it is: "
                "put a backup in its place, or move it away to start afresh"
            )
        if code == sqlite3.SQLITE_FULL:
            return StoreError(f"the disk that holds {self.path} is full: free some space")
        if os.path.isdir(self.settings.home) and not os.access(self.settings.home, os.W_OK):
            return StoreError(f"{self.settings.home} is read-only, and the store needs to write")
        return StoreError(f"cannot use the store {self.path}: {error}")

    def query(self, sql: str, params: Params = ()) -> list[Any]:
        try:
            return self._connection.execute(sql, params).fetchall()
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from None

    def stream(self, sql: str, params: Params = ()) -> Iterator[Any]:
        try:
            # Not `yield from`, which would close the cursor, perhaps after its connection.
            for row in self._connection.execute(sql, params):  # noqa: UP028
                yield row
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from None

    def execute(self, sql: str, params: Params = ()) -> None:
        self.query(sql, params)

    def execute_many(self, sql: str, rows: Iterable[Params]) -> None:
        try:
            self._connection.executemany(sql, rows)
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from None

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Params]) -> None:
        self.execute_many(insert_sql(table, columns), rows)

    def begin(self) -> float:
        try:
            self._take_turn()
            self.execute("BEGIN IMMEDIATE")
        except BaseException:
            self._end_turn()
            raise
        return time.time()

    def _take_turn(self) -> None:
        # Whoever holds the gate writes next, so a bulk load cannot take two turns in a row while
        # a cancel waits. SQLite's own busy handler is neither fair nor prompt.
        gate = self._acquire("gate.lock")
        try:
            self._acquire("write.lock")
        finally:
            fcntl.flock(gate, fcntl.LOCK_UN)

    def _end_turn(self) -> None:
        if "write.lock" in self._locks:
            fcntl.flock(self._locks["write.lock"], fcntl.LOCK_UN)

    def _try_lock(self, name: str) -> bool:
        try:
            if name not in self._locks:
                self._locks[name] = os.open(
                    os.path.join(self.settings.home, name), os.O_RDWR | os.O_CREAT, 0o600
                )
            fcntl.flock(self._locks[name], fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError as error:
            raise self._explain(error) from None
        return True

    def _acquire(self, name: str) -> int:
        # Polled, because flock has no timeout.
        start = time.monotonic()
        while not self._try_lock(name):
            waited = time.monotonic() - start
            if waited > LOCK_TIMEOUT:
                raise StoreError(
                    f"another process has kept {self.path} locked for {LOCK_TIMEOUT:.0f} s; "
                    "it may have been stopped while writing"
                )
            time.sleep(min(0.0003 + waited / 20, 0.02))
        return self._locks[name]

    def commit(self, wake_up: WakeUp | None = None) -> None:
        self.execute("COMMIT")
        self._end_turn()
        if wake_up:
            self._tell_runner(wake_up[0].encode())

    def _tell_runner(self, message: bytes) -> bool:
        """Whether a runner is there: a FIFO opens for writing only while someone reads it."""
        try:
            fifo = os.open(self._fifo, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return False
        with suppress(BlockingIOError, BrokenPipeError):
            os.write(fifo, message)
        os.close(fifo)
        return True

    def rollback(self) -> None:
        try:
            self._connection.rollback()
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from None
        finally:
            self._end_turn()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        if self._connection.in_transaction:
            yield
            return
        try:
            self.execute("BEGIN")
            yield
        finally:
            self.rollback()

    def now(self) -> float:
        return time.time()

    def new_ids(self, count: int, last_id: int) -> Sequence[int]:
        return range(last_id + 1, last_id + 1 + count)

    def version(self) -> int:
        [(version, tables)] = self.query(
            "SELECT user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version"
        )
        if version == 0 and tables:
            raise StoreError(f"{self.path} is not a tuirunner store, and was left as it is")
        if version == 0 and not self._connection.in_transaction:
            self.execute(f"PRAGMA page_size = {_PAGE_SIZE}")
            self._use_write_ahead_log()
        return int(version)

    def _use_write_ahead_log(self) -> None:
        # The switch fails at once, with no busy wait, when two processes try it together.
        self._take_turn()
        try:
            self.execute("PRAGMA journal_mode = WAL")
        finally:
            self._end_turn()

    def set_version(self, version: int) -> None:
        self.execute(f"PRAGMA user_version = {version:d}")

    def attend(self, token: str) -> None:
        # The lock's holder may be on its way in or out; only one that listens is live.
        deadline = time.monotonic() + LOCK_TIMEOUT
        while not self._try_lock("runner.lock"):
            pid = self._tell_runner(b"") and self.value("SELECT pid FROM runners")
            if pid or time.monotonic() > deadline:
                raise RunnerLive(
                    f"a runner (pid {pid or '?'}) is already live on {self.settings.home}"
                )
            time.sleep(0.01)

    def attending(self, tokens: Collection[str]) -> Collection[str]:
        return tokens if self._tell_runner(b"") else ()

    def listen(self) -> Listener:
        try:
            with suppress(FileExistsError):
                os.mkfifo(self._fifo, 0o600)
            # Open for writing too, or it would read as ended whenever the last writer left.
            return _Fifo(os.open(self._fifo, os.O_RDWR | os.O_NONBLOCK))
        except OSError as error:
            raise self._explain(error) from None

    def still_in_place(self) -> bool:
        try:
            return _identity(self.path) == self.identity
        except (FileNotFoundError, NotADirectoryError):
            return False

    def damage(self) -> list[str]:
        return [line for line in self.column("PRAGMA integrity_check") if line != "ok"]

    def copy_to(self, path: str) -> None:
        copy = sqlite3.connect(path)
        try:
            # The snapshot keeps writers from restarting the copy; the callback lets Ctrl+C in.
            with self.snapshot():
                self.query("SELECT 1 FROM state")
                self._connection.backup(copy, pages=4096, progress=lambda *_: None, sleep=0)
        except sqlite3.DatabaseError as error:
            raise StoreError(f"cannot copy the store to {path}: {error}") from None
        finally:
            copy.close()

    def interrupt(self) -> None:
        with suppress(sqlite3.ProgrammingError):  # already closed
            self._connection.interrupt()

    def close(self) -> None:
        self._connection.close()
        while self._locks:
            os.close(self._locks.popitem()[1])


def _identity(path: str) -> str:
    found = os.stat(path)
    return f"{found.st_dev:x}-{found.st_ino:x}-"


class _Fifo(Listener):
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def fileno(self) -> int:
        return self._descriptor

    def heard(self) -> Collection[str]:
        try:
            data = os.read(self._descriptor, 65536)
        except BlockingIOError:
            return ()
        return ["orders" if b"o" in data else "work"]

    def close(self) -> None:
        os.close(self._descriptor)
