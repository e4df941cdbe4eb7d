"""Where in a command a value can be filled in and stay data.

A value reaches a shell line as a positional parameter, so the shell never reads it as code. That
holds only where the parameter is expanded once and as a whole word, so this reads just enough of
the shell's grammar to find those places. A placeholder anywhere else is refused.
"""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from tuirunner.formats.faults import FieldError
from tuirunner.formats.placeholders import NUMBER

MAX_DEPTH = 32  # of substitutions and brackets within each other

POSIX_SHELLS = frozenset({"sh", "ash", "bash", "rbash", "dash", "ksh", "ksh93", "mksh", "oksh"})
POSIX_SHELLS |= {"pdksh", "posh", "yash", "zsh"}
_SHELLS = POSIX_SHELLS | {"fish", "csh", "tcsh", "su", "runuser", "$SHELL", "${SHELL}"}
_EVALUATORS = {"eval", "let", "trap"}
_KEYWORDS = {"!", "{", "if", "then", "elif", "else", "while", "until", "do", "time"}
_KEYWORDS |= {"builtin", "command", "and", "or", "not", "begin"}
_COMPARISONS = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}  # within [[ ]], these evaluate operands
_VARIABLE = re.compile(r"(?:^|\$)\w+$")
_HERE_DOCUMENT = re.compile(r"<<-?[ \t]*([^\s;&|<>()]*)")


class Spot(NamedTuple):
    """A placeholder in a line, and the shell word that it is part of."""

    start: int
    end: int
    key: str
    word: tuple[int, int]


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


def check_argv(argv: Sequence[str], pattern: re.Pattern[str]) -> None:
    for place in _scripts(argv):
        _check_script(argv[place], pattern)


def _scripts(words: Sequence[str]) -> list[int]:
    """The places of the words that a shell among them would run: `env bash -ec SCRIPT`."""
    places = []
    shell, after_c, is_operand = None, False, False
    for place, word in enumerate(words):
        if shell and re.match("--command=|--init-command=", word):
            places.append(place)
        elif shell and word[:1] in ("-", "+"):
            after_c = after_c or bool(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*|--command", word))
            is_operand = bool(re.fullmatch(r"[-+][a-zA-Z]*[oO]|--rcfile|--init-file", word))
        elif is_operand:
            is_operand = False
        elif after_c:
            places.append(place)
            shell, after_c = None, False
        elif (name := os.path.basename(word)) in _SHELLS:
            shell = name
        elif shell not in ("su", "runuser"):  # these take a user's name before -c
            shell = None
    return places


def _check_script(script: str, pattern: re.Pattern[str]) -> None:
    for match in pattern.finditer(script):
        if match[1] != NUMBER:
            raise FieldError(
                "command",
                f"{match[0]} is in a shell's script, where its value would be run as code; pass "
                f"it as a parameter: sh -c 'echo \"$1\"' sh {match[0]}",
            )


def find_spots(line: str, pattern: re.Pattern[str], shell: str) -> list[Spot]:
    """The placeholders of a line, in order. One after a backslash or in a comment is plain text."""
    scanner = _Scanner(line, pattern, fish=os.path.basename(shell) == "fish")
    scanner.commands(0, closer="", depth=0)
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
                f"{match[0]} is inside quotes, a here-document or arithmetic, where its value "
                f'cannot be passed as data; leave it bare, as in: echo "before "{match[0]}" after"'
                f" (or begin the line with v={match[0]}; and use $v there)",
            )
    return spots


