"""Starting a runner in another process, and asking a live one to hand over.

Jobs belong to keepers, so a runner may end at any moment and leave them to the next. That one
mechanism serves for a closed terminal, `q` then `b`, Ctrl+Z and `restart`.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from typing import NoReturn

from tuirunner.cli.parsing.arguments import Arguments
from tuirunner.keeper import sockets
from tuirunner.keeper.client import Channel
from tuirunner.keeper.directory import RUNNER, Directory, Record
from tuirunner.model.errors import BadInput, Refused
from tuirunner.model.runner import Handover
from tuirunner.model.settings import Settings
from tuirunner.store.jobs import submitter

# It tells `serve` why it was started, and passes between versions:
#   check     only load the settings, which must lead to the store whose key is on standard input
#   move      take the settings on standard input, and not the present ones
#   restart   wait for the store, however long a migration keeps it
PURPOSE = "TUIRUNNER_HANDOVER"
HANDLED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SERVE = (sys.executable, "-P", "-m", "tuirunner", "serve")


class Successor:
    """How to start a runner like the one that these options ask for."""

    def __init__(self, args: Arguments, settings: Settings, flags: list[str]) -> None:
        self._settings = settings
        self._flags = [*flags, *[f"--home={settings.home}"] * args.flag("home")]
        self._variables = submitter.variables()
        if self._variables.get("TUIRUNNER_HOME"):  # a detached runner has left the directory
            self._variables["TUIRUNNER_HOME"] = settings.home

    def check(self) -> None:
        """Raises if the installed code and the present settings could not take over."""
        self._serve([], "check", self._settings.store_key())

    def detach(self, handover: Handover | None = None) -> None:
        """Returns once it is ready."""
        settings = json.dumps(self._settings._asdict(), default=sorted)
        self._serve(["--detach"], handover, settings if handover == "move" else "")

    def replace_this_process(self) -> NoReturn:
        """The pid stays, so a shell or a service manager goes on waiting for the same process."""
        signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED_SIGNALS)  # until it has handlers
        os.execve(sys.executable, [*_SERVE, *self._flags], self._variables | {PURPOSE: "restart"})

    def _serve(self, more_flags: list[str], purpose: str | None, given: str) -> None:
        try:
            done = subprocess.run(
                [*_SERVE, *more_flags, *self._flags],
                input=given.encode(),
                capture_output=True,
                env=self._variables | ({PURPOSE: purpose} if purpose else {}),
                start_new_session=True,  # the terminal's signals are not for it
            )
        except OSError as error:
            raise Refused(f"cannot run {sys.executable}: {error.strerror}") from None
        if done.returncode:
            fault = done.stderr.decode(errors="replace").strip().removeprefix("tuirunner: ")
            raise (BadInput if done.returncode == 2 else Refused)(fault or "it did not start")


def settings_handed_over() -> Settings:
    """From standard input. The runner that wrote them may be of another version."""
    given = json.load(sys.stdin)
    values = {name: given[name] for name in Settings._fields if name in given}
    for name, value in values.items():
        if isinstance(value, list):
            values[name] = type(Settings._field_defaults[name])(value)
    return Settings(**values)


def live_runners(home: str) -> list[tuple[Directory, Record]]:
    """Those of this home and this machine, found without opening the store."""
    return [
        (directory, record)
        for directory in Directory.all_in(home)
        if (record := directory.read()) and sockets.has_listener(directory.socket_path(RUNNER))
    ]


def ask_to_hand_over(directory: Directory, handover: Handover) -> None:
    """Returns once the runner has left."""
    before = directory.read()
    try:
        with closing(Channel(sockets.connect(directory.socket_path(RUNNER), None))) as channel:
            channel.send(handover)
            answer, *reason = channel.receive()
    except (ConnectionError, FileNotFoundError):
        raise Refused("it has just ended") from None
    if answer != "accepted":
        raise Refused(*reason)
    while (record := directory.read()) and before and record.began == before.began:
        if not sockets.has_listener(directory.socket_path(RUNNER)):
            return
        time.sleep(0.005)
