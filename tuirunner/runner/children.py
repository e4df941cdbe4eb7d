"""The runner's child processes: their output, their exits, and stopping their trees."""

import fcntl
import os
import selectors
import sys
import termios
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from resource import struct_rusage

import trio

from tuirunner.model.variables import MARKER
from tuirunner.runner.guard import Guard
from tuirunner.runner.sweeper import Sweeper
from tuirunner.system.spawning import Environment, exit_descriptor, spawn
from tuirunner.system.trees import Tree

_READ = 1 << 16
_LARGE_PIPE = 1 << 20
_TERMINAL_SIZE = (40, 120)
_TIME_TO_LEAVE = 0.05  # for a daemon that was started last to get out of the job's group


class Child:
    def __init__(self, pid: int, marker: str, output: int, sink: Callable[[bytes], None]) -> None:
        self.pid = pid
        self.tree = Tree(marker, pid)
        self.exited = trio.Event()
        self.output: int | None = output
        self.sink = sink
        self.read_size = _READ


class Children:
    """One selector serves every child, which costs a short job far less than tasks of its own."""

    def __init__(self, guard: Guard, sweeper: Sweeper) -> None:
        self._guard = guard
        self.sweeper = sweeper
        self._selector = selectors.DefaultSelector()

    async def serve(self) -> None:
        while True:
            await trio.lowlevel.wait_readable(self._selector.fileno())
            for key, _ in self._selector.select(0):
                key.data()

    def close(self) -> None:
        for key in list(self._selector.get_map().values()):
            self._forget(key.fd)
        self._selector.close()

    def start(
        self,
        argv: Sequence[str],
        cwd: str,
        environment: Environment,
        variables: list[bytes],
        marker: str,
        sink: Callable[[bytes], None],
        *,
        tty: bool = False,
    ) -> Child:
        """Raises OSError only if nothing was started. `finish` must follow."""
        ours, theirs = _open_terminal() if tty else os.pipe()
        try:
            self._guard.starting(marker)
            own = [*variables, f"{MARKER}={marker}".encode()]
            pid = spawn(argv, cwd, environment, own, os.ttyname(theirs) if tty else theirs)
        except BaseException:
            os.close(ours)
            self._guard.ended(marker)
            raise
        finally:
            os.close(theirs)
        child = Child(pid, marker, ours, sink)
        os.set_blocking(ours, False)
        self._selector.register(ours, selectors.EVENT_READ, partial(self._read, child))
        with suppress(OSError):
            self._guard.started(marker, pid)
        try:
            exit_ = exit_descriptor(pid)
        except OSError:  # no descriptor is left, or the kernel is older than Linux 5.3
            trio.lowlevel.spawn_system_task(_poll_for_exit, child)
        else:
            self._selector.register(
                exit_, selectors.EVENT_READ, partial(self._exited, child, exit_)
            )
        return child

    def _forget(self, descriptor: int) -> None:
        self._selector.unregister(descriptor)
        os.close(descriptor)

    def _exited(self, child: Child, descriptor: int) -> None:
        self._forget(descriptor)
        child.exited.set()

    def _read(self, child: Child) -> int:
        if child.output is None:
            return 0
        try:
            data = os.read(child.output, child.read_size)
        except BlockingIOError:
            return 0
        except OSError:  # how a terminal says that its other side has closed
            data = b""
        if not data:
            self._forget(child.output)
            child.output = None
            return 0
        if len(data) == _READ == child.read_size and sys.platform == "linux":
            child.read_size = _LARGE_PIPE
            with suppress(OSError):
                fcntl.fcntl(child.output, fcntl.F_SETPIPE_SZ, _LARGE_PIPE)
        child.sink(data)
        return len(data)

    async def finish(self, child: Child, *, stop: bool) -> tuple[int, struct_rusage]:
        """Return the wait status and usage once all is gone and written. Call it shielded.

        Without `stop` the child has exited, and only what is left in its group is stopped.
        """
        if stop:
            await self.sweeper.stop(child.tree)
            await child.exited.wait()
        _, status, usage = os.wait4(child.pid, 0)  # noqa: ASYNC222 - it has exited
        if not stop and _group_lives(child.pid):
            await trio.sleep(_TIME_TO_LEAVE)
            await self.sweeper.stop(Tree(child.tree.marker, child.pid, group_only=True))
        self._guard.ended(child.tree.marker)
        # A daemon may hold the pipe and go on writing. It is read, so that the daemon is not
        # hurt, but the log has ended.
        left = 2 * _LARGE_PIPE
        while left > 0 and (taken := self._read(child)):
            left -= taken
        child.sink = lambda data: None
        return status, usage


def _group_lives(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except (ProcessLookupError, PermissionError):
        return False
    return True


async def _poll_for_exit(child: Child) -> None:
    has_exited = partial(os.waitid, os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    while not has_exited():  # noqa: ASYNC110 - there is nothing to wait on
        await trio.sleep(0.02)
    child.exited.set()


def _open_terminal() -> tuple[int, int]:
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, _TERMINAL_SIZE)
    modes = termios.tcgetattr(theirs)
    modes[1] &= ~termios.ONLCR  # the log gets the bytes as the job wrote them
    termios.tcsetattr(theirs, termios.TCSANOW, modes)
    return ours, theirs
