"""A `Ledger`, as seen by the modules that it calls before a commit, which cannot import it."""

from typing import Literal, Protocol

from tuirunner.store.db.database import Database, Params

# What became of a schedule's turn, where no job shows it: no runner was there in time, another job
# has its `unique` value, it cannot go on and was paused, or nobody knows, as in a backup.
Remark = Literal["missed", "needless", "given_up", "afresh"]


class Transaction(Protocol):
    now: float

    @property
    def db(self) -> Database: ...

    def write(self, sql: str, params: Params = ()) -> None: ...

    def order(self) -> None: ...

    def due(self, at: float) -> None: ...
