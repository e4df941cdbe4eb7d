"""The process that the shell waits for, in place of the one that does the work.

A process cannot give the prompt back and live on, and cannot be stopped by Ctrl+Z without its
threads stopping too. So the console and its runner live in a child, and the parent stands in.
"""

import os
import signal
import socket
import termios
from contextlib import suppress
from typing import Any, NoReturn

from tuirunner.cli.output.messages import complain

PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# How the child is told that the stand-in got a signal, apart from getting one itself.
FORWARDED: dict[int, int] = {signal.SIGINT: signal.SIGUSR1, signal.SIGTERM: signal.SIGUSR2}
RECLAIM = b"\xff"  # the child wants the foreground; any other byte is a status to exit with

# Mouse, paste and focus reports off, the keyboard's and the screen's usual modes back.
_RESET = (
    b"\x1b[?1000l\x1b[?1003l\x1b[?1015l\x1b[?1006l\x1b[?1016l\x1b[?2004l\x1b[?1004l\x1b[?2048l"
    b"\x1b[?2026l\x1b[<u\x1b[0m\x1b[?7h\x1b[?1049l\x1b[?25h"
)


def wait_for_foreground() -> None:
    """In the background, this stops the job until `fg`, or until a signal that it handles."""
    with suppress(termios.error):
        termios.tcdrain(0)


def fork_stand_in() -> socket.socket:
    """Returns only in the child, with its link to the parent. Call it before any thread starts."""
    modes = termios.tcgetattr(0)
    parents_end, childs_end = socket.socketpair()
    if child := os.fork():
        childs_end.close()
        _stand_in(child, parents_end, modes)
    parents_end.close()
    return childs_end


def _stand_in(child: int, link: socket.socket, modes: list[Any]) -> NoReturn:
    told_to_end = False

    def forward(number: int, _: object) -> None:
        nonlocal told_to_end
        told_to_end |= number != signal.SIGINT  # that may have been meant for a pager
        os.kill(child, FORWARDED.get(number, number))

    for number in PASSED_ON:
        signal.signal(number, forward)
    signal.signal(signal.SIGQUIT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    with suppress(ConnectionError):
        while (word := link.recv(1)) == RECLAIM:
            if not told_to_end:  # `kill %1` continues a stopped job so that it can act
                wait_for_foreground()
            link.send(RECLAIM)
        if word:
            os._exit(word[0])

    # Once the child is reaped, its id may be given to a stranger.
    signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with suppress(OSError, termios.error):
        if os.tcgetpgrp(0) == os.getpgrp() and termios.tcgetattr(0) != modes:
            termios.tcsetattr(0, termios.TCSAFLUSH, modes)
            os.write(2, _RESET)
    if status < 0:
        complain(f"the console's process ended by a signal: {signal.strsignal(-status)}")
    os._exit(status if status >= 0 else 128 - status)
