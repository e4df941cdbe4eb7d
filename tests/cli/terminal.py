"""Running a program on a pseudo-terminal, and reading its screen."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
from contextlib import suppress

import pyte

from tests.support import until
from tests.terminal.window import Screen


class Terminal:
    def __init__(self, argv, *, columns=80, lines=24, env=None):
        self._master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))
        self.screen = Screen(columns, lines)
        self._stream = pyte.ByteStream(self.screen)
        self.raw = b""
        self.process = subprocess.Popen(
            argv,
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env=os.environ | {"TERM": "xterm", "LC_ALL": "C.UTF-8"} | (env or {}),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    def type(self, keys):
        os.write(self._master, keys.encode())

    @property
    def text(self):
        with suppress(OSError):  # Linux gives EIO once the program has ended
            while select.select([self._master], [], [], 0)[0] and (
                data := os.read(self._master, 65536)
            ):
                self.raw += data
                self._stream.feed(data)
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    def wait_for(self, text):
        until(lambda: text in self.text)

    def finish(self):
        """The last screen, once the program has ended."""
        until(lambda: self.text is not None and self.process.poll() is not None)
        return self.text
