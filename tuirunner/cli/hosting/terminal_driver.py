"""Textual's driver, adapted to a terminal that goes away or sends bytes that are not text."""

import codecs
import io
import os
import select
import sys
import time
from contextlib import suppress
from typing import Any

from textual.app import App

from tuirunner.cli.hosting.terminal import Terminal
from tuirunner.cli.hosting.terminal_input import InputParser
from tuirunner.console.textual_private import BaseDriver

_TICK = 0.05  # how often the parser may decide that a lone Esc begins no sequence
_TICKS_AFTER_INPUT = 40
_QUIET_TICK = 0.25  # after those, it only has to notice that the console is closing


class _Output(io.FileIO):
    """Ignores errors, since one would end Textual's writer thread and hang the console."""

    def write(self, data: Any, /) -> int:
        with suppress(OSError):
            # Another program may have left the terminal non-blocking.
            while (written := super().write(data)) is None:
                select.select([], [self], [])
            return written
        return len(data)


class Driver(BaseDriver):
    def __init__(self, terminal: Terminal, app: App[Any], **options: Any) -> None:
        super().__init__(app, **options)
        self._terminal = terminal
        output = io.BufferedWriter(_Output(2, "w", closefd=False), 1 << 16)
        self.write_to(io.TextIOWrapper(output, sys.stderr.encoding, "replace"))
        terminal.keep_running()  # Textual has just set handlers that stop the whole process

    def start_application_mode(self) -> None:
        self._terminal.reclaim()
        super().start_application_mode()  # type: ignore[no-untyped-call]
        self._terminal.keep_running()

    def suspend_application_mode(self) -> None:
        self._terminal.keep_running(lent=True)
        super().suspend_application_mode()

    def terminal_size(self) -> tuple[int, int]:
        # Textual would believe an exported COLUMNS or LINES through every resize.
        columns = lines = 0
        with suppress(OSError):
            columns, lines = os.get_terminal_size(self.fileno)
        return columns or 80, lines or 24

    def run_input_thread(self) -> None:
        """Textual's own loop spins at the end of input, and crashes on bytes that are not UTF-8."""
        parser = InputParser()
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        quiet_ticks = 0
        while not self.exit_event.is_set():
            quiet_ticks += 1
            tick = _TICK if quiet_ticks < _TICKS_AFTER_INPUT else _QUIET_TICK
            if select.select([self.fileno], [], [], tick)[0]:
                quiet_ticks = 0
                if not (data := self._read()):
                    self._terminal.lose()
                    return
                if text := decode(data):
                    for message in parser.feed(text, time.monotonic()):
                        self.process_message(message)
            for message in parser.tick(time.monotonic()):
                self.process_message(message)

    def _read(self) -> bytes:
        try:
            return os.read(self.fileno, 4096)
        except OSError:
            return b""
