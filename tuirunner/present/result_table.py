"""Rows of results as a table, for people and for spreadsheets."""

import json
from typing import Any

from tuirunner.model.errors import Refused
from tuirunner.model.results import OF_JOB, Column, ResultRow, full_name, is_number
from tuirunner.model.units import format_duration, format_size

MAX_COLUMNS = 2000
_LONGEST_FLOAT = 10  # characters, past which one is rounded for people
_FORMULA_STARTS = (*"=+-@", *"\uff1d\uff0b\uff0d\uff20")  # the last four are their wide forms
_TIME: Column = ("job", "run_time")
_MEMORY: Column = ("job", "peak_memory")
_NAME: Column = ("job", "name")


class ResultColumns:
    """The columns that some rows need. Give it each of them first."""

    def __init__(self) -> None:
        self._numeric: dict[Column, bool] = {}
        self._needs_names = False

    def add(self, row: ResultRow) -> None:
        # A name beside parameters mostly repeats them.
        self._needs_names = self._needs_names or bool(row.name and not row.params)
        for column, value in row.cells().items():
            if self._numeric.setdefault(column, True) and value not in (None, ""):
                self._numeric[column] = is_number(value)
        if len(self._numeric) > MAX_COLUMNS:
            raise Refused(
                f"these results need more than the limit of {MAX_COLUMNS:,} columns: "
                "ask for JSON, or select fewer jobs"
            )

    def headings(self) -> dict[Column, str]:
        """In order. A column whose own name is taken is headed by its full name."""
        headings: dict[Column, str] = {("job", "id"): "id", ("job", "state"): "state"}
        if self._needs_names:
            headings[_NAME] = "name"
        taken = {*OF_JOB, ""}
        for source in ("params", "result"):
            for column in self._numeric:
                if column[0] == source:
                    headings[column] = full_name(column) if column[1] in taken else column[1]
                    taken.add(headings[column])
        return headings | {_TIME: "run_time", _MEMORY: "peak_memory"}

    def is_numeric(self, column: Column) -> bool:
        return self._numeric.get(column, False)


def result_text(value: Any) -> str:
    """Text as it is, and any other value as JSON. Not yet safe to show."""
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def short_text(column: Column, value: Any) -> str:
    """A cell for people to read. Not yet safe to show."""
    if value is not None and column in (_TIME, _MEMORY):
        return format_duration(value) if column == _TIME else format_size(value)
    text = result_text(value)
    return f"{value:.6g}" if isinstance(value, float) and len(text) > _LONGEST_FLOAT else text


def spreadsheet_text(value: Any) -> str:
    """A cell for a CSV file. An apostrophe goes before text that would be taken for a formula."""
    text = result_text(value)
    is_formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if is_formula and not is_number(text) else text


def result_json(row: ResultRow) -> dict[str, object]:
    return {name: value for name, value in row._asdict().items() if name != "name"}
