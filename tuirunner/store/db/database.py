"""What the queries need of a database. `sqlite.py` and `postgres*.py` hold what differs."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence, Sized
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Literal, NamedTuple

from tuirunner.model.errors import BadInput, Refused, StoreError
from tuirunner.model.settings import Settings

Params = Sequence[object]
# A runner with no free worker may ignore "work", but never "orders".
WakeUp = Literal["work", "orders"]

LOCK_TIMEOUT = 30.0


class StuckWriter(NamedTuple):
    who: str
    remedy: str

    def error(self, store: str) -> StoreError:
        return StoreError(
            f"{self.who} has kept {store} locked for {LOCK_TIMEOUT:.0f} s. {self.remedy}"
        )


class Listener(ABC):
    """Where a runner hears wake-ups."""

    @abstractmethod
    def fileno(self) -> int: ...

    @abstractmethod
    def heard(self) -> Collection[str]:
        """The wake-ups that have arrived, without blocking."""

    @abstractmethod
    def close(self) -> None: ...


class Database(ABC):
    """One connection. Queries are written with `?`, in SQL that both databases understand."""

    name: str
    shared: bool  # whether several machines may use it
    spelling: ClassVar[dict[str, str]]  # of the `$words` in migrations
    skip_locked: str
    settings: Settings
    read_only: bool
    identity = ""  # tells a store from a copy of it, which holds the same runners' tokens

    @abstractmethod
    def query(self, sql: str, params: Params = ()) -> list[Any]: ...

    @abstractmethod
    def stream(self, sql: str, params: Params = ()) -> Iterator[Any]:
        """Rows in flat memory. Exhaust it before the next query."""

    @abstractmethod
    def execute(self, sql: str, params: Params = ()) -> None: ...

    @abstractmethod
    def execute_many(self, sql: str, rows: Iterable[Params]) -> None: ...

    @abstractmethod
    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Params]) -> None: ...

    @abstractmethod
    def begin(self) -> float:
        """Wait for the turn to write, and return the time. Writers go strictly one at a time."""

    @abstractmethod
    def commit(self, wake_up: WakeUp | None = None) -> None:
        """Returns once the transaction is on disk."""

    @abstractmethod
    def rollback(self) -> None: ...

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[None]:
        """Reads inside it see one moment. It nests."""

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
        """Become the connection of the runner with this token, or raise if it may not start."""

    @abstractmethod
    def attending(self, tokens: Collection[str]) -> Collection[str]:
        """Those of the tokens whose runners are listening."""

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
        """Whoever keeps the turn to write from us for so many seconds, if anyone does."""
        return None

    def copy_to(self, path: str) -> None:
        """Write a consistent copy of the store into an empty file."""
        raise Refused("this store is on PostgreSQL: back it up with `pg_dump --schema tuirunner`")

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


def open_database(settings: Settings, *, read_only: bool = False) -> Database:
    """Connect to the store that the settings name, making or migrating it if need be."""
    from tuirunner.store.db.schema import bring_up_to_date

    database: Database
    if settings.database_url is None:
        from tuirunner.store.db.sqlite import SQLite

        database = SQLite(settings)
    else:
        try:
            from tuirunner.store.db.postgres import Postgres
        except ImportError as error:
            raise BadInput(
                "database_url needs psycopg: install tuirunner with its `postgres` extra "
                f"(pip install '.[postgres]' in a checkout): {error}"
            ) from None
        database = Postgres(settings)
    try:
        bring_up_to_date(database)
    except BaseException:
        database.close()
        raise
    database.read_only = read_only
    return database
