"""Tables as spreadsheets and people save them, read a row at a time."""

import csv
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import IO, Any, NamedTuple

from tuirunner.jobspec import values
from tuirunner.jobspec.columns import Columns
from tuirunner.jobspec.files import OpenFile, opened_in
from tuirunner.jobspec.lines import numbered_lines
from tuirunner.model.errors import BadInput, GuessWarning
from tuirunner.model.results import is_number
from tuirunner.model.units import shown

MAX_ROW = values.MAX_WORD  # bytes, so that any cell can be given to a program
_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas"}
_NUMBER = "number"
_LINES_SAMPLED = 50  # in which the header and the separator are looked for
_TOO_LONG = f"the row is longer than the limit of {MAX_ROW:,} bytes"

Cells = list[str]
_Line = tuple[int, str]


class Table(NamedTuple):
    columns: Columns
    # Each row has a cell for each column. None means that there is no more for now.
    rows: Iterator[Cells | None]


def read_table(parsed: Mapping[str, Any], folder: str, keys: Collection[str]) -> Table:
    """The table of a job's fields. `keys` are what the job has in braces, which helps to tell its
    header from a title."""
    if isinstance(source := parsed["table"], str | OpenFile):
        no_header = parsed.get("no_header")
        hints = _Hints(not no_header, no_header is None, parsed.get("separator"), keys)
        read = _read_file(source, folder, hints)
    else:
        read = _read_mappings(source)
    return Table(next(read), read)


class _Hints(NamedTuple):
    has_header: bool
    is_assumed: bool  # nobody has said whether it has one
    separator: str | None
    keys: Collection[str]


def _read_mappings(rows: Iterable[object]) -> Iterator[Any]:
    """The columns, and then the rows."""
    names: list[object] = []
    for number, row in enumerate(rows, 1):
        if not (isinstance(row, Mapping) and row):
            raise BadInput(f"row {number}: expected a value for each column, not {shown(row)}")
        if not names:
            names = list(row)
            (columns := Columns([*map(values.word, names)], "row 1")).check()
            yield columns
        for name in row.keys() ^ set(names):
            has = "has" if name in row else "lacks"
            raise BadInput(f"row {number}: {has} {shown(name)}, unlike row 1")
        try:
            cells = [values.word("" if row[name] is None else row[name]) for name in names]
            if values.byte_size("".join(cells)) > MAX_ROW:
                raise BadInput(_TOO_LONG)
        except BadInput as error:
            raise BadInput(f"row {number}: {error}") from None
        yield cells
    if not names:
        raise BadInput("has no rows")


def _read_file(source: str | OpenFile, folder: str, hints: _Hints) -> Iterator[Any]:
    """The columns, and then the rows. What can be read twice is first checked to its end, so that
    a bad row does not leave half a sweep running."""
    with opened_in(folder, source) as (file, name):
        start = file.tell() if file.seekable() else None
        reader = _Reader(file, name, hints)
        if reader.guess:
            warnings.warn(reader.guess, GuessWarning, stacklevel=1)
        yield reader.columns
        if start is not None:
            for _ in reader.rows():
                pass
            file.seek(start)
            reader = _Reader(file, name, hints)
        yield from reader.rows()


def _kind(cell: str) -> str:
    """What a value looks like, where a column's name would hardly look so. Otherwise empty."""
    if is_number(cell := cell.strip()):
        return _NUMBER
    found = re.search(r"^\w+://|^~?/|^\d{4}-(?=\d\d)|\.[A-Za-z]\w{0,3}$", cell)
    return re.sub(r"\d", "0", found[0].lower()) if found else ""


class _Start(NamedTuple):
    """One way to read a line as the table's first row."""

    place: int  # in the sample
    separator: str
    cells: Cells


