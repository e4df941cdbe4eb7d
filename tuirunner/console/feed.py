"""When to read something from the queue again."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import TYPE_CHECKING

from tuirunner.model.errors import Interrupted, Refused, StoreError

if TYPE_CHECKING:
    from tuirunner.console.app import Console

# Reading and painting take time from a runner in this process, so after a read a feed rests for
# this many times as long as the read took.
REST = 20
# Some things change with no write (a runner dies, a countdown runs), so a quiet feed reads too.
QUIET_PERIOD = 4.0
QUIET_REST = 300
SLOW = 0.3


class Feed:
    """Keeps one thing on the screen up to date, as often as its cost allows."""

    def __init__(
        self,
        app: "Console",
        load: Callable[[], Awaitable[bool | None]],
        *,
        live: Callable[[], bool] = lambda: False,
    ) -> None:
        """While `live` holds, the thing changes by itself and is read at every beat.

        `load` may return False to say that nothing is new, which saves drawing.
        """
        self._app = app
        self._load = load
        self._live = live
        self._task: asyncio.Task[None] | None = None
        self._version: int | None = None
        self._began = self._ended = self._cost = self._last_took = 0.0

    @property
    def busy(self) -> bool:
        return self._task is not None and not self._task.done()

    @property
    def waited(self) -> float:
        """For the read under way."""
        return monotonic() - self._began if self.busy else 0

    @property
    def slow(self) -> bool:
        return self.waited > SLOW

    def beat(self, *, ticked: bool) -> None:
        """Read again, if there is a reason to and the last read has been paid for.

        A read with no sign of news waits until the clocks have `ticked`, to share their drawing.
        """
        rested = monotonic() - self._ended
        if self.busy or rested < self._cost * REST:
            return
        overdue = ticked and rested > max(QUIET_PERIOD, self._cost * QUIET_REST)
        if overdue or self._version != self._app.monitor.version or self._live():
            self.reload()

    def reload(self) -> None:
        """Read now, giving up any read under way."""
        self.stop()
        self._began = monotonic()
        self._task = self._app.spawn(self._run)

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    async def fresh(self) -> None:
        self.reload()
        await self.settled()

    async def settled(self) -> None:
        while self._task and not self._task.done():
            await asyncio.wait([self._task])

    async def _run(self) -> None:
        version = self._app.monitor.version
        try:
            news = await self._load()
            self._version = version
            if news is False:
                return
        except (Interrupted, Refused):
            pass  # what was asked for has gone, and the next beat asks afresh
        except StoreError as error:
            self._app.monitor.trouble = str(error)
        finally:
            self._ended = monotonic()
            # One slow read may only have waited for a connection, an import or a busy screen.
            took = self._ended - self._began
            self._cost, self._last_took = min(took, self._last_took), took
        self._app.repaint()
