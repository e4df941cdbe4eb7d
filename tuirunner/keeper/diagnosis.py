"""Why a job failed, where its exit code or the system's error would mislead."""

import errno
import os
from collections.abc import Iterable, Sequence

from tuirunner.keeper.spawning import first_line
from tuirunner.model.inheritance import from_bytes, to_bytes

# What shells exit with for bad syntax, a program that cannot be run, and one that is not found.
SHELL_ERRORS = (2, 126, 127)
_NOT_FOUND = 127
_WORDS_LOOKED_AT = 8


def of_exit(argv: Sequence[str], cwd: str, code: int) -> str | None:
    words = argv[2].split() if len(argv) == 3 and argv[1] == "-c" else argv
    if crlf := _crlf_script(cwd, (word.strip("'\";") for word in words[:_WORDS_LOOKED_AT])):
        return crlf
    if code == _NOT_FOUND:
        return "a command was not found; your shell's aliases and functions are not known to a job"
    return None


def of_failed_start(cwd: str, error: OSError) -> str:
    name = error.filename or ""
    name = from_bytes(name) if isinstance(name, bytes) else name
    explanation = _of_missing_program(cwd, name) if error.errno == errno.ENOENT else None
    return explanation or f"{name}: {error.strerror}"


def _of_missing_program(cwd: str, program: str) -> str | None:
    """The system reports a script as missing when it is the interpreter that is."""
    line = _first_line(cwd, program) if "/" in program else b""
    if line.startswith(b"#!") and (words := line[2:].split()):
        missing = f"{program}: its interpreter, {from_bytes(words[0])}, was not found"
        return _crlf_script(cwd, [program]) or missing
    return None


def _crlf_script(cwd: str, words: Iterable[str]) -> str | None:
    for place, word in enumerate(words):
        line = _first_line(cwd, word)
        is_program = place == 0 and "/" in word
        # Any other file may be data, where CRLF is no fault.
        is_script = is_program or word.endswith(".sh") or (line[:2] == b"#!" and b"sh" in line)
        if is_script and line.endswith(b"\r\n"):
            return f"{word} has CRLF line ends, which a script cannot have; `dos2unix` converts it"
    return None


def _first_line(cwd: str, path: str) -> bytes:
    return first_line(to_bytes(os.path.join(cwd, path)))
