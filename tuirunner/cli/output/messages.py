"""Writing to a person. Data goes to standard output, and everything else to standard error."""

import io
import os
import sys
import time
import warnings
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TextIO

from tuirunner.model.errors import GuessWarning
from tuirunner.model.ids import Ids
from tuirunner.model.states import State
from tuirunner.model.units import format_duration
from tuirunner.present.text import ASCII_GLYPHS, GLYPHS, counted, plain

INTERRUPTED = 130  # the exit status by which a shell reports death by SIGINT

_show_as_python_does = warnings.showwarning

_SGR = {
    "bold": 1,
    "dim": 2,
    "red": 31,
    "green": 32,
    "yellow": 33,
    "blue": 34,
    "magenta": 35,
    "cyan": 36,
}

_STYLES: dict[State, str] = {
    "scheduled": "magenta",
    "queued": "blue",
    "blocked": "yellow",
    "running": "cyan",
    "succeeded": "green",
    "failed": "red",
    "cancelled": "dim",
}


class Painter:
    """Colours text for a stream, if that is a terminal whose user wants colour."""

    def __init__(self, stream: TextIO) -> None:
        self._coloured = is_terminal(stream) and not os.environ.get("NO_COLOR")
        self.unicode = (stream.encoding or "").lower().startswith("utf")
        self.ellipsis = "…" if self.unicode else "~"

    def __call__(self, text: str, style: str) -> str:
        return f"\x1b[{_SGR[style]}m{text}\x1b[0m" if self._coloured and style and text else text

    def glyph(self, state: State) -> str:
        return (GLYPHS if self.unicode else ASCII_GLYPHS)[state]


def style_of(state: State) -> str:
    return _STYLES[state]


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def prepare_streams() -> None:
    """Make printing safe when a stream is closed, or its encoding lacks a character, and
    print our own warnings as one line."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115 - kept until exit
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    warnings.simplefilter("always", GuessWarning)
    warnings.showwarning = _show_warning


def _show_warning(message: Warning | str, *where: Any, **more: Any) -> None:
    if isinstance(message, GuessWarning):
        say(f"Note: {message}.", "yellow")
    else:
        _show_as_python_does(message, *where, **more)


def silence(stream: TextIO) -> None:
    """Send all that is yet to be written nowhere, so that the flush at exit cannot fail."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, stream.fileno())
    os.close(nowhere)


def flush() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        silence(sys.stdout)
        raise


def print_ids(ids: Iterable[int]) -> None:
    sys.stdout.writelines(f"{job_id}\n" for job_id in ids)


def tell(line: str) -> None:
    """Write text that is already sanitised to standard error. If nobody is reading that any more,
    the work goes on without it."""
    with suppress(OSError):  # the last flush reports it
        sys.stdout.flush()  # so that the two streams keep their order in one file
    try:
        print(line, file=sys.stderr, flush=True)
    except OSError:
        silence(sys.stderr)


def say(message: str, style: str = "") -> None:
    """Tell the user one line, which may hold text from a job."""
    tell(Painter(sys.stderr)(plain(message), style))


def complain(message: str) -> None:
    first, *others = message.split("\n")
    tell(f"{Painter(sys.stderr)('tuirunner:', 'red')} {plain(first)}")
    for line in others:
        say(line)


def confirmed(question: str) -> bool:
    """Ask on the terminal. Anything but yes, and the end of input too, means no."""
    print(f"{plain(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.buffer.readline()
    if not answer.endswith(b"\n"):
        tell("")
    return answer.strip().lower() in (b"y", b"yes")


def named(ids: Ids) -> str:
    """Jobs in a few words: "job 3", "4 jobs (3 7-9)" or, if they are scattered, "900 jobs"."""
    if len(ids) == 1:
        return f"job {ids}"
    return f"{counted(len(ids))} ({ids})" if 0 < len(ids.runs) <= 8 else counted(len(ids))


def roughly(seconds: float) -> str:
    return f"~{format_duration(max(round(seconds), 1))}"


def local_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))
