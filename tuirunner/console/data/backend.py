"""The console's connections to the queue. Calls run in threads, so the screen never waits."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any, TypeVar

from tuirunner.client.queue import Queue
from tuirunner.model.settings import Settings

T = TypeVar("T")

# Most queries end by themselves within this many seconds, and are not worth interrupting.
PATIENCE = 0.05


class Connection:
    """A thread with its own `Queue`. Calls run in order, and cancelling one interrupts it."""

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
        # It is repeated, because an interrupt that falls between two queries is lost.
        while not wait([future], PATIENCE).done:
            with self._between_calls:
                if self._queue and not future.done():
                    self._queue.interrupt()

    def _disconnect(self) -> None:
        if self._queue:
            self._queue.close()


class Backend:
    """The connections, the tasks that use them, and what is known of the store itself."""

    def __init__(
        self,
        settings: Settings,
        *,
        read_only: bool,
        on_change: Callable[[], None],
        on_crash: Callable[[Exception], None],
    ) -> None:
        """`on_change` is called whenever something that the screen shows may have changed."""
        self.read_only = read_only
        self.is_cluster = settings.database_url is not None
        self.on_change = on_change
        self._on_crash = on_crash
        self._tasks: set[asyncio.Task[None]] = set()
        self.version = -1  # the store's count of changes, at the last poll
        self.outage: str | None = None  # why the store cannot be read
        # Each kind of call has its own connection, so that a slow one holds up no other kind.
        # A connection starts its thread when it is first used.
        self._all = [Connection(settings, read_only=read_only) for _ in range(6)]
        self.status, self.lists, self.counts, self.logs, self.writes, self.bulk = self._all

    def spawn(self, work: Callable[[], Awaitable[object]]) -> asyncio.Task[None]:
        """Run something in the background until it ends or the console does."""

        async def guarded() -> None:
            try:
                await work()
            except Exception as error:  # noqa: BLE001 - a crash of the console, to be reported
                self._on_crash(error)

        task = asyncio.create_task(guarded())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for connection in self._all:
            connection.close()
