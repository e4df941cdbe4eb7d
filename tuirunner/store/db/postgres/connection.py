"""PostgreSQL: an advisory lock for the writers, NOTIFY for wake-ups and the server's clock.

Behind a pooler, each transaction may get a different server session, which another program gets
next. There, nothing is set or prepared for longer than one transaction.
"""

import json
import os
import re
import time
from binascii import crc32
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, ClassVar, Literal

import psycopg
from psycopg.pq import TransactionStatus

from tuirunner.model.settings import Settings
from tuirunner.model.spec import JobSpec
from tuirunner.store.db.database import (
    LOCK_TIMEOUT,
    Database,
    Dialect,
    Holder,
    Listener,
    Params,
    Statement,
    StuckWriter,
    WakeUp,
    insert_sql,
)
from tuirunner.store.db.job_control import stops_deferred
from tuirunner.store.db.postgres import inbox
from tuirunner.store.db.postgres.batch import Batch, can_prepare, numbered
from tuirunner.store.db.postgres.listener import Notifications, channel_of, listening, notify_sql
from tuirunner.store.db.postgres.server import (
    LOCATION,
    SCHEMA,
    Server,
    check_room_for_a_runner,
    is_direct_sql,
    is_lost,
)

_WRITERS = 0x74756972  # the first half of the advisory lock's key
_NOW = "extract(epoch FROM clock_timestamp())::float8"
_WRITE_LOCK_HOLDER = f"""
    SELECT pid, application_name, virtualtransaction FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND classid = {_WRITERS} AND granted
    AND datname = current_database()"""
_MAY_WRITE = f"""coalesce((
    SELECT has_table_privilege(pg_class.oid, 'UPDATE') FROM pg_class
    JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE nspname = '{SCHEMA}' AND relname = 'state'), true)"""
_MANY = 12  # rows; fewer are inserted quicker one by one
_LARGEST_BATCH = 1 << 18
_PREPARE_AFTER = 5  # uses of a query outside a batch


def _configure(lease: float, *, local: bool, when: str = "true") -> str:
    """SQL that applies our settings if the test `when` holds: to the transaction if `local`, and
    otherwise to the session. Its row says whether it did, and gives the database's `LOCATION`."""
    # A frozen writer must lose the lock well before the other runners lose their leases. The
    # planner's settings make every query use the index that it was written for, whatever the
    # tables' statistics say.
    frozen_writer = min(4.0, max(1.0, lease / 4))
    return f"""
        SELECT count(set_config(name, value, {local})) > 0, {LOCATION} FROM (VALUES
            ('search_path', '{SCHEMA}'), ('default_transaction_isolation', 'read committed'),
            ('lock_timeout', '{LOCK_TIMEOUT:.0f}s'), ('statement_timeout', '10min'),
            ('idle_in_transaction_session_timeout', '{frozen_writer * 1000:.0f}'),
            ('jit', 'off'), ('enable_seqscan', 'off'), ('enable_bitmapscan', 'off'),
            ('enable_sort', 'off'), ('plan_cache_mode', 'force_generic_plan'),
            ('client_min_messages', 'warning'),
            ('synchronous_commit',
                CASE current_setting('synchronous_commit') WHEN 'off' THEN 'on' END)
        ) AS ours (name, value) WHERE value IS NOT NULL AND {when}"""


class _Dialect(Dialect):
    name = "postgres"
    types: ClassVar = {
        "id": "BIGINT PRIMARY KEY",
        "clustered": "",
        "text": 'TEXT COLLATE "C"',
        "bytes": "BYTEA",
    }
    skip_locked = "FOR UPDATE SKIP LOCKED"
    position = "strpos"
    character = "chr"
    merges_unions = False

    def like(self, expression: str, pattern: str) -> str:
        if pattern.lower() == pattern.upper():  # it has no letters, and `lower` is slow
            return f"{expression} LIKE ? ESCAPE '!'"
        return f"lower({expression}) LIKE lower(?) ESCAPE '!'"

    def has_other_than(self, expression: str, characters: str) -> str:
        return f"{expression} ~ '[^{characters}]'"

    def has_between(self, expression: str, *choices: tuple[str, str, str]) -> str:
        escaped = (map(re.escape, choice) for choice in choices)
        patterns = (f"[{before}]{text}{after and f'[{after}]'}" for before, text, after in escaped)
        return f"{expression} ~ '{'|'.join(patterns)}'"


