"""The runner's child processes: their output, their exits, and stopping their trees."""

import fcntl
import logging
import os
import sys
import termios
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from resource import struct_rusage
from typing import NamedTuple

import trio
from trio.lowlevel import wait_readable

from tuirunner.keeper import sessions
from tuirunner.keeper.background import describe, outlast
from tuirunner.keeper.exits import exit_descriptor
from tuirunner.keeper.guard import Guard
from tuirunner.keeper.mounts import Mounts
from tuirunner.keeper.processes import Process, sessions_of_those_after
from tuirunner.keeper.roster import Roster
from tuirunner.keeper.spawning import Environment, spawn
from tuirunner.keeper.sweeper import Sweeper
from tuirunner.keeper.threads import in_thread
from tuirunner.keeper.trees import Tree
from tuirunner.model.spec import Background
from tuirunner.model.variables import MARKER

logger = logging.getLogger(__name__)

# Many jobs end within this time. Their output waits in the pipe until then, so that each costs
# one wake-up and no task for reading.
BRIEF = 0.02
_PIPE, _LARGE_PIPE = 1 << 16, 1 << 20
_SMALLEST_PIPE = 1 << 13
_TERMINAL_SIZE = (40, 120)
_TIME_TO_LEAVE = 0.05  # for a daemon that was started last to get out of the job's session
_QUICKEST_POLL, _SLOWEST_POLL = 0.001, 0.1
_RECENT = 0.1  # no machine goes through all its process ids in this time
# Its descriptor 1 is the one to read. It goes to the background so as not to be the runner's child.
_DISCARD = ("/bin/sh", "-c", "cat <&1 >/dev/null 2>&1 &")


class Child:
    def __init__(
        self,
        pid: int,
        marker: str,
        output: int,
        terminal: int | None,
        sink: Callable[[bytes], None],
    ) -> None:
        """`terminal` is the child's side of one. It is held open here, as otherwise the output
        would seem to end when the child closed it, though it can open /dev/tty again."""
        self.pid = pid
        self.tree = Tree(marker, pid)
        self.began = time.monotonic()
        self.output = output
        self.terminal = terminal
        self.sink = sink
        self.written = 0
        self._read_size = _PIPE
        self.ending: tuple[int, struct_rusage] | None = None  # its wait status and usage

    def has_exited(self) -> bool:
        if self.ending is None and (found := os.wait4(self.pid, os.WNOHANG))[0]:
            self.ending = found[1:]
        return self.ending is not None

    async def exited(self) -> None:
        if self.ending is None and (descriptor := exit_descriptor(self.pid)) is not None:
            try:
                await wait_readable(descriptor)
            finally:
                os.close(descriptor)
        began = time.monotonic()
        while not self.has_exited():
            pause = (time.monotonic() - began) / 10
            await trio.sleep(min(max(pause, _QUICKEST_POLL), _SLOWEST_POLL))

    def may_have_left_session_members(self) -> bool:
        return sessions.may_have_members(self.pid, self.output)

    def may_have_left_daemons(self, known_sessions: set[int]) -> bool:
        """A job that fails at once is spared a search of the process table, where possible."""
        recent = time.monotonic() - self.began < _RECENT
        later = sessions_of_those_after(self.pid) if recent else None
        return later is None or not later <= known_sessions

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

    def read_what_is_there(self) -> bool:
        """True if that was the end of the output."""
        left = 2 * _LARGE_PIPE
        while left > 0 and (taken := self.read()):
            left -= taken
        return taken == 0

    @asynccontextmanager
    async def being_read(self) -> AsyncIterator[None]:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.read_to_the_end)
            yield
            nursery.cancel_scope.cancel()


class Exit(NamedTuple):
    code: int  # negative for a signal
    stopped: bool
    usage: struct_rusage


