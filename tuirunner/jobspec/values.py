"""Parsers for the kinds of value that fields and settings share.

Each takes what a TOML file, JSON, a Python caller or a command line can give, so text is accepted
wherever a number, a truth value or a list is meant.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import TypeVar

from tuirunner.jobspec.faults import suggestion
from tuirunner.jobspec.numbers import Written
from tuirunner.model.errors import BadInput
from tuirunner.model.groups import MARK
from tuirunner.model.units import parse_duration, shown, spelling

Choice = TypeVar("Choice", bound=str)
Number = TypeVar("Number", bound=float)

MAX_WORD = 131_071  # bytes; Linux passes no longer argument or variable to a program
MAX_WORDS = 1_000_000  # bytes in a command's words together, or in its variables
MAX_NAME = 4096  # characters
MAX_LABEL = 500  # characters in a project, key, tag or `unique`; these are indexed
MAX_ITEMS = 1000  # tags, labels or variables
POINTER = 9  # bytes that each argument costs beyond its text: its address and a NUL

_TRUTH = dict.fromkeys(("true", "yes", "on", "y", "1"), True)
_TRUTH |= dict.fromkeys(("false", "no", "off", "n", "0"), False)


def word(value: object) -> str:
    """Text that a program can be given. A number stands for its digits."""
    if type(value) is str and value.isascii() and len(value) <= MAX_WORD and "\0" not in value:
        return value
    text = _as_text(value)
    if "\0" in text:
        raise BadInput(f"{shown(text)} holds a NUL character, which no program can be given")
    if byte_size(text) > MAX_WORD:
        raise BadInput(f"{shown(text)} is longer than the limit of {MAX_WORD:,} bytes")
    return text


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Written):
        return value.text
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**40):
        return str(value)
    if hasattr(value, "isoformat"):
        return str(value.isoformat())
    if isinstance(value, dict) and value.keys() == {"hex"}:
        # TOML has no other way to hold bytes that are not UTF-8.
        try:
            return bytes.fromhex(value["hex"]).decode(errors="surrogateescape")
        except (TypeError, ValueError):
            raise BadInput(f"{shown(value['hex'])} is not hexadecimal") from None
    raise BadInput(f"expected text, not {shown(value)}")


def as_bytes(text: str) -> bytes:
    """In UTF-8 whatever the locale, as a runner with another locale may start the job."""
    return text.encode(errors="surrogateescape")


def exact_bytes(value: object) -> bytes:
    """Of any length, and NULs too."""
    text = _as_text(value)
    byte_size(text)  # which refuses what is not Unicode
    return as_bytes(text)


def byte_size(text: str) -> int:
    try:
        return len(text) if text.isascii() else len(as_bytes(text))
    except UnicodeEncodeError:
        raise BadInput(f"{shown(text)} is not valid Unicode") from None


def filled_word(value: object) -> str:
    text = word(value)
    if not text or text.isspace():
        raise BadInput("is empty")
    return text


def words(value: object) -> tuple[str, ...]:
    if not isinstance(value, list | tuple):
        raise BadInput(f"expected a list, not {shown(value)}")
    texts = tuple(map(word, value))
    if byte_size("".join(texts)) + POINTER * len(texts) > MAX_WORDS:
        raise BadInput(f"is longer than the limit of {MAX_WORDS:,} bytes")
    return texts


def exact_label(value: object, limit: int = MAX_LABEL) -> str:
    """Text that any database can index: bytes that are not UTF-8 are spelled out."""
    if isinstance(value, bool):
        raise BadInput(f"expected text, not {shown(value)}")
    text = filled_word(value)
    if not text.isascii():
        text = as_bytes(text).decode(errors="backslashreplace")
    if len(text) > limit:
        raise BadInput(f"{shown(text)} is longer than the limit of {limit:,} characters")
    return text


def label(value: object, limit: int = MAX_LABEL) -> str:
    """A name by which things are grouped and looked up. It is normalised, so that the two ways of
    encoding a letter such as é give the same name."""
    if type(value) is str and value.isascii() and len(value) <= limit and "\0" not in value:
        return value.strip() or filled_word(value)
    from unicodedata import normalize

    return normalize("NFC", exact_label(value, limit)).strip()


def name(value: object) -> str:
    return label(value, MAX_NAME)


def items(value: object, limit: int = MAX_ITEMS) -> list[object]:
    """The items of a list, or of any other iterable. Text or a table is a list of one."""
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        return [value]
    listed = list(islice(value, limit + 1))
    if len(listed) > limit:
        raise BadInput(f"has more than the limit of {limit:,} items")
    return listed


def labels(value: object) -> tuple[str, ...]:
    """Labels are separated by commas, and also by spaces if one text was given and not a list."""
    if isinstance(value, str):
        parts = word(value).replace(",", " ").split()
    else:
        parts = [part for part in ",".join(map(word, items(value))).split(",") if part.strip()]
    return tuple(dict.fromkeys(map(label, items(parts))))


def pairs(value: object, example: str, limit: int = MAX_ITEMS) -> list[tuple[str, object]]:
    """The entries of a table, or of a list of `NAME=VALUE` texts or of pairs."""
    if isinstance(value, str):
        value = shell_words(value)
    found: list[tuple[str, object]] = []
    for item in items(list(value.items()) if isinstance(value, Mapping) else value, limit):
        if isinstance(item, tuple) and len(item) == 2:
            found.append((word(item[0]), item[1]))
        elif isinstance(item, str) and "=" in item:
            key, _, text = item.partition("=")
            found.append((key.strip(), text))
        else:
            raise BadInput(f"{shown(item)} is not of the form {example}")
    return found


def numbers_by_name(
    value: object,
    example: str,
    limit: int,
    name_of: Callable[[str], str],
    number_of: Callable[[object], Number],
) -> dict[str, Number]:
    """As `pairs`, but commas part the entries of a text too."""
    if not isinstance(value, Mapping):
        value = [
            part
            for item in items(value)
            for part in ([item] if isinstance(item, tuple) else str(item).split(","))
        ]
    numbers: dict[str, Number] = {}
    for key, given in pairs(value, example, limit):
        try:
            if (found := name_of(key)) in numbers:
                raise BadInput("is given twice")
            if isinstance(given, dict):
                raise BadInput("expected a number; a name with a dot in it needs quotes")
            numbers[found] = number_of(given)
        except BadInput as error:
            raise BadInput(f"{shown(key)}: {error}") from None
    return numbers


def shell_words(text: str) -> list[str]:
    import shlex

    try:
        return shlex.split(word(text))
    except BadInput:
        raise
    except ValueError:
        raise BadInput("has a quote that is not closed, or ends in a backslash") from None


def truth(value: object) -> bool:
    if (answer := _TRUTH.get(spelling(value))) is None:
        raise BadInput(f"{shown(value)} is neither true nor false")
    return answer


def one_of(choices: Sequence[Choice]) -> Callable[[object], Choice]:
    def choose(value: object) -> Choice:
        if (text := spelling(value)) not in choices:
            raise BadInput(f"{shown(value)} is not allowed{suggestion(text, choices)}")
        return choices[choices.index(text)]

    return choose


def positive_duration(value: object) -> float:
    if not (seconds := parse_duration(value)):
        raise BadInput("must be longer than 0")
    return seconds


def time_limit(value: object) -> float | None:
    return None if spelling(value) in ("none", "never", "off") else positive_duration(value)


def is_descriptor(path: str) -> bool:
    """Whether it names a file that only this process has open, as a shell's `<(...)` does."""
    return path == "/dev/stdin" or os.path.dirname(path) in ("/dev/fd", "/proc/self/fd")


def within(folder: str, path: str) -> str:
    """An absolute path. `..` stays as written: past a link only the system knows where it leads."""
    joined = os.path.join(folder, path)
    return joined if ".." in joined else os.path.normpath(joined)


def group_name(value: object) -> str:
    """With or without the `@` that stands before it in a selection."""
    if "," in (text := label(label(value).removeprefix(MARK))):
        raise BadInput(f"{shown(text)} has a comma, which parts the items of `needs`")
    return text
