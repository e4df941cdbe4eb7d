"""Guesses at what a shell line runs. They are for names and hints, so it is read only roughly."""

import os
import re
from collections.abc import Iterator
from itertools import takewhile
from shutil import which

_LONGEST_READ = 1000  # characters
_LONGEST_NAME = 30
# fmt: off
_OF_THE_SHELL = frozenset({
    "!", ".", ":", "[", "[[", "alias", "builtin", "case", "cd", "command", "declare", "do", "echo",
    "else", "eval", "exec", "exit", "export", "false", "for", "function", "hash", "if", "kill",
    "let", "printf", "pushd", "pwd", "read", "set", "shopt", "source", "test", "then", "time",
    "trap", "true", "type", "ulimit", "umask", "unset", "until", "wait", "while",
})
# A command that starts with one of these only prepares for another, or tests whether to run it.
_PRELUDES = frozenset({
    ".", "[", "[[", "cd", "export", "for", "if", "mkdir", "pushd", "set", "sleep", "source", "test",
    "ulimit", "umask", "while",
})
# These run the program that is named after them.
_WRAPPERS = frozenset({
    "bash", "bundle", "chronic", "chrt", "command", "cronic", "dash", "do", "env", "exec", "flock",
    "ionice", "nice", "node", "nohup", "perl", "php", "python", "ruby", "run-one", "setsid", "sh",
    "sudo", "then", "time", "timeout", "zsh",
})
# fmt: on
_GIVES_UP = re.compile(r"-[xesouF]*[nw].*|--(nb|nonblock(ing)?|wait|timeout)(=.*)?")


def _commands(line: str) -> Iterator[list[str]]:
    """The words of each command, without quotes and redirections."""
    line = re.sub(r"[0-9]?[<>]+&?\s*[^\s;|&)]*|\s#.*", " ", line[:_LONGEST_READ])
    for command in re.split("[;|&]+", line):
        if words := re.findall(r"""[^\s'"()]+""", command):
            yield words


def readable_name(line: str) -> str:
    """Such as `backup` for `cd /srv && nice ./backup.sh`, or `git-pull`."""
    first = ""
    for words in _commands(line):
        first = first or _stem(words[0])
        if (words := _unwrapped(words)) and words[0] not in _PRELUDES and (stem := _stem(words[0])):
            verb = words[1] if words[1:] and re.fullmatch("[a-z][a-z_-]*", words[1]) else ""
            return f"{stem}-{verb}"[:_LONGEST_NAME].rstrip("-")
    return first[:_LONGEST_NAME] or "cron"


def _unwrapped(words: list[str]) -> list[str]:
    """From the word that names the program."""
    lock_follows = False
    for at, word in enumerate(words):
        program = os.path.basename(word).rstrip("0123456789.")
        if program in _WRAPPERS:
            lock_follows = program == "flock"
        elif not re.fullmatch(r"-.*|\w+=.*|[0-9.]+[smhd]?|[{!]", word):
            if not lock_follows:
                return words[at:]
            lock_follows = False
    return []


def _stem(word: str) -> str:
    return re.sub(r"[^\w-]", "", os.path.splitext(os.path.basename(word))[0]).strip("-")


def gives_up_when_locked(line: str) -> bool:
    """Whether it guards against its own earlier run, with `flock -n`, `flock -w` or `run-one`."""
    for words in _commands(line):
        programs = [os.path.basename(word) for word in words]
        if "run-one" in programs:
            return True
        if "flock" in programs:
            options = takewhile(_is_option_or_number, words[programs.index("flock") + 1 :])
            if any(map(_GIVES_UP.fullmatch, options)):
                return True
    return False


def _is_option_or_number(word: str) -> bool:
    return word.startswith("-") or word.isdigit()


def is_runnable(word: str, path: str) -> bool:
    """Whether a shell with this PATH, or with this process's, would find something to run."""
    return word in _OF_THE_SHELL or bool(which(word, path=f"{path}:{os.environ.get('PATH', '')}"))
