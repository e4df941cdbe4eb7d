"""Where in a command a value can be filled in and stay data.

A value reaches a shell line as a positional parameter, so the shell never reads it as code. That
holds only where the parameter is expanded once and as a whole word, so this reads just enough of
the shell's grammar to find those places. A placeholder anywhere else is refused.
"""

import os
import re
from typing import NamedTuple

from tuirunner.jobspec.faults import FieldError
from tuirunner.jobspec.placeholders import NUMBER
from tuirunner.jobspec.shell_words import (
    POSIX_SHELLS,
    Word,
    check_builtins,
    check_scripts,
    from_program,
)

MAX_DEPTH = 32  # of substitutions and brackets within each other

_NAMED_DESCRIPTOR = r"\{\w+\}[<>]"  # as in bash's exec {lock}>file
_VARIABLE = re.compile(r"(?:^|\$)\w+$")
_HERE_DOCUMENT = re.compile(r"[0-9]*<<(?!<)-?[ \t]*([^\s;&|<>()]*)")
_REDIRECTION = re.compile(r"(?:[0-9]*|&)(?:<<<|<[&>]?|>>?[&|]?)")


class Spot(NamedTuple):
    """A placeholder in a line, and the shell word that it is part of."""

    start: int
    end: int
    key: str
    word: tuple[int, int]
    # Within double quotes, the quotes that close before the parameter and open again after it.
    before: str = ""
    after: str = ""


class SimpleCommand(NamedTuple):
    words: list[Word]
    redirected: list[Word]  # the files and here-documents, which are not among its arguments


def parameter(shell: str, number: int | None) -> str:
    """How a line for this shell names one positional parameter, or with None all of them."""
    name = os.path.basename(shell)
    if name == "fish":
        return "$argv[1..-1]" if number is None else f'"$argv[{number}]"'
    if re.sub(r"[-.\d]*$", "", name) not in POSIX_SHELLS:
        raise FieldError(
            "shell",
            f"values cannot be passed safely to a line for {name!r}; give the command as "
            "separate words, or set shell to /bin/sh",
        )
    return '"${@}"' if number is None else f'"${{{number}}}"'


def scan(line: str, pattern: re.Pattern[str], shell: str) -> tuple[list[Spot], list[SimpleCommand]]:
    """A line's placeholders in order, and its commands.

    A placeholder after a backslash or in a comment is plain text.
    """
    scanner = _Scanner(line, pattern, fish=os.path.basename(shell) == "fish")
    scanner.commands(0, closer="", depth=0)
    for command in scanner.found:
        check_scripts(command.words, pattern)
        check_builtins(command.words)
    spots = []
    for match in pattern.finditer(line):
        if match.start() in scanner.spots:
            spots.append(scanner.spots[match.start()])
        elif match.start() in scanner.inert:
            continue
        elif match[1] == NUMBER:  # digits are safe anywhere
            spots.append(Spot(*match.span(), NUMBER, match.span()))
        else:
            raise FieldError(
                "command",
                f"{match[0]} is inside single quotes, a here-document or arithmetic, where its "
                f'value cannot be passed as data; leave it bare or in double quotes: echo "got '
                f'{match[0]}" (or begin the line with v={match[0]}; and use $v there)',
            )
    return spots, scanner.found


