"""A runner's wake-ups, on a connection that also shows whether the runner is alive."""

import os
from binascii import crc32
from collections.abc import Collection

import psycopg

from tuirunner.model.errors import Refused, StoreError
from tuirunner.store.db.database import Database, Listener
from tuirunner.store.db.postgres.server import (
    CHANNEL,
    LEADERS_CHANNEL,
    Connection,
    Server,
    is_direct_sql,
    keep_their_sessions,
)

_RUNNERS = 0x74756973  # the first half of these advisory locks' keys
_NEEDS_A_SESSION = (
    "a runner needs a database session of its own, which a pooler in transaction mode does not "
    "give ({}). Point its database_url at the server, or pool by session"
)


def _lock_key(token: str) -> int:
    return crc32(token.encode()) >> 1


def channel_of(token: str) -> str:
    return f"{CHANNEL}_{token}"


def notify_sql(wake_up: str, sender: str = "") -> str:
    """Orders are for every runner. New work is only for the leader, so idle runners sleep on."""
    channel = f"'{CHANNEL}'" if wake_up == "orders" else LEADERS_CHANNEL
    return f"pg_notify({channel}, '{wake_up} {sender}')"


def listening(db: Database, tokens: Collection[str]) -> list[str]:
    held = db.column(
        f"""SELECT objid::bigint FROM pg_locks
            WHERE locktype = 'advisory' AND classid = {_RUNNERS}
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
    )
    return [token for token in tokens if _lock_key(token) in held]


class Notifications(Listener):
    def __init__(self, server: Server, sender: Connection, token: str) -> None:
        self._token = token
        self._connection = server.connect()
        try:
            with server.explaining():
                self._listen(sender)
                # This connection holds the lock, as it is never in a transaction to be timed out.
                self._connection.execute(
                    f"SELECT pg_advisory_lock_shared({_RUNNERS}, {_lock_key(token)})".encode()
                )
                # A copy, because libpq closes its own as soon as it finds the connection lost.
                self._descriptor = os.dup(self._connection.fileno())
        except BaseException:
            self._connection.close()
            raise

    def _listen(self, sender: Connection) -> None:
        """Behind a pooler that shares sessions, it refuses and leaves no LISTEN for other
        clients."""
        connection = self._connection
        [(is_direct,)] = connection.execute(f"SELECT {is_direct_sql(connection)}".encode())
        if not (is_direct or keep_their_sessions(connection, sender)):
            raise Refused(_NEEDS_A_SESSION.format("its connections share sessions"))
        own = channel_of(self._token)
        connection.execute(f'LISTEN {CHANNEL}; LISTEN "{own}"'.encode())
        sender.execute("SELECT pg_notify(%s, 'reply')", (own,), prepare=False)
        if not list(connection.notifies(timeout=5, stop_after=1)):
            connection.execute("UNLISTEN *")
            raise Refused(_NEEDS_A_SESSION.format("a notification was not delivered"))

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
