"""A queue that handles keys and clicks one at a time.

Each key is finished before the next is looked at, even if that takes a trip to the store or opens
a dialog. So `G c y` typed in one burst acts on the same job as if it had been typed slowly.

The bindings and the focus are Textual's, but its delivery of keys cannot promise this. It sends a
letter straight to an input and an editing key round by the app, so the two can change places. And
it loses the letters that are typed while a screen is opening.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from math import inf
from time import monotonic

from tuirunner.console.actions import Unavailable
from tuirunner.console.data.context import Context
from tuirunner.console.dialogs.dialog import Step, run_step
from tuirunner.model.errors import TuirunnerError


class Keyboard:
    def __init__(
        self,
        data: Context,
        handle: Callable[[str], Awaitable[None]],
        after_each: Callable[[], Awaitable[None]],
        on_error: Callable[[str], None],
    ) -> None:
        self._backend, self._activity = data.backend, data.activity
        self._handle = handle
        self._after_each = after_each
        self._on_error = on_error
        self._steps: asyncio.Queue[Step] = asyncio.Queue()
        self._current: asyncio.Task[None] | None = None

    @property
    def typed_ahead(self) -> bool:
        return not self._steps.empty()

    def press(self, key: str) -> None:
        """`key` is a printable character, or Textual's name for a key."""
        if key in ("escape", "ctrl+c") and self._current and self._activity.key_is_slow:
            self._current.cancel()
            self.drop_typed_ahead()
            if key == "escape":
                self._activity.say("Stopped", "blocked")
                return
        self.enqueue(partial(self._handle, " " if key == "space" else key))

    def enqueue(self, step: Step) -> None:
        self._steps.put_nowait(step)

    async def idle(self) -> None:
        await self._steps.join()

    async def run(self) -> None:
        activity = self._activity
        while True:
            step = await self._steps.get()
            activity.key_began, activity.key_doing = monotonic(), "Waiting for the store"
            self._current = self._backend.spawn(partial(self._run_step, step))
            await asyncio.wait([self._current])
            self._current, activity.key_began = None, inf
            await self._after_each()
            self._steps.task_done()

    async def _run_step(self, step: Step) -> None:
        try:
            await run_step(step)
        except Unavailable as reason:
            self._activity.say(str(reason), "blocked")
        except TuirunnerError as error:
            self.drop_typed_ahead()
            self._on_error(str(error))

    def drop_typed_ahead(self) -> None:
        """For when those keys were meant for a result of this one that they will never reach."""
        while self.typed_ahead:
            self._steps.get_nowait()
            self._steps.task_done()
