"""Reading the files that people write, within stated limits."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

from tuirunner.jobspec.numbers import WrittenFloat, with_spellings
from tuirunner.model.errors import BadInput
from tuirunner.model.inheritance import to_bytes
from tuirunner.model.units import format_size, shown

MAX_SMALL_FILE = 1_000_000  # bytes of configuration, theme or crontab
MAX_NESTING = 16  # parts of a dotted key; lists and tables within each other

_STRING_OR_COMMENT = (
    r'"""(?:[^"\\]++|\\.|"(?!""))*+(?:"{3,5})?|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'''(?:[^']++|'(?!''))*+(?:'{3,5})?|'[^'\n]*+'?|#[^\n]*+"
)
# The integers that Python would spell another way, and dates and times.
_RESPELLED = (
    r"(?<![\w.:+-])(?:[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[Tt ][0-9]{2}:[0-9:.Zz+-]++)?"
    r"|[0-9]{2}:[0-9:.]++|0[xob]\w++|-0|\+[0-9_]++|-?[0-9]++_[0-9_]++)(?![\w.-])"
)


def file_name(path: str) -> str:
    """A path as a message gives it."""
    if path == "-":
        return "standard input"
    return path if path.isprintable() else repr(path)


def open_input(path: str) -> IO[bytes]:
    """`-` is standard input, which stays open when the result is closed."""
    try:
        return open(sys.stdin.fileno(), "rb", closefd=False) if path == "-" else open(path, "rb")
    except OSError as error:
        raise BadInput(f"{file_name(path)}: {error.strerror}") from None


class OpenFile(NamedTuple):
    stream: IO[bytes]
    name: str  # as a message gives it


@contextmanager
def opened_in(folder: str, source: str | OpenFile) -> Iterator[OpenFile]:
    """The file that a job's field names. Only the command line gives a pipe, which it opens itself:
    a console or a check of a job file must not be left waiting for one."""
    if isinstance(source, OpenFile):
        yield source
        return
    path = os.fsdecode(to_bytes(os.path.join(folder, source)))
    if source == "-" or (os.path.exists(path) and not os.path.isfile(path)):
        raise BadInput(f"{file_name(source)}: is not a regular file")
    with open_input(path) as stream:
        yield OpenFile(stream, file_name(source))


def read_start(path: str, count: int) -> bytes:
    try:
        with open_input(path) as file:
            return file.read(count)
    except OSError as error:
        raise BadInput(f"{file_name(path)}: {error.strerror}") from None


def read_text(path: str, limit: int = MAX_SMALL_FILE) -> str:
    if len(data := read_start(path, limit + 1)) > limit:
        raise BadInput(f"{file_name(path)}: larger than the limit of {format_size(limit)}")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{file_name(path)}, line {line}: not UTF-8; save it as UTF-8") from None


def read_toml(path: str | os.PathLike[str], limit: int = MAX_SMALL_FILE) -> dict[str, Any]:
    """A file of settings or a theme, in which a number is only ever a number."""
    path = os.fspath(path)
    return _load_toml(read_text(path, limit), file_name(path))


def parse_toml(text: str, name: str) -> dict[str, Any]:
    """Jobs, in which a number keeps its spelling, and a date or time is the text that was written.

    tomllib shows only a float's text. To get that of the others, a file that has any is read a
    second time with quotes around them.
    """
    document = _load_toml(text, name)
    if not re.search(_RESPELLED, text):
        return document
    quoted = re.sub(
        f"{_STRING_OR_COMMENT}|({_RESPELLED})",
        lambda token: f'"{token[1]}"' if token[1] else token[0],
        text,
        flags=re.DOTALL,
    )
    if quoted != text:
        document = with_spellings(document, _load_toml(quoted, name))
    return document


def _load_toml(text: str, name: str) -> dict[str, Any]:
    import tomllib

    _check_nesting(text, name)
    try:
        return tomllib.loads(text, parse_float=WrittenFloat)
    except tomllib.TOMLDecodeError as error:
        raise BadInput(_toml_fault(str(error), text, name)) from None
    except ValueError:
        raise BadInput(f"{name}: a number has too many digits") from None


def _check_nesting(text: str, name: str) -> None:
    """Refuse deep nesting before tomllib sees it: it recurses into brackets, and its time grows
    with the square of a dotted key's length."""
    if text.count("[") + text.count("{") <= MAX_NESTING and text.count(".") < MAX_NESTING:
        return  # every verb reads config.toml, and the pattern takes long to compile
    depth = dots = 0
    for token in re.finditer(_STRING_OR_COMMENT + r"|([][{}.,=\n])", text, re.DOTALL):
        if mark := token[1]:
            dots = dots + 1 if mark == "." else 0
            depth += (mark in "[{") - (mark in "]}")
            if depth > MAX_NESTING or dots >= MAX_NESTING:
                line = text.count("\n", 0, token.start()) + 1
                raise BadInput(
                    f"{name}, line {line}: nested past the limit of {MAX_NESTING} levels"
                )


def _toml_fault(message: str, text: str, name: str) -> str:
    """Names the line and its key, but quotes no value, which may be a secret."""
    problem, _, place = message.rpartition(" (at ")
    lines = text.split("\n")
    found = re.match(r"line ([0-9]+)", place)
    number = int(found[1]) if found else text.rstrip().count("\n") + 1
    line = lines[number - 1]
    if problem.startswith("Cannot overwrite"):
        problem = "given twice"
    else:
        problem = f"not valid TOML: {problem[:1].lower()}{problem[1:200]}"
    if re.search("[“”‘’]", line):
        problem += " (the line has curly quotes; TOML needs straight ones)"
    elif line.startswith("{"):
        problem += " (JSON Lines need a name that ends in .jsonl, or - for standard input)"
    elif "\0" in line:
        problem += " (save the file as UTF-8)"
    elif "\xa0" in line:
        problem += " (the line has a no-break space)"
    elif re.match(r"""[^=]*=\s*[^\s"'\[{]""", line) and problem != "given twice":
        problem += ' (text needs quotes, as in "10m")'
    key = re.match(r"""\s*([\w.-]{1,60}|"[^"]{1,60}")\s*=""", line)
    about = "" if not key else f"{key[1] if key[1].isprintable() else shown(key[1])}: "
    return f"{name}, line {number}: {about}{problem}"
