"""Making a change to the queue, and showing how it goes."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING, TypeVar

from tuirunner.client.queue import Queue
from tuirunner.console.actions import Unavailable
from tuirunner.console.feed import SLOW
from tuirunner.model.errors import Interrupted, TuirunnerError

if TYPE_CHECKING:
    from tuirunner.console.app import Console

T = TypeVar("T")
Progress = Callable[[int, int], None]


class Errand:
    """Work that may take long. The footer shows how far it has come, and Esc stops it."""

    def __init__(self, doing: str) -> None:
        self.doing = doing
        self.began = monotonic()
        self.done = self.total = 0
        self.stopped = False

    def progress(self, done: int, total: int) -> None:
        self.done, self.total = done, total
        if self.stopped:
            raise Interrupted("stopped")


class Changes:
    def __init__(self, app: "Console") -> None:
        self._app = app
        self.errand: Errand | None = None
        self._task: asyncio.Task[None] | None = None

    async def make(self, change: Callable[[Queue], T]) -> T:
        """A small change. The screen shows it by the time this returns."""
        result = await self._app.links.writes.call(change)
        await self._app.reload()
        return result

    async def start(
        self, doing: str, work: Callable[[Queue, Progress], str], patience: float = SLOW
    ) -> None:
        """A change of any size, which says what it did. If it is slow it goes on by itself, and
        an error is then shown, not raised.
        """
        self.check_idle()
        errand = self.errand = Errand(doing)
        waited_for = True
        failure: TuirunnerError | None = None

        async def carry_out() -> None:
            nonlocal failure
            app = self._app
            try:
                said = await app.links.bulk.call(lambda queue: work(queue, errand.progress))
                app.say(said, lasting=not waited_for)
            except TuirunnerError as error:
                if errand.stopped:
                    of = f" of {errand.total:,}" if errand.total else ""
                    app.say(f"Stopped {doing.lower()} after {errand.done:,}{of}", "blocked")
                elif waited_for:
                    failure = error
                    return
                else:
                    app.announce(f"{doing} failed", str(error), "error")
                    app.say(f"{doing} failed: {error}", "failed", lasting=True)
            finally:
                self.errand = None
            await app.reload()

        self._task = self._app.spawn(carry_out)
        with self._app.keyboard.uninterrupted():
            await asyncio.wait([self._task], timeout=patience)
        waited_for = False
        if failure:
            raise failure

    def check_idle(self) -> None:
        if self.errand:
            raise Unavailable(f"Still {self.errand.doing.lower()}; Esc stops that")

    async def finished(self) -> None:
        if self._task:
            await asyncio.wait([self._task])

    def stop(self) -> bool:
        """Whether there was anything to stop."""
        errand = self.errand
        if not (errand and self._task):
            return False
        errand.stopped = True
        # Once under way it stops between two steps, and so can say exactly how far it came.
        if not errand.done:
            self._task.cancel()
            self._app.say(f"Stopped {errand.doing.lower()}", "blocked")
        return True
