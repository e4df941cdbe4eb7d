"""PostgreSQL: an advisory lock for taking turns, NOTIFY for wake-ups and the server's clock."""

import json
import os
import select
from binascii import crc32
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain, count
from typing import Any, ClassVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from tuirunner.model.errors import BadInput, Interrupted, Refused, StoreError
from tuirunner.model.settings import Settings
from tuirunner.store.database import LOCK_TIMEOUT, Database, Listener, Params, WakeUp, insert_sql
from tuirunner.store.inbox import CHANNEL, SCHEMA

Connection = psycopg.Connection[tuple[Any, ...]]

RUNNER_CONNECTIONS = 3  # its steps, its wake-ups, and its logs and retention
_WRITERS, _RUNNERS = 0x74756972, 0x74756973  # the first halves of our advisory locks' keys
_NOW = "extract(epoch FROM clock_timestamp())::float8"
_MANY = 12  # rows; fewer are inserted quicker as plain values
_CONNECTING: dict[str, Any] = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
    "application_name": "tuirunner",
}
_ALWAYS: dict[str, Any] = {"client_encoding": "UTF8"}
_ENCODINGS = ("UTF8", "SQL_ASCII")


@lru_cache(maxsize=256)
def _numbered(sql: str) -> bytes:
    first, *rest = sql.split("?")
    return (first + "".join(f"${n}{part}" for n, part in zip(count(1), rest))).encode()


def _lock_key(token: str) -> int:
    return crc32(token.encode()) >> 1


