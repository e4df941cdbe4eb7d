"""Turning what a terminal sends into events, though a slow link may cut a sequence in two.

An arrow key, a mouse movement and each end of a paste arrive as ESC and a few more characters.
Textual's parser gives up on those after a tenth of a second, and then takes each for a key that was
typed. So it is given only whole sequences.
"""

import re
from collections.abc import Iterator

from textual.constants import ESCAPE_DELAY
from textual.events import Key
from textual.message import Message

from tuirunner.console.textual_private import (
    BRACKETED_PASTE_END,
    BRACKETED_PASTE_START,
    XTermParser,
)

ESC = "\x1b"

# What follows the ESC of a sequence: all of it, and a beginning of it.
_TAIL = re.compile(r"\[[0-9:;<?$]*[A-Z~]|\[[0-9:;<?$]+[a-z]|O[A-Z]")
_BEGINNING = r"\[[0-9:;<?$]*|O"
_UNFINISHED_TAIL = re.compile(_BEGINNING)
_UNFINISHED_SEQUENCE = re.compile(rf"{ESC}(?:{_BEGINNING})?\Z")

# How many seconds to wait for the rest. A lone `[` is also a key, so it cannot be kept for long.
_SEQUENCE_PATIENCE = 2.0
_TAIL_PATIENCE = 0.5


class InputParser:
    """Call `feed` with text as it arrives, and `tick` often. Both take a monotonic time."""

    def __init__(self) -> None:
        self._parser = XTermParser()
        self._held = ""
        self._held_until = 0.0
        self._after_escape = False  # the last thing to arrive was an ESC, taken for the Esc key
        self._pasting = False

    def feed(self, text: str, now: float) -> Iterator[Message]:
        text, self._held = self._held + text, ""
        if self._after_escape:
            if _UNFINISHED_TAIL.fullmatch(text):
                self._held, self._held_until = text, now + _TAIL_PATIENCE
                return
            self._after_escape = False
            if (ESC + text).startswith(BRACKETED_PASTE_START):
                text = ESC + text  # or every letter of the paste would act as a key
            elif tail := _TAIL.match(text):
                text = text[tail.end() :]
        if unfinished := _UNFINISHED_SEQUENCE.search(text):
            text, self._held = text[: unfinished.start()], unfinished[0]
            self._held_until = now + (ESCAPE_DELAY if self._held == ESC else _SEQUENCE_PATIENCE)
        yield from self._parse(text)

    def tick(self, now: float) -> Iterator[Message]:
        yield from self._parser.tick()
        if not self._held or now < self._held_until or self._pasting:
            return
        held, self._held = self._held, ""
        self._after_escape = held == ESC
        if held == ESC:
            yield Key("escape", ESC)
        elif not held.startswith(ESC):
            yield from self._parse(held)

    def _parse(self, text: str) -> Iterator[Message]:
        start, end = text.rfind(BRACKETED_PASTE_START), text.rfind(BRACKETED_PASTE_END)
        if start != end:
            self._pasting = start > end
        if text:  # to Textual, no text means the end of input
            yield from self._parser.feed(text)
