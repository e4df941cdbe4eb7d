"""What every kind of client has. `Queue` is made of parts so that a quick verb loads only one."""

from typing import Self

from tuirunner.model.ids import Ids
from tuirunner.model.runner import Runner
from tuirunner.model.selection import ALL, Target, as_selection
from tuirunner.model.settings import Settings
from tuirunner.store.db.pool import ConnectionPool
from tuirunner.store.query import runners


class Client:
    """Any number of threads may use it at once, and so may the child of a fork.

    A `target` is a job's id, several ids, or a `Selection`.
    """

    def __init__(self, settings: Settings, *, read_only: bool = False) -> None:
        self.settings = settings
        self._db = ConnectionPool(settings, read_only=read_only)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Later calls raise `Refused`, and so does a wait in another thread."""
        self._db.close()

    def interrupt(self) -> None:
        """Make the queries that are under way, in any thread, raise `Interrupted`."""
        self._db.interrupt()

    def runners(self) -> list[Runner]:
        """The live runners."""
        with self._db.snapshot():
            return runners.with_running(self._db, runners.live(self._db))

    def ids(self, target: Target = ALL) -> Ids:
        """In order. Raises `NoSuchJob` for an id that stands alone; a range may have gaps."""
        from tuirunner.store.query.finder import resolve

        self._admit_inbox()
        return resolve(self._db, as_selection(target))

    def _admit_inbox(self) -> None:
        """Take in the jobs that callers have committed, so that they can be seen with no runner."""
        if not self._db.read_only and self._db.inbox(1):
            from tuirunner.store.jobs import inbox

            inbox.admit_all(self._db)
