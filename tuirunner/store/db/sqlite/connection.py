"""SQLite: a file in the home, kernel locks for the writers and a FIFO for wake-ups."""

import os
import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

from tuirunner.keeper.private_files import open_private
from tuirunner.model.errors import Interrupted, RunnerLive, StoreError
from tuirunner.model.settings import Settings
from tuirunner.store.db import home
from tuirunner.store.db.database import (
    LOCK_TIMEOUT,
    Database,
    Dialect,
    Listener,
    Params,
    StuckWriter,
    WakeUp,
    insert_sql,
)
from tuirunner.store.db.sqlite.fifo import Fifo, make_fifo, tell_runner
from tuirunner.store.db.sqlite.locks import RunnerLock, WriteLock, runner_lock_is_held

STORE_FILE = "store.db"
_OLDEST_SQLITE = (3, 26)  # which RHEL 8 has
_PRAGMAS = """
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA journal_size_limit = 16000000;
"""
# A commit touches a few rows in each of many tables, so small pages make it cheaper.
_PAGE_SIZE = 2048


class _Dialect(Dialect):
    name = "sqlite"
    types: ClassVar = {
        "id": "INTEGER PRIMARY KEY",
        "clustered": "WITHOUT ROWID",
        "text": "TEXT",
        "bytes": "BLOB",
    }
    skip_locked = ""
    position = "instr"
    character = "char"
    merges_unions = True

    def like(self, expression: str, pattern: str) -> str:
        return f"{expression} LIKE ? ESCAPE '!'"

    def has_other_than(self, expression: str, characters: str) -> str:
        return f"{expression} GLOB '*[^{characters}]*'"

    def has_between(self, expression: str, *choices: tuple[str, str, str]) -> str:
        # One test for each first character is several times quicker than a GLOB that has a set
        # right after its star.
        tests = [
            f"{expression} GLOB '*{first}{text}[{after}]*'"
            if after
            else f"{expression} LIKE '%{first}{text}%'"
            for before, text, after in choices
            for first in sorted(set(before if after else before.lower()))
        ]
        return f"({' OR '.join(tests)})"


