"""`results`: jobs' parameters and results side by side."""

import csv
import io
import json
import sys
from collections.abc import Iterable
from tempfile import SpooledTemporaryFile

from tuirunner.cli.connection import settings_of
from tuirunner.cli.output.messages import Painter, say, style_of
from tuirunner.cli.output.progress import Meter
from tuirunner.cli.output.table import Cell, print_table
from tuirunner.cli.parsing.arguments import JSON, Arguments, Option, Verb, whole_number
from tuirunner.cli.parsing.selection import SELECTION_OPTIONS, required_selection
from tuirunner.client.reader import QueueReader
from tuirunner.jobspec.values import filled_word
from tuirunner.model.results import ResultRow
from tuirunner.present.json_views import print_json_array
from tuirunner.present.result_table import (
    ResultColumns,
    result_json,
    short_text,
    spreadsheet_text,
)
from tuirunner.present.text import plain

_HEADINGS = {
    "id": ">ID",
    "state": "STATE",
    "name": "NAME",
    "run_time": "?>TIME",
    "peak_memory": "?>MEMORY",
}
_SPOOLED_IN_MEMORY = 1 << 22


@Verb(
    "SELECTION",
    *SELECTION_OPTIONS,
    Option("sort", "COLUMN", "Sort by this column, or with -COLUMN from the top", repeats=True),
    Option("limit", "N", "At most N jobs"),
    Option("csv", None, "Print CSV, in which no cell is a formula"),
    JSON,
    examples="""
        tuirunner results last
        tuirunner results -p web --sort -run_time --limit 3
        tuirunner results --state succeeded --csv > results.csv
    """,
)
def results(args: Arguments) -> int:
    """Print a row for each job, with its parameters, its result, and the time and memory that it
    took. A job's result is the last line of its standard output, if that is a JSON object.
    """
    args.at_most_one("csv", "json")
    selection = required_selection(args)
    sort, limit = args.values("sort", filled_word), args.value("limit", whole_number)
    with QueueReader(settings_of(args)) as queue:
        with Meter("Searching"):
            rows = queue.results(selection, sort=sort, limit=limit)
        if args.flag("json"):
            print_json_array(map(result_json, rows))
            return 0
        # The heading needs every row. They are set aside and not read again, since a job that
        # ended in between could bring a column that the heading lacks.
        with SpooledTemporaryFile(_SPOOLED_IN_MEMORY) as spool:
            columns = ResultColumns()
            with Meter("Reading"):
                for row in rows:
                    columns.add(row)
                    spool.write(json.dumps(row).encode() + b"\n")
            if not spool.tell():
                say("No jobs match.")
            spool.seek(0)
            print_rows = _print_csv if args.flag("csv") else _print_table
            print_rows(columns, (ResultRow(*json.loads(line)) for line in spool))
    return 0


def _print_table(columns: ResultColumns, rows: Iterable[ResultRow]) -> None:
    paint, headings = Painter(sys.stdout), columns.headings()

    def cells(row: ResultRow) -> list[Cell]:
        values = row.cells()
        return [
            (f"{paint.glyph(row.state)} {row.state}", style_of(row.state))
            if column == ("job", "state")
            else short_text(column, values.get(column))
            for column in headings
        ]

    labels = [
        _HEADINGS[name] if column[0] == "job" else ">" * columns.is_numeric(column) + plain(name)
        for column, name in headings.items()
    ]
    print_table(sys.stdout, labels, map(cells, rows))


def _print_csv(columns: ResultColumns, rows: Iterable[ResultRow]) -> None:
    headings, on_terminal = columns.headings(), sys.stdout.isatty()

    def print_row(values: Iterable[object]) -> None:
        texts = map(spreadsheet_text, values)
        # The writer quotes only the line ends that it uses itself, so it is left to use both.
        csv.writer(line := io.StringIO()).writerow(map(plain, texts) if on_terminal else texts)
        text = line.getvalue().removesuffix("\r\n") + "\n"
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))

    print_row(headings.values())
    for row in rows:
        print_row(map(row.cells().get, headings))
