"""Reaching a PostgreSQL server, and saying why not without giving away its password."""

import os
import select
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from tuirunner.model.errors import BadInput, Interrupted, Refused, StoreError

Connection = psycopg.Connection[tuple[Any, ...]]

SCHEMA = "tuirunner"
CHANNEL = "tuirunner"
# SQL for the leader's own channel or, with no leader, the one that every runner listens to.
LEADERS_CHANNEL = f"'{CHANNEL}' || coalesce((SELECT '_' || token FROM {SCHEMA}.leader), '')"
# Tells one database from every other: no two running servers started in the same microsecond.
LOCATION = "current_database(), extract(epoch FROM pg_postmaster_start_time())::text"

_RUNNER_CONNECTIONS = 3  # its steps, its wake-ups, and its logs and retention
_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}
_ENCODINGS = ("UTF8", "SQL_ASCII")
_CONNECTION_LIMITS = """
    SELECT 'the server', current_setting('max_connections')::integer - CASE WHEN rolsuper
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


class Server:
    def __init__(self, url: str) -> None:
        # libpq would take part of such a password for a host or a port, and quote it in errors.
        user = url.partition("://")[2].partition("?")[0].rpartition("@")[0]
        if "/" in user or "@" in user:
            raise BadInput("database_url: write / as %2F and @ as %40 in a user name or password")
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:
            # The parser's message quotes the text, which may hold a password.
            raise BadInput("database_url is not a valid PostgreSQL URL") from None
        self._options: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "UTF8"}

    def connect(self) -> Connection:
        with self.explaining():
            connection = psycopg.connect(
                autocommit=True,
                # Other clients show this name if this one gets stuck with the write lock.
                fallback_application_name=f"tuirunner pid {os.getpid()} on {os.uname().nodename}",
                **self._options,
            )
        encoding = connection.info.parameter_status("server_encoding")
        if encoding not in _ENCODINGS:
            connection.close()
            raise StoreError(f"the database's encoding is {encoding}; create it with ENCODING UTF8")
        return connection

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except (psycopg.Error, OSError) as error:
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> StoreError:
        text = " ".join(str(error).strip().split("\n")[0].split())
        if isinstance(error, psycopg.errors.QueryCanceled) and "user request" in text:
            return Interrupted("interrupted")
        if "too many c" in text or "connection slots" in text:
            text += f"; a runner needs {_RUNNER_CONNECTIONS} connections and a command needs 1"
        for secret in (self._options.get("password"), os.environ.get("PGPASSWORD")):
            text = text.replace(secret, "***") if secret else text
        return StoreError(f"cannot use the PostgreSQL store: {text}")


def check_room_for_a_runner(only_connection: Connection) -> None:
    for whose, allowed, in_use in only_connection.execute(_CONNECTION_LIMITS):
        if allowed - (in_use - 1) < _RUNNER_CONNECTIONS:
            raise Refused(
                f"a runner needs {_RUNNER_CONNECTIONS} connections, but {whose} allows "
                f"{allowed} and {in_use - 1} of them are in use"
            )


def is_direct_sql(connection: Connection) -> str:
    """A test that no pooler is in between. A pooler cannot tell a client which server process it
    will get, so the pid that it reports on connecting is made up."""
    return f"pg_backend_pid() = {connection.info.backend_pid:d}"


def keep_their_sessions(one: Connection, other: Connection) -> bool:
    """Whether a pooler gives each of two idle connections a server session of its own.

    In transaction mode it hands out the session that was used last, or each in turn. The first
    gives both the same pid, and the second gives one of them several.
    """
    pids: dict[Connection, set[object]] = {one: set(), other: set()}
    for connection in (one, one, other, other, one, other) * 2:
        pids[connection].update(connection.execute("SELECT pg_backend_pid()", prepare=False))
    return len(pids[one]) == len(pids[other]) == 1 and pids[one] != pids[other]


def is_lost(idle: Connection) -> bool:
    """An idle connection has nothing to read, unless the server has said goodbye."""
    if idle.closed:
        return True
    poll = select.poll()
    poll.register(idle.fileno(), select.POLLIN)
    return bool(poll.poll(0))
