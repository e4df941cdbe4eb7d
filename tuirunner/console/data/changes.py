"""Making a change to the queue, and reporting how it goes."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from tuirunner.client.queue import Queue
from tuirunner.console.actions import Unavailable
from tuirunner.console.data.activity import SLOW, Activity, Progress
from tuirunner.console.data.backend import Backend
from tuirunner.model.errors import TuirunnerError

T = TypeVar("T")


class Changes:
    def __init__(
        self,
        backend: Backend,
        activity: Activity,
        reload: Callable[[], Awaitable[None]],
        on_late_failure: Callable[[str, str], None],
    ) -> None:
        """`reload` reads all that is in sight again. `on_late_failure` gets a title and a cause."""
        self._backend = backend
        self._activity = activity
        self._reload = reload
        self._on_late_failure = on_late_failure
        self._task: asyncio.Task[None] | None = None

    async def make(
        self, change: Callable[[Queue], T], before_reload: Callable[[], None] | None = None
    ) -> T:
        """Make a small change. The screen's data includes it by the time this returns."""
        result = await self._backend.writes.call(change)
        if before_reload:
            before_reload()
        await self._reload()
        return result

    async def start(
        self,
        doing: str,
        work: Callable[[Queue, Progress], str],
        patience: float = SLOW,
        *,
        before_reload: Callable[[], None] | None = None,
    ) -> None:
        """Make a change of any size. `work` returns a remark that says what it did.

        After `patience` seconds this returns and the work goes on in the background. An error is
        raised if it comes before then, and announced if it comes later. `before_reload` is
        called only if it ends before then, since later keys may have moved the cursor.
        """
        self.check_idle()
        activity = self._activity
        progress = activity.progress = Progress(doing)
        waited_for = True
        failure: TuirunnerError | None = None

        async def carry_out() -> None:
            nonlocal failure
            try:
                said = await self._backend.bulk.call(lambda queue: work(queue, progress))
                activity.say(said, lasting=not waited_for)
                if before_reload and waited_for:
                    before_reload()
            except TuirunnerError as error:
                if progress.stopped:
                    of = f" of {progress.total:,}" if progress.total else ""
                    activity.say(f"Stopped {doing.lower()} after {progress.done:,}{of}", "blocked")
                elif waited_for:
                    failure = error
                    return
                else:
                    self._on_late_failure(f"{doing} failed", str(error))
                    activity.say(f"{doing} failed: {error}", "failed", lasting=True)
            finally:
                activity.progress = None
            await self._reload()

        self._task = self._backend.spawn(carry_out)
        with activity.uninterrupted():
            await asyncio.wait([self._task], timeout=patience)
        waited_for = False
        if failure:
            raise failure

    def check_idle(self) -> None:
        if progress := self._activity.progress:
            raise Unavailable(f"Still {progress.doing.lower()}; Esc stops that")

    async def finished(self) -> None:
        if self._task:
            await asyncio.wait([self._task])

    def stop(self) -> bool:
        """Stop the change in the background, and return whether there was one."""
        progress = self._activity.progress
        if not (progress and self._task):
            return False
        progress.stopped = True
        # Work that has reported progress is left to stop at its next report, between two
        # transactions, so that it can say exactly how far it came.
        if not progress.done:
            self._task.cancel()
            self._activity.say(f"Stopped {progress.doing.lower()}", "blocked")
        return True
