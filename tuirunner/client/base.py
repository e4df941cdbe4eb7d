"""What every kind of client has. `Queue` is made of parts so that a quick verb loads only one."""

from typing import Self

from tuirunner.keeper.directory import Directory
from tuirunner.model.errors import NoSuchJob
from tuirunner.model.groups import MARK
from tuirunner.model.ids import Ids
from tuirunner.model.runner import Runner
from tuirunner.model.selection import ALL, Target, as_selection
from tuirunner.model.settings import Settings
from tuirunner.store.db.database import Database
from tuirunner.store.db.pool import ConnectionPool
from tuirunner.store.query import rows, runners


def look_after_orphans(db: Database) -> None:
    """A live runner keeps its directory locked, so while there is one this costs no query."""
    for directory in () if db.read_only else Directory.all_in(db.settings.home):
        if directory.try_lock():
            try:
                from tuirunner.client.orphans import look_after

                look_after(db, directory)
            finally:
                directory.unlock()


class Client:
    """Any number of threads may use it at once, and so may the child of a fork.

    A `target` is a job's id, several ids, `@GROUP` or a `Selection`.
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

    @property
    def read_only(self) -> bool:
        """Whether it was opened so, or its database role may only read."""
        return self._db.read_only

    def interrupt(self) -> None:
        """Make the queries that are under way, in any thread, raise `Interrupted`."""
        self._db.interrupt()

    def runners(self) -> list[Runner]:
        """The live runners."""
        with self._db.snapshot():
            return runners.with_running(self._db, runners.live(self._db))

    def migrated_to(self) -> str | None:
        """The name of the database to which `migrate` has copied this store."""
        return None if self._db.shared else rows.migrated_to(self._db)

    def ids(self, target: Target = ALL) -> Ids:
        """In order. Raises `NoSuchJob` for an id that stands alone; a range may have gaps."""
        from tuirunner.store.query.finder import resolve

        self._catch_up()
        return resolve(self._db, as_selection(target))

    def as_parents(self, target: Target) -> list[int | str]:
        """What to give `needs` or `after` for these jobs: `@GROUP` if they are one, else ids."""
        from tuirunner.store.query.references import expand, incomplete_group

        self._catch_up()
        with self._db.snapshot():
            filters, group = expand(self._db, as_selection(target))
        if group and filters == ALL:
            return [MARK + group.name]
        if not (ids := self.ids(target)):  # with no parent, a job would start at once
            raise NoSuchJob("none of the jobs to wait for is stored any more")
        # The ids of a submission that stopped part way must not be taken for all of it.
        incomplete = as_selection(target).last and incomplete_group(self._db, ids)
        return [*ids, MARK + incomplete] if incomplete else [*ids]

    def has_runner_to_succeed(self, name: str | None = None) -> bool:
        """Whether this home's runner, or the one of this name, has gone and left jobs running."""
        self._catch_up()
        here = {
            directory.token
            for directory in Directory.all_in(self.settings.home)
            if directory.serves(self.settings.store_key(), self._db.identity)
        }
        if any(each.name == name if name else each.is_here for each in runners.live(self._db)):
            return False
        tokens = runners.tokens(self._db)
        gone = (each for each in tokens if name in (None, each) and tokens[each] in here)
        return any(runners.jobs_of(self._db, each) for each in gone)

    def _catch_up(self) -> None:
        """Do for the store what a runner would have done by now, if none is there to."""
        self._admit_inbox()
        look_after_orphans(self._db)

    def _admit_inbox(self) -> None:
        """Take in the jobs that callers have committed, so that they can be seen with no runner."""
        if not self._db.read_only and self._db.inbox(1):
            from tuirunner.store.jobs import inbox

            inbox.admit_all(self._db)
