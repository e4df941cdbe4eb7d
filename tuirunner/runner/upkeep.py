"""Work on a second connection, so that it never delays a start: retention and copying logs."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

import trio

from tuirunner.model.errors import StoreError
from tuirunner.runner.log_writer import LogWriter
from tuirunner.runner.threads import in_thread
from tuirunner.store import logs, retention, shipping
from tuirunner.store.database import Database
from tuirunner.store.shipping import Shipped

logger = logging.getLogger(__name__)

T = TypeVar("T")

_PRUNE_EVERY = 60.0
_PRUNE_PAUSE = 0.02
_SHIP_EVERY = 0.25
_A_LITTLE = 1 << 16


class Upkeep:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.keeps_trying = True  # to copy logs to a store that is away
        self._turn = trio.Lock()
        self._logs: dict[LogWriter, Shipped] = {}

    async def _call(self, function: Callable[..., T], *args: object) -> T:
        async with self._turn:
            return await in_thread(lambda: function(*args))

    async def prune(self) -> None:
        every = max(0.5, min(_PRUNE_EVERY, self._db.settings.keep / 2))
        while True:
            steps: Iterator[object] = retention.prune(self._db)
            try:
                while await self._call(next, steps, steps) is not steps:  # noqa: ASYNC110
                    await trio.sleep(_PRUNE_PAUSE)
            except (StoreError, OSError) as error:
                logger.warning("could not delete old jobs: %s", error)
            await trio.sleep(every)

    def watch(self, log: LogWriter, job_id: int, attempt: int) -> None:
        self._logs[log] = Shipped(job_id, attempt)

    async def ship(self) -> None:
        """Keep the logs of running jobs current in a shared store."""
        while True:
            with suppress(StoreError):  # the runner's next step reports it
                while any([await self._ship_some(log) for log in list(self._logs)]):
                    pass
            await trio.sleep(_SHIP_EVERY)

    async def _ship_some(self, log: LogWriter) -> bool:
        """Whether it was more than a little behind."""
        if not self._is_behind(log):
            return False
        async with self._turn:
            if (before := self._logs.get(log)) is None:
                return False
            size = log.size
            after = await in_thread(lambda: shipping.ship(self._db, before))
            if after == before and after.size < size:  # someone has deleted the file
                after = after._replace(size=size, cut=log.cut)
            if log in self._logs:
                self._logs[log] = after
        return after.cut != before.cut or after.size - before.size > _A_LITTLE

    def _is_behind(self, log: LogWriter) -> bool:
        return log in self._logs and self._logs[log][2:] != (log.size, log.cut)

    async def finish(self, log: LogWriter) -> None:
        """Copy the rest of an ended attempt's log, and remove the file."""
        while self._is_behind(log):
            try:
                await self._ship_some(log)
            except StoreError:
                if not self.keeps_trying:
                    del self._logs[log]
                    return
                await trio.sleep(_SHIP_EVERY)
        del self._logs[log]
        if log.size:
            await in_thread(lambda: logs.remove_files(log.path))
