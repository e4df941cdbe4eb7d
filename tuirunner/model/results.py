"""Jobs' results side by side: what a row of them holds, and how rows are sorted."""

import re
from collections.abc import Iterator
from functools import lru_cache, total_ordering
from typing import Any, Literal, NamedTuple

from tuirunner.model.params import loose
from tuirunner.model.states import State

MAX_RESULT = 100_000  # bytes in the line that gives it
MAX_RESULT_NESTING = 32

# Where a value of a row comes from, and its name there.
Column = tuple[Literal["job", "params", "result"], str]

OF_JOB = ("id", "state", "name", "run_time", "peak_memory")
_AS_HEADED = {"time": "run_time", "memory": "peak_memory"}
_NUMBER = r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"


class ResultRow(NamedTuple):
    id: int
    state: State
    name: str | None
    params: dict[str, str]
    result: Any  # a JSON value
    # These two are of the attempt that ended the job.
    run_time: float | None
    peak_memory: int | None

    def cells(self) -> dict[Column, Any]:
        """Its values. An object within the result gives one for each key, as `val.loss`."""
        cells: dict[Column, Any] = {("job", name): getattr(self, name) for name in OF_JOB}
        for name, text in self.params.items():
            cells["params", name] = text
        if isinstance(self.result, dict):
            for name, value in _flattened(self.result, ""):
                cells["result", name] = value
        elif self.result is not None:
            cells["result", ""] = self.result
        return cells


def _flattened(values: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if value and isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def full_name(column: Column) -> str:
    """The name that tells it from any other, such as `params.lr` beside `result.lr`."""
    source, name = column
    return name if source == "job" else f"{source}.{name}" if name else source


def is_number(value: object) -> bool:
    """Parameters are text, so text that reads as a number counts as one."""
    if isinstance(value, str):
        return bool(re.fullmatch(_NUMBER, value))
    return isinstance(value, int | float) and not isinstance(value, bool)


class SortKey:
    """A column's name, after a `-` for descending order."""

    def __init__(self, text: str) -> None:
        self.name = text.removeprefix("-")
        self.descending = text.startswith("-")
        self.found = False  # in any row so far

    def rank(self, cells: dict[Column, Any]) -> tuple[int, Any]:
        """Numbers come before other values, and rows with none come last, in either direction."""
        column = _column_named(self.name, tuple(cells))
        self.found = self.found or column is not None
        if column is None or (value := cells[column]) in (None, ""):
            return 2, 0
        if is_number(value):
            number = float(value) if isinstance(value, str) else value
            return 0, -number if self.descending else number
        return 1, _Reversed(str(value)) if self.descending else str(value)


@lru_cache(maxsize=16)  # most rows have the same columns
def _column_named(name: str, columns: tuple[Column, ...]) -> Column | None:
    for column in columns:
        if name in (column[1], full_name(column)):
            return column
    wanted = loose(name)
    for column in columns:
        if wanted in (loose(column[1]), loose(full_name(column))):
            return column
    return ("job", _AS_HEADED[wanted]) if wanted in _AS_HEADED else None


@total_ordering
class _Reversed:
    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Reversed) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __lt__(self, other: "_Reversed") -> bool:
        return self.text > other.text
