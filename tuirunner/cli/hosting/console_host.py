"""The runner that a console hosts, and what becomes of it when the console cannot go on."""

import os
import signal
import threading
import time
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from tuirunner.cli.connection import command_here
from tuirunner.cli.hosting.handover import Successor, ask_to_hand_over
from tuirunner.cli.hosting.options import logout_warning, runner_flags
from tuirunner.cli.hosting.terminal import Terminal
from tuirunner.cli.hosting.terminal_session import Ending, Session
from tuirunner.cli.output.messages import say
from tuirunner.cli.parsing.arguments import Arguments
from tuirunner.client.queue import Queue
from tuirunner.keeper import sockets
from tuirunner.keeper.directory import RUNNER, Directory, Record
from tuirunner.keeper.processes import list_processes
from tuirunner.model.errors import StoreError, TuirunnerError
from tuirunner.model.settings import Settings

if TYPE_CHECKING:
    from tuirunner.runner.host import RunnerThread

# A runner with nothing to finish ends well within this. For any other, the prompt does not wait.
PATIENCE = 2.0
_LOOK_EVERY = 0.25
_TIME_FOR_A_SUCCESSOR = 10.0


class ConsoleHost:
    def __init__(
        self, args: Arguments, settings: Settings, terminal: Terminal, session: Session
    ) -> None:
        self.runner: RunnerThread | None = None
        self._args = args
        self._settings = settings
        self._terminal = terminal
        self._session = session
        self._successor = Successor(args, settings, runner_flags(args))
        self._changing = threading.RLock()  # held while the runner comes or goes
        self._lent: tuple[Directory, Record] | None = None  # the runner that stands in for Ctrl+Z
        self._closing = threading.Event()
        terminal.before_stopping, terminal.after_stopping = self._lend, self._take_back

    def start(self, *, keeps_drain: bool = False) -> None:
        from tuirunner.runner.host import RunnerThread

        runner = RunnerThread(self._settings, True, self._successor.check, keeps_drain=keeps_drain)
        with self._changing:
            self.runner = runner
            try:
                runner.start()
            except BaseException:
                self.runner = None
                raise
            self._session.set_hosted(runner.name)

    def interrupt(self) -> None:
        """SIGINT or SIGTERM drains the runner, wherever it is. With none, it closes the console."""
        if runner := self.runner:
            runner.interrupt()
            return
        if lent := self._still_lent():
            with suppress(ProcessLookupError):
                os.kill(lent[1].pid, signal.SIGTERM)
        self._session.close()

    def watch(self) -> None:
        threading.Thread(target=self._watch, name="host", daemon=True).start()

    def _watch(self) -> None:
        if not self.runner and not self._settings.database_url and not self._closing.wait(1):
            # A takeover may come after an upgrade, and must not load the next version's files.
            with suppress(ImportError):
                import_module("tuirunner.runner.host")
        while not self._closing.is_set():
            if (runner := self.runner) is None:
                self._closing.wait(_LOOK_EVERY)
            else:
                with suppress(Exception):  # `finish` raises it, once the terminal is restored
                    runner.wait()
            with self._changing, suppress(TuirunnerError, OSError):
                if self._closing.is_set() or runner is not self.runner:
                    continue
                if runner is None:
                    if not self._lent and self._a_runner_has_died():
                        self.start(keeps_drain=True)
                elif runner.handover:
                    self._give_way(runner)
                else:
                    self._session.close()
                    return

    def _a_runner_has_died(self) -> bool:
        """One that was drained leaves no directory. On a cluster, the other runners carry on."""
        if self._settings.database_url:
            return False
        for directory in Directory.all_in(self._settings.home):
            if directory.try_lock():
                record = directory.read()
                directory.unlock()
                if record and record.name and record.store == self._settings.store_key():
                    return not _expects_a_successor(directory, record)
        return False

    def _give_way(self, runner: "RunnerThread") -> None:
        """It was asked to hand over. This process has the old code, so a new one is detached."""
        self.runner = None
        self._session.set_hosted(None)
        if runner.handover == "restart":
            try:
                self._successor.detach("restart")
            except TuirunnerError:
                self.start()

    def _move(self, runner: "RunnerThread") -> Record | None:
        """Hand over to a detached runner. None if this one had drained first."""
        runner.hand_over("move")
        runner.wait()
        if not runner.handover:
            return None
        self.runner = None
        self._session.set_hosted(None)
        self._successor.detach(runner.handover)
        return runner.directory.read()

    def _lend(self) -> None:
        """Ctrl+Z stops every thread of this process, and must not stop the runner."""
        with self._changing, suppress(Exception):  # an error of the runner's is for `finish`
            if (runner := self.runner) and (record := self._move(runner)):
                self._lent = runner.directory, record

    def _still_lent(self) -> tuple[Directory, Record] | None:
        """None if that runner has ended since, or has been restarted."""
        if not (lent := self._lent) or not (now := lent[0].read()) or now.began != lent[1].began:
            return None
        return lent if sockets.has_listener(lent[0].socket_path(RUNNER)) else None

    def _take_back(self) -> None:
        with self._changing, suppress(TuirunnerError):
            lent, self._lent = self._still_lent(), None
            if lent:
                ask_to_hand_over(lent[0], "move")
                self.start()

    def finish(self, ending: Ending) -> bool:
        """The console has closed, so its runner ends or moves. True if it had been drained."""
        self._closing.set()
        with self._changing:
            if (runner := self.runner) is None:
                return False
            if runner.wait(0) and runner.handover:
                self._give_way(runner)
            elif runner.wait(0) or self._has_drained(runner.name):
                self._dismiss(runner)
                return True
            elif ending in ("quit", "failed"):
                self._dismiss(runner)
            else:
                if ending == "crashed":
                    say("The console crashed, but no job was harmed.", "red")
                console, drain = (command_here(self._args, verb) for verb in ("console", "drain"))
                self._leave(
                    runner,
                    f"goes on in the background. {console} attaches to it; {drain} stops it.",
                )
        return False

    def _has_drained(self, name: str) -> bool:
        with suppress(StoreError), Queue(self._settings) as queue:
            return any(each.name == name and each.state == "drained" for each in queue.runners())
        return False

    def _dismiss(self, runner: "RunnerThread") -> None:
        """A drain with no deadline, because a job may have started that nobody was asked about."""
        runner.exit_when_drained()
        runner.drain(None)
        if not runner.wait(PATIENCE):
            self._leave(runner, "finishes what it has started in the background, and then exits.")

    def _leave(self, runner: "RunnerThread", outlook: str) -> None:
        if record := self._move(runner):
            say(f"Runner {record.name} (pid {record.pid}) {outlook}")
            if not self._terminal.lost and (warning := logout_warning()):
                say(warning, "yellow")


def _expects_a_successor(directory: Directory, record: Record) -> bool:
    """After a hand-over, the runner's process becomes its successor or waits for that to start."""
    age = time.time() - os.stat(directory.record_path).st_mtime
    return bool(record.handover and (age < _TIME_FOR_A_SUCCESSOR or list_processes([record.pid])))
