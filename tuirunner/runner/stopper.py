"""One attempt's cancel scope, and the cause that it was stopped for."""

import trio

from tuirunner.model.states import Cause
from tuirunner.model.units import format_duration


class Stopper:
    """The first cause wins: a timeout is never reported as what came after it."""

    __slots__ = ("_ending", "_timeout", "scope")

    def __init__(self, timeout: float | None) -> None:
        self.scope = trio.CancelScope()
        self._timeout = timeout
        self._ending: tuple[Cause, str | None] | None = None

    def start_clock(self) -> None:
        if self._timeout:
            self.scope.deadline = trio.current_time() + self._timeout

    def stop(self, cause: Cause, message: str | None = None) -> None:
        if not self.scope.cancel_called:
            self._ending = (cause, message)
            self.scope.cancel()

    def ending(self) -> tuple[Cause, str | None]:
        """Why the scope was cancelled."""
        return self._ending or ("timeout", f"after {format_duration(self._timeout or 0)}")
