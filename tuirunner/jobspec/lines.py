"""Lines from a file or pipe, as they come and in flat memory."""

import codecs
import io
import select
import time
from collections.abc import Iterator
from typing import IO

from tuirunner.jobspec.values import MAX_WORD, word
from tuirunner.model.errors import BadInput

CHUNK = 65536
# How long what has been read may wait for more, so that a quick producer's jobs share a commit.
PATIENCE = 0.02


def read_lines(file: IO[bytes], name: str, *, null: bool = False) -> Iterator[str | None]:
    """The values of an `--each` list, and None whenever the input has no more for now.

    Empty lines are left out. Bytes that are not UTF-8 survive as surrogate escapes.
    """
    return (numbered and numbered[1] for numbered in _words(file, name, null=null))


def read_commands(file: IO[bytes], name: str, *, null: bool = False) -> Iterator[str | None]:
    """The shell lines of a `--commands` file, without those that are only a comment."""
    for numbered in _words(file, name, null=null):
        if numbered is None:
            yield None
            continue
        number, line = numbered
        if line.isspace() or (line.lstrip().startswith("#") and "\n" not in line):
            continue
        if (len(line) - len(line.rstrip("\\"))) % 2:
            raise BadInput(
                f"{name}, line {number}: ends in a backslash, but each line is a job of its own; "
                "write the command on one line"
            )
        yield line


def _words(file: IO[bytes], name: str, *, null: bool) -> Iterator[tuple[int, str] | None]:
    """Numbered lines that a program can be given."""
    for numbered in numbered_lines(file, name, MAX_WORD, null=null):
        if numbered is not None:
            number, line = numbered
            if "\0" in line:
                raise BadInput(
                    f"{name}, line {number}: holds a NUL character; use --null if NULs part the "
                    "values, or else save the list as UTF-8"
                )
            try:
                word(line)
            except BadInput as error:
                raise BadInput(f"{name}, line {number}: {error}") from None
        yield numbered


def numbered_lines(
    file: IO[bytes], name: str, limit: int, *, null: bool = False, blanks: bool = False
) -> Iterator[tuple[int, str] | None]:
    """Each line with its number, and None whenever there is no more for now. Blank ones are left
    out, unless `blanks` is set."""
    number, rest = 0, ""
    for text in _decoded(file, name, exact=null):
        if text is None:
            yield None
            continue
        *lines, rest = (rest + text).split("\0" if null else "\n")
        for line in lines:
            number += 1
            if len(line) > limit:
                raise _too_long(name, number, limit)
            if blanks or (line and (null or not line.isspace())):
                yield number, line
        if len(rest) > limit:
            raise _too_long(name, number + 1, limit)
    if rest and (null or not rest.isspace()):
        yield number + 1, rest


def _too_long(name: str, number: int, limit: int) -> BadInput:
    return BadInput(f"{name}, line {number}: longer than the limit of {limit:,} characters")


def _decoded(file: IO[bytes], name: str, *, exact: bool) -> Iterator[str | None]:
    decoder = codecs.getincrementaldecoder("utf-8" if exact else "utf-8-sig")("surrogateescape")
    decode = decoder.decode if exact else io.IncrementalNewlineDecoder(decoder, True).decode
    read = getattr(file, "read1", file.read)
    deadline = None
    while True:
        if deadline is not None and not _readable_by(file, deadline):
            yield None
            deadline = None
        try:
            data = read(CHUNK)
        except OSError as error:
            raise BadInput(f"{name}: {error.strerror}") from None
        yield decode(data, not data)
        if not data:
            return
        deadline = deadline or time.monotonic() + PATIENCE


def _readable_by(file: IO[bytes], deadline: float) -> bool:
    try:
        return bool(select.select([file], [], [], max(0, deadline - time.monotonic()))[0])
    except (OSError, ValueError):
        return True  # it is in memory, so it never makes a reader wait
