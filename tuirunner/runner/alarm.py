"""A deadline that can be moved."""

import time
from collections.abc import Callable
from math import inf

import trio


class Alarm:
    def __init__(self, ring: Callable[[], None]) -> None:
        self.at = inf  # on the monotonic clock, which no jump of the wall clock moves
        self._ring = ring
        self._scope = trio.CancelScope()

    def set(self, at: float | None) -> None:
        self.at = inf if at is None else at
        self._scope.cancel()

    def passed(self) -> bool:
        return time.monotonic() >= self.at

    async def serve(self) -> None:
        while True:
            with trio.CancelScope() as self._scope:
                await trio.sleep(max(0, self.at - time.monotonic()))
                self._ring()
                await trio.sleep_forever()