class Postgres(Database):
    """To save round trips, a writer's statements that give no rows are sent along with its next
    query or its commit. That is also where their errors are raised."""

    dialect = _Dialect()
    shared = True
    keeps_logs = True

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.read_only = False
        self._server = Server(settings.database_url or "")
        self.lease = settings.lease
        which = crc32(os.fsencode(settings.database_url or "")) & 0xFFFF
        self.spool_prefix = f"{settings.home}/spool/{which:x}."
        self._token = ""
        self._distance = LOCK_TIMEOUT
        self._stops_deferred = ExitStack()
        self._first_listener: Listener | None = None
        self._transaction: Literal["read", "write"] | None = None
        self._connect()

    def _connect(self) -> None:
        self._connection = self._server.connect()
        self._cursor = psycopg.RawCursor(self._connection)
        try:
            self._set_up_session(when=is_direct_sql(self._connection))
        except BaseException:
            self._connection.close()
            raise

    def _set_up_session(self, when: str = "true") -> None:
        """Configure the session if the SQL test `when` shows that no other client shares it.
        Otherwise, each transaction is configured as it begins."""
        lease = self.settings.lease
        with self._server.explaining():
            configure = _configure(lease, local=False, when=when)
            self._cursor.execute(f"SELECT {_MAY_WRITE}, * FROM ({configure}) AS done".encode())
        [(self.may_write, is_ours, *self._location)] = self._cursor.fetchall()
        self._set_up_transaction = "" if is_ours else f"{_configure(lease, local=True)};"
        self._connection.prepare_threshold = _PREPARE_AFTER if is_ours else None
        self._batch = Batch(self._connection, prepares=is_ours)

    def _reconnect_if_lost(self) -> None:
        if not self._transaction and is_lost(self._connection):
            self._connection.close()
            self._connect()

    def _send(self, *last: str, to_the_last: bool = True) -> None:
        """Send the batch and then these statements, leaving the cursor at the last one's rows."""
        if not (message := self._batch.take(*last)):
            return
        if not self._transaction:  # the statements of one message are one transaction
            message = self._set_up_transaction.encode() + message
        try:
            self._cursor.execute(message, prepare=False)
        except BaseException:
            if self._connection.info.transaction_status == TransactionStatus.IDLE:
                # No rollback will follow, so only a new session makes sure of what is prepared.
                self._connection.close()
            raise
        while to_the_last and self._cursor.nextset():
            pass

    def _run(self, sql: str, params: Params) -> psycopg.RawCursor[tuple[Any, ...]]:
        self._reconnect_if_lost()
        with self._server.explaining():
            needs_set_up = self._set_up_transaction and not self._transaction
            if needs_set_up or (self._transaction == "write" and can_prepare(sql)):
                self._batch.add(sql, params)
                self._send()
                return self._cursor
            self._send()
            if sql.lstrip().startswith(("DROP", "ALTER")):  # psycopg then deallocates everything
                self._batch.forget()
            began = time.monotonic()
            self._cursor.execute(numbered(sql), params)
            self._distance = min(self._distance, time.monotonic() - began)
            return self._cursor

    def query(self, sql: str, params: Params = ()) -> list[Any]:
        return self._run(sql, params).fetchall()

    def stream(self, sql: str, params: Params = ()) -> Iterator[Any]:
        with self.snapshot():
            self.execute(f"DECLARE streamed NO SCROLL CURSOR FOR {sql}", params)
            while rows := self.query("FETCH 20000 FROM streamed"):
                yield from rows
            self.execute("CLOSE streamed")

    def execute(self, sql: str, params: Params = ()) -> None:
        if self._transaction == "write" and can_prepare(sql):
            self.execute_many(sql, [params])
        else:
            self._run(sql, params)

    def execute_many(self, sql: str, rows: Iterable[Params]) -> None:
        self._reconnect_if_lost()
        with self._server.explaining():
            for row in rows:
                self._batch.add(sql, row)
            if self._transaction != "write" or self._batch.size > _LARGEST_BATCH:
                self._send()

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Params]) -> None:
        if len(rows) < _MANY:
            self.execute_many(insert_sql(table, columns), rows)
            return
        names = ", ".join(columns)
        records = [dict(zip(columns, row, strict=True)) for row in rows]
        self._run(
            f"""INSERT INTO {table} ({names})
                SELECT {names} FROM json_populate_recordset(NULL::{SCHEMA}.{table}, ?)""",
            (json.dumps(records, ensure_ascii=False, default=lambda data: f"\\x{data.hex()}"),),
        )

    def _start(self, kind: Literal["read", "write"], mode: str, statements: str) -> None:
        self._reconnect_if_lost()
        self._transaction = kind
        try:
            with self._server.explaining():
                self._send(f"BEGIN ISOLATION LEVEL {mode}; {self._set_up_transaction} {statements}")
        except BaseException:
            self.rollback()
            raise

    def begin(self) -> float:
        take_lock = f"SELECT pg_advisory_xact_lock({_WRITERS}, 0); SELECT {_NOW}"
        # The server grants the lock even to a process that was stopped while it waited, so stops
        # are put off from before it is asked for.
        self._stops_deferred.enter_context(stops_deferred())
        try:
            self._start("write", "READ COMMITTED", take_lock)
        except BaseException as error:
            self._stops_deferred.close()
            timed_out = isinstance(error.__context__, psycopg.errors.LockNotAvailable)
            if timed_out and (writer := self.stuck_writer(0)):
                raise writer.error("the store") from None
            raise
        return float(self._cursor.fetchall()[0][0])

    def stuck_writer(self, patience: float) -> StuckWriter | None:
        deadline, first = time.monotonic() + patience, self.query(_WRITE_LOCK_HOLDER)
        while first and self.query(_WRITE_LOCK_HOLDER) == first:
            if time.monotonic() >= deadline:
                [(backend, client, _)] = first
                return StuckWriter(
                    f"{client or 'a client'} (server process {backend})",
                    f"Continue it if it is stopped, or end it with pg_terminate_backend({backend})",
                )
            time.sleep(0.02)
        return None

    def commit(self, wake_up: WakeUp | None = None) -> None:
        with self._server.explaining():
            self._send(
                f"SELECT {notify_sql(wake_up, self._token)}; COMMIT" if wake_up else "COMMIT"
            )
        self._transaction = None
        self._stops_deferred.close()

    def rollback(self) -> None:
        self._transaction = None
        with self._stops_deferred:
            if self._connection.info.transaction_status == TransactionStatus.IDLE:
                return
            self._batch.forget()
            try:
                self._connection.rollback()
                if self._batch.prepares:
                    self._connection.execute("DEALLOCATE ALL")
            except psycopg.Error:
                self._connection.close()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        if self._transaction:
            yield
            return
        # A reader holds nobody up, so it needs no time limit. Its filters vary, so its queries are
        # planned for their values.
        self._start(
            "read",
            "REPEATABLE READ READ ONLY",
            """SET LOCAL idle_in_transaction_session_timeout = 0;
               SET LOCAL enable_sort = on; SET LOCAL plan_cache_mode = auto""",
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

    def skip_ids(self, last_id: int) -> None:
        self.execute("SELECT setval('job_ids', ?::bigint + 1, false)", (last_id,))

    def allow_long_transaction(self) -> None:
        self.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        self.execute("SET LOCAL statement_timeout = 0")

    def add_to_inbox(self, connection: object, spec: JobSpec, encoded: str, holder: Holder) -> int:
        self.check_writable()
        with inbox.callers_cursor(connection) as cursor:
            inbox.check_same_database(cursor, self, tuple(self._location))
            return holder() or inbox.insert(cursor, spec, encoded)

    def exchange(self, message: Sequence[Statement]) -> list[list[Any]]:
        self._reconnect_if_lost()
        for statement in message:
            self._batch.add(*statement)
        with self._server.explaining():
            self._send(to_the_last=False)
            found, cursor = [], self._cursor
            while True:
                if cursor.pgresult and cursor.pgresult.nfields:
                    found.append(cursor.fetchall())
                if not cursor.nextset():
                    return found[bool(self._set_up_transaction) :]

    def now_sql(self) -> str:
        return _NOW

    def wake_leader_sql(self, word: str = "work") -> str:
        return notify_sql(word)

    def distance(self) -> float:
        return self._distance

    def call(self, token: str) -> Statement:
        return "SELECT pg_notify(?, 'reply')", (channel_of(token),)

    def inbox(self, limit: int) -> list[tuple[int, str]]:
        return self.query("SELECT id, spec FROM inbox ORDER BY id LIMIT ?", (limit,))

    def version(self) -> int:
        exists = "SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = 'version'"
        if self.query(exists, (SCHEMA,)):
            return int(self.value(f"SELECT number FROM {SCHEMA}.version"))
        if self._transaction:
            if not self.query("SELECT 1 FROM pg_namespace WHERE nspname = ?", (SCHEMA,)):
                self.execute(f"CREATE SCHEMA {SCHEMA}")
            self.execute("CREATE TABLE version AS SELECT 0 AS number")
        return 0

    def set_version(self, version: int) -> None:
        self.execute("UPDATE version SET number = ?", (version,))

    def attend(self, token: str) -> None:
        with self._server.explaining():
            check_room_for_a_runner(self._connection)
        self._token = token
        # Listening starts now, so that the runner looks alive from the moment that it registers.
        self._first_listener = self.listen()

    def attending(self, tokens: Collection[str]) -> Collection[str]:
        return listening(self, tokens)

    def listen(self) -> Listener:
        first, self._first_listener = self._first_listener, None
        if first:
            return first
        self._reconnect_if_lost()
        listener = Notifications(self._server, self._connection, self._token)
        if self._set_up_transaction:  # the pooler has just been seen to pool by session
            try:
                self._set_up_session()
            except BaseException:
                listener.close()
                raise
        return listener

    def interrupt(self) -> None:
        with suppress(psycopg.Error):
            self._connection.cancel_safe(timeout=2)

    def close(self) -> None:
        if self._first_listener:
            self.listen().close()
        self._connection.close()
