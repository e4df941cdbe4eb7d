"""Keys, taken one at a time.

Each key is done with before the next is looked at, even if that takes a trip to the store, so
that `G c y` typed in one burst acts on the job that it would have if typed slowly.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from inspect import isawaitable
from math import inf
from time import monotonic
from typing import TYPE_CHECKING

from tuirunner.console.actions import Action, Unavailable, bound_to
from tuirunner.console.feed import SLOW
from tuirunner.model.errors import TuirunnerError

if TYPE_CHECKING:
    from tuirunner.console.app import Console

Step = Callable[[], Awaitable[object] | None]


async def take(step: Step) -> None:
    if isawaitable(result := step()):
        await result


class Keyboard:
    def __init__(self, app: "Console") -> None:
        self._app = app
        self._steps: asyncio.Queue[Step] = asyncio.Queue()
        self._current: asyncio.Task[None] | None = None
        self._began = 0.0
        self.progress = ""  # what the footer says while a key is slow
        self._unfinished: str | None = None  # the action that opened the present dialog

    @property
    def waited(self) -> float:
        """For the key in hand."""
        return monotonic() - self._began if self._current else 0

    @property
    def stalled(self) -> bool:
        return self.waited > SLOW

    def press(self, key: str) -> None:
        if key in ("escape", "ctrl+c") and self._current and self.stalled:
            self._current.cancel()
            self._forget_typed_ahead()
            if key == "escape":
                self._app.say("Stopped", "blocked")
                return
        self.enqueue(partial(self._handle, key))

    @contextmanager
    def uninterrupted(self) -> Iterator[None]:
        """For changing the screen, which Esc must not leave half done."""
        self._began = inf
        try:
            yield
        finally:
            self._began = monotonic()

    def enqueue(self, step: Step) -> None:
        self._steps.put_nowait(step)

    async def idle(self) -> None:
        await self._steps.join()

    async def run(self) -> None:
        while True:
            step = await self._steps.get()
            self._began, self.progress = monotonic(), "Waiting for the store"
            self._current = self._app.spawn(partial(self._take, step))
            await asyncio.wait([self._current])
            self._current = None
            if self._steps.empty() or not self._app.dialog:  # a burst of text is drawn once
                self._app.repaint()
            self._steps.task_done()

    def offers(self, action: Action) -> bool:
        """Whether this view has the action."""
        return bool(self._handler(action)) and not (action.writes and self._app.read_only)

    def objection(self, action: Action) -> str | None:
        """Why an action would do nothing just now."""
        reasons = (getattr(each, "objection", None) for each in self._app.responders())
        return next(filter(None, (reason(action.name) for reason in reasons if reason)), None)

    def action_for(self, key: str) -> Action | None:
        for responder in self._app.responders():
            for action in bound_to(key):
                if hasattr(responder, f"do_{action.name}"):
                    return action
        return None

    async def perform(self, action: Action) -> None:
        if action.writes and self._app.read_only:
            raise Unavailable("This console is read-only")
        self._unfinished = None
        if handler := self._handler(action):
            await take(handler)
        if self._app.dialog:
            self._unfinished = self._unfinished or action.name
        else:
            self._app.guide_past(action.name)

    def dialog_accepted(self) -> None:
        if self._unfinished:
            self._app.guide_past(self._unfinished)

    def _handler(self, action: Action) -> Step | None:
        handlers = (getattr(each, f"do_{action.name}", None) for each in self._app.responders())
        return next(filter(None, handlers), None)

    async def _handle(self, key: str) -> None:
        self._app.say(None)
        if key == "ctrl+z":
            await take(self._app.commands.do_suspend)
        elif self._app.dialog:
            await self._app.dialog.press(key)
        elif action := self.action_for(key):
            await self.perform(action)

    async def _take(self, step: Step) -> None:
        try:
            await take(step)
        except Unavailable as reason:
            self._app.say(str(reason), "blocked")
        except TuirunnerError as error:
            self._forget_typed_ahead()
            self._app.clear_notifications()
            self._app.toast(str(error), severity="error")

    def _forget_typed_ahead(self) -> None:
        """Those keys were meant for an outcome that will now not come."""
        while not self._steps.empty():
            self._steps.get_nowait()
            self._steps.task_done()
