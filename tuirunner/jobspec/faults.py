"""Faults in what a person wrote, worded so that they can be fixed."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tuirunner.model.errors import BadInput
from tuirunner.model.units import MAX_SPELLING, shown

MAX_FAULTS = 100


class FieldError(BadInput):
    """One field or setting is wrong. `problem` is the message without the field's name."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(field, problem)
        self.field = field
        self.problem = problem

    def __str__(self) -> str:
        ordinary = self.field.isidentifier() and len(self.field) <= MAX_SPELLING
        return f"{self.field if ordinary else shown(self.field)}: {self.problem}"


@contextmanager
def as_fault_of(field: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise FieldError(field, str(error)) from None


class FileError(BadInput):
    """Everything that is wrong with a file, with one fault on each line of the message."""

    def __init__(self, faults: list[str]) -> None:
        super().__init__(faults)
        self.faults = faults

    def __str__(self) -> str:
        return "\n".join(self.faults)


class Faults:
    """Gathers faults, so that one pass over a file reports them all."""

    def __init__(self) -> None:
        self.found: list[str] = []

    def add(self, place: str, problem: object) -> None:
        if len(self.found) == MAX_FAULTS:
            raise FileError([*self.found, f"stopped after {MAX_FAULTS} faults"])
        self.found.append(f"{place}: {problem}")

    def raise_any(self) -> None:
        if self.found:
            raise FileError(self.found)


def nearest(word: str, names: Iterable[str], cutoff: float = 0.6) -> str | None:
    from difflib import get_close_matches

    matches = get_close_matches(word[:MAX_SPELLING], list(names), n=1, cutoff=cutoff)
    return matches[0] if matches else None


def suggestion(word: str, names: Iterable[str]) -> str:
    """The end of a message: the nearest valid name, or else all of them if they are few."""
    names = list(names)
    if name := nearest(word, names):
        return f"; did you mean {shown(name)}?"
    return f"; use one of {', '.join(names)}" if 0 < len(names) <= 32 else ""


def key_name(key: object) -> str:
    """The proper spelling of a key that may have capitals, or dashes for underscores."""
    return str(key).strip().lower().replace("-", "_")
