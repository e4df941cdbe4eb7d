"""Joining this process's terminal to a job's, for `attach` and for the console."""

import os
import re
import select
import signal
import termios
import tty
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from tuirunner.keeper.client import Attachment

DETACH_KEY = "Ctrl+]"

# A job may have asked the terminal to report control keys in one of the two longer forms.
_DETACH = re.compile(rb"\x1d|\x1b\[93;5u|\x1b\[27;5;93~")
# Questions to the terminal. Those in old output must not be answered, as the answers are typed.
_QUERY = re.compile(
    rb"\x1b\[(?:[>=]?0?c|\??[56]n|\??\d+\$p|>0?q|\?u|\?\d+m|1[4-9]t)"
    rb"|\x1b\][\d;]+\?(?:\x07|\x1b\\)|\x1bP[+$]q[^\x1b]*\x1b\\"
)
_MODE = re.compile(rb"\x1b\[\?([\d;]+)([hl])")
_CURSOR_PLACEMENT = re.compile(rb"\x1b\[[\d;]*H")
_ON_AT_FIRST = (b"7", b"25")  # wrapping, and the cursor
_REPLAY_PAUSE, _MOST_REPLAYED = 0.02, 1 << 15
_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


def relay(attachment: Attachment, keyboard: int, display: int) -> None:
    """Until the job ends, the detach key is pressed, the terminal goes or a signal comes.

    The terminal is put back as it was, and only then does a signal have its usual effect. Call it
    in the main thread.
    """
    with (
        _signals_put_off() as signals,
        suppress(OSError, termios.error),  # the terminal has gone
        _raw(keyboard),
        _Screen(display) as screen,
    ):
        _catch_up(attachment, screen)
        while not attachment.ended:
            ready = select.select([attachment.fileno(), keyboard, signals], [], [])[0]
            if signals in ready:
                if set(os.read(signals, 256)) & set(_ENDING_SIGNALS):
                    return
                attachment.resize(*screen.size())
            if attachment.fileno() in ready:
                screen.write(attachment.read())
            if keyboard in ready:
                typed, *detached = _DETACH.split(keys := os.read(keyboard, 4096))
                if typed:
                    attachment.type(typed)
                if detached or not keys:
                    return


def _catch_up(attachment: Attachment, screen: "_Screen") -> None:
    """Show the job's recent output, and give it this window's size."""
    recent = attachment.recent
    while len(recent) < _MOST_REPLAYED and not attachment.ended:
        if not select.select([attachment], [], [], _REPLAY_PAUSE)[0]:
            break
        recent += attachment.read()
    screen.write(_QUERY.sub(b"", recent))
    lines, columns = screen.size()
    if _CURSOR_PLACEMENT.search(recent):  # only a change of size makes it draw its whole screen
        attachment.resize(lines + 1, columns)
    attachment.resize(lines, columns)


@contextmanager
def _raw(keyboard: int) -> Iterator[None]:
    modes = termios.tcgetattr(keyboard)
    try:
        tty.setraw(keyboard, termios.TCSADRAIN)
        yield
    finally:
        termios.tcsetattr(keyboard, termios.TCSADRAIN, modes)


@contextmanager
def _signals_put_off() -> Iterator[int]:
    """Gives a descriptor that their numbers can be read from, and raises them again afterwards."""
    caught: list[int] = []
    try:
        with ExitStack() as undo:
            reader, writer = os.pipe()
            undo.callback(os.close, reader)
            undo.callback(os.close, writer)
            os.set_blocking(writer, False)
            undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer))
            for number in (*_ENDING_SIGNALS, signal.SIGWINCH):
                before = signal.signal(number, lambda number, _: caught.append(number))
                undo.callback(signal.signal, number, before)
            yield reader
    finally:
        for each in dict.fromkeys(caught):
            signal.raise_signal(each)


class _Screen:
    """Notes the modes that the job's output sets, such as a second screen or reports of the mouse,
    so that it can leave them at the end."""

    def __init__(self, display: int) -> None:
        self._display = display
        self._changed: dict[bytes, None] = {}
        self._has_escapes = False
        self._end = b"\n"  # of what was written, since a sequence may come in two pieces

    def size(self) -> tuple[int, int]:
        columns, lines = os.get_terminal_size(self._display)
        return lines or 24, columns or 80

    def write(self, data: bytes) -> None:
        self._has_escapes |= b"\x1b" in data
        for modes, switch in _MODE.findall(seen := self._end + data):
            for mode in modes.split(b";"):
                self._changed.pop(mode, None)
                if (switch == b"h") != (mode in _ON_AT_FIRST):
                    self._changed[mode] = None
        self._end = seen[-40:]
        while data:
            select.select([], [self._display], [])  # another program may have left it non-blocking
            with suppress(BlockingIOError):
                data = data[os.write(self._display, data) :]

    def __enter__(self) -> "_Screen":
        return self

    def __exit__(self, *_: object) -> None:
        restore = b"" if self._end.endswith(b"\n") else b"\r\n"
        if self._has_escapes:
            # The scrolling region, colours, the keypad, and both ways of reporting keys.
            plain = b"\x1b7\x1b[r\x1b8\x1b[m\x1b>\x1b[>4;0m\x1b[<u"
            restore = plain + restore
        for mode in reversed(self._changed):
            restore += b"\x1b[?%s%s" % (mode, b"h" if mode in _ON_AT_FIRST else b"l")
        self.write(restore)
