"""Pieces of a WHERE clause, each with its parameters."""

from bisect import bisect_left
from collections.abc import Collection

from tuirunner.model.ids import Ids
from tuirunner.store import rows
from tuirunner.store.database import Database, marks

Condition = tuple[str, list[object]]

_LISTED_IDS = 20_000  # more go as runs, which PostgreSQL plans less well
_STRIDE = 1000  # jobs
_LIKE_ESCAPES = str.maketrans({"!": "!!", "%": "!%", "_": "!_"})


def all_of(*conditions: Condition) -> Condition:
    return _joined(" AND ", conditions or [("1 = 1", [])])


def any_of(*conditions: Condition) -> Condition:
    return _joined(" OR ", conditions or [("1 = 0", [])])


def _joined(word: str, conditions: Collection[Condition]) -> Condition:
    sql = word.join(sql for sql, _ in conditions)
    return f"({sql})", [param for _, params in conditions for param in params]


def negated(condition: Condition) -> Condition:
    return f"NOT ({condition[0]})", condition[1]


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
    # SQL knows the cases only of ASCII, so other letters are tried as typed and in the usual ways.
    spellings = {text} if text.isascii() else {text, text.lower(), text.upper(), text.title()}
    like = "lower({}) LIKE lower(?) ESCAPE '!'" if db.shared else "{} LIKE ? ESCAPE '!'"

    def holds(column: str, needle: str) -> Condition:
        pattern = f"%{needle.translate(_LIKE_ESCAPES)}%"
        # An argv's JSON is made into a line only if it has all the words, since that is slow.
        line = column if column == "name" else f"""replace(trim({column}, '[]'), '","', ' ')"""
        test = f"{column} <> '' AND {like.format(column)} AND {like.format(line)}"
        return test, [pattern.replace(" ", "%"), pattern]

    return any_of(
        *(holds("name", rows.storable(word)) for word in spellings),
        *(
            holds(each, rows.to_json(word)[1:-1])
            for word in spellings
            for each in ("command", "args")
        ),
    )


def last_id_before(db: Database, moment: float, last_id: int) -> int:
    """Roughly, erring low. Ids are given in order of time, so it can be found by halving; each
    probe reads a whole stride, so that a clock that was wrong for a while does not mislead it."""
    probe = """SELECT 1 FROM (SELECT submitted_at FROM jobs WHERE id <= ? ORDER BY id DESC LIMIT ?)
               AS stride WHERE submitted_at >= ? LIMIT 1"""
    ends = range(_STRIDE, last_id, _STRIDE)
    return _STRIDE * bisect_left(
        ends, True, key=lambda end: bool(db.query(probe, (end, _STRIDE, moment)))
    )
