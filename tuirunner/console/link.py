"""The way from the screen to the queue, which never makes the screen wait."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any, TypeVar

from tuirunner.client.queue import Queue
from tuirunner.model.settings import Settings

T = TypeVar("T")

# Most queries end by themselves within this, and are not worth interrupting.
PATIENCE = 0.05


class Link:
    """A thread with its own connection. Calls run in order; one that is cancelled is stopped."""

    def __init__(self, settings: Settings, *, read_only: bool) -> None:
        self._connect = partial(Queue, settings, read_only=read_only)
        self._queue: Queue | None = None
        self._thread = ThreadPoolExecutor(1, "console")
        self._calls: set[Future[Any]] = set()
        self._between_calls = threading.Lock()

    async def call(self, use: Callable[[Queue], T]) -> T:
        future = self._thread.submit(self._run, use)
        self._calls.add(future)
        future.add_done_callback(self._calls.discard)
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            self._abandon(future)
            raise

    def clean_up(self, work: Callable[[], object]) -> None:
        """Do this after the calls made so far. Neither Esc nor the console's end can stop it."""
        self._thread.submit(work)

    def close(self) -> None:
        for future in list(self._calls):
            self._abandon(future)
        self._thread.submit(self._disconnect)
        self._thread.shutdown()

    def _run(self, use: Callable[[Queue], T]) -> T:
        with self._between_calls:
            self._queue = self._queue or self._connect()
        return use(self._queue)

    def _abandon(self, future: Future[Any]) -> None:
        if not future.cancel() and not future.done():
            threading.Thread(target=self._interrupt, args=(future,), daemon=True).start()

    def _interrupt(self, future: Future[Any]) -> None:
        # Again and again, because an interrupt that falls between two queries is lost.
        while not wait([future], PATIENCE).done:
            with self._between_calls:
                if self._queue and not future.done():
                    self._queue.interrupt()

    def _disconnect(self) -> None:
        if self._queue:
            self._queue.close()


class Links:
    """One link for each kind of call, so that a slow one holds up no other kind.

    Each starts its thread and connects when it is first used.
    """

    def __init__(self, settings: Settings, *, read_only: bool) -> None:
        self._all = [Link(settings, read_only=read_only) for _ in range(6)]
        self.status, self.lists, self.counts, self.logs, self.writes, self.bulk = self._all

    def close(self) -> None:
        for link in self._all:
            link.close()