class _Scanner:
    """Each method reads from a position and returns the one after what it read."""

    def __init__(self, line: str, pattern: re.Pattern[str], *, fish: bool) -> None:
        self.line = line
        self.pattern = pattern
        self.fish = fish
        self.spots: dict[int, Spot] = {}
        self.found: list[SimpleCommand] = []
        self.inert: set[int] = set()
        # The end markers of here-documents whose text has not begun yet.
        self.here_documents: list[str] = []
        self.function_braces: int | None = None  # how many are open, while in a function
        self.shifted = False

    def commands(self, at: int, closer: str, depth: int) -> int:
        if depth > MAX_DEPTH:
            raise FieldError("command", f"is nested past the limit of {MAX_DEPTH} levels")
        line = self.line
        command, redirecting = SimpleCommand([], []), False
        while at < len(line) and (char := line[at]) != closer:
            if char in " \t" or line.startswith("\\\n", at):
                at += 1 + (char == "\\")
            elif char == "#":
                end = self._after("\n", at)
                self.inert.update(range(at, end))
                at = end - (line[end - 1] == "\n")
            elif char == "(":
                at, redirecting = self._brackets(at, depth), False
            elif here := _HERE_DOCUMENT.match(line, at):
                self.here_documents.append(_unquoted(here[1]))
                at = here.end()
            elif redirection := _REDIRECTION.match(line, at):
                at, redirecting = redirection.end(), True
            elif char in ";&|)\n":
                at = self._skip_here_documents(at + 1, command) if char == "\n" else at + 1
                self._end_command(command)
                command, redirecting = SimpleCommand([], []), False
            else:
                at, word = self._word(at, closer, depth)
                if redirecting:
                    command.redirected.append(word)
                elif (
                    not re.fullmatch(_NAMED_DESCRIPTOR, word.written + line[at : at + 1])
                    or word.keys
                ):
                    command.words.append(word)
                    self._follow_functions(word.written, first=len(command.words) == 1)
                redirecting = False
        self._end_command(command)
        return at + 1

    def _brackets(self, at: int, depth: int) -> int:
        if self.line.startswith("((", at) and not self.fish:
            return self._after_pair("(", ")", at)
        if self.line.startswith("()", at) and self.line[at - 1 : at] not in ("=", "$"):
            self.function_braces = self.function_braces or 0
            return at + 2
        at = self.commands(at + 1, ")", depth + 1)
        if self.function_braces == 0 and not self.fish:
            self.function_braces = None
        return at

    def _word(self, at: int, closer: str, depth: int) -> tuple[int, Word]:
        line, start = self.line, at
        bare: list[Spot] = []
        quoted: list[Spot] = []
        text = []
        while at < len(line) and (char := line[at]) not in " \t\n;&|<>()" and char != closer:
            begun, piece = at, None
            if spot := self._spot(at):
                bare.append(spot)
                at = spot.end
            elif char == "\\":
                self.inert.add(at + 1)
                at += 2
            elif line.startswith("$'", at) or (char == "'" and self.fish):
                at += 2 if char == "$" else 1
                while at < len(line) and line[at] != "'":
                    at += 2 if line[at] == "\\" else 1
                at += 1
            elif char == "'":
                at = self._after("'", at + 1)
            elif char == '"':
                at, piece = self._double_quotes(at, depth, quoted)
            elif char == "[" and _VARIABLE.search(line[max(start, at - 100) : at]):
                at = self._after_pair("[", "]", at)  # a subscript, which is arithmetic
            elif char == "`" and not self.fish:
                at, piece = self.commands(at + 1, "`", depth + 1), "_"
            else:
                at, piece = self._expansion(at, depth)
            text.append(line[begun:at] if piece is None else piece)
        for spot in bare + quoted:
            span = start, min(at, len(line))
            self.spots[line.index("{", spot.start)] = spot._replace(word=span)
        keys = [spot.key for spot in bare + quoted if spot.key != NUMBER]
        quoted_keys = [spot.key for spot in quoted if spot.key != NUMBER]
        return at, Word(line[start:at], _unquoted("".join(text)), keys, quoted_keys)

    def _spot(self, at: int) -> Spot | None:
        if self.line[at] != "{" or not (match := self.pattern.match(self.line, at)):
            return None
        self._check_parameters(match)
        return Spot(*match.span(), match[1], match.span())

    def _double_quotes(self, at: int, depth: int, spots: list[Spot]) -> tuple[int, str]:
        """Each value is moved out of the quotes, since its parameter brings quotes of its own."""
        line, text = self.line, []
        found: list[Spot] = []
        at = opened = at + 1
        while at < len(line) and line[at] != '"':
            if spot := self._spot(at):
                found.append(spot)
                at, piece = spot.end, line[at : spot.end]
            elif line[at] == "\\":
                at, piece = at + 2, line[at : at + 2]
            else:
                at, piece = self._expansion(at, depth)
            text.append(piece)
        if at >= len(line):
            return at, "".join(text)  # never closed, so its placeholders are refused
        for spot in found:
            if spot.key != NUMBER:
                # A quote that would enclose nothing goes with the placeholder.
                first, last = spot.start == opened, spot.end == at
                spot = spot._replace(
                    start=spot.start - first,
                    end=spot.end + last,
                    before="" if first else '"',
                    after="" if last else '"',
                )
            spots.append(spot)
        return at + 1, "".join(text)

    def _expansion(self, at: int, depth: int) -> tuple[int, str]:
        """A `$` construct, or else one character, and what stands for it in a word's text."""
        if self.line[at] == "`" and not self.fish:
            return self._after("`", at + 1), "_"
        opening = self.line[at : at + 2]
        if opening == "$(":
            return self._brackets(at + 1, depth), "_"
        end = at + 1
        if opening in ("${", "$["):
            end = self._after_pair(opening[1], "}" if opening == "${" else "]", at + 1)
        return end, self.line[at:end]

    def _after(self, mark: str, at: int) -> int:
        return self.line.find(mark, at) + 1 or len(self.line)

    def _after_pair(self, opening: str, closing: str, at: int) -> int:
        unclosed = 0
        for end in range(at, len(self.line)):
            unclosed += (self.line[end] == opening) - (self.line[end] == closing)
            if not unclosed:
                return end + 1
        return len(self.line)

    def _skip_here_documents(self, at: int, command: SimpleCommand) -> int:
        for marker in self.here_documents:
            while at < len(self.line):
                start, at = at, self._after("\n", at)
                if self.line[start:at].lstrip("\t").removesuffix("\n") == marker:
                    break
                command.redirected.append(Word(self.line[start:at], "", ()))
        self.here_documents = []
        return at

    def _follow_functions(self, word: str, *, first: bool) -> None:
        if word == "function" and first:
            self.function_braces = self.function_braces or 0
        elif self.function_braces is not None and word in ("{", "}"):
            self.function_braces = self.function_braces + (1 if word == "{" else -1) or None

    def _check_parameters(self, match: re.Match[str]) -> None:
        if match[1] != NUMBER and (self.shifted or self.function_braces is not None):
            raise FieldError(
                "command",
                f"{match[0]} is in a function or follows `set` or `shift`, where the line's "
                f'parameters are others; begin the line with v={match[0]}; and use "$v" there',
            )

    def _end_command(self, command: SimpleCommand) -> None:
        self.found.append(command)
        program, *operands = [word.text for word in from_program(command.words)] or [""]
        if not self.fish and program in ("shift", "set"):
            options = r"(?:[-+][a-zA-Z]*o \w+ |[-+][a-zA-Z]+ )*"
            given = "".join(f"{operand} " for operand in operands)
            self.shifted |= program == "shift" or not re.fullmatch(options, given)


def _unquoted(text: str) -> str:
    return re.sub(r"""\\\n|["'\\]""", "", text)