class SQLite(Database):
    dialect = _Dialect()
    shared = False
    keeps_logs = False

    def __init__(self, settings: Settings) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StoreError(
                f"SQLite 3.26 or later is needed, and this Python has {sqlite3.sqlite_version}: "
                "install tuirunner on a Python that brings its own, as uv's and conda-forge's do, "
                "or use PostgreSQL through database_url"
            )
        self.settings = settings
        self.spool_prefix = f"{settings.home}/spool/"
        self.read_only = False
        self.path = os.path.join(settings.home, STORE_FILE)
        self._fifo = os.path.join(settings.home, "wake")
        self._listener: Fifo | None = None
        self._write_lock = WriteLock(settings.home)
        self._runner_lock = RunnerLock(settings.home)
        home.prepare(settings.home)
        try:
            home.claim_for_this_host(settings.home)
            # The file is opened only if it is missing, because closing any descriptor of a file
            # drops all of this process's POSIX locks on it.
            if not os.path.exists(self.path):
                with suppress(FileExistsError):
                    os.close(open_private(self.path, os.O_RDWR | os.O_EXCL))
            self.identity = _identity(self.path)
            self._connection = sqlite3.connect(
                self.path, timeout=LOCK_TIMEOUT, isolation_level=None, check_same_thread=False
            )
        except (OSError, sqlite3.Error) as error:
            raise self._explain(error) from None
        self._most_variables = self._connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)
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
        code = _code(error)
        if code == sqlite3.SQLITE_BUSY:
            return self._other_program().error(self.path)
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

    def _other_program(self) -> StuckWriter:
        """The holder of SQLite's own lock, which is a program that does not use our write lock."""
        from tuirunner.store.db.sqlite import stuck_writer

        return stuck_writer.describe(stuck_writer.holder_of_sqlites_lock(self.path))

    def _run(self, sql: str, params: Params) -> sqlite3.Cursor:
        if len(params) > self._most_variables:
            sql, params = _with_literals(sql, params)
        return self._connection.execute(sql, params)

    def query(self, sql: str, params: Params = ()) -> list[Any]:
        try:
            return self._run(sql, params).fetchall()
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from None

    def stream(self, sql: str, params: Params = ()) -> Iterator[Any]:
        try:
            # Not `yield from`, which would close the cursor, perhaps after its connection.
            for row in self._run(sql, params):  # noqa: UP028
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
            self._take_write_lock()
            self.execute("BEGIN IMMEDIATE")
        except BaseException:
            self._write_lock.end()
            raise
        return time.time()

    def _take_write_lock(self) -> None:
        if writer := self._wait_for_write_lock(LOCK_TIMEOUT):
            raise writer.error(self.path)

    def _wait_for_write_lock(self, patience: float) -> StuckWriter | None:
        try:
            if self._write_lock.take(patience):
                return None
            from tuirunner.store.db.sqlite import stuck_writer

            return stuck_writer.describe(self._write_lock.holder())
        except OSError as error:
            raise self._explain(error) from None

    def stuck_writer(self, patience: float) -> StuckWriter | None:
        try:
            if writer := self._wait_for_write_lock(patience):
                return writer
            self.execute(f"PRAGMA busy_timeout = {patience * 1000:.0f}")
            self._connection.execute("BEGIN IMMEDIATE")
        except sqlite3.DatabaseError as error:
            if _code(error) == sqlite3.SQLITE_BUSY:
                return self._other_program()
            raise self._explain(error) from None
        finally:
            self.rollback()
            self.execute(f"PRAGMA busy_timeout = {LOCK_TIMEOUT * 1000:.0f}")
        return None

    def commit(self, wake_up: WakeUp | None = None) -> None:
        self.execute("COMMIT")
        self._write_lock.end()
        if wake_up:
            tell_runner(self._fifo, wake_up[0].encode())

    def rollback(self) -> None:
        try:
            self._connection.rollback()
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from None
        finally:
            self._write_lock.end()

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
        try:
            self._take_write_lock()
            self.execute("PRAGMA journal_mode = WAL")
        finally:
            self._write_lock.end()

    def set_version(self, version: int) -> None:
        self.execute(f"PRAGMA user_version = {version:d}")

    def attend(self, token: str) -> None:
        # The lock's holder may be on its way in or out; only one that listens is live.
        deadline = time.monotonic() + LOCK_TIMEOUT
        try:
            while not self._runner_lock.try_take():
                pid = tell_runner(self._fifo) and self.value("SELECT pid FROM runners")
                if pid or time.monotonic() > deadline:
                    raise RunnerLive(
                        f"a runner (pid {pid or '?'}) is already live on {self.settings.home}"
                    )
                time.sleep(0.01)
            # Without a FIFO, others go by the lock, and ours would make a dead runner look live.
            make_fifo(self._fifo)
        except OSError as error:
            raise self._explain(error) from None

    def attending(self, tokens: Collection[str]) -> Collection[str]:
        if (is_live := tell_runner(self._fifo)) is None:
            try:
                is_live = runner_lock_is_held(self.settings.home)
            except FileNotFoundError:  # the whole home is gone
                is_live = False
            except OSError as error:
                raise self._explain(error) from None
        return tokens if is_live else ()

    def listen(self) -> Listener:
        try:
            self._listener = Fifo(self._fifo)
        except OSError as error:
            raise self._explain(error) from None
        return self._listener

    def still_in_place(self) -> bool:
        try:
            if (in_place := _identity(self.path) == self.identity) and self._listener:
                self._listener.check()
        except (FileNotFoundError, NotADirectoryError):
            return False
        return in_place

    def columns(self, table: str) -> list[str]:
        return self.column("SELECT name FROM pragma_table_info(?)", (table,))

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
        if self._write_lock.was_taken:
            from tuirunner.store.db.job_control import stops_deferred

            # The last connection keeps all others out while it copies the log into the store.
            with stops_deferred():
                self._connection.close()
        else:
            self._connection.close()
        self._write_lock.close()
        self._runner_lock.close()


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _identity(path: str) -> str:
    found = os.stat(path)
    return f"{found.st_dev:x}-{found.st_ino:x}-"


def _with_literals(sql: str, params: Params) -> tuple[str, Params]:
    """The same statement with its integers and texts written in, since SQLite before 3.32 takes
    only 999 variables."""
    first, *rest = sql.split("?")
    pieces, still_bound = [first], []
    for value, following in zip(params, rest, strict=True):
        if isinstance(value, int):
            literal = f"({value:d})"
        elif isinstance(value, str) and "\0" not in value:
            literal = "'" + value.replace("'", "''") + "'"
        else:
            literal = "?"
            still_bound.append(value)
        pieces += literal, following
    return "".join(pieces), still_bound
