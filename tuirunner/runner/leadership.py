"""Leading a cluster, in a task and on a connection of their own."""

import logging
from collections.abc import Collection

import trio

from tuirunner.model.errors import StoreError
from tuirunner.runner.threads import in_thread
from tuirunner.store.db.connect import open_database
from tuirunner.store.dispatch.follower import Follower
from tuirunner.store.dispatch.leader import Leader

logger = logging.getLogger(__name__)

_TRY_AGAIN = 0.25


class Leadership:
    def __init__(self, follower: Follower) -> None:
        self.is_leading = False
        self.has_failed = False  # so the runner must take the lock for itself meanwhile
        self._follower = follower
        self._woken = trio.Event()
        self._heard: set[str] = set()

    def begin(self) -> None:
        """Its runner has been elected."""
        if not self.is_leading:
            self.is_leading = True
            self._woken.set()

    def wake(self, heard: Collection[str]) -> None:
        if self.is_leading:
            self._heard.update(heard)
            self._woken.set()

    async def serve(self) -> None:
        while True:
            await self._woken.wait()
            try:
                await self._lead()
            except StoreError as error:
                if not self.has_failed:
                    logger.warning("could not lead the cluster: %s", error)
                self.has_failed = True
                await trio.sleep(_TRY_AGAIN)
                self._woken.set()
            else:
                self.is_leading, self._woken = False, trio.Event()

    async def _lead(self) -> None:
        follower = self._follower
        db = await in_thread(lambda: open_database(follower.db.settings))
        try:
            leader = Leader(db, follower.token)
            while (pause := await self._step(leader)) is not None:
                with trio.move_on_after(max(0, pause)):
                    await self._woken.wait()
        finally:
            db.close()

    async def _step(self, leader: Leader) -> float | None:
        heard, self._heard, self._woken = self._heard, set(), trio.Event()
        pause = await in_thread(lambda: leader.step(heard))
        self.has_failed = False
        return pause
