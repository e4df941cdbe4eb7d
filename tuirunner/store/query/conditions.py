"""Pieces of a WHERE clause, each with its parameters."""

import re
from bisect import bisect_left
from collections.abc import Collection

from tuirunner.model.ids import Ids
from tuirunner.store.db.database import Database, marks
from tuirunner.store.query import rows, shown_command

Condition = tuple[str, list[object]]

_LISTED_IDS = 20_000  # more than this are given as ranges, which PostgreSQL plans less well
_STRIDE = 1000  # jobs
_HAS_ARGS: Condition = "args <> ''", []
_RUNS_TRIED = 4
_LIKE_ESCAPES = str.maketrans({"!": "!!", "%": "!%", "_": "!_"})


def all_of(*conditions: Condition) -> Condition:
    return _joined(" AND ", conditions or [("1 = 1", [])])


def any_of(*conditions: Condition) -> Condition:
    return _joined(" OR ", conditions or [("1 = 0", [])])


def _joined(word: str, conditions: Collection[Condition]) -> Condition:
    sql = word.join(sql for sql, _ in conditions)
    return f"({sql})", [param for _, params in conditions for param in params]


def negated(condition: Condition) -> Condition:
    sql, params = condition
    return f"NOT ({sql})", params


def among(column: str, values: Collection[object]) -> Condition:
    return (f"{column} IN ({marks(values)})", [*values]) if values else any_of()


def among_ids(ids: Ids) -> str:
    runs = [(run[0], run[-1]) for run in ids.runs]
    if len(runs) <= 1:
        return "id BETWEEN {:d} AND {:d}".format(*(runs[0] if runs else (1, 0)))
    if len(ids) <= _LISTED_IDS:
        return f"id IN ({', '.join(map('{:d}'.format, ids))})"
    return f"""id IN (SELECT j.id FROM (VALUES {", ".join(map(str, runs))}) AS run
               JOIN jobs j ON j.id BETWEEN run.column1 AND run.column2)"""


def matches(db: Database, text: str) -> Condition:
    """The jobs with this text in their name, or in their command as it is shown."""
    # SQL knows the cases only of ASCII, so other letters are tried as typed and in the usual ways.
    spellings = {text} if text.isascii() else {text, text.lower(), text.upper(), text.title()}
    return any_of(
        *(
            all_of(("name <> ''", []), _holds(db, "name", rows.storable(each)))
            for each in spellings
        ),
        *(_in_command(db, each) for each in spellings),
    )


def _holds(db: Database, expression: str, needle: str) -> Condition:
    pattern = f"%{needle.translate(_LIKE_ESCAPES)}%"
    return db.dialect.like(expression, pattern), [pattern]


def _in_command(db: Database, text: str) -> Condition:
    """The tests go from the quickest to the slowest, which puts the shown command together and so
    should be reached by few jobs."""
    needle = rows.to_json(text)[1:-1]
    in_line, in_value = (
        _holds(db, f"""replace(trim({column}, '[]'), '","', ' ')""", needle)
        for column in ("command", "args")
    )
    if shown_command.could_be_in_parameter(text):
        in_line = all_of(negated(_HAS_ARGS), in_line)
    # Two values that are stored side by side may be shown far apart, so a space must be in the
    # line.
    as_stored = in_line if " " in text else any_of(in_line, in_value)
    is_list: Condition = "substr(command, 1, 1) = '['", []
    differs = any_of(_HAS_ARGS, is_list) if "'" in text else _HAS_ARGS
    as_shown = all_of(differs, _holds(db, shown_command.expression(db), needle))
    runs = sorted(re.findall(r"[A-Za-z0-9]+", text), key=len, reverse=True)[:_RUNS_TRIED]
    return all_of(*(_could_hold(db, run) for run in runs), any_of(as_stored, as_shown))


def _could_hold(db: Database, run: str) -> Condition:
    """A quick test that every match passes. A run of letters and digits lies wholly in the command
    or wholly in one of its values, unless a value is filled in right beside other text."""
    touching: Condition = shown_command.value_touches(db, run), []
    in_args = any_of(_holds(db, "args", run), touching)
    return any_of(_holds(db, "command", run), all_of(_HAS_ARGS, in_args))


def last_id_before(db: Database, moment: float, last_id: int) -> int:
    """An id up to which all jobs were submitted before this moment. It may be too low.

    Ids are given in order of time, so a binary search finds it. Each probe reads a whole stride of
    jobs, so that a clock that was wrong for a while does not mislead the search.
    """
    probe = """SELECT 1 FROM (SELECT submitted_at FROM jobs WHERE id <= ? ORDER BY id DESC LIMIT ?)
               AS stride WHERE submitted_at >= ? LIMIT 1"""
    ends = range(_STRIDE, last_id, _STRIDE)
    return _STRIDE * bisect_left(
        ends, True, key=lambda end: bool(db.query(probe, (end, _STRIDE, moment)))
    )
