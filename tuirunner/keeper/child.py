"""One job's or hook's process, from its start until its tree has gone and its output is read."""

import errno
import os
import resource
import signal
import stat
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from tuirunner.keeper import diagnosis, sessions
from tuirunner.keeper.background import SessionWatcher, describe
from tuirunner.keeper.log_format import STDERR, STDOUT, last_line
from tuirunner.keeper.log_writer import LogWriter
from tuirunner.keeper.loop import Loop
from tuirunner.keeper.memory_watch import Gauge, MemoryWatch
from tuirunner.keeper.mounts import Mounts
from tuirunner.keeper.pipes import Discarder, Pipe
from tuirunner.keeper.processes import Process, sessions_of_those_after
from tuirunner.keeper.protocol import Exit, Running, Start, as_text
from tuirunner.keeper.result_line import ResultLine
from tuirunner.keeper.roster import Roster
from tuirunner.keeper.spawning import Environment, Streams, spawn
from tuirunner.keeper.sweeper import Sweeper
from tuirunner.keeper.terminal import Terminal
from tuirunner.keeper.trees import Tree
from tuirunner.model.inheritance import to_bytes
from tuirunner.model.states import Cause
from tuirunner.model.units import format_duration
from tuirunner.model.variables import MARKER

# Many jobs end within this time. Their runner hears only of the exit, and a few bytes of output go
# with it, which saves a file.
BRIEF = 0.05
_TIME_TO_LEAVE = 0.05  # for a daemon that was started last to get out of the job's session
_RECENT = 0.1  # no machine goes through all its process ids in this time
# These say that the machine is short of something just now, not that the job is wrong.
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.ENOMEM, errno.ENOSPC)
_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024
_NULL = 0  # the keeper's own standard input is /dev/null
# Opening a FIFO waits for a writer. The job does that itself, so a cancel or a timeout can end it.
_READ_FROM_FIFO = ("/bin/sh", "-c", 'exec "$@" <"$0"')


class Services(NamedTuple):
    """What all of a keeper's children share."""

    loop: Loop
    sweeper: Sweeper
    discarder: Discarder
    roster: Roster
    mounts: Mounts
    memory: MemoryWatch
    sessions: set[int]  # the keeper's own, and each child's
    on_change: Callable[[Running], None]
    on_exit: Callable[["Child", Exit], None]


