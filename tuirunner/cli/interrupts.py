"""Ctrl+C and SIGTERM as requests, for work that must not be cut off just anywhere."""

import signal
from collections.abc import Callable
from typing import Self

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupts:
    """Counts the signals. They raise KeyboardInterrupt at once only while `urgent()` holds."""

    def __init__(self) -> None:
        self.count = 0
        self.urgent: Callable[[], bool] = lambda: False

    def __enter__(self) -> Self:
        self._before = [signal.signal(number, self._note) for number in _SIGNALS]
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in zip(_SIGNALS, self._before, strict=True):
            signal.signal(number, handler)

    def _note(self, *_: object) -> None:
        self.count += 1
        if self.urgent():
            raise KeyboardInterrupt

    def check(self) -> None:
        if self.count:
            raise KeyboardInterrupt
