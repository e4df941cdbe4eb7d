"""A terminal window: a real pseudo-terminal, a program on it, and the screen that a person sees."""

import os
import re
import select
import subprocess
import sys
import termios
import threading
import time
from contextlib import suppress

import psutil
import pyte

_LOGIN = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"
_UNKNOWN_TO_PYTE = re.compile(rb"\x1b\[([<>]\d*u|\?\d+\$p)")
_MODE = re.compile(rb"\x1b\[\?(\d+)([hl])")
_ON_BY_DEFAULT = {7, 25}  # wrapping, and the cursor
_LEAVE_SCREEN = b"\x1b[?1049l"

OPEN = "? help"  # on the screen of every console
DOWN, PAGE_DOWN, ENTER, ESCAPE = "\x1b[B", "\x1b[6~", "\r", "\x1b"
CTRL_C, CTRL_L, CTRL_Z = "\x03", "\x0c", "\x1a"


class Screen(pyte.Screen):
    @property
    def display(self):
        """Many times quicker than pyte's own. A wide character's second cell holds no text."""
        rows = (self.buffer[y] for y in range(self.lines))
        return ["".join([row[x].data for x in range(self.columns)]) for row in rows]


class Window:
    def __init__(self, argv, env=None, *, size=(80, 24), controlling=True):
        self._master, self._slave = os.openpty()
        self._screen = Screen(*size)
        self._parser = pyte.ByteStream(self._screen)
        self._parsed = 0
        self.resize(*size)
        self._modes_before = termios.tcgetattr(self._slave)
        self.chunks = []  # (when it came, bytes)
        usual = {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8", "NO_COLOR": ""}
        self.opened_at = time.perf_counter()
        self.process = subprocess.Popen(
            [sys.executable, "-IS", "-c", _LOGIN, *argv] if controlling else argv,
            env={
                name: text for name, text in {**os.environ, **usual, **(env or {})}.items() if text
            },
            stdin=self._slave,
            stdout=self._slave,
            stderr=self._slave,
            start_new_session=not controlling,
        )
        self._family = {psutil.Process(self.process.pid)}
        self._open = True
        self._reading = threading.Lock()
        self._reader = threading.Thread(target=self._keep_reading)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.family():
            with suppress(psutil.Error):
                process.kill()  # psutil checks that the id has not passed to another process
        self.close()
        self.process.wait()

    def _keep_reading(self):
        while self._open:
            select.select([self._master], [], [], 0.02)
            self._read()

    def _read(self):
        with self._reading:
            while select.select([self._master], [], [], 0)[0]:
                self.chunks.append((time.perf_counter(), os.read(self._master, 1 << 16)))

    # What a person does

    def type(self, keys):
        os.write(self._master, keys.encode() if isinstance(keys, str) else keys)

    def resize(self, columns, lines):
        self._screen.resize(lines, columns)
        termios.tcsetwinsize(self._slave, (lines, columns))

    def stall(self, stalled=True):
        """Every write blocks, as when the buffers of a frozen link have filled."""
        termios.tcflow(self._slave, termios.TCOOFF if stalled else termios.TCOON)

    def close(self):
        if self._open:
            self.family()
            self._open = False
            self._reader.join()
            os.close(self._slave)
            os.close(self._master)

    # What a person sees

    @property
    def raw(self):
        return b"".join(data for _, data in self.chunks[:])

    @property
    def lines(self):
        for _ in self._replay():
            pass
        return self._screen.display

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def farewell(self):
        """What was printed after the console's screen had gone."""
        return self.raw.rpartition(_LEAVE_SCREEN)[2].decode()

    def _replay(self):
        while self._parsed < len(self.chunks):
            at, data = self.chunks[self._parsed]
            self._parsed += 1
            self._parser.feed(_UNKNOWN_TO_PYTE.sub(b"", data))
            yield at

    def wait_for(self, seen, timeout=30):
        """`seen` is some text, or a test of the screen's. Returns when the last of it arrived."""
        holds = seen if callable(seen) else lambda text: seen in text
        deadline = time.monotonic() + timeout
        if 0 < self._parsed == len(self.chunks) and holds("\n".join(self._screen.display)):
            return self.chunks[self._parsed - 1][0]
        while time.monotonic() < deadline:
            for at in self._replay():
                if holds("\n".join(self._screen.display)):
                    return at
            time.sleep(0.01)
        raise AssertionError(f"never saw {seen!r} on:\n{self.text}")

    def is_restored(self):
        latest = {int(mode): state == b"h" for mode, state in _MODE.findall(self.raw)}
        usual = all(on == (mode in _ON_BY_DEFAULT) for mode, on in latest.items())
        return usual and termios.tcgetattr(self._master) == self._modes_before

    def exit_status(self):
        self.family()
        status = self.process.wait(30)
        if self._open:
            self._read()
        return status

    def family(self):
        """Every process that has been seen to descend from the program."""
        for process in list(self._family):
            with suppress(psutil.Error):
                self._family.update(process.children(recursive=True))
        return list(self._family)

    def adopt(self, process):
        """One that this window started through a server, to be ended with it."""
        self._family.add(process)