class _Scanner:
    """Each method reads from a position and returns the one after what it read."""

    def __init__(self, line: str, pattern: re.Pattern[str], *, fish: bool) -> None:
        self.line = line
        self.pattern = pattern
        self.fish = fish
        self.spots: dict[int, Spot] = {}
        self.inert: set[int] = set()
        self.here_documents: list[str] = []  # the end markers of those yet to begin
        self.function_braces: int | None = None  # how many are open, while in a function
        self.shifted = False

    def commands(self, at: int, closer: str, depth: int) -> int:
        if depth > MAX_DEPTH:
            raise FieldError("command", f"is nested past the limit of {MAX_DEPTH} levels")
        line = self.line
        words: list[tuple[str, list[str]]] = []  # of one simple command, each with its keys
        while at < len(line) and (char := line[at]) != closer:
            if char in " \t" or line.startswith("\\\n", at):
                at += 1 + (char == "\\")
            elif char == "#":
                end = self._after("\n", at)
                self.inert.update(range(at, end))
                at = end - (line[end - 1] == "\n")
            elif char == "(":
                at = self._brackets(at, depth)
            elif line.startswith(("<<<", ">&", "<&"), at):
                at += 3 if line.startswith("<<<", at) else 2
            elif here := _HERE_DOCUMENT.match(line, at):
                self.here_documents.append(re.sub(r"""["'\\]""", "", here[1]))
                at = here.end()
            elif char in "<>":
                at += 1
            elif char in ";&|)\n":
                self._check_command(words)
                words = []
                at = self._skip_here_documents(at + 1) if char == "\n" else at + 1
            else:
                start, (at, keys) = at, self._word(at, closer, depth)
                words.append((re.sub(r"""["'\\]""", "", line[start:at]), keys))
                self._follow_functions(line[start:at], first=len(words) == 1)
        self._check_command(words)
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

    def _word(self, at: int, closer: str, depth: int) -> tuple[int, list[str]]:
        line, start, found = self.line, at, []
        while at < len(line) and (char := line[at]) not in " \t\n;&|<>()" and char != closer:
            if char == "{" and (match := self.pattern.match(line, at)):
                self._check_parameters(match)
                found.append(match)
                at = match.end()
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
                at += 1
                while at < len(line) and line[at] != '"':
                    at = at + 2 if line[at] == "\\" else self._expansion(at, depth)
                at += 1
            elif char == "[" and _VARIABLE.search(line[max(start, at - 100) : at]):
                at = self._after_pair("[", "]", at)  # a subscript, which is arithmetic
            elif char == "`" and not self.fish:
                at = self.commands(at + 1, "`", depth + 1)
            else:
                at = self._expansion(at, depth)
        for match in found:
            self.spots[match.start()] = Spot(*match.span(), match[1], (start, min(at, len(line))))
        return at, [match[1] for match in found if match[1] != NUMBER]

    def _expansion(self, at: int, depth: int) -> int:
        """A `$` construct, or else one character."""
        if self.line[at] == "`" and not self.fish:
            return self._after("`", at + 1)
        opening = self.line[at : at + 2]
        if opening == "$(":
            return self._brackets(at + 1, depth)
        if opening in ("${", "$["):
            return self._after_pair(opening[1], "}" if opening == "${" else "]", at + 1)
        return at + 1

    def _after(self, mark: str, at: int) -> int:
        return self.line.find(mark, at) + 1 or len(self.line)

    def _after_pair(self, opening: str, closing: str, at: int) -> int:
        unclosed = 0
        for end in range(at, len(self.line)):
            unclosed += (self.line[end] == opening) - (self.line[end] == closing)
            if not unclosed:
                return end + 1
        return len(self.line)

    def _skip_here_documents(self, at: int) -> int:
        for marker in self.here_documents:
            while at < len(self.line):
                start, at = at, self._after("\n", at)
                if self.line[start:at].lstrip("\t").removesuffix("\n") == marker:
                    break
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

    def _check_command(self, words: list[tuple[str, list[str]]]) -> None:
        texts = [text for text, _ in words]
        for place in _scripts(texts):
            _check_script(words[place][0], self.pattern)
        program, *operands = [
            text for text in texts if text not in _KEYWORDS and not re.match(r"\w+=", text)
        ] or [""]
        if program in _EVALUATORS or (program == "[[" and _COMPARISONS.intersection(operands)):
            for key in (key for _, keys in words for key in keys):
                raise FieldError(
                    "command",
                    f"`{program}` would run the value of {{{key}}} as code; give it to an "
                    f"ordinary command, as in: test {{{key}}} -gt 0",
                )
        if not self.fish and program in ("shift", "set"):
            options = r"(?:[-+][a-zA-Z]*o \w+ |[-+][a-zA-Z]+ )*"
            given = "".join(f"{operand} " for operand in operands)
            self.shifted |= program == "shift" or not re.fullmatch(options, given)
