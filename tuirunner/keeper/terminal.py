"""A job's terminal: typing into it, showing it to viewers, and noticing that it is at a prompt."""

import os
import re
import sys
import termios
from collections.abc import Callable
from contextlib import suppress

from tuirunner.keeper.connection import Connection
from tuirunner.keeper.log_format import STDOUT
from tuirunner.keeper.loop import Loop
from tuirunner.keeper.pipes import Pipe
from tuirunner.keeper.protocol import as_text

_SIZE = (40, 120)
_RECENT = 1 << 14
_MOST_UNSENT = 1 << 20  # a viewer that is further behind misses output, and holds up nothing
_MOST_UNTYPED = 1 << 20
_TYPE_AGAIN = 0.01
_LOOK_EVERY = 0.25
_LONGEST_PROMPT = 80
_OUTPUT_MODES, _LOCAL_MODES = 1, 3
_ESCAPE = re.compile(rb"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*|[ -/]*[0-~])|[\x00-\x1f\x7f]")
_CURSOR_PLACEMENT = re.compile(rb"\x1b\[[\d;]*H")


class Terminal:
    def __init__(
        self,
        loop: Loop,
        interactive: bool,
        sink: Callable[[bytes, int], None],
        on_prompt: Callable[[str], None],
    ) -> None:
        """`on_prompt` is told what the job waits for, or "" once it no longer waits."""
        # The job's side stays open here too. Otherwise the output would seem to end when the job
        # closed it, though the job can open /dev/tty again.
        ours, self.theirs = os.openpty()
        termios.tcsetwinsize(self.theirs, _SIZE)
        if not interactive:  # the log gets the bytes as the job wrote them
            modes = termios.tcgetattr(self.theirs)
            modes[_OUTPUT_MODES] &= ~termios.ONLCR
            termios.tcsetattr(self.theirs, termios.TCSANOW, modes)
        self.interactive = interactive
        self.pipe = Pipe(loop, ours, STDOUT, self._pass_on)
        self._loop = loop
        self._sink = sink
        self._on_prompt = on_prompt
        self._viewers: list[Connection] = []
        self._recent = b""
        self._untyped = bytearray()
        self._active = False  # since the last look
        self._note = ""
        self._prompt: str | None = None  # as it was before anything was typed on its line
        loop.schedule(self._look, _LOOK_EVERY)

    def _pass_on(self, data: bytes, stream: int) -> None:
        self._active = True
        self._recent = (self._recent + data)[-_RECENT if self.interactive else -256 :]
        if b"\n" in data:
            self._prompt = None
        for viewer in self._viewers:
            if len(viewer.unsent) < _MOST_UNSENT:
                viewer.send("output", as_text(data))
        # A screen needs the carriage returns that the terminal adds, and a log does not.
        self._sink(data.replace(b"\r\n", b"\n") if self.interactive else data, stream)

    def attach(self, viewer: Connection) -> None:
        self._viewers = [each for each in self._viewers if not each.closed] + [viewer]
        recent = self._recent
        if len(recent) == _RECENT:  # it may begin in the middle of a character or an escape
            recent = recent.partition(b"\n")[2] or recent
        if recent:
            viewer.send("output", as_text(recent))

    def resize(self, lines: int, columns: int) -> None:
        with suppress(termios.error, OverflowError):
            termios.tcsetwinsize(self.theirs, (lines, columns))

    def type(self, data: bytes) -> bool:
        """False if the job has left too much unread."""
        if len(self._untyped) > _MOST_UNTYPED:
            return False
        if self._prompt is None:
            self._prompt = _prompt_in(self._recent)
        self._untyped += data
        self._type_some()
        return True

    def _type_some(self) -> None:
        if not self.pipe.ended:
            with suppress(OSError):
                del self._untyped[: os.write(self.pipe.descriptor, self._untyped)]
            if self._untyped:
                self._loop.schedule(self._type_some, _TYPE_AGAIN)

    def _look(self) -> None:
        note = ""
        if not self._active and self._is_being_read():
            prompt = _prompt_in(self._recent) if self._prompt is None else self._prompt
            note = f"waiting for input: {prompt}".removesuffix(": ")
        self._active = False
        if note != self._note:
            self._note = note
            self._on_prompt(note)
        self._loop.schedule(self._look, _LOOK_EVERY)

    def _is_being_read(self) -> bool:
        try:
            # A line editor or a full-screen program takes single keys, and waits in `select`.
            if not termios.tcgetattr(self.theirs)[_LOCAL_MODES] & termios.ICANON:
                return True
            if sys.platform != "linux":
                return _prompt_in(self._recent).endswith((":", "?", ">", "]", ")"))
            probe = os.open(os.ttyname(self.theirs), os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        except (OSError, termios.error):
            return False
        try:
            # Linux lets one process read a terminal at a time. This takes nothing from it.
            os.read(probe, 0)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        finally:
            os.close(probe)
        return False

    def close(self) -> None:
        """The pipe stays open, for what other processes of the job may have written."""
        self.pipe.read_what_is_there()  # first, as on macOS the last close discards it
        os.close(self.theirs)
        self._loop.unschedule(self._look)
        self._loop.unschedule(self._type_some)
        for viewer in self._viewers:
            viewer.send("ended")


def _prompt_in(output: bytes) -> str:
    """The unfinished last line. A program that draws a whole screen has no such line."""
    line = output.rpartition(b"\n")[2]
    if _CURSOR_PLACEMENT.search(line):
        return ""
    text = _ESCAPE.sub(b"", line.rpartition(b"\r")[2]).decode(errors="replace")
    return text.strip()[-_LONGEST_PROMPT:]
