"""Statements gathered into one message to PostgreSQL, which costs one round trip.

It is neither a pipeline nor a COPY, since in the middle of those the server would never time out a
writer that had frozen with the lock.
"""

from functools import lru_cache
from itertools import count

from psycopg.adapt import Transformer

from tuirunner.store.db.database import Params
from tuirunner.store.db.postgres.server import Connection

_MOST_PREPARED = 256
_TYPES = {int: b"bigint", float: b"float8", bytes: b"bytea"}  # the server infers any other


@lru_cache(maxsize=256)
def numbered(sql: str) -> bytes:
    first, *rest = sql.split("?")
    return (first + "".join(f"${n}{part}" for n, part in zip(count(1), rest))).encode()


def can_prepare(sql: str) -> bool:
    return sql.lstrip().startswith(("SELECT", "INSERT", "UPDATE", "DELETE", "WITH"))


class Batch:
    def __init__(self, connection: Connection, *, prepares: bool) -> None:
        self.size = 0
        # A prepared statement outlives its transaction, so a session that is shared gets none.
        self.prepares = prepares
        self._quote = Transformer(connection).as_literal
        self._statements: list[bytes] = []
        self._prepared: dict[tuple[object, ...], bytes] = {}  # the longest unused first
        self._numbers = count()

    def add(self, sql: str, params: Params) -> None:
        if not self.prepares:
            self._statements.append(statement := self._with_values(sql, params))
            self.size += len(statement)
            return
        key = (sql, *map(type, params))
        self._prepared[key] = name = self._prepared.pop(key, None) or self._prepare(sql, params)
        values = b"(%b)" % b",".join(map(self._literal, params)) if params else b""
        self._statements.append(b"EXECUTE %b%b" % (name, values))
        self.size += len(values)

    def _literal(self, value: object) -> bytes:
        # Most values are whole numbers, which need no quoting, and quoting is slow.
        return b"%d" % value if type(value) is int else self._quote(value)

    def _with_values(self, sql: str, params: Params) -> bytes:
        first, *rest = sql.encode().split(b"?")
        parts = [first]
        for value, following in zip(params, rest, strict=True):
            literal, kind = self._literal(value), _TYPES.get(type(value))
            parts += [b"CAST(%b AS %b)" % (literal, kind) if kind else literal, following]
        return b"".join(parts) + b"\n"

    def _prepare(self, sql: str, params: Params) -> bytes:
        if len(self._prepared) >= _MOST_PREPARED:
            self._statements.append(b"DEALLOCATE " + self._prepared.pop(next(iter(self._prepared))))
        name = b"batched_%d" % next(self._numbers)
        types = b",".join(_TYPES.get(type(value), b"unknown") for value in params)
        signature = b"%b(%b)" % (name, types) if params else name
        self._statements.append(b"PREPARE %b AS %b\n" % (signature, numbered(sql)))
        return name

    def take(self, *last: str) -> bytes:
        """The message, which ends with these statements."""
        message = b";".join([*self._statements, *map(str.encode, last)])
        self._statements, self.size = [], 0
        return message

    def forget(self) -> None:
        """Start afresh, because the server may no longer have the statements that were prepared."""
        self.take()
        self._prepared.clear()