class Postgres(Database):
    name = "postgres"
    shared = True
    spelling: ClassVar = {
        "id": "BIGINT PRIMARY KEY",
        "clustered": "",
        "text": 'TEXT COLLATE "C"',
        "bytes": "BYTEA",
    }
    skip_locked = "FOR UPDATE SKIP LOCKED"

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.read_only = False
        # libpq would take part of such a password for a host or a port, and quote it in errors.
        user = (
            (settings.database_url or "").partition("://")[2].partition("?")[0].rpartition("@")[0]
        )
        if "/" in user or "@" in user:
            raise BadInput("database_url: write / as %2F and @ as %40 in a user name or password")
        try:
            self._options: dict[str, Any] = conninfo_to_dict(settings.database_url or "")
        except psycopg.Error:
            # The parser's message quotes the text, which may hold a password.
            raise BadInput("database_url is not a valid PostgreSQL URL") from None
        self._token: str | None = None
        self._in_transaction = False
        self._statement_numbers = count()
        self._open()
        if (
            encoding := self._connection.info.parameter_status("server_encoding")
        ) not in _ENCODINGS:
            self.close()
            raise StoreError(f"the database's encoding is {encoding}; create it with ENCODING UTF8")

    def _connect(self) -> Connection:
        try:
            return psycopg.connect(autocommit=True, **(_CONNECTING | self._options | _ALWAYS))
        except psycopg.Error as error:
            raise self._explain(error) from None

    def _open(self) -> None:
        self._connection = self._connect()
        self._cursor = psycopg.RawCursor(self._connection)
        self._prepared: dict[str, str] = {}
        # A frozen writer must lose the lock well before the others lose their leases. Every
        # query is written for an index, and must use it whatever the tables' statistics say.
        frozen_writer = min(10.0, max(1.0, self.settings.lease / 4))
        try:
            self._cursor.execute(
                f"""SET search_path = {SCHEMA};
                    SET default_transaction_isolation = 'read committed';
                    SET lock_timeout = '{LOCK_TIMEOUT:.0f}s'; SET statement_timeout = '10min';
                    SET idle_in_transaction_session_timeout = {frozen_writer * 1000:.0f};
                    SET jit = off; SET enable_seqscan = off; SET enable_bitmapscan = off;
                    SET enable_sort = off; SET plan_cache_mode = force_generic_plan;
                    SET client_min_messages = warning;
                    SELECT set_config('synchronous_commit', 'on', false)
                        WHERE current_setting('synchronous_commit') = 'off'""".encode()
            )
        except psycopg.Error as error:
            self._connection.close()
            raise self._explain(error) from None

    def _explain(self, error: psycopg.Error) -> StoreError:
        text = " ".join(str(error).strip().split("\n")[0].split())
        for secret in (self._options.get("password"), os.environ.get("PGPASSWORD")):
            text = text.replace(secret, "***") if secret else text
        if isinstance(error, psycopg.errors.QueryCanceled) and "user request" in text:
            return Interrupted("interrupted")
        if "too many c" in text or "connection slots" in text:
            text += f"; a runner needs {RUNNER_CONNECTIONS} connections and a command needs 1"
        return StoreError(f"cannot use the PostgreSQL store: {text}")

    def _ready(self) -> psycopg.RawCursor[tuple[Any, ...]]:
        """Between transactions, a connection that has been lost is made again."""
        if not self._in_transaction and (self._connection.closed or _was_dropped(self._connection)):
            self._connection.close()
            self._open()
        return self._cursor

    def query(self, sql: str, params: Params = ()) -> list[Any]:
        try:
            return self._ready().execute(_numbered(sql), params).fetchall()
        except psycopg.Error as error:
            raise self._explain(error) from None

    def stream(self, sql: str, params: Params = ()) -> Iterator[Any]:
        with self.snapshot():
            self.execute(f"DECLARE streamed NO SCROLL CURSOR FOR {sql}", params)
            while rows := self.query("FETCH 20000 FROM streamed"):
                yield from rows
            self.execute("CLOSE streamed")

    def execute(self, sql: str, params: Params = ()) -> None:
        try:
            self._ready().execute(_numbered(sql), params)
        except psycopg.Error as error:
            raise self._explain(error) from None

    # Each write below is one message. In the middle of a COPY or a pipeline, the server would
    # never time out a writer that had frozen with the lock.

    def execute_many(self, sql: str, rows: Iterable[Params]) -> None:
        rows = list(rows)
        if len(rows) == 1:
            self.execute(sql, rows[0])
        if len(rows) <= 1:
            return
        try:
            with psycopg.ClientCursor(self._ready().connection) as cursor:
                if (name := self._prepared.get(sql)) is None:
                    name = f"many_{next(self._statement_numbers)}"
                    cursor.execute(b"PREPARE %b AS %b" % (name.encode(), _numbered(sql)))
                    self._prepared[sql] = name
                call = f"EXECUTE {name} ({', '.join(['%s'] * len(rows[0]))})"
                cursor.execute(";".join(cursor.mogrify(call, row) for row in rows).encode())
        except psycopg.Error as error:
            raise self._explain(error) from None

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Params]) -> None:
        if len(rows) >= _MANY:
            names = ", ".join(columns)
            records = [dict(zip(columns, row, strict=True)) for row in rows]
            self.execute(
                f"""INSERT INTO {table} ({names})
                    SELECT {names} FROM json_populate_recordset(NULL::{SCHEMA}.{table}, ?)""",
                (json.dumps(records, ensure_ascii=False, default=lambda data: f"\\x{data.hex()}"),),
            )
        elif rows:
            self.execute(insert_sql(table, columns, len(rows)), [*chain(*rows)])

    def _start(self, script: str) -> None:
        self._ready()
        self._in_transaction = True
        try:
            self._cursor.execute(script.encode(), prepare=False)
        except BaseException as error:
            self.rollback()
            if isinstance(error, psycopg.Error):
                raise self._explain(error) from None
            raise

    def begin(self) -> float:
        self._start(f"BEGIN; SELECT pg_advisory_xact_lock({_WRITERS}, 0); SELECT {_NOW}")
        while self._cursor.nextset():
            pass
        return float(self._cursor.fetchall()[0][0])

    def commit(self, wake_up: WakeUp | None = None) -> None:
        sender = self._token or ""
        self.execute(f"NOTIFY {CHANNEL}, '{wake_up} {sender}'; COMMIT" if wake_up else "COMMIT")
        self._in_transaction = False

    def rollback(self) -> None:
        self._in_transaction = False
        if self._connection.info.transaction_status != TransactionStatus.IDLE:
            self._prepared.clear()  # psycopg deallocates everything at a rollback
            try:
                self._connection.rollback()
            except psycopg.Error:
                self._connection.close()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        if self._in_transaction:
            yield
            return
        # A reader holds nobody up, so it may take its time; and its filters need real planning.
        self._start(
            """BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
               SET LOCAL idle_in_transaction_session_timeout = 0;
               SET LOCAL enable_sort = on; SET LOCAL plan_cache_mode = auto"""
        )
        try:
            yield
            self.commit()
        finally:
            self.rollback()

    def now(self) -> float:
        return float(self.value(f"SELECT {_NOW}"))

    def new_ids(self, count: int, last_id: int) -> Sequence[int]:
        ids: list[int] = self.value(
            "SELECT array_agg(nextval('job_ids')) FROM generate_series(1, ?::integer)", (count,)
        )
        return ids or []

    def version(self) -> int:
        exists = "SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = 'version'"
        if self.query(exists, (SCHEMA,)):
            return int(self.value(f"SELECT number FROM {SCHEMA}.version"))
        if self._in_transaction:
            if not self.query("SELECT 1 FROM pg_namespace WHERE nspname = ?", (SCHEMA,)):
                self.execute(f"CREATE SCHEMA {SCHEMA}")
            self.execute("CREATE TABLE version AS SELECT 0 AS number")
        return 0

    def set_version(self, version: int) -> None:
        self.execute("UPDATE version SET number = ?", (version,))

    def attend(self, token: str) -> None:
        self._check_room()
        self._token = token

    def _check_room(self) -> None:
        limits = self.query(
            """SELECT 'the server', current_setting('max_connections')::integer - CASE WHEN rolsuper
                       THEN 0 ELSE current_setting('superuser_reserved_connections')::integer END,
                   (SELECT count(*) FROM pg_stat_activity WHERE datid IS NOT NULL)
               FROM pg_roles WHERE rolname = session_user
               UNION ALL SELECT 'the role ' || rolname, rolconnlimit,
                   (SELECT count(*) FROM pg_stat_activity WHERE usename = session_user)
               FROM pg_roles WHERE rolname = session_user AND rolconnlimit >= 0 AND NOT rolsuper
               UNION ALL SELECT 'the database ' || datname, datconnlimit,
                   (SELECT count(*) FROM pg_stat_activity WHERE datid = pg_database.oid)
               FROM pg_database WHERE datname = current_database() AND datconnlimit >= 0
                   AND current_setting('is_superuser') = 'off'"""
        )
        for whose, allowed, in_use in limits:
            if allowed - (in_use - 1) < RUNNER_CONNECTIONS:
                raise Refused(
                    f"a runner needs {RUNNER_CONNECTIONS} connections, but {whose} allows "
                    f"{allowed} and {in_use - 1} of them are in use"
                )

    def attending(self, tokens: Collection[str]) -> Collection[str]:
        held = self.column(
            f"""SELECT objid::bigint FROM pg_locks
                WHERE locktype = 'advisory' AND classid = {_RUNNERS}
                AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
        )
        return [token for token in tokens if _lock_key(token) in held]

    def listen(self) -> Listener:
        connection = self._connect()
        try:
            # The lock shows that the runner lives. This connection is the one to hold it, since
            # it is never in a transaction for the server to time out.
            attends = f"pg_advisory_lock_shared({_RUNNERS}, {_lock_key(self._token or '')})"
            connection.execute(f"LISTEN {CHANNEL}; SELECT {attends}".encode())
            self.execute(f"NOTIFY {CHANNEL}, 'work'")
            if not list(connection.notifies(timeout=5, stop_after=1)):
                raise Refused(
                    "the database did not deliver a notification: a pooler in transaction mode "
                    "drops LISTEN. Point database_url at the server, or pool by session"
                )
        except BaseException as error:
            connection.close()
            if isinstance(error, psycopg.Error):
                raise self._explain(error) from None
            raise
        return _Notifications(connection, self._token)

    def interrupt(self) -> None:
        with suppress(psycopg.Error):
            self._connection.cancel_safe(timeout=2)

    def close(self) -> None:
        self._connection.close()


def _was_dropped(connection: Connection) -> bool:
    """An idle connection has nothing to read, unless the server has said goodbye."""
    poll = select.poll()
    poll.register(connection.fileno(), select.POLLIN)
    return bool(poll.poll(0))


class _Notifications(Listener):
    def __init__(self, connection: Connection, token: str | None) -> None:
        self._connection = connection
        self._token = token
        # A copy, because libpq closes its own as soon as it finds the connection lost.
        self._descriptor = os.dup(connection.fileno())

    def fileno(self) -> int:
        return self._descriptor

    def heard(self) -> Collection[str]:
        try:
            notes = [note.payload.partition(" ") for note in self._connection.notifies(timeout=0)]
        except psycopg.Error:
            raise StoreError("the connection for wake-ups was lost") from None
        return {wake_up for wake_up, _, sender in notes if sender != self._token}

    def close(self) -> None:
        os.close(self._descriptor)
        self._connection.close()
