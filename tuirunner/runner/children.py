"""The runner's child processes: their output, their exits, and stopping their trees."""

import fcntl
import logging
import os
import sys
import termios
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from resource import struct_rusage
from typing import NamedTuple

import trio
from trio.lowlevel import wait_readable

from tuirunner.model.variables import MARKER
from tuirunner.runner.guard import Guard
from tuirunner.runner.mounts import Mounts
from tuirunner.runner.sweeper import Sweeper
from tuirunner.system.spawning import Environment, exit_descriptor, spawn
from tuirunner.system.trees import Tree

# Many jobs end within this time. Their output waits in the pipe until then, so that each costs
# one wake-up and no task for reading.
BRIEF = 0.02
_PIPE, _LARGE_PIPE = 1 << 16, 1 << 20
_SMALLEST_PIPE = 1 << 13
_TERMINAL_SIZE = (40, 120)
_TIME_TO_LEAVE = 0.05  # for a daemon that was started last to get out of the job's group


class Child:
    def __init__(self, pid: int, marker: str, output: int, sink: Callable[[bytes], None]) -> None:
        self.pid = pid
        self.tree = Tree(marker, pid)
        self.output = output
        self.sink = sink
        self.written = 0
        self._read_size = _PIPE
        self.ending: tuple[int, struct_rusage] | None = None  # its wait status and usage

    def has_exited(self) -> bool:
        if self.ending is None and (found := os.wait4(self.pid, os.WNOHANG))[0]:
            self.ending = found[1:]
        return self.ending is not None

    async def exited(self) -> None:
        with suppress(OSError):  # no descriptor is left, or the kernel is older than Linux 5.3
            descriptor = exit_descriptor(self.pid)
            try:
                await wait_readable(descriptor)
            finally:
                os.close(descriptor)
        while not self.has_exited():  # noqa: ASYNC110 - there is nothing to wait on
            await trio.sleep(BRIEF / 4)

    def read(self) -> int | None:
        """Pass on what there is. 0 at the end of the output, and None if there is none just now."""
        try:
            data = os.read(self.output, self._read_size)
        except BlockingIOError:
            return None
        except OSError:  # how a terminal says that its other side has closed
            return 0
        if len(data) == _PIPE == self._read_size and sys.platform == "linux":
            self._read_size = _LARGE_PIPE
            with suppress(OSError):
                fcntl.fcntl(self.output, fcntl.F_SETPIPE_SZ, _LARGE_PIPE)
        if data:
            self.written += len(data)
            self.sink(data)
        return len(data)

    async def read_to_the_end(self) -> None:
        while True:
            await wait_readable(self.output)
            if self.read() == 0:
                return


class Exit(NamedTuple):
    code: int  # negative for a signal
    stopped: bool
    usage: struct_rusage


class Children:
    def __init__(self, guard: Guard, sweeper: Sweeper, nursery: trio.Nursery) -> None:
        self.sweeper = sweeper
        self._guard = guard
        self._nursery = nursery
        self._mounts = Mounts()
        self._chatty = False  # the last child may have filled its pipe, and so may the next

    async def start(
        self,
        argv: Sequence[str],
        cwd: str,
        environment: Callable[[], Environment],
        variables: list[bytes],
        marker: str,
        sink: Callable[[bytes], None],
        *,
        tty: bool = False,
    ) -> Child:
        """Raises OSError only if nothing was started. `attend` must follow."""
        ours, theirs = _open_terminal() if tty else os.pipe()
        try:
            self._guard.starting(marker)
            own = [*variables, f"{MARKER}={marker}".encode()]
            output = os.ttyname(theirs) if tty else theirs
            pid = await self._mounts.touch(lambda: spawn(argv, cwd, environment(), own, output))
        except BaseException:
            os.close(ours)
            self._guard.ended(marker)
            raise
        finally:
            os.close(theirs)
        self._guard.started(marker, pid)
        os.set_blocking(ours, False)
        return Child(pid, marker, ours, sink)

    async def attend(
        self, child: Child, scope: trio.CancelScope, on_lasting: Callable[[], None] = lambda: None
    ) -> Exit:
        """Wait inside the scope for the child to exit, and stop its tree if the wait is cancelled.

        It returns, or raises, only when the processes have gone and their output is passed on.
        """
        try:
            # The other jobs of this step start first, and the briefest end meanwhile.
            await trio.lowlevel.cancel_shielded_checkpoint()
            if not child.has_exited():
                with scope:
                    await self._await_exit(child, on_lasting)
        finally:
            if stopped := child.ending is None:
                await self._stop(child, child.tree)
            elif _group_lives(child.pid):
                await self._stop(child, Tree(child.tree.marker, child.pid, group_only=True))
            self._guard.ended(child.tree.marker)
            self._read_the_rest(child)
        assert child.ending
        return Exit(os.waitstatus_to_exitcode(child.ending[0]), stopped, child.ending[1])

    async def _await_exit(self, child: Child, on_lasting: Callable[[], None]) -> None:
        with trio.move_on_after(0 if self._chatty else BRIEF):
            await child.exited()
            return
        on_lasting()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(child.read_to_the_end)
            await child.exited()
            nursery.cancel_scope.cancel()

    async def _stop(self, child: Child, tree: Tree) -> None:
        with trio.CancelScope(shield=True):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(child.read_to_the_end)
                if tree.group_only:
                    await trio.sleep(_TIME_TO_LEAVE)
                await self.sweeper.stop(tree)
                if not tree.group_only:
                    await child.exited()
                nursery.cancel_scope.cancel()

    def _read_the_rest(self, child: Child) -> None:
        left = 2 * _LARGE_PIPE
        while left > 0 and (taken := child.read()):
            left -= taken
        self._chatty = child.written >= _SMALLEST_PIPE
        if taken == 0:
            os.close(child.output)
        else:
            self._nursery.start_soon(_humour, child)


@asynccontextmanager
async def open_children(guard: Guard, kill_grace: float) -> AsyncIterator[Children]:
    """The sweeper outlasts the block, which needs it even when an error has cancelled it all."""
    async with trio.open_nursery() as nursery:
        sweeper = Sweeper(kill_grace)
        nursery.start_soon(_or_die, sweeper)
        yield Children(guard, sweeper, nursery)
        nursery.cancel_scope.cancel()


async def _or_die(sweeper: Sweeper) -> None:
    """Without it no job can be stopped from here, but the watchdog can once this process dies."""
    try:
        await sweeper.serve()
    except Exception:
        logging.getLogger(__name__).exception("the runner crashed")
        os._exit(os.EX_SOFTWARE)


async def _humour(child: Child) -> None:
    """A daemon that the job left holds its pipe, and would die of writing to it were it closed."""
    child.sink = lambda data: None
    try:
        await child.read_to_the_end()
    finally:
        os.close(child.output)


def _group_lives(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _open_terminal() -> tuple[int, int]:
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, _TERMINAL_SIZE)
    modes = termios.tcgetattr(theirs)
    modes[1] &= ~termios.ONLCR  # the log gets the bytes as the job wrote them
    termios.tcsetattr(theirs, termios.TCSANOW, modes)
    return ours, theirs