class Child:
    def __init__(self, services: Services, order: Start, environment: Environment) -> None:
        self.state = Running(order.marker)
        self.log = LogWriter(order.log_path, order.max_log) if order.log_path else None
        self.terminal: Terminal | None = None
        self._services = services
        self._loop = services.loop
        self._order = order
        self._environment = environment
        self._began = time.monotonic()
        self._pid = 0
        self._pipes: list[Pipe] = []
        self._hook_output = b""
        self._result_line = ResultLine()
        self._paused = False
        self._timeout = order.timeout
        self._time_run = 0.0  # until `_running_since`, without the time that it was frozen
        self._running_since: float | None = None
        self._stopped_for: tuple[Cause, str | None] | None = None
        self._decided = False  # how it ended is known, so it is too late to stop it
        self._sweeping = False
        self._watcher: SessionWatcher | None = None
        self._status = 0
        self._usage: resource.struct_rusage | None = None  # known once it has exited
        self._gauge: Gauge | None = None  # from its start until its exit is reported

    def start(self) -> None:
        if self.log and self._order.has_log_file:
            self.log.stop_holding()
        self._gauge = self._services.memory.prepare(
            self.state.marker, self._order.memory, partial(self.stop, "memory")
        )
        self._launch()

    def _launch(self) -> None:
        ends: list[int] = []
        try:
            if self._environment.adjustments.terminal:
                self.terminal = Terminal(
                    self._loop, self._order.interactive, self._write, self._change
                )
                self._pipes.append(self.terminal.pipe)
            else:
                for stream in (STDOUT, STDERR):
                    ours, theirs = os.pipe()
                    ends.append(theirs)
                    self._pipes.append(Pipe(self._loop, ours, stream, self._write))
        except OSError as error:
            for end in ends:
                os.close(end)
            self._spawned(error)
        else:
            # Opening the job's input waits too, if that is a FIFO.
            may_wait = self._order.stdin is not None or self._services.mounts.may_hang()
            run = self._loop.in_thread if may_wait else self._loop.at_once
            run(partial(self._spawn, ends), self._spawned)

    def _write(self, data: bytes, stream: int) -> None:
        if (log := self.log) is None:
            self._hook_output = (self._hook_output + data)[-1024:]
            return
        if stream == STDOUT:
            self._result_line.feed(data)
        log.write(data, stream)
        if log.flush_at is not None:
            self._loop.schedule(log.flush, log.flush_at - time.monotonic())

    def _streams(self, ends: list[int]) -> Streams:
        """What is in `ends` is closed once the process has started."""
        if not self.terminal:
            return Streams(_NULL, *ends)
        theirs = self.terminal.theirs
        return Streams(theirs if self._order.interactive else _NULL, theirs, theirs)

    def _spawn(self, ends: list[int]) -> int:
        """It may run in a thread."""
        order, cwd = self._order, self._environment.cwd
        try:
            streams = self._streams(ends)
            argv = order.argv
            if order.stdin is not None:
                path = os.path.join(cwd, order.stdin)
                if stat.S_ISFIFO(os.stat(to_bytes(path)).st_mode):
                    argv = [*_READ_FROM_FIFO, path, *argv]
                else:
                    ends.append(os.open(to_bytes(path), os.O_RDONLY | os.O_NOCTTY))
                    streams = streams._replace(stdin=ends[-1])
            own = [to_bytes(entry) for entry in (*order.variables, f"{MARKER}={order.marker}")]
            cgroup = self._gauge.cgroup if self._gauge else None
            return spawn(argv, self._environment, own, streams, cgroup.folder if cgroup else None)
        except OSError as error:
            if error.errno in _SHORTAGES:
                raise
            raise _CannotStart(diagnosis.of_failed_start(cwd, error)) from None
        finally:
            for end in ends:
                os.close(end)

    def _spawned(self, pid: int | Exception) -> None:
        if isinstance(pid, Exception):
            self._close_output()
            if isinstance(pid, OSError):
                message = f"could not start yet: {pid.strerror}"
                self._release_gauge()
                self._services.on_exit(self, Exit(self.state.marker, None, message, started=False))
            else:  # any other error comes from a spec that was built by hand
                self._report("spawn", str(pid) if isinstance(pid, _CannotStart) else repr(pid))
            return
        self._pid = pid
        self._services.sessions.add(pid)
        self._loop.schedule(self._announce, BRIEF)
        self._run_clock()
        if self._gauge:
            self._services.memory.watch(self._gauge, pid)
        if self._stopped_for:
            self._sweep()
        self._loop.watch_child(pid, self._began, self._exited)

    def _announce(self) -> None:
        self._services.roster.note(self.state.marker, [self._pid])
        self._change()

    def _change(self, note: str | None = None) -> None:
        self._loop.unschedule(self._announce)
        self.state = self.state._replace(
            pid=self._pid or None,
            note=self.state.note if note is None else note,
            stopping=bool(self._stopped_for) or self._decided,
        )
        self._services.on_change(self.state)
        if self.log:
            self.log.stop_holding()

    def pause(self, paused: bool) -> None:
        """The timeout of a frozen job waits."""
        if paused != self._paused:
            self._paused = paused
            self.state = self.state._replace(was_paused=True)
            self._run_clock()

    def set_timeout(self, timeout: float) -> None:
        self._timeout = timeout
        self._run_clock()

    def _run_clock(self) -> None:
        now = time.monotonic()
        self._time_run += now - (self._running_since or now)
        self._running_since = now if self._pid and not self._paused else None
        if self._timeout and self._running_since:
            self._loop.schedule(self._time_out, self._timeout - self._time_run)
        else:
            self._loop.unschedule(self._time_out)

    def _time_out(self) -> None:
        self.stop("timeout", f"after {format_duration(self._timeout or 0)}")

    def stop(self, cause: Cause, message: str | None = None) -> None:
        """The first cause wins: a timeout is never reported as what came after it."""
        if self._stopped_for or self._decided:
            return
        self._stopped_for = (cause, message)
        if self._watcher:
            self._watcher.cancelled = True
        if self._pid:
            self._change()
            self._sweep()

    def _exited(self, status: int, usage: resource.struct_rusage) -> None:
        self._status, self._usage = status, usage
        self._services.sessions.discard(self._pid)
        if self._stopped_for:
            if not self._sweeping:
                self._finish()
            return
        leftovers = sessions.may_have_members(self._pid, _NULL)
        if leftovers and not status and self._order.background == "wait":
            self._watcher = SessionWatcher(self._loop, self._pid, self._waiting_for, self._finish)
            return
        self._decided = True
        if status and (leftovers or self._may_have_left_daemons()):
            self._sweep()
        elif leftovers and self._order.background == "stop":
            self._loop.schedule(partial(self._sweep, session_only=True), _TIME_TO_LEAVE)
        else:
            self._finish()

    def _may_have_left_daemons(self) -> bool:
        """A job that fails at once is spared a search of the process table, where possible."""
        recent = time.monotonic() - self._began < _RECENT
        later = sessions_of_those_after(self._pid) if recent else None
        return later is None or not later <= self._services.sessions

    def _waiting_for(self, members: Sequence[Process]) -> None:
        self._services.roster.note(self.state.marker, [process.pid for process in members])
        self._change(describe(members))

    def _sweep(self, *, session_only: bool = False) -> None:
        self._sweeping = True
        tree = Tree(self.state.marker, self._pid, session_only=session_only)
        self._services.sweeper.stop(tree, self._swept)

    def _swept(self) -> None:
        self._sweeping = False
        if self._usage:
            self._finish()

    def _finish(self) -> None:
        self._decided = True
        self._loop.unschedule(self._announce)
        self._services.roster.forget(self.state.marker)
        self._close_output()
        code = os.waitstatus_to_exitcode(self._status)
        if self._stopped_for:
            self._report(*self._stopped_for)
        elif code and (words := self._kill_by_the_kernel(code)):
            self._report("memory", words)
        elif code < 0:
            self._report("signal", f"killed by {_signal_name(-code)}")
        elif code in diagnosis.SHELL_ERRORS:
            self._loop.in_thread(
                lambda: diagnosis.of_exit(self._order.argv, self._environment.cwd, code),
                lambda why: self._report("exit", why if isinstance(why, str) else None, code),
            )
        else:
            self._report("exit" if code else None, None, code)

    def _kill_by_the_kernel(self, code: int) -> str | None:
        assert self._gauge
        self._gauge.peak = max(self._gauge.peak, _peak_memory(self._usage))
        return self._services.memory.kill_by_the_kernel(self._gauge, code)

    def _release_gauge(self) -> int | None:
        """Returns the peak. Samples miss a brief one, and the kernel's is that of one process."""
        gauge, self._gauge = self._gauge, None
        assert gauge
        self._services.memory.release(gauge)
        return max(gauge.peak, _peak_memory(self._usage)) or None

    def _close_output(self) -> None:
        if self.terminal:
            self.terminal.close()
            self.terminal = None
        for pipe in self._pipes:
            pipe.read_what_is_there()
            if not pipe.ended:
                self._services.discarder.take(pipe)
        self._pipes.clear()

    def _report(self, cause: Cause | None, message: str | None, code: int | None = None) -> None:
        self._loop.unschedule(self._time_out)
        if log := self.log:
            self._loop.unschedule(log.flush)
            log.close()
        self._services.on_exit(self, self._ending(cause, message, code))

    def _ending(self, cause: Cause | None, message: str | None, code: int | None) -> Exit:
        ended, usage, log = time.monotonic(), self._usage, self.log
        held = log and log.held
        result, why_none = self._result_line.read()
        return Exit(
            *(self.state.marker, cause, message if cause else message or why_none, code),
            *(ended, ended - self._began),
            usage.ru_utime + usage.ru_stime if usage else None,
            self._release_gauge(),
            log.last_line() if log else last_line(self._hook_output),
            as_text(held) if held else None,
            log.size if log else None,
            result=result,
        )


class _CannotStart(Exception):
    """The job is wrong, and the message says how."""


def _peak_memory(usage: resource.struct_rusage | None) -> int:
    """Linux starts a child's peak at its parent's, so only a higher one is the job's own."""
    if not usage:
        return 0
    floor = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss if sys.platform == "linux" else 0
    return usage.ru_maxrss * _MAXRSS_UNIT if usage.ru_maxrss > floor else 0


def _signal_name(number: int) -> str:
    with suppress(ValueError):
        return signal.Signals(number).name
    return f"signal {number}"
