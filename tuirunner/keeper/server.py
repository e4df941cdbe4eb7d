"""The keeper: the process that owns a runner's jobs, so that they outlive the runner.

It never opens the store. It exits when it is told to, or when it has no runner and no process. In
that case it leaves the exits that no runner has stored in a file.
"""

import gc
import os
import resource
import signal
import socket
import time
from collections import deque
from contextlib import suppress
from math import inf
from typing import Any

from tuirunner.keeper import exit_file, protocol, sessions
from tuirunner.keeper.call import Call
from tuirunner.keeper.child import Child, Services
from tuirunner.keeper.connection import Connection
from tuirunner.keeper.log_writer import LogWriter
from tuirunner.keeper.loop import Loop
from tuirunner.keeper.memory_watch import MemoryWatch
from tuirunner.keeper.mounts import Mounts
from tuirunner.keeper.pipes import Discarder
from tuirunner.keeper.processes import list_processes
from tuirunner.keeper.protocol import LEASE_LOST, Exit, Inventory, Message, Running, Start, as_bytes
from tuirunner.keeper.roster import Roster
from tuirunner.keeper.spawning import Adjustments, Environment
from tuirunner.keeper.sweeper import Sweeper
from tuirunner.keeper.terminal import Terminal
from tuirunner.keeper.warm_workers import WarmWorkers
from tuirunner.model.states import Cause

_TRY_AGAIN = 0.25  # for room on the disk, or for a descriptor
# Brief calls that were started together are reported together, so that they share the runner's
# next step and its wait for the disk. News waits this long at most for the last of them.
_TIME_TO_GATHER = 0.003


