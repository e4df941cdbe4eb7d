"""A runner's wake-ups on PostgreSQL, whose connection also shows that the runner lives."""

import os
from binascii import crc32
from collections.abc import Collection

import psycopg

from tuirunner.model.errors import Refused, StoreError
from tuirunner.store.database import Database, Listener, WakeUp
from tuirunner.store.inbox import CHANNEL
from tuirunner.store.postgres_server import Server

_RUNNERS = 0x74756973  # the first half of these advisory locks' keys


def _lock_key(token: str) -> int:
    return crc32(token.encode()) >> 1


def notify_sql(wake_up: WakeUp, sender: str = "") -> str:
    return f"NOTIFY {CHANNEL}, '{wake_up} {sender}'"


def listening(db: Database, tokens: Collection[str]) -> list[str]:
    held = db.column(
        f"""SELECT objid::bigint FROM pg_locks
            WHERE locktype = 'advisory' AND classid = {_RUNNERS}
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
    )
    return [token for token in tokens if _lock_key(token) in held]


class Notifications(Listener):
    def __init__(self, server: Server, db: Database, token: str) -> None:
        self._token = token
        # This connection holds the lock, since it is never in a transaction to be timed out.
        self._connection = server.connect(
            f"LISTEN {CHANNEL}; SELECT pg_advisory_lock_shared({_RUNNERS}, {_lock_key(token)})"
        )
        try:
            with server.explaining():
                db.execute(notify_sql("work"))
                if not list(self._connection.notifies(timeout=5, stop_after=1)):
                    raise Refused(
                        "the database did not deliver a notification: a pooler in transaction mode "
                        "drops LISTEN. Point database_url at the server, or pool by session"
                    )
                # A copy, because libpq closes its own as soon as it finds the connection lost.
                self._descriptor = os.dup(self._connection.fileno())
        except BaseException:
            self._connection.close()
            raise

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