class Children:
    def __init__(self, guard: Guard, sweeper: Sweeper, roster: Roster) -> None:
        self.mounts = Mounts()
        self._sweeper = sweeper
        self._guard = guard
        self._roster = roster
        self._sessions = {os.getsid(0)}  # the runner's own, and each child's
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
            pid = await self.mounts.touch(lambda: spawn(argv, cwd, environment(), own, theirs))
        except BaseException:
            os.close(ours)
            os.close(theirs)
            self._guard.ended(marker)
            raise
        if not tty:
            os.close(theirs)
        self._guard.started(marker, pid)
        self._sessions.add(pid)
        os.set_blocking(ours, False)
        return Child(pid, marker, ours, theirs if tty else None, sink)

    async def attend(
        self,
        child: Child,
        scope: trio.CancelScope,
        background: Background = "wait",
        on_lasting: Callable[[], None] = lambda: None,
        on_waiting: Callable[[str], None] = lambda _: None,
    ) -> Exit:
        """Wait inside the scope for the child to exit, and do as `background` says with what it
        leaves. If it fails, or the wait is cancelled, its whole tree is stopped.

        It returns, or raises, only when the processes have gone and their output is passed on.
        """
        stopped = True
        try:
            # The other jobs of this step start first, and the briefest end meanwhile.
            await trio.lowlevel.cancel_shielded_checkpoint()
            with scope:
                if not child.has_exited():
                    await self._await_exit(child, on_lasting)
                assert child.ending
                succeeded, leftovers = not child.ending[0], child.may_have_left_session_members()
                if succeeded and leftovers and background == "wait":
                    await self._await_background(child, on_lasting, on_waiting)
                stopped = False
        finally:
            self._sessions.discard(child.pid)
            unsuccessful = stopped or not succeeded or scope.cancel_called
            if stopped or (
                unsuccessful and (leftovers or child.may_have_left_daemons(self._sessions))
            ):
                await self._stop(child, child.tree)
            elif leftovers and background == "stop":
                await self._stop(child, Tree(child.tree.marker, child.pid, session_only=True))
            self._guard.ended(child.tree.marker)
            self._roster.forget(child.tree.marker)
            await self._close_output(child)
        assert child.ending
        return Exit(os.waitstatus_to_exitcode(child.ending[0]), stopped, child.ending[1])

    async def _await_exit(self, child: Child, on_lasting: Callable[[], None]) -> None:
        with trio.move_on_after(0 if self._chatty else BRIEF):
            await child.exited()
            return
        on_lasting()
        self._roster.note(child.tree.marker, [child.pid])
        async with child.being_read():
            await child.exited()

    async def _await_background(
        self, child: Child, on_lasting: Callable[[], None], on_waiting: Callable[[str], None]
    ) -> None:
        def tell(members: Sequence[Process]) -> None:
            on_lasting()
            self._roster.note(child.tree.marker, [process.pid for process in members])
            on_waiting(describe(members))

        async with child.being_read():
            await outlast(child.pid, tell)

    async def _stop(self, child: Child, tree: Tree) -> None:
        with trio.CancelScope(shield=True):
            async with child.being_read():
                if tree.session_only:
                    await trio.sleep(_TIME_TO_LEAVE)
                await self._sweeper.stop(tree)
                await child.exited()

    async def _close_output(self, child: Child) -> None:
        if child.terminal is not None:
            child.read_what_is_there()  # first, as on macOS the last close discards it
            os.close(child.terminal)
        ended = child.read_what_is_there()
        self._chatty = child.written >= _SMALLEST_PIPE
        try:
            if not ended:
                await _discard_the_rest(child.output)
        finally:
            os.close(child.output)


@asynccontextmanager
async def open_children(guard: Guard, roster: Roster, kill_grace: float) -> AsyncIterator[Children]:
    """The sweeper outlasts the block, which needs it even when an error has cancelled it all."""
    async with trio.open_nursery() as nursery:
        sweeper = Sweeper(kill_grace)
        nursery.start_soon(_or_die, sweeper)
        yield Children(guard, sweeper, roster)
        nursery.cancel_scope.cancel()


async def _or_die(sweeper: Sweeper) -> None:
    """Without it no job can be stopped from here, but the watchdog can once this process dies."""
    try:
        await sweeper.serve()
    except Exception:
        logger.exception("the runner crashed")
        os._exit(os.EX_SOFTWARE)


async def _discard_the_rest(output: int) -> None:
    """A process that the job left still holds its output, and would die of writing to it once
    nobody read it. So it gets a reader that, like itself, outlives the runner."""
    os.set_blocking(output, True)
    environment = Environment({"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}"})
    try:
        shell = spawn(_DISCARD, "/", environment, (), output)
    except OSError as error:
        logger.warning("nothing reads the output of a process left by a job: %s", error.strerror)
        return
    with trio.CancelScope(shield=True):
        await in_thread(lambda: os.waitpid(shell, 0))


def _open_terminal() -> tuple[int, int]:
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, _TERMINAL_SIZE)
    modes = termios.tcgetattr(theirs)
    modes[1] &= ~termios.ONLCR  # the log gets the bytes as the job wrote them
    termios.tcsetattr(theirs, termios.TCSANOW, modes)
    return ours, theirs