class _Reader:
    def __init__(self, file: IO[bytes], name: str, hints: _Hints) -> None:
        self._name = name
        self._hints = hints
        self.guess: str | None = None  # what it took for the header, if nothing bears that out
        self._separators = [hints.separator] if hints.separator else [*_SEPARATORS]
        lines = numbered_lines(file, name, MAX_ROW, blanks=True)
        self._sample = self._take_sample(lines)
        start = self._find_start()
        self._number, first_line = self._sample[start.place]
        self._separator = start.separator
        # In a file that is typed as `a, b, c`, the spaces are no part of the values.
        _, *others = first_line.split(self._separator)
        self._is_spaced = bool(others) and all(cell.startswith(" ") for cell in others)
        # A sample that is not full ended at a pause, which must be passed on.
        pause = [None] * (len(self._sample) < _LINES_SAMPLED)
        self._lines: Iterator[_Line | None] = chain(self._sample[start.place :], pause, lines)
        first = start.cells
        if hints.has_header:
            first = self._record(*next(filter(None, self._lines)))
        self._width = len(first)
        # Spreadsheets fill each row up with empty cells, and people leave those out.
        self._least = max((place for place, cell in enumerate(first, 1) if cell.strip()), default=1)
        self.columns = Columns(first if hints.has_header else [""] * len(first), self._place())
        self.columns.check()

    def _place(self, number: int | None = None) -> str:
        return f"{self._name}, line {number or self._number}"

    def _take_sample(self, lines: Iterator[_Line | None]) -> list[_Line]:
        """The first lines, from one that is not empty. It does not wait for more than that one."""
        sample: list[_Line] = []
        for numbered in lines:
            if numbered is None:
                if sample:
                    break
            elif sample:
                sample.append(numbered)
                if len(sample) == _LINES_SAMPLED:
                    break
            elif stated := re.fullmatch(r'"?sep=([^"])"?[,;\t ]*', numbered[1], re.IGNORECASE):
                self._separators = [self._hints.separator or stated[1]]  # as Excel takes it
            elif numbered[1].strip(f' "{"".join(self._separators)}'):
                self._check_text(*numbered)
                sample.append(numbered)
        if not sample:
            raise BadInput(f"{self._name}: is empty")
        return sample

    def _find_start(self) -> _Start:
        """The header is the line that names the most of the job's placeholders. Only a title may
        be above it, which has fewer cells filled in."""
        most, named = 0, list[_Start]()
        fullest = dict.fromkeys(self._separators, 0)
        for place in range(len(self._sample) if self._hints.has_header else 0):
            for start in self._readings(place):
                filled = sum(bool(cell.strip()) for cell in start.cells)
                if filled <= fullest[start.separator]:
                    continue
                fullest[start.separator] = filled
                count = Columns(start.cells, "").count_named(self._hints.keys)
                if count > most:
                    most, named = count, []
                if count and count == most and (not named or named[0].place == place):
                    named.append(start)
        start = self._choose(named or self._readings(0))
        if not named:
            self._check_unnamed(start)
        return start

    def _readings(self, place: int) -> list[_Start]:
        return [_Start(place, each, next(self._split(place, each))) for each in self._separators]

    def _split(self, place: int, separator: str) -> Iterator[Cells]:
        """The sample's rows from this place on, with no complaint about them."""
        lines = (f"{line}\n" for _, line in self._sample[place:])
        try:
            yield from csv.reader(lines, delimiter=separator, skipinitialspace=True)
        except csv.Error:
            yield [""]

    def _choose(self, starts: list[_Start]) -> _Start:
        """Of the ways to read one line, the one whose separator the file is written with."""
        splitting = [start for start in starts if len(start.cells) > 1]
        if not splitting:
            is_tsv = self._name.lower().endswith((".tsv", ".tab"))
            return starts[0] if is_tsv else starts[-1]
        even = [start for start in splitting if self._is_even(start)] or splitting
        # Commas and semicolons stand in ordinary text, and tabs do not.
        if len(even) > 1 and even[0].separator != "\t":
            raise BadInput(
                f"{self._place(self._sample[even[0].place][0])}: its cells could be parted by "
                "commas or by semicolons; give `separator` to say which"
            )
        return even[0]

    def _is_even(self, start: _Start) -> bool:
        rows = self._split(start.place, start.separator)
        return all(len(cells) == len(start.cells) for cells in rows if any(cells))

    def _check_unnamed(self, start: _Start) -> None:
        """With only `{1}` to go by, a title or a first row of values would pass for the header."""
        place, (first, *others) = self._place(self._sample[0][0]), start.cells
        if others:
            is_title = self._hints.has_header and not "".join(others).strip()
        else:
            ways = [start.separator] if start.separator == "\t" else self._separators
            is_title = any(len(cells) > 1 for each in ways for cells in self._split(0, each))
        if is_title:
            raise BadInput(
                f"{place}: {shown(first)} stands alone above several columns; remove it if it is "
                "a title, or give `separator` if the table has just one column"
            )
        if not self._hints.is_assumed:
            return
        kinds = [*map(_kind, start.cells)]
        if set(kinds) == {_NUMBER}:
            raise BadInput(f"{place}: has numbers, not the columns' names; give `no_header`")
        row, below = self._sample[0][1], filter(any, self._split(start.place, start.separator))
        if not any(key[0].isdigit() for key in self._hints.keys):
            return  # the job is refused for using no column, or is a call that takes them by name
        if any(kinds) and any(kinds == [*map(_kind, cells)] for cells in islice(below, 1, 2)):
            raise BadInput(
                f"{place}: {shown(row)} looks like the row below it, not like a header; give "
                "`no_header` or, if it is one, use a column by its name"
            )
        self.guess = (
            f"{place}: {shown(row)} was taken for the header, and makes no job; if it is a row "
            "of values, give `no_header`"
        )

    def rows(self) -> Iterator[Cells | None]:
        for numbered in self._lines:
            if numbered is None:
                yield None
            elif "".join(cells := self._record(*numbered)).strip():
                yield cells if len(cells) == self._width else self._fitted(numbered[0], cells)

    def _record(self, number: int, line: str) -> Cells:
        """The cells of the row that starts with this line."""
        if not line.isascii() or "\0" in line:
            self._check_text(number, line)
        if '"' not in line:
            cells = line.split(self._separator)
            return [cell.strip(" ") for cell in cells] if self._is_spaced else cells
        lines = self._continued(number, line)
        try:
            return next(
                csv.reader(
                    lines, delimiter=self._separator, skipinitialspace=self._is_spaced, strict=True
                )
            )
        except csv.Error:
            raise BadInput(
                f"{self._place(number)}: a cell's quote is not closed, or has text after it; a "
                'quote within a quoted cell is written twice, as in "5"" disk"'
            ) from None

    def _continued(self, number: int, line: str) -> Iterator[str]:
        """The line, and as many more as a quoted cell asks for."""
        yield f"{line}\n"
        size = values.byte_size(line)
        for numbered in filter(None, self._lines):
            self._check_text(*numbered)
            if (size := size + 1 + values.byte_size(numbered[1])) > MAX_ROW:
                raise BadInput(f"{self._place(number)}: {_TOO_LONG}; is a quote not closed?")
            yield f"{numbered[1]}\n"

    def _check_text(self, number: int, line: str) -> None:
        if re.search("[\0\ud800-\udfff]", line):
            raise BadInput(
                f"{self._place(number)}: is not UTF-8, or holds a NUL; save it as CSV in UTF-8"
            )
        if values.byte_size(line) > MAX_ROW:
            raise BadInput(f"{self._place(number)}: {_TOO_LONG}")

    def _fitted(self, number: int, cells: Cells) -> Cells:
        if len(cells) >= self._least and not "".join(cells[self._width :]).strip():
            return (cells + [""] * self._width)[: self._width]
        advice = "leave an empty cell for each value that is missing"
        if len(cells) > self._width:
            separators = _SEPARATORS.get(self._separator, shown(self._separator))
            advice = f"put a value that holds {separators} in double quotes"
        raise BadInput(
            f"{self._place(number)}: line {self._number} has {self._width} "
            f"column{'s' * (self._width > 1)}, but this row has {len(cells)}; {advice}"
        )
