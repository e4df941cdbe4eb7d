"""Work on a second connection, so that it never delays a start: retention, copying logs,
and holding the turn to write while jobs are frozen.
"""

import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress

import trio

from tuirunner.keeper.log_writer import LogWriter
from tuirunner.keeper.threads import in_thread
from tuirunner.model.errors import StoreError
from tuirunner.store.admin import retention
from tuirunner.store.db.database import Database
from tuirunner.store.dispatch import log_shipping
from tuirunner.store.dispatch.log_shipping import Shipped
from tuirunner.store.query import logs

logger = logging.getLogger(__name__)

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

    async def prune(self) -> None:
        every = max(0.5, min(_PRUNE_EVERY, self._db.settings.keep / 2))
        while True:
            if self._db.shared:
                await self._go_through(log_shipping.salvage(self._db), "save dead runners' logs")
            await self._go_through(retention.prune(self._db), "delete old jobs")
            await trio.sleep(every)

    async def _go_through(self, steps: Iterator[None], purpose: str) -> None:
        try:
            while True:
                async with self._turn:
                    if await in_thread(lambda: next(steps, "done")):
                        return
                await trio.sleep(_PRUNE_PAUSE)
        except (StoreError, OSError) as error:
            logger.warning("could not %s: %s", purpose, error)

    @asynccontextmanager
    async def write_turn(self) -> AsyncIterator[None]:
        """No other process is writing to the store during the block."""
        async with self._turn:
            await in_thread(self._db.begin)
            try:
                yield
            finally:
                with trio.CancelScope(shield=True):
                    await in_thread(self._db.rollback)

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
            size, cut = log.size, log.cut
            after = await in_thread(lambda: log_shipping.ship(self._db, before))
            if after == before:  # the file has no more to give, as when someone has deleted it
                after = after._replace(size=size, cut=cut)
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
