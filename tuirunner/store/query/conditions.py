"""Pieces of a WHERE clause, each with its parameters."""

from bisect import bisect_left
from collections.abc import Collection

from tuirunner.model.ids import Ids
from tuirunner.store.db.database import Database, marks

Condition = tuple[str, list[object]]

_LISTED_IDS = 20_000  # more than this are given as ranges, which PostgreSQL plans less well
_STRIDE = 1000  # jobs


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
