"""What the console is waiting for and what it has just done, which the footer shows."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from time import monotonic

from tuirunner.model.errors import Interrupted

SLOW = 0.3  # seconds after which work is shown as under way, and Esc stops it
REMARK_SECONDS = 4


class Progress:
    """How far a long change has come. The thread that makes the change calls `report`."""

    def __init__(self, doing: str) -> None:
        self.doing = doing
        self.began = monotonic()
        self.done = self.total = 0
        self.stopped = False

    def report(self, done: int, total: int) -> None:
        self.done, self.total = done, total
        if self.stopped:
            raise Interrupted("stopped")


class Activity:
    def __init__(self) -> None:
        self.progress: Progress | None = None
        self.key_began = inf  # when the key that is being handled was taken up
        self.key_doing = ""  # what the footer says if that key turns out to be slow
        self._remark = ("", "")
        self._remark_until = 0.0

    def say(self, message: str, style: str = "succeeded", *, lasting: bool = False) -> None:
        """Show a remark until the next key. Unless `lasting`, it also goes after a few seconds."""
        self._remark = message, style
        self._remark_until = inf if lasting else monotonic() + REMARK_SECONDS

    @property
    def remark(self) -> tuple[str, str] | None:
        """The message and its style."""
        return self._remark if self._remark[0] and monotonic() < self._remark_until else None

    @property
    def key_is_slow(self) -> bool:
        return monotonic() - self.key_began > SLOW

    @contextmanager
    def uninterrupted(self) -> Iterator[None]:
        """Keep the present key from counting as slow, so that Esc cannot stop it half way."""
        was_handling, self.key_began = self.key_began != inf, inf
        try:
            yield
        finally:
            if was_handling:
                self.key_began = monotonic()
