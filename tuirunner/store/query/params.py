"""Selecting jobs by their parameters.

Not every SQLite can read JSON, so the stored object is searched as text. Within a name or a value
each quote is escaped, so `,"name":` can only be the start of a member.
"""

from collections.abc import Iterable

from tuirunner.model.params import LIKE_UNDERSCORE
from tuirunner.store.db.database import Database
from tuirunner.store.query import rows
from tuirunner.store.query.conditions import Condition, all_of, any_of

_MEMBERS = "(',' || substr(params, 2))"  # so that the first begins as the others do


def matches(db: Database, params: Iterable[tuple[str, str]]) -> Condition:
    """The jobs that have, for each of these names, one of the values given for it."""
    by_name: dict[str, list[Condition]] = {}
    for name, value in params:
        by_name.setdefault(name, []).append(_has(db, name, value))
    return all_of(*(any_of(*tests) for tests in by_name.values()))


def _has(db: Database, name: str, value: str) -> Condition:
    """The value must be exact. The name may be loose, unless the job has it as it is written."""
    find = db.dialect.position
    start, text = f",{rows.to_json(name)}:", rows.to_json(value)
    place = f"""coalesce(nullif({find}({_MEMBERS}, ?), 0),
                         nullif({find}({_loose(_MEMBERS)}, {_loose("?")}), 0))"""
    # Few jobs pass the first test, which is much the quicker.
    return (
        f"""({find}(params, ?) > 0
             AND coalesce(substr(params, {place} + {len(start):d}, {len(text):d}), '') = ?)""",
        [text, start, start, text],
    )


def _loose(expression: str) -> str:
    """As `model.params.loose`, except that SQLite knows the cases only of ASCII."""
    for character in LIKE_UNDERSCORE:
        expression = f"replace({expression}, '{character}', '_')"
    return f"lower({expression})"
