"""Reading a process's output, and discarding what comes after its job has ended."""

import fcntl
import os
import sys
from collections.abc import Callable
from contextlib import suppress

from tuirunner.keeper.loop import Loop
from tuirunner.keeper.spawning import Environment, Streams, spawn

_USUAL_SIZE, _LARGE_SIZE = 1 << 16, 1 << 20
# A child that is being started holds a copy of every pipe for a moment, so one that is still open
# when its job ends is given this long to close.
_TIME_TO_CLOSE = 0.25
_DISCARD = ("/bin/sh", "-c", "exec cat")


class Pipe:
    """The reading end of a pipe, or the keeper's side of a terminal."""

    __slots__ = ("_loop", "_read_size", "descriptor", "ended", "sink", "stream")

    def __init__(
        self, loop: Loop, descriptor: int, stream: int, sink: Callable[[bytes, int], None]
    ) -> None:
        self.descriptor = descriptor
        self.stream = stream
        self.sink = sink
        self.ended = False
        self._loop = loop
        self._read_size = _USUAL_SIZE
        fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_NONBLOCK)
        loop.watch(descriptor, self.read)

    def read(self) -> int:
        """Pass on what there is, and return its size. At the end of the output it closes."""
        if self.ended:
            return 0
        try:
            data = os.read(self.descriptor, self._read_size)
        except BlockingIOError:
            return 0
        except OSError:  # how a terminal says that its other side has closed
            data = b""
        if not data:
            self.close()
            return 0
        if len(data) == _USUAL_SIZE == self._read_size and sys.platform == "linux":
            self._read_size = _LARGE_SIZE
            with suppress(OSError):
                fcntl.fcntl(self.descriptor, fcntl.F_SETPIPE_SZ, _LARGE_SIZE)
        self.sink(data, self.stream)
        return len(data)

    def read_what_is_there(self) -> None:
        left = 2 * _LARGE_SIZE
        while left > 0 and (taken := self.read()):
            left -= taken

    def close(self) -> None:
        if not self.ended:
            self.ended = True
            self._loop.unwatch(self.descriptor)
            os.close(self.descriptor)


class Discarder:
    """A process that a job left may still hold its output, and would die of writing to it once
    nobody read it. So it gets a reader that, like itself, outlives the keeper."""

    def __init__(self, loop: Loop, warn: Callable[[str], None]) -> None:
        self._loop = loop
        self._warn = warn
        self._pipes: list[Pipe] = []
        self._environment = Environment({"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}"}, "/")

    def take(self, pipe: Pipe) -> None:
        pipe.sink = lambda *_: None
        if not self._pipes:
            self._loop.schedule(self.start_readers, _TIME_TO_CLOSE)
        self._pipes.append(pipe)

    def start_readers(self) -> None:
        for pipe in self._pipes:
            pipe.read()
            if not pipe.ended:
                os.set_blocking(pipe.descriptor, True)
                try:
                    # The keeper's own output and errors go nowhere.
                    spawn(_DISCARD, self._environment, (), Streams(pipe.descriptor, 1, 2))
                except OSError as error:
                    self._warn(f"nothing reads the output of a process left by a job: {error}")
                pipe.close()
        self._pipes.clear()
