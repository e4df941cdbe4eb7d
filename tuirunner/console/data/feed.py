"""Deciding when to read something from the queue again."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic

from tuirunner.console.data.activity import SLOW
from tuirunner.console.data.backend import Backend
from tuirunner.model.errors import Interrupted, Refused, StoreError

# Reading and painting take time from a runner in this process. So after a read, a feed rests for
# this many times as long as the read took.
REST_FACTOR = 20
# Some things change although nothing is written: a runner dies, or a countdown runs. So a feed
# also reads without a change, after this many seconds and this many times the length of a read.
QUIET_PERIOD = 4.0
QUIET_REST_FACTOR = 300


class Feed:
    """Keeps one thing on the screen up to date. The slower it is to read, the rarer the reads."""

    def __init__(
        self,
        backend: Backend,
        load: Callable[[], Awaitable[bool | None]],
        *,
        live: Callable[[], bool] = lambda: False,
        ticking: Callable[[], bool] = lambda: False,
    ) -> None:
        """`load` may return False to say that nothing is new, which saves a redraw.

        While `live` is true, the thing changes without a write to the store, as a growing log
        does, and so it is read at every poll. While `ticking` is, it is read as the clocks move.
        """
        self._backend = backend
        self._load = load
        self._live = live
        self._ticking = ticking
        self._task: asyncio.Task[None] | None = None
        self._version: int | None = None
        self._began = self._ended = self._cost = self._last_took = 0.0

    @property
    def busy(self) -> bool:
        return self._task is not None and not self._task.done()

    @property
    def waited(self) -> float:
        """How many seconds the read under way has taken."""
        return monotonic() - self._began if self.busy else 0

    @property
    def slow(self) -> bool:
        return self.waited > SLOW

    def poll(self, *, ticked: bool) -> None:
        """Read again, if something may have changed and the feed has rested long enough.

        A read that is only a precaution waits until the clocks on the screen have `ticked`, so
        that one redraw serves both.
        """
        rested = monotonic() - self._ended
        if self.busy or rested < self._cost * REST_FACTOR:
            return
        quiet_for = max(QUIET_PERIOD, self._cost * QUIET_REST_FACTOR)
        overdue = ticked and (rested > quiet_for or self._ticking())
        if overdue or self._version != self._backend.version or self._live():
            self.reload()

    def reload(self) -> None:
        """Read now, giving up any read under way."""
        self.stop()
        self._began = monotonic()
        self._task = self._backend.spawn(self._run)

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    async def settled(self) -> None:
        """Wait until no read is under way."""
        while self._task and not self._task.done():
            await asyncio.wait([self._task])

    async def _run(self) -> None:
        version = self._backend.version
        try:
            changed = await self._load()
            self._version = version
            if changed is False:
                return
        except (Interrupted, Refused):
            pass  # The job or log has gone. The next poll asks for whatever is in sight then.
        except StoreError as error:
            self._backend.outage = str(error)
        finally:
            self._ended = monotonic()
            # The cost is the lesser of the last two reads, since a single slow one may only have
            # waited for a connection, an import or a busy screen.
            took = self._ended - self._began
            self._cost, self._last_took = min(took, self._last_took), took
        self._backend.on_change()
