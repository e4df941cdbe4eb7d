"""A group's runs side by side, and a plot of one of their results against a parameter."""

from collections.abc import Sequence
from functools import partial

from tuirunner.console.actions import bindings
from tuirunner.console.data.feed import Feed
from tuirunner.console.data.job_page import job_if_stored
from tuirunner.console.data.monitor import Monitor
from tuirunner.console.data.results import Results, Run, in_order, read_results
from tuirunner.console.labels import one_line
from tuirunner.console.lines import Column, Line, Span, join
from tuirunner.console.plot import Point, scatter
from tuirunner.console.widgets.framed import Framed
from tuirunner.console.widgets.table import ListTable, centred, widest
from tuirunner.console.words import DOT, brief, state_badge
from tuirunner.model import results
from tuirunner.model.errors import NoSuchJob
from tuirunner.model.groups import MARK
from tuirunner.model.results import SortKey, full_name
from tuirunner.model.views import Job
from tuirunner.present.result_table import short_text
from tuirunner.present.text import plain

_ID: results.Column = ("job", "id")
_TIME: results.Column = ("job", "run_time")
_TITLES = {_ID: "ID", ("job", "name"): "NAME", _TIME: "TIME", ("job", "peak_memory"): "MEMORY"}
_WIDEST = 28
_MARKS = "●■▲▼+*"  # one for each colour, so that they can be told apart without it
_LARGEST = 1e300  # that is plotted, since the scale takes differences


class ResultTable(ListTable[Run]):
    """Its cursor is on a column as well as a row. Until it is moved, it rests on the first row."""

    BINDINGS = bindings("left right")

    def __init__(self, monitor: Monitor, name: str) -> None:
        super().__init__()
        self._backend = monitor.backend
        self.group_name = name
        self.results: Results | None = None
        self.job: Job | None = None  # under the cursor
        self._chosen: results.Column | None = None
        self._sort: str | None = None
        self._resting = True
        self._first_shown = 0
        self._shown: list[results.Column] = []
        self.feed: Feed = Feed(monitor.backend, self._load)

    async def _load(self) -> None:
        read = partial(read_results, self.group_name, self._sort)
        try:
            self.results = await self._backend.lists.call(read)
        except NoSuchJob:
            self.results = None
        self._show(self.results.runs if self.results else [])
        await self.read_job()

    def _show(self, runs: list[Run]) -> None:
        self.fill(runs)
        if self._resting:
            self.cursor.place(0)

    async def read_job(self) -> None:
        while run := self.item:
            found = await self._backend.status.call(partial(job_if_stored, run.id))
            if run is self.item:
                self.job = found
                return
        self.job = None

    def identity(self, item: Run) -> int:
        return item.id

    # The cursor

    @property
    def headings(self) -> dict[results.Column, str]:
        found = self.results.headings if self.results else {}
        return {column: _TITLES.get(column) or one_line(title) for column, title in found.items()}

    @property
    def column(self) -> results.Column | None:
        """At first it is the first result that is a number."""
        headings = self.headings
        if self._chosen in headings:
            return self._chosen
        return next(iter(self.measures), next(iter(headings), None))

    @property
    def measures(self) -> list[results.Column]:
        """The columns that can be plotted."""
        numeric = self.results.numeric if self.results else ()
        return [column for column in self.headings if column in numeric and column[0] != "params"]

    def hold_row(self) -> None:
        """From now on the cursor stays with its run, as others come before it."""
        self._resting = False

    async def move(self, rows: int) -> None:
        self.hold_row()
        await super().move(rows)
        await self.read_job()

    def action_left(self) -> None:
        self._step(-1)

    def action_right(self) -> None:
        self._step(1)

    def _step(self, by: int) -> None:
        if column := self.column:
            columns = list(self.headings)
            self._chosen = columns[max(0, min(columns.index(column) + by, len(columns) - 1))]

    async def sort_next(self) -> None:
        """By the cursor's column: up, then down, then by id again."""
        if not (self.results and (column := self.column)):
            return
        name, self._chosen, self._resting = full_name(column), column, True
        self._sort = {name: f"-{name}", f"-{name}": None}.get(self._sort or "", name)
        self._show(in_order(self.results.runs, self._sort))
        self.feed.reload()  # a read that is under way has the old order
        if not self.results.is_whole:
            await self.feed.settled()
        await self.read_job()

    # Drawing

    def heading(self) -> Line:
        return [self.title_span("Results"), DOT, Span(plain(MARK + self.group_name), "bold")]

    def aside(self) -> Line:
        if not self.results:
            return []
        group, columns = self.results.group, list(self.headings)
        size = sum(group.counts.values())
        parts = [
            f"{size - group.unfinished:,} of {size:,} ended" if group.unfinished else "",
            "" if self.results.is_whole else f"the first {len(self.items):,} rows",
            f"{len(columns) - len(self._shown)} more columns ←→" * (columns != self._shown),
        ]
        return join([[Span(part, "muted")] for part in parts if part], DOT)

    def when_empty(self) -> list[Line]:
        return [[Span("Its jobs have been discarded." if self.loaded else "Reading…", "muted")]]

    def columns(self, items: Sequence[Run]) -> Sequence[Column]:
        ids = Column("ID", widest([[Span(str(run.id))] for run in items], 3, 18), right=True)
        every = {
            column: self._column(column, title, items) for column, title in self.headings.items()
        }
        room = self.inner_size(*self.size)[0] - ids.width - 13
        self._shown = self._in_sight({key: each.width + 2 for key, each in every.items()}, room)
        return ids, Column("STATE", 11), *(every[column] for column in self._shown)

    def _column(self, column: results.Column, title: str, items: Sequence[Run]) -> Column:
        name = full_name(column)
        title += {name: " ↑", f"-{name}": " ↓"}.get(self._sort or "", "")
        width = widest([[Span(title)], *(_cell(run, column) for run in items)], 1, _WIDEST)
        is_number = self.results is not None and column in self.results.numeric
        style = "accent badge bold" if column == self.column else "muted bold"
        return Column(title, width, right=is_number, style=style)

    def _in_sight(self, widths: dict[results.Column, int], room: int) -> list[results.Column]:
        """The columns scroll no further than it takes to see the cursor's."""
        columns, cells = list(widths), list(widths.values())
        at = columns.index(self.column) if self.column else 0
        first = min(self._first_shown, at)
        while first < at and sum(cells[first : at + 1]) > room:
            first += 1
        last = at + 1
        while last < len(cells) and sum(cells[first : last + 1]) <= room:
            last += 1
        self._first_shown = first
        return columns[first:last]

    def cells(self, item: Run) -> Sequence[Line]:
        values = (_cell(item, column) for column in self._shown)
        return [Span(str(item.id), "muted")], state_badge(item.state), *values


