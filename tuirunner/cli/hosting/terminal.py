"""A console's hold on its terminal: signals, Ctrl+Z, losing it and giving it back."""

import errno
import os
import signal
import subprocess
import sys
import termios
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from tuirunner.cli.hosting.options import leave_terminal
from tuirunner.cli.output.messages import is_terminal
from tuirunner.store.db.stop_catcher import catcher

_BACKGROUND_USE = (signal.SIGTTIN, signal.SIGTTOU)
_SHELL_EXIT = 0.5  # seconds, which is ample
_TIME_FOR_A_SIGNAL = 0.05

# Mouse, paste and focus reports off, the keyboard's and the screen's usual modes back.
_RESET = (
    "\x1b[?1000l\x1b[?1003l\x1b[?1015l\x1b[?1006l\x1b[?1016l\x1b[?2004l\x1b[?1004l\x1b[?2048l"
    "\x1b[?2026l\x1b[<u\x1b[0m\x1b[?7h\x1b[?1049l\x1b[?25h"
)
# It acts if its input closes with no line, as happens when the console is killed. By then the shell
# may have set modes of its own, which it leaves alone: only the console turns `isig` off.
_RESTORER = """trap '' HUP INT TERM QUIT TSTP TTOU
modes=$(stty -g <&2); exec >&-
read -r _ && exit
case $(stty -a <&2 2>&-) in *-isig*) stty "$modes" <&2;; esac
printf %s "$0" >&2"""


def at_a_terminal() -> bool:
    return all(map(is_terminal, (sys.stdin, sys.stdout, sys.stderr)))


def interrupt_main() -> None:
    raise KeyboardInterrupt


def _do_nothing(*_: object) -> None:
    """Unlike SIG_IGN, a handler is not inherited by a pager."""


class Terminal:
    """It is used from the main thread, as a context manager."""

    def __init__(self) -> None:
        self.on_interrupt: Callable[[], None] = interrupt_main
        self.on_loss: Callable[[], None] = _do_nothing
        self.before_stopping: Callable[[], None] = _do_nothing
        self.after_stopping: Callable[[], None] = _do_nothing  # once back in the foreground
        self.interrupted = False
        self.lost = False
        self._lent = False
        self._stopping = False
        self._told_to_end = False
        self._shell = os.getppid()
        _wait_for_foreground()
        self._restorer = subprocess.Popen(
            ["/bin/sh", "-c", _RESTORER, _RESET],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd="/",
            env={"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}"},
            process_group=0,
        )
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._note_interrupt)
        signal.signal(signal.SIGHUP, lambda *_: self.lose())
        self.keep_running()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._restorer.communicate(b"\n")

    def keep_running(self, *, lent: bool = False) -> None:
        """Let nothing stop this process unawares. A terminal is `lent` to a pager or the shell."""
        self._lent = lent or (self._lent and self.lost)
        signal.signal(signal.SIGCONT, signal.SIG_DFL)
        signal.signal(signal.SIGQUIT, _do_nothing)
        signal.signal(signal.SIGTSTP, self._stop)
        for number in _BACKGROUND_USE:
            signal.signal(number, _do_nothing if lent else signal.SIG_IGN)

    def _note_interrupt(self, number: int, _: object) -> None:
        # Ctrl+C is for whoever has the terminal.
        if self._lent and number == signal.SIGINT:
            return
        self._told_to_end = True
        if self._lent and self._shell_has_left():
            self.lose()
        else:
            self.interrupted = True
            self.on_interrupt()

    def _shell_has_left(self) -> bool:
        """Just before it exits, a shell sends SIGTERM to its stopped jobs. That is no more a
        request to drain than SIGHUP is.
        """
        if not _in_foreground() and os.isatty(0):
            time.sleep(_SHELL_EXIT)
            if os.getppid() != self._shell:
                return True
        return not os.isatty(0)

    def stop_job(self) -> None:
        """What Ctrl+Z does when the terminal is not raw."""
        with suppress(OSError):
            if os.tcgetpgrp(0) == os.getpgrp():
                signal.signal(signal.SIGTSTP, signal.SIG_IGN)
                os.killpg(0, signal.SIGTSTP)  # for the rest of a pipeline or a script
                signal.signal(signal.SIGTSTP, self._stop)
                self._stop()

    def _stop(self, *_: object) -> None:
        if signal.SIGTSTP in signal.pthread_sigmask(signal.SIG_BLOCK, ()):
            # This thread is writing to the store, and gets the signal again when it has finished.
            signal.pthread_kill(threading.get_ident(), signal.SIGTSTP)
            return
        if self._stopping:
            return
        self._stopping = True
        try:
            self.before_stopping()
            # `kill %1` and a shell that exits continue a stopped job so that it can act.
            while not (self._told_to_end or self.lost):
                catcher.stop_between_writes()
                if _in_foreground() or not os.isatty(0) or os.getppid() != self._shell:
                    break
                time.sleep(_TIME_FOR_A_SIGNAL)
            if _in_foreground() and not (self._told_to_end or self.lost):
                self.after_stopping()
        finally:
            self._stopping = False

    def reclaim(self) -> None:
        """Before drawing. If the shell has not handed the terminal over by now, it never will."""
        if self._restorer.stdout and not self._restorer.stdout.closed:
            with self._restorer.stdout as until_it_has_the_modes:
                until_it_has_the_modes.read()
            self._restorer.stdout = None
        if not _in_foreground():
            leave_terminal()
            self.lose()

    def lose(self) -> None:
        """From any thread: nobody is there any more."""
        self.lost = True
        self.on_loss()


def _wait_for_foreground() -> None:
    """In the background, this stops the job until `fg`."""
    with suppress(termios.error):
        termios.tcdrain(0)


def _in_foreground() -> bool:
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError as error:
        # One that does not control this session has no foreground to wait for.
        return error.errno == errno.ENOTTY and os.isatty(0)
