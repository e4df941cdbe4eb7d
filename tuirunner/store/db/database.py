"""What the store needs of a database. The packages `sqlite` and `postgres` hold all that
differs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Sized
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Literal, NamedTuple

from tuirunner.model.errors import BadInput, Refused, StoreBusy, StoreError
from tuirunner.model.settings import Settings
from tuirunner.model.spec import JobSpec

Params = Sequence[object]
Statement = tuple[str, Params]
# A runner with no free worker may ignore "work", but never "orders".
WakeUp = Literal["work", "orders"]

Holder = Callable[[], int | None]

LOCK_TIMEOUT = 30.0
NEAR = 0.002  # seconds of a round trip that make no difference


class StuckWriter(NamedTuple):
    """A process that has held the write lock for too long, and what a person can do about it."""

    who: str
    remedy: str

    def error(self, store: str) -> StoreError:
        return StoreBusy(
            f"{self.who} has kept {store} locked for {LOCK_TIMEOUT:.0f} s. {self.remedy}"
        )


class Listener(ABC):
    """The file descriptor on which a runner hears that there is something for it to do."""

    @abstractmethod
    def fileno(self) -> int: ...

    @abstractmethod
    def heard(self) -> Collection[str]:
        """The wake-ups that have arrived, without blocking."""

    @abstractmethod
    def close(self) -> None: ...


class Dialect(ABC):
    """The pieces of SQL that the databases spell differently."""

    name: str  # as in the names of its own migration files
    types: ClassVar[dict[str, str]]  # what each `$word` in a migration stands for
    skip_locked: str  # ends a SELECT that passes over rows which another client has locked
    position: str  # the function that finds one text in another, counting from 1
    character: str  # the function that gives the character with a code point
    merges_unions: bool  # whether an ordered UNION ALL reads each arm in order by itself

    @abstractmethod
    def like(self, expression: str, pattern: str) -> str:
        """A test that ignores case, with one parameter for the pattern, whose escape is `!`."""

    @abstractmethod
    def has_other_than(self, expression: str, characters: str) -> str:
        """A test for any character outside a set, which is written as between `[` and `]`."""

    @abstractmethod
    def has_between(self, expression: str, *choices: tuple[str, str, str]) -> str:
        """A test for any of some texts, each given as `(before, text, after)`. The text must follow
        one of the characters of `before` and, unless `after` is empty, precede one of those.

        The choices are written into the SQL, so they must hold no `'`, `%`, `_`, `*` or `?`.
        """


class Database(ABC):
    """One connection. Queries are written with `?`, in SQL that both databases understand."""

    dialect: Dialect
    # Whether several machines use the store. It is then given no job's environment variables.
    shared: bool
    # Whether logs are copied into the database. Otherwise they stay files in the home.
    keeps_logs: bool
    # Files in the home that are on their way into or out of the store start with this path, which
    # differs from store to store.
    spool_prefix: str
    # For how many seconds a runner or an editor may be out of touch and still count as alive.
    # None where the kernel tells at once that a process has died.
    lease: float | None = None
    settings: Settings
    read_only: bool
    may_write = True  # whether the database would let it
    # Tells a store from a copy of it, in which the same runners are registered.
    identity = ""

    def check_writable(self) -> None:
        if not self.may_write:
            raise Refused("this database role may only read")
        if self.read_only:
            raise Refused("this queue was opened read-only")

    @abstractmethod
    def query(self, sql: str, params: Params = ()) -> list[Any]: ...

    @abstractmethod
    def stream(self, sql: str, params: Params = ()) -> Iterator[Any]:
        """Rows, without holding them all in memory. Read them all before the next query."""

    @abstractmethod
    def execute(self, sql: str, params: Params = ()) -> None: ...

    @abstractmethod
    def execute_many(self, sql: str, rows: Iterable[Params]) -> None: ...

    @abstractmethod
    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Params]) -> None: ...

    @abstractmethod
    def begin(self) -> float:
        """Wait for the write lock and return the time. Writers go strictly one at a time."""

    @abstractmethod
    def commit(self, wake_up: WakeUp | None = None) -> None:
        """Return once the transaction is on disk, and send the wake-up to the runners."""

    @abstractmethod
    def rollback(self) -> None: ...

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[None]:
        """All reads inside it see the same moment. It may be nested."""

    @abstractmethod
    def now(self) -> float: ...

    @abstractmethod
    def new_ids(self, count: int, last_id: int) -> Sequence[int]: ...

    @abstractmethod
    def version(self) -> int:
        """How many migrations have been applied."""

    @abstractmethod
    def set_version(self, version: int) -> None: ...

    @abstractmethod
    def attend(self, token: str) -> None:
        """Make this the connection of the runner with this token. Raises if that runner may not
        start, as when another serves the home."""

    @abstractmethod
    def attending(self, tokens: Collection[str]) -> Collection[str]:
        """Those of these tokens whose runners are alive and listening."""

    @abstractmethod
    def listen(self) -> Listener: ...

    @abstractmethod
    def interrupt(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def still_in_place(self) -> bool:
        """False once the store has been deleted or replaced under this connection."""
        return True

    def damage(self) -> list[str]:
        """What a full check of the stored pages finds wrong, where the database offers one."""
        return []

    def stuck_writer(self, patience: float) -> StuckWriter | None:
        """Whoever holds the write lock throughout the next `patience` seconds, if anyone does."""
        return None

    def copy_to(self, path: str) -> None:
        """Write a consistent copy of the store into an empty file."""
        raise Refused("this store is on PostgreSQL: back it up with `pg_dump --schema tuirunner`")

    def add_to_inbox(self, connection: object, spec: JobSpec, encoded: str, holder: Holder) -> int:
        """Leave a job in the inbox, inside the transaction of a caller's own connection, and return
        its id. If `holder` finds a job that has its `unique` value, return that id instead."""
        raise BadInput("`connection` is for a PostgreSQL store, and database_url is not set")

    def exchange(self, message: Sequence[Statement]) -> list[list[Any]]:
        """Run these as one transaction in one round trip. Returns the rows of each that gives any.
        Only a shared store has this and the next three."""
        raise NotImplementedError

    def now_sql(self) -> str:
        raise NotImplementedError

    def wake_leader_sql(self, word: str = "work") -> str:
        """An expression that wakes the leader at the commit or, with none, every runner."""
        raise NotImplementedError

    def call(self, token: str) -> Statement:
        """A statement that tells one runner, at the commit, that it has a reply."""
        raise NotImplementedError

    def distance(self) -> float:
        """The quickest round trip to the database so far."""
        return 0.0

    def inbox(self, limit: int) -> list[tuple[int, str]]:
        """The ids and encoded specs of the first jobs in the inbox."""
        return []

    def allow_long_transaction(self) -> None:  # noqa: B027 - only a server has time limits
        """Lift the time limits of the write transaction that is open."""

    def skip_ids(self, last_id: int) -> None:  # noqa: B027 - only a server has a sequence
        """Make `new_ids` go on after jobs that were copied in with their own ids."""

    def columns(self, table: str) -> list[str]:
        """The names of a table's columns, for copying the store into another."""
        raise Refused("only a SQLite store can be copied into another")

    def value(self, sql: str, params: Params = ()) -> Any:
        rows = self.query(sql, params)
        return rows[0][0] if rows else None

    def column(self, sql: str, params: Params = ()) -> list[Any]:
        return [row[0] for row in self.query(sql, params)]


def marks(values: Sized) -> str:
    """Placeholders for `IN (...)`. NULL stands for an empty list, which PostgreSQL rejects."""
    return ",".join("?" * len(values)) or "NULL"


def insert_sql(table: str, columns: Sequence[str], rows: int = 1) -> str:
    values = ", ".join([f"({marks(columns)})"] * rows)
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES {values}"


def literals(words: Collection[str]) -> str:
    """For our own vocabulary, never for what a user typed."""
    return ", ".join(f"'{word}'" for word in words) or "NULL"
