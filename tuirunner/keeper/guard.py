"""The runner's end of the watchdog."""

import logging
import os
import subprocess
import sys
from contextlib import suppress

from tuirunner.model import variables
from tuirunner.model.errors import Refused

logger = logging.getLogger(__name__)

_PROGRAM = """\
import sys
sys.path[:0] = sys.argv[2:]
from tuirunner.keeper.watchdog import watch
watch(float(sys.argv[1]))
"""


class Guard:
    def __init__(self, kill_grace: float) -> None:
        self._kill_grace = kill_grace
        self._state: dict[str, bytes] = {}  # what a new watchdog would need to be told
        try:
            self._start(subprocess.PIPE)
        except OSError as error:
            raise Refused(f"cannot start the watchdog: {error.strerror}") from None

    def await_ready(self) -> None:
        """No job may start without it. It closes its output once it is watching."""
        assert self._watchdog.stdout
        with self._watchdog.stdout as said:
            lines = said.read().decode(errors="replace").splitlines()
        if lines[-1:] != ["ready"]:
            raise Refused(f"cannot start the watchdog: {lines[-1] if lines else 'it exited'}")

    def _start(self, output: int) -> None:
        package_root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
        self._watchdog = subprocess.Popen(
            [sys.executable, "-I", "-c", _PROGRAM, str(self._kill_grace), package_root],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            bufsize=0,
            cwd="/",
            # With no marker, it outlives a cancel of the job, if any, that started this runner.
            env=variables.runners(os.environ),
            start_new_session=True,
        )
        assert self._watchdog.stdin
        self._pipe = self._watchdog.stdin

    def starting(self, marker: str) -> None:
        self._tell(marker, f"+ {marker}\n")

    def started(self, marker: str, pid: int) -> None:
        with suppress(OSError):
            self._tell(marker, f"= {marker} {pid}\n")

    def ended(self, marker: str) -> None:
        with suppress(OSError):
            self._tell(marker, f"- {marker}\n")
        del self._state[marker]

    def lease_holds_until(self, monotonic: float) -> None:
        with suppress(OSError):
            self._tell("lease", f"! {monotonic}\n")

    def check(self) -> None:
        if self._watchdog.poll() is not None:
            with suppress(OSError):
                self._replace()

    def _tell(self, subject: str, line: str) -> None:
        self._state[subject] = data = line.encode()
        try:
            self._pipe.write(data)
        except BrokenPipeError:
            self._replace()

    def _replace(self) -> None:
        logger.warning("the watchdog was killed; starting another")
        old, old_pipe = self._watchdog, self._pipe
        self._start(subprocess.DEVNULL)
        old_pipe.close()
        old.wait()
        for line in self._state.values():
            self._pipe.write(line)

    def close(self) -> None:
        self._pipe.close()
        self._watchdog.wait()
