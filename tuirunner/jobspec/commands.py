"""A command with placeholders, ready to be filled in for job after job.

A *row* holds what each placeholder stands for, for one value. A job is made from one row, or from
several when it takes a batch; then each word that uses the value is repeated, as in GNU parallel.
"""

import re
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tuirunner.jobspec.faults import FieldError
from tuirunner.jobspec.placeholders import FORMS, NUMBER
from tuirunner.jobspec.shell import SimpleCommand, Spot, parameter, scan
from tuirunner.jobspec.shell_words import check_scripts, exact_word
from tuirunner.jobspec.values import MAX_WORD, POINTER, byte_size

Row = Mapping[str, str]
Filled = tuple[str | tuple[str, ...], tuple[str, ...]]  # a spec's `command` and `args`

_LONGEST_PARAMETER = len('"$argv[1000000]"')


class Template(NamedTuple):
    """Text cut at its placeholders, as `re.split` gives it: every second piece is a key."""

    pieces: list[str]

    @property
    def keys(self) -> list[str]:
        return self.pieces[1::2]

    @property
    def takes_value(self) -> bool:
        return any(key in FORMS for key in self.keys)

    def fill(self, row: Row) -> str:
        if len(self.pieces) == 3:  # the usual case, for which a bulk load pays at every job
            before, key, after = self.pieces
            return before + row[key] + after
        pieces = self.pieces.copy()
        for place in range(1, len(pieces), 2):
            pieces[place] = row[pieces[place]]
        return "".join(pieces)


class Command:
    """What a line and an argv share: parts to fill in, and the room that they take."""

    parts: list[Template]
    simple_commands: list[SimpleCommand]
    most_values = sys.maxsize  # in one job

    @property
    def keys(self) -> list[str]:
        return [key for part in self.parts for key in part.keys]

    def fill(self, rows: Sequence[Row]) -> Filled:
        raise NotImplementedError

    def sizes(self, widest: Mapping[str, int]) -> tuple[int, int, int]:
        """Upper bounds on its size in bytes: the fixed part, what each value adds, and what each
        byte of a value adds."""
        alone = per_value = per_byte = 0
        for part in self.parts:
            size = byte_size("".join(part.pieces)) + POINTER
            size += sum(widest.get(key, 1) + _LONGEST_PARAMETER + POINTER for key in part.keys)
            if part.takes_value:
                per_value += size
                per_byte += sum(key in FORMS for key in part.keys)
            else:
                alone += size
        return alone, per_value, per_byte


class Argv(Command):
    def __init__(self, argv: Sequence[str], pattern: re.Pattern[str]) -> None:
        words = [exact_word(word, pattern) for word in argv]
        check_scripts(words, pattern)
        self.simple_commands = [SimpleCommand(words, [])]
        self.parts = [Template(pattern.split(word)) for word in argv]
        self._words = list(argv)
        # Filled from the end, because repeating a word shifts the positions of those after it.
        self._to_fill = [
            (place, part, part.takes_value) for place, part in enumerate(self.parts) if part.keys
        ][::-1]

    def fill(self, rows: Sequence[Row]) -> Filled:
        words = self._words.copy()
        for place, part, takes_value in self._to_fill:
            if takes_value and len(rows) > 1:
                words[place : place + 1] = map(part.fill, rows)
            else:
                words[place] = part.fill(rows[0])
        return tuple(words), ()


class Line(Command):
    def __init__(self, line: str, pattern: re.Pattern[str], shell: str) -> None:
        self.shell = shell
        spots, self.simple_commands = scan(line, pattern, shell)
        self.parts = _cut(line, spots)
        self._passed = list(dict.fromkeys(key for key in self.keys if key != NUMBER))
        self._numbered = NUMBER in self.keys
        self._single = {key: parameter(shell, n) for n, key in enumerate(self._passed, 1)}
        self._line = self._with(self._single | {NUMBER: ""})
        repeated = [part for part in self.parts if part.takes_value]
        # If the values are the only parameters, a batch is written as "$@". The line then has the
        # same length however many values there are.
        self._as_list = len(self._passed) == 1 and all(
            part.pieces == ["", *self._passed, ""] for part in repeated
        )
        if repeated and not self._as_list:
            alone, per_value, _ = self.sizes({})
            self.most_values = max(1, (MAX_WORD - alone) // per_value)

    def _with(self, parameters: Row) -> str:
        return "".join(part.fill(parameters) for part in self.parts)

    def fill(self, rows: Sequence[Row]) -> Filled:
        first = rows[0]
        if len(rows) == 1:
            args = tuple([first[key] for key in self._passed])
            if self._numbered:
                return self._with(self._single | {NUMBER: first[NUMBER]}), args
            return self._line, args
        if self._as_list:
            (key,) = self._passed
            line = self._with({key: parameter(self.shell, None), NUMBER: first[NUMBER]})
            return line, tuple([row[key] for row in rows])
        return self._fill_batch(rows)

    def _fill_batch(self, rows: Sequence[Row]) -> Filled:
        args: list[str] = []
        parameters: list[dict[str, str]] = []
        for row in rows:
            own = parameters[0].copy() if parameters else {NUMBER: row[NUMBER]}
            for key in self._passed:
                if key in FORMS or not parameters:
                    args.append(row[key])
                    own[key] = parameter(self.shell, len(args))
            parameters.append(own)
        line = "".join(
            " ".join(map(part.fill, parameters if part.takes_value else parameters[:1]))
            for part in self.parts
        )
        return line, tuple(args)


class Verbatim(Command):
    """Each value is a whole shell line."""

    def __init__(self) -> None:
        self.parts = [Template(["", "", ""])]
        self.simple_commands = []

    def fill(self, rows: Sequence[Row]) -> Filled:
        return rows[0][""], ()


def _cut(line: str, spots: list[Spot]) -> list[Template]:
    """A line as the shell words that hold placeholders, and the text between them."""
    parts, at, index = [], 0, 0
    # A word inside another, as in {}$(basename {}), is treated as part of the outer one.
    for start, end in sorted({spot.word for spot in spots}, key=lambda word: (word[0], -word[1])):
        if start < at:
            continue
        parts.append(Template([line[at:start]]))
        pieces: list[str] = []
        at, reopened = start, ""
        while index < len(spots) and (spot := spots[index]).start < end:
            pieces += (reopened + line[at : spot.start] + spot.before, spot.key)
            at, reopened, index = spot.end, spot.after, index + 1
        parts.append(Template([*pieces, reopened + line[at:end]]))
        at = end
    return [*parts, Template([line[at:]])]


def read_command(
    command: str | tuple[str, ...], pattern: re.Pattern[str], shell: str, *, append: bool
) -> Command:
    """With `append`, a command that does not use the value is given it as a last word."""
    if isinstance(command, str):
        found: Command = Line(command, pattern, shell)
    else:
        found = Argv(command, pattern)
    if not append or any(key in FORMS for key in found.keys):
        return found
    if not isinstance(command, str):
        return Argv((*command, "{}"), pattern)
    found = Line(command.rstrip() + " {}", pattern, shell)
    # After a separator the value would be run as a program.
    if "" not in found.keys or re.search(r"(?<!\\)[;&|]\s*$", command):
        raise FieldError("command", "the value cannot be added at its end; put {} where it belongs")
    return found