class Keeper:
    """Each kind of message in `protocol` is handled by the method `_on_KIND`."""

    def __init__(
        self, home: str, exits_path: str, listener: socket.socket, runner: socket.socket
    ) -> None:
        self._loop = loop = Loop()
        self._exits_path = exits_path
        self._listener = listener
        self._runner = Connection(loop, runner, self._receive)
        self._connections = [self._runner]
        self._services = Services(
            loop,
            Sweeper(loop, 0),
            Discarder(loop, lambda text: self._runner.send("warning", text)),
            Roster(home),
            Mounts(),
            MemoryWatch(loop),
            {os.getsid(0)},
            self._changed,
            self._ended,
        )
        self._warm = WarmWorkers(self._services, lambda some: self._runner.send("workers", some))
        self._environments: dict[int, Environment] = {}
        self._children: dict[str, Child] = {}
        self._exits: dict[str, Exit] = {}
        self._unstarted: deque[Child] = deque()
        self._just_called: set[Child] = set()
        self._logs_to_mend: list[LogWriter] = []
        self._lease_ends = inf
        self._quitting = self._tied = False
        listener.setblocking(False)
        self._listen()

    def serve(self) -> None:
        try:
            while True:
                for connection in self._connections:
                    if not (self._just_called and connection is self._runner):
                        connection.flush()
                if self._tied and self._runner.closed and not self._quitting:
                    self._on_quit(self._runner)
                if self._quitting or self._runner.closed:
                    self._warm.retire_all()
                if not (self._children or self._warm) and self._may_exit():
                    break
                self._loop.turn()
        except Exception:
            import traceback  # only now, since it is large

            self._runner.send("warning", f"the keeper crashed: {traceback.format_exc()}")
            self._runner.flush()
            raise
        self._services.discarder.start_readers()
        self._mend_logs()

    def _may_exit(self) -> bool:
        if self._quitting or not self._runner.closed:
            return self._quitting
        try:
            # Even with no exit in it, the file tells the next runner that no job was lost here.
            exit_file.write(self._exits_path, self._inventory())
        except FileNotFoundError:  # the home has gone, so no runner will come
            pass
        except OSError:
            self._loop.schedule(_do_nothing, _TRY_AGAIN)
            return False
        return True

    def _listen(self) -> None:
        self._loop.watch(self._listener.fileno(), self._accept)

    def _accept(self) -> None:
        self._connections = [each for each in self._connections if not each.closed]
        try:
            peer, _ = self._listener.accept()
        except OSError:
            self._loop.unwatch(self._listener.fileno())
            self._loop.schedule(self._listen, _TRY_AGAIN)
        else:
            self._connections.append(Connection(self._loop, peer, self._receive))

    def _receive(self, sender: Connection, message: Message) -> None:
        try:
            getattr(self, f"_on_{message[0]}")(sender, *message[1:])
        except (AttributeError, LookupError, TypeError, ValueError):
            if sender is self._runner:
                raise
            # A client's mistake, or a request from a later version, must cost no job.
            sender.send("refused", "its keeper does not understand the request")

    def _changed(self, state: Running) -> None:
        self._runner.send("running", *state)
        self._runner.flush()  # now, so that the runner can find the process if this one dies

    def _ended(self, child: Child, ending: Exit) -> None:
        if child.log and not child.log.close():
            self._logs_to_mend.append(child.log)
            self._loop.schedule(self._mend_logs, _TRY_AGAIN)
        del self._children[ending.marker]
        self._just_called.discard(child)
        self._exits[ending.marker] = ending
        self._runner.send("exit", *ending)

    def _mend_logs(self) -> None:
        """Say in each log that lost output to a full disk that it did, once there is room."""
        self._logs_to_mend = [log for log in self._logs_to_mend if not log.close()]
        if self._logs_to_mend:
            self._loop.schedule(self._mend_logs, _TRY_AGAIN)

    def _inventory(self) -> Inventory:
        running = [child.state for child in self._children.values()]
        return Inventory(os.getpid(), running, list(self._exits.values()))

    def _stop_all(self, cause: Cause, message: str | None = None) -> None:
        for child in list(self._children.values()):
            child.stop(cause, message)

    def _lose_lease(self) -> None:
        self._stop_all("lease_lost", LEASE_LOST)

    def _on_adopt(self, sender: Connection, kill_grace: float) -> None:
        if sender is not self._runner:
            # The last orders of the runner that died come first, so that the inventory has them.
            while self._runner.read():
                pass
            self._runner.close()
            self._runner = sender
        self._services.sweeper.kill_grace = kill_grace
        self._on_list(sender)
        if self._warm:
            sender.send("workers", True)

    def _on_list(self, sender: Connection) -> None:
        sender.send("inventory", *self._inventory())

    def _on_environment(
        self, _: Connection, number: int, variables: dict[str, str], cwd: str, changes: list[Any]
    ) -> None:
        umask, nice, limits, terminal = changes
        adjustments = Adjustments(umask, nice, tuple(limits), terminal)
        self._environments[number] = Environment(variables, cwd, adjustments)

    def _on_start(self, _: Connection, *values: Any) -> None:
        order = protocol.read(Start, values)
        given = self._services, order, self._environments[order.environment]
        self._children[order.marker] = child = (
            Call(*given, self._warm) if order.call else Child(*given)
        )
        if time.monotonic() >= self._lease_ends and order.log_path is not None:
            self._ended(child, Exit(order.marker, started=False))  # it may be running elsewhere
        elif order.call:  # most need no new process, and so keep nothing waiting
            if not self._just_called:
                self._loop.schedule(self._just_called.clear, _TIME_TO_GATHER)
            self._just_called.add(child)
            child.start()
        else:
            self._unstarted.append(child)
            self._loop.schedule(self._start_next, 0)

    def _start_next(self) -> None:
        """One in each turn of the loop, so that output and exits are heard of between two."""
        child = self._unstarted.popleft()
        if self._unstarted:
            self._loop.schedule(self._start_next, 0)
        child.start()

    def _on_stop(self, _: Connection, marker: str, cause: Cause, message: str | None) -> None:
        if child := self._children.get(marker):
            child.stop(cause, message)

    def _on_timeout(self, _: Connection, marker: str, timeout: float) -> None:
        if child := self._children.get(marker):
            child.set_timeout(timeout)

    def _on_pause(self, _: Connection, marker: str, paused: bool) -> None:
        if child := self._children.get(marker):
            child.pause(paused)

    def _on_forget(self, _: Connection, markers: list[str]) -> None:
        for marker in markers:
            self._exits.pop(marker, None)

    def _on_lease(self, _: Connection, ends: float) -> None:
        self._lease_ends = ends
        self._loop.schedule(self._lose_lease, ends - time.monotonic())

    def _on_lease_at_most(self, sender: Connection, ends: float) -> None:
        self._on_lease(sender, min(ends, self._lease_ends))

    def _on_open_files(self, _: Connection, limit: int) -> None:
        with suppress(ValueError, OSError):
            hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))

    def _on_retire(self, _: Connection) -> None:
        self._warm.retire_all()

    def _on_tie(self, _: Connection) -> None:
        self._tied = True

    def _on_untie(self, _: Connection) -> None:
        self._tied = False

    def _on_quit(self, _: Connection) -> None:
        self._quitting = True
        self._stop_all("drain")

    def _on_attach(self, sender: Connection, marker: str) -> None:
        if terminal := self._terminal_for(sender, marker):
            sender.send("accepted")
            terminal.attach(sender)

    def _on_type(self, sender: Connection, marker: str, text: str) -> None:
        if terminal := self._terminal_for(sender, marker):
            if terminal.type(as_bytes(text)):
                sender.send("accepted")
            else:
                sender.send("refused", "it is not reading what has been typed")

    def _on_resize(self, sender: Connection, marker: str, lines: int, columns: int) -> None:
        if terminal := self._terminal_for(sender, marker):
            terminal.resize(lines, columns)

    def _terminal_for(self, sender: Connection, marker: str) -> Terminal | None:
        child = self._children.get(marker)
        if child and child.terminal and child.terminal.interactive:
            return child.terminal
        sender.send("refused", "it is not interactive" if child else "it has ended")
        return None


def _do_nothing(*_: object) -> None:
    """As a signal's handler this is not inherited by jobs, as SIG_IGN would be."""


def main(home: str, exits_path: str, listener: str, runner: str) -> None:
    """The last two are descriptors. Until it is ready, its standard error goes to the runner."""
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:  # Python needs those
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    # When a machine shuts down the jobs get these too, and the keeper stays to note how they end.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _do_nothing)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    sockets = [socket.socket(fileno=int(descriptor)) for descriptor in (listener, runner)]
    for each in sockets:
        each.set_inheritable(False)
    # Each of these needs, the first time, what a shortage or an upgrade could later take away.
    sessions.owner_check_works()
    list_processes([os.getpid()])
    keeper = Keeper(home, exits_path, *sockets)
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)
    os.close(null)
    os.dup2(1, 2)
    gc.freeze()
    keeper.serve()
    os._exit(0)
