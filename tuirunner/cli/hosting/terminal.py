"""A console's hold on its terminal: signals, Ctrl+Z, losing it and giving it back."""

import errno
import os
import signal
import socket
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count

import psutil

from tuirunner.cli.hosting.options import leave_terminal
from tuirunner.cli.hosting.terminal_stand_in import (
    FORWARDED,
    PASSED_ON,
    RECLAIM,
    fork_stand_in,
    wait_for_foreground,
)
from tuirunner.cli.output.messages import is_terminal
from tuirunner.store.db.stop_catcher import catcher

_BACKGROUND_USE = (signal.SIGTTIN, signal.SIGTTOU)
_SHELL_EXIT = 0.5  # seconds, which is ample


def at_a_terminal() -> bool:
    return all(map(is_terminal, (sys.stdin, sys.stdout, sys.stderr)))


def interrupt_main() -> None:
    raise KeyboardInterrupt


def _do_nothing(*_: object) -> None:
    """Unlike SIG_IGN, a handler is not inherited by a pager."""


class Terminal:
    def __init__(self, *, stand_in: bool) -> None:
        """With `stand_in`, the caller goes on in a child, which may outlive the terminal."""
        self.on_interrupt: Callable[[], None] = interrupt_main
        self.on_loss: Callable[[], None] = _do_nothing
        self.interrupted = False
        self.lost = False
        self._lent = False
        self._arrivals = defaultdict[str, Iterator[int]](count)
        self._first_routes: dict[int, str] = {}
        self._shell = os.getppid()
        self._inherited = _inherited_descriptors()
        wait_for_foreground()
        # Until both processes have their handlers, a signal would end one and not the other.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [*PASSED_ON, *FORWARDED.values()])
        self.stand_in: socket.socket | None = fork_stand_in() if stand_in else None
        for number in (*FORWARDED, *FORWARDED.values()):
            signal.signal(number, self._note_interrupt)
        signal.signal(signal.SIGHUP, lambda *_: self.lose())
        self.keep_running()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def keep_running(self, *, lent: bool = False) -> None:
        """Let only the stand-in be stopped. A terminal is `lent` to a pager, or to the shell."""
        self._lent = lent or (self._lent and self.lost)
        signal.signal(signal.SIGCONT, signal.SIG_DFL)
        signal.signal(signal.SIGQUIT, _do_nothing)
        signal.signal(signal.SIGTSTP, _do_nothing if self.stand_in else signal.SIG_DFL)
        if self.stand_in:
            for number in _BACKGROUND_USE:
                signal.signal(number, _do_nothing if lent else signal.SIG_IGN)

    def _note_interrupt(self, number: int, _: object) -> None:
        # A signal to the process group arrives twice, directly and forwarded, and is one request.
        route = "direct" if number in FORWARDED else "forwarded"
        # One atomic step, because the other arrival's handler may interrupt this one.
        if self._first_routes.setdefault(next(self._arrivals[route]), route) != route:
            return
        # Ctrl+C is for whoever has the terminal.
        is_ctrl_c = number in (signal.SIGINT, FORWARDED[signal.SIGINT])
        if self._lent and (is_ctrl_c or self._shell_has_left()):
            return
        self.interrupted = True
        self.on_interrupt()

    def _shell_has_left(self) -> bool:
        """Just before it exits, a shell sends SIGTERM to its stopped jobs. That is no more a
        request to drain than SIGHUP is.
        """
        if self.stand_in and not _in_foreground() and os.isatty(0):
            time.sleep(_SHELL_EXIT)
            with suppress(psutil.Error):
                if psutil.Process(os.getppid()).ppid() != self._shell:
                    return True
        return not os.isatty(0)

    def stop_job(self) -> None:
        """What Ctrl+Z does when the terminal is not raw."""
        with suppress(OSError):
            if os.tcgetpgrp(0) == os.getpgrp():
                os.killpg(0, signal.SIGTSTP)
                catcher.let_stop()  # a thread that is writing to the store puts the stop off

    def reclaim(self) -> None:
        """Wait until the shell hands the terminal over. If it never will, the terminal is lost."""
        if self.stand_in and not self.lost:
            with suppress(ConnectionError):
                self.stand_in.send(RECLAIM)
                self.stand_in.recv(1)
        elif not self.lost:
            wait_for_foreground()
        if not _in_foreground():
            leave_terminal()
            self.lose()

    def lose(self) -> None:
        """From any thread: nobody is there any more."""
        self.lost = True
        self.on_loss()

    def give_back(self, status: int) -> None:
        """The shell gets its prompt and this status, and the process goes on in the background."""
        assert self.stand_in
        with suppress(OSError):
            sys.stdout.flush()
        os.setsid()
        for number in FORWARDED.values():
            signal.signal(number, _do_nothing)
        self._arrivals.clear()
        self._first_routes.clear()
        self._lent = False
        os.chdir("/")
        leave_terminal()
        for descriptor in self._inherited:
            os.close(descriptor)
        with suppress(ConnectionError), self.stand_in:
            self.stand_in.send(bytes([status]))


def _in_foreground() -> bool:
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError as error:
        # One that does not control this session has no foreground to wait for.
        return error.errno == errno.ENOTTY and os.isatty(0)


def _inherited_descriptors() -> list[int]:
    """Whoever left these open may wait for them to close. Python's own are not inheritable."""
    found = []
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):  # the listing's own
            if descriptor > 2 and os.get_inheritable(descriptor):
                found.append(descriptor)
    return found
