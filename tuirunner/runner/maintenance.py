"""Work on a second connection, so that it never delays a start: retention, copying logs, alerts,
and holding the turn to write while jobs are frozen.
"""

import logging
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

import trio

from tuirunner.model.errors import StoreError
from tuirunner.runner.threads import in_thread
from tuirunner.store.admin import retention
from tuirunner.store.db.database import Database
from tuirunner.store.dispatch import log_shipping
from tuirunner.store.dispatch.log_shipping import Shipped, stored_so_far
from tuirunner.store.query import logs

logger = logging.getLogger(__name__)

T = TypeVar("T")

_PRUNE_EVERY = 60.0
_PRUNE_PAUSE = 0.02
_SHIP_EVERY = 0.25
_A_LITTLE = 1 << 16


class _Copy:
    """How far the copying of one attempt's log has got."""

    def __init__(self, path: str, progress: Shipped, resuming: bool) -> None:
        self.path = path
        self.progress = progress
        self.resuming = resuming  # an earlier runner may have copied some of it
        self.copied: tuple[int, int] | None = None  # what `look` gave when it was last caught up

    def look(self) -> tuple[int, int] | None:
        try:
            found = os.stat(self.path)
        except OSError:
            return None
        return found.st_size, found.st_mtime_ns


class Maintenance:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.keeps_trying = True  # to copy logs to a store that is away
        self._turn = trio.Lock()
        self._logs: dict[int, _Copy] = {}  # by job

    async def use(self, work: Callable[[Database], T]) -> T:
        async with self._turn:
            return await in_thread(lambda: work(self._db))

    async def prune(self) -> None:
        every = max(0.5, min(_PRUNE_EVERY, self._db.settings.keep / 2))
        while True:
            if self._db.keeps_logs:
                await self._go_through(log_shipping.salvage(self._db), "save dead runners' logs")
            await self._go_through(retention.prune(self._db), "delete old jobs")
            await trio.sleep(every)

    async def _go_through(self, steps: Iterator[None], purpose: str) -> None:
        try:
            while not await self.use(lambda _: next(steps, "done")):  # noqa: ASYNC110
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

    def watch(self, job_id: int, attempt: int, *, resuming: bool) -> None:
        path = logs.log_path(self._db, job_id, attempt)
        self._logs[job_id] = _Copy(path, Shipped(job_id, attempt), resuming)

    async def ship(self) -> None:
        """Keep the logs of running jobs current in a shared store."""
        while True:
            with suppress(StoreError):  # the runner's next step reports it
                while any([await self._ship_if_behind(log) for log in list(self._logs.values())]):
                    pass
            await trio.sleep(_SHIP_EVERY)

    async def _ship_if_behind(self, log: _Copy) -> bool:
        """Whether it was more than a little behind."""
        if (seen := log.look()) == log.copied:
            return False
        before = log.progress
        if not await self._ship_some(log):
            log.copied = seen
        return log.progress.cut != before.cut or log.progress.size - before.size > _A_LITTLE

    async def _ship_some(self, log: _Copy) -> bool:
        """False if the file had no more to give."""
        async with self._turn:
            if log.resuming:
                attempt = log.progress[:2]
                log.progress = await in_thread(lambda: stored_so_far(self._db, *attempt))
                log.resuming = False
            before = log.progress
            log.progress = await in_thread(lambda: log_shipping.ship(self._db, before))
        return log.progress != before

    async def finish(self, job_id: int, *, has_file: bool) -> None:
        """Copy the rest of an ended attempt's log, and remove the file."""
        log = self._logs.pop(job_id)
        while has_file:
            try:
                if not await self._ship_some(log):
                    await in_thread(lambda: logs.remove_files(log.path))
                    return
            except StoreError:
                if not self.keeps_trying:
                    return
                await trio.sleep(_SHIP_EVERY)
