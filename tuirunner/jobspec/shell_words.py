"""The words of one simple command, and the places among them where a value would not stay data.

A list of words and each command of a shell line are held to the same rules.
"""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tuirunner.jobspec.faults import FieldError
from tuirunner.jobspec.placeholders import FORMS, NUMBER

POSIX_SHELLS = frozenset({"sh", "ash", "bash", "rbash", "dash", "ksh", "ksh93", "mksh", "oksh"})
POSIX_SHELLS |= {"pdksh", "posh", "yash", "zsh"}
_SHELLS = POSIX_SHELLS | {"fish", "csh", "tcsh", "$SHELL", "${SHELL}", "$BASH", "${BASH}", "$0"}
# These give the argument of -c to a shell, and take one operand before it: a user, or a file.
_SHELL_STARTERS = {"su", "runuser", "flock"}
# These take code in an argument that need not follow -c.
_INTERPRETERS = {"ssh", "watch", "tmux", "perl", "ruby", "node", "php", "lua", "julia", "Rscript"}
_INTERPRETERS |= {"awk", "gawk", "mawk", "sqlite3", "mysql", "osascript"}
_EVALUATORS = {"eval", "let", "trap"}
_COMPARISONS = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}  # within [[ ]], these evaluate operands
_PREFIXES = {"!", "{", "if", "then", "elif", "else", "while", "until", "do", "time"}
_PREFIXES |= {"builtin", "command", "noglob", "nocorrect", "and", "or", "not", "begin"}
_ASSIGNERS = {"env", "export", "declare", "typeset", "local", "readonly"}
_ASSIGNMENT = r"\w+\+?="
_SCRIPT_OPTION = r"-[a-zA-Z]{0,2}c[eilux]*|--command"  # as in -lc or -ce, but not -exec or -cf
_PARTS_WORDS = r"[\s;&|<>()`]"


class Word(NamedTuple):
    written: str
    text: str  # without its quotes, and with `_` for each substitution
    keys: Sequence[str]  # of the values that are part of it, outside its substitutions
    quoted_keys: Sequence[str] = ()  # those of them that are in double quotes


def exact_word(text: str, pattern: re.Pattern[str]) -> Word:
    """A word that no shell reads."""
    return Word(text, text, [key for key in pattern.findall(text) if key != NUMBER])


def from_program(words: Sequence[Word]) -> Sequence[Word]:
    """The words without the keywords and assignments that come before the program."""
    for place, word in enumerate(words):
        if word.text not in _PREFIXES and not re.match(f"-|{_ASSIGNMENT}", word.text):
            return words[place:]
    return ()


def check_scripts(words: Sequence[Word], pattern: re.Pattern[str]) -> None:
    """Refuses a value in a word that a program would run as code."""
    for word in _shell_scripts(words):
        for key in exact_word(word.written, pattern).keys:
            raise FieldError(
                "command",
                f"{{{key}}} is in a shell's script, where its value would be run as code; pass "
                f"it as a parameter: sh -c 'echo \"$1\"' sh {{{key}}}",
            )
    for word in _arguments_of_c(words):
        for key in exact_word(word.written, pattern).keys:
            if re.search(_PARTS_WORDS, word.text):
                raise FieldError(
                    "command",
                    f"{{{key}}} is joined to other words in the argument of -c, which many "
                    f"programs run as code; pass it as a parameter: sh -c 'echo \"$1\"' sh "
                    f"{{{key}}}. If this program does not, use a variable in a shell line: "
                    f'v="got {{{key}}}"; grep -c "$v" log',
                )
    interpreter = None
    for word in words:
        if interpreter and word.quoted_keys and re.search(_PARTS_WORDS, word.text):
            raise FieldError(
                "command",
                f"{{{word.quoted_keys[0]}}} is in quoted text that `{interpreter}` may run as "
                "code; give it as an argument of its own, or in a variable of the environment",
            )
        if (name := os.path.basename(word.text)) in _INTERPRETERS:
            interpreter = name


def _shell_scripts(words: Sequence[Word]) -> Iterator[Word]:
    """The words that a shell among them would run: `env bash -ec SCRIPT`."""
    in_shell = after_c = is_operand = False
    operands_left = 0
    for word in words:
        text = word.text
        if in_shell and re.match("--command=|--init-command=", text):
            yield word
        elif in_shell and text[:1] in ("-", "+"):
            after_c = after_c or bool(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*|--command", text))
            is_operand = bool(re.fullmatch(r"[-+][a-zA-Z]*[oO]|--rcfile|--init-file", text))
        elif is_operand:
            is_operand = False
        elif after_c:
            yield word
            in_shell = after_c = False
        elif (name := os.path.basename(text)) in _SHELLS or name in _SHELL_STARTERS:
            in_shell, operands_left = True, int(name in _SHELL_STARTERS or operands_left > 0)
        elif operands_left:
            operands_left -= not text.isdigit()  # a number belongs to an option, as in flock -w 5
        else:
            in_shell = False


def _arguments_of_c(words: Sequence[Word]) -> Iterator[Word]:
    after_c = False
    for word in words:
        if after_c or word.text.startswith(("-c", "--command=")):
            yield word
        after_c = bool(re.fullmatch(_SCRIPT_OPTION, word.text)) or (after_c and word.text == "--")


def check_builtins(words: Sequence[Word]) -> None:
    """Refuses a value that the line's own shell would run as code."""
    texts = [word.text for word in from_program(words)] or [""]
    if texts[0] in _EVALUATORS or (texts[0] == "[[" and _COMPARISONS.intersection(texts)):
        for key in (key for word in words for key in word.keys):
            raise FieldError(
                "command",
                f"`{texts[0]}` would run the value of {{{key}}} as code; give it to an "
                f"ordinary command, as in: test {{{key}}} -gt 0",
            )


def check_batch(words: Sequence[Word], redirected: Sequence[Word] = ()) -> None:
    """Refuses a word that takes one value, where a batch would repeat it and lose the others."""
    command = from_program(words)
    program = os.path.basename(command[0].text) if command else ""
    single = [*words[: len(words) - len(command)], *redirected]
    if program in ("cd", "pushd", "case"):
        single += command[1:]
    elif program in _ASSIGNERS:
        single += command[1 : len(command) - len(from_program(command[1:]))]
    for key in (key for word in single for key in word.keys if key in FORMS):
        raise FieldError(
            "command",
            f"{{{key}}} is where only one value fits (a variable, a redirection, `cd` or `case`), "
            f'but a batch has many; loop over them: for v in {{{key}}}; do echo "$v"; done',
        )
