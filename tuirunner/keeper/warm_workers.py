"""The worker processes that make calls, and keeping them warm between one call and the next."""

import socket
import time
from collections.abc import Callable, Hashable
from functools import partial

from tuirunner.keeper.child import Services
from tuirunner.keeper.connection import Connection
from tuirunner.keeper.loop import Loop
from tuirunner.keeper.pipes import Pipe
from tuirunner.keeper.protocol import Message
from tuirunner.keeper.trees import Tree

MOST_IDLE_TIME = 60.0
_FEWEST_KEPT = 8
_TIME_TO_EXIT = 1.0


def _ignore(*_: object) -> None:
    pass


class Worker(Connection):
    """A running `worker_program`, and the keeper's connection to it."""

    def __init__(
        self, loop: Loop, peer: socket.socket, pid: int, pipes: list[Pipe], kind: Hashable
    ) -> None:
        super().__init__(loop, peer, lambda _, message: self.on_message(message))
        self.on_message: Callable[[Message], None] = _ignore
        self.pid = pid
        self.pipes = pipes
        self.kind = kind  # it takes only the calls that would start a worker just like it
        self.cpu_time = 0.0  # of the calls that it has answered
        self.idle_since = 0.0

    def read(self) -> bool:
        self.flush()  # the loop also calls this when there is room for more of a large call
        return not self.closed and super().read()


class WarmWorkers:
    """A worker comes here when its first call has ended, and is lent to later ones."""

    def __init__(self, services: Services, on_change: Callable[[bool], None]) -> None:
        """`on_change` is told whether there are any workers, each time that this changes."""
        self._services = services
        self._loop = services.loop
        self._on_change = on_change
        self._all: set[Worker] = set()  # idle, lent, or on their way out
        self._idle: dict[Worker, None] = {}  # the longest idle first
        self._most_lent = 0

    def __bool__(self) -> bool:
        return bool(self._all)

    def lend(self, kind: Hashable) -> Worker | None:
        """The one that was used last, so that those which are not needed grow idle."""
        self._most_lent = max(self._most_lent, len(self._all) - len(self._idle) + 1)
        for worker in reversed(self._idle):
            if worker.kind == kind and not worker.closed:
                del self._idle[worker]
                return worker
        return None

    def keep(self, worker: Worker) -> None:
        self._take_over(worker)
        worker.idle_since = time.monotonic()
        if not self._idle:
            self._loop.schedule(self._retire_the_idle, MOST_IDLE_TIME)
        self._idle[worker] = None
        if len(self._idle) > max(_FEWEST_KEPT, 2 * self._most_lent):
            self.retire(next(iter(self._idle)))

    def _take_over(self, worker: Worker) -> None:
        if not self._all:
            self._on_change(True)
        self._all.add(worker)
        worker.on_message = _ignore
        for pipe in worker.pipes:
            pipe.sink = _ignore
        self._loop.watch_child(worker.pid, time.monotonic(), partial(self._exited, worker))

    def retire(self, worker: Worker) -> None:
        """It exits as a script does, and is stopped if that takes long."""
        self._idle.pop(worker, None)
        self._take_over(worker)
        worker.close()
        self._loop.schedule(partial(self._stop, worker), _TIME_TO_EXIT)

    def retire_all(self) -> None:
        """Of those that are idle."""
        for worker in list(self._idle):
            self.retire(worker)

    def _retire_the_idle(self) -> None:
        for worker in list(self._idle):
            if (left := worker.idle_since + MOST_IDLE_TIME - time.monotonic()) > 0:
                self._loop.schedule(self._retire_the_idle, left)
                return
            self.retire(worker)

    def _stop(self, worker: Worker) -> None:
        if worker in self._all:
            self._services.sweeper.stop(Tree("", worker.pid, session_only=True), _ignore)

    def _exited(self, worker: Worker, *_: object) -> None:
        self._services.sessions.discard(worker.pid)
        for pipe in worker.pipes:
            self._services.discarder.take(pipe)
        self.forget(worker)

    def forget(self, worker: Worker) -> None:
        """It has exited."""
        worker.close()
        self._idle.pop(worker, None)
        if worker in self._all:
            self._all.remove(worker)
            if not self._all:
                self._most_lent = 0
                self._on_change(False)
