"""A group's results, in a size that a screen can sort and draw at once."""

from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from tuirunner.client.queue import Queue
from tuirunner.console.labels import LONGEST_CELL
from tuirunner.model.errors import BadInput, Refused
from tuirunner.model.results import Column, SortKey
from tuirunner.model.selection import Selection
from tuirunner.model.states import State
from tuirunner.model.views import Group
from tuirunner.present.result_table import ResultColumns, result_text

MOST_ROWS = 1000
MOST_COLUMNS = 100


class Run(NamedTuple):
    id: int
    state: State
    cells: dict[Column, Any]


class Results(NamedTuple):
    group: Group
    runs: list[Run]  # the first of them, in the order that was asked for
    headings: dict[Column, str]  # without the id, the state and the columns that are empty
    numeric: set[Column]

    @property
    def is_whole(self) -> bool:
        return len(self.runs) >= sum(self.group.counts.values())


def read_results(name: str, sort: str | None, queue: Queue) -> Results:
    group, selection = queue.group(name), Selection(groups=(name,))
    rows = queue.results(selection, limit=MOST_ROWS)
    if sort and sum(group.counts.values()) > MOST_ROWS:
        with suppress(BadInput):  # the jobs that had this column have been retried
            rows = queue.results(selection, sort=sort, limit=MOST_ROWS)
    columns, runs = ResultColumns(), []
    for row in rows:
        with suppress(Refused):  # there are more columns than are shown in any case
            columns.add(row)
        cells = islice(row.cells().items(), MOST_COLUMNS)
        runs.append(Run(row.id, row.state, {key: _small(v) for key, v in cells if v is not None}))
    filled = {column for run in runs for column in run.cells} - {("job", "id"), ("job", "state")}
    shown = ((column, title) for column, title in columns.headings().items() if column in filled)
    headings = dict(islice(shown, MOST_COLUMNS))
    return Results(group, in_order(runs, sort), headings, {*filter(columns.is_numeric, headings)})


def in_order(runs: list[Run], sort: str | None) -> list[Run]:
    key = SortKey(sort or "id")
    return sorted(runs, key=lambda run: (key.rank(run.cells), run.id))


def _small(value: Any) -> Any:
    return value if isinstance(value, int | float) else result_text(value)[:LONGEST_CELL]