def _cell(run: Run, column: results.Column) -> Line:
    if (value := run.cells.get(column)) is None:
        return []
    text = brief(value) if column == _TIME else one_line(short_text(column, value))
    return [Span(text, {"result": "bold", "job": "muted"}.get(column[0], ""))]


class ResultPlot(Framed):
    """It shows the result that the table's cursor was last on. A second parameter gives colours."""

    def __init__(self, table: ResultTable) -> None:
        super().__init__()
        self._table = table
        self._measure: results.Column | None = None
        self._turns = 0
        self._values: dict[results.Column, list[str]] = {}
        self._values_of: Results | None = None

    def next_parameter(self) -> None:
        self._turns += 1

    @property
    def parameters(self) -> dict[results.Column, list[str]]:
        """Those that differ between the runs, each with its values in order."""
        if not (found := self._table.results):
            return {}
        if found is not self._values_of:
            self._values_of, self._values = found, {}
            for column in (each for each in found.headings if each[0] == "params"):
                values = {run.cells[column] for run in found.runs if column in run.cells}
                key = SortKey(full_name(column))
                if len(values) > 1:
                    self._values[column] = sorted(values, key=lambda v: (key.rank({column: v}), v))
        return self._values

    def _axes(self) -> tuple[results.Column | None, results.Column, results.Column | None]:
        """The columns that give a point its height, its place across and its colour."""
        table, varying = self._table, list(self.parameters)
        if table.column in table.measures or self._measure not in table.measures:
            self._measure = table.column if table.column in table.measures else None
        turn = self._turns % (len(varying) or 1)
        across, *others = (varying[turn:] + varying[:turn]) or [_ID]
        colour = next((each for each in others if len(self.parameters[each]) <= len(_MARKS)), None)
        return self._measure or next(iter(table.measures), None), across, colour

    def _marks(self, column: results.Column) -> dict[str, Span]:
        values = enumerate(self.parameters[column])
        return {value: Span(_MARKS[n], f"project{n}") for n, value in values}

    def heading(self) -> Line:
        (up, across, _), titles = self._axes(), self._table.headings | {_ID: "ID"}
        if not up:
            return [self.title_span("Plot")]
        return [Span(titles[up], "bold"), Span(" by ", "muted"), Span(titles[across], "bold")]

    def aside(self) -> Line:
        up, _, colour = self._axes()
        if not (up and colour):
            return []
        legend = [
            [mark, Span(f" {one_line(value)}")] for value, mark in self._marks(colour).items()
        ]
        return join([[Span(self._table.headings[colour], "muted")], *legend], Span("  "))

    def body(self, width: int, height: int) -> list[Line]:
        up, across, colour = self._axes()
        runs, chosen = self._table.items, self._table.item
        ticks = self.parameters.get(across) or [*map(str, sorted(run.id for run in runs))]
        places = {value: place for place, value in enumerate(ticks)}
        marks, plain = self._marks(colour) if colour else {}, Span(_MARKS[0], "accent")
        points = []
        for run in sorted(runs, key=lambda run: run is chosen):
            y = _plottable(run.cells.get(up)) if up else None
            if y is not None and (x := places.get(str(run.cells.get(across)))) is not None:
                mark = marks.get(run.cells.get(colour, "") if colour else "", plain)
                points.append(Point(x, y, Span("◆", "bold") if run is chosen else mark))
        if points:
            return scatter(points, [*map(one_line, ticks)], width, height)
        example = Span('{"loss": 0.21}', "accent")
        advice = [Span("A job's result is a last line of output such as ", "muted"), example]
        return centred([[Span("No results yet.", "bold")], advice], width, height)


def _plottable(value: str | float | None) -> float | None:
    if value is None or value == "":
        return None
    number = float(value) if isinstance(value, str) else value
    return float(number) if abs(number) < _LARGEST else None
