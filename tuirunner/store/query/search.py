"""Searching jobs by text, in their names and in their commands as lists show them.

Storing the shown command would slow every bulk load, so it is put together in SQL. Not every SQLite
can read JSON, so the stored command is cut up as text.
"""

import re

from tuirunner.store.db.database import Database
from tuirunner.store.query import rows
from tuirunner.store.query.conditions import Condition, all_of, any_of, negated

# Each round of the recursion copies the rest of the words, so words past this number are added all
# at once, without their quotes.
MOST_WORDS = 64

_SAFE = "A-Za-z0-9_@%+=:,./-"  # a word of only these needs no quotes


_HAS_ARGS: Condition = "args <> ''", []
_RUNS_TRIED = 4
_LIKE_ESCAPES = str.maketrans({"!": "!!", "%": "!%", "_": "!_"})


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
    if _could_be_in_parameter(text):
        in_line = all_of(negated(_HAS_ARGS), in_line)
    # Two values that are stored side by side may be shown far apart, so a space must be in the
    # line.
    as_stored = in_line if " " in text else any_of(in_line, in_value)
    is_list: Condition = "substr(command, 1, 1) = '['", []
    differs = any_of(_HAS_ARGS, is_list) if "'" in text else _HAS_ARGS
    as_shown = all_of(differs, _holds(db, _shown_command(db), needle))
    runs = sorted(re.findall(r"[A-Za-z0-9]+", text), key=len, reverse=True)[:_RUNS_TRIED]
    return all_of(*(_could_hold(db, run) for run in runs), any_of(as_stored, as_shown))


def _could_hold(db: Database, run: str) -> Condition:
    """A quick test that every match passes. A run of letters and digits lies wholly in the command
    or wholly in one of its values, unless a value is filled in right beside other text."""
    touching: Condition = _value_touches(db, run), []
    in_args = any_of(_holds(db, "args", run), touching)
    return any_of(_holds(db, "command", run), all_of(_HAS_ARGS, in_args))


def _shown_command(db: Database) -> str:
    """SQL for what `present.text.command_text` gives, but still with JSON's escapes."""
    find, char = db.dialect.position, db.dialect.character
    # JSON holds no control characters, so two of them can stand for the escapes that would
    # otherwise be taken for the end of a word.
    backslash, quote = f"{char}(1)", f"{char}(2)"
    words = "CASE WHEN args = '' THEN command ELSE args END"
    words = f"substr({words}, 3, length({words}) - 4)"
    words = rf"""replace(replace({words}, '\\', {backslash}), '\"', {quote})"""

    word = f"""substr(rest, 1, {find}(rest, '","') - 1)"""
    unsafe = db.dialect.has_other_than(word, _SAFE)
    quoted = f"""CASE WHEN {word} = '' OR {unsafe}
        THEN '''' || replace({word}, '''', '''' || {quote} || '''' || {quote} || '''') || ''''
        ELSE {word} END"""

    listed = """substr(listed || rtrim(' ' || replace(rest, '","', ' ')), 2)"""
    filled = rf"""replace(replace(line, '\"${{@}}\"', {listed}), '$argv[1..-1]', {listed})"""
    shown = f"CASE WHEN args = '' THEN {listed} ELSE {filled} END"
    return rf"""(
        WITH RECURSIVE step (number, rest, line, listed) AS (
            SELECT 1, {words} || '","', substr(command, 2, length(command) - 2), ''
            UNION ALL
            SELECT number + 1, substr(rest, {find}(rest, '","') + 3),
                replace(replace(line, '\"${{' || number || '}}\"', {quoted}),
                        '\"$argv[' || number || ']\"', {quoted}),
                listed || ' ' || {quoted}
            FROM step WHERE rest <> '' AND number <= {MOST_WORDS}
        )
        SELECT replace(replace({shown}, {backslash}, '\\'), {quote}, '\"')
        FROM step WHERE rest = '' OR number > {MOST_WORDS}
    )"""


def _could_be_in_parameter(text: str) -> bool:
    """Whether a stored line could have this text only in or across `"${1}"` or `$argv[1..-1]`."""
    return bool(re.search(r'["$[\]]|^(?:[0-9{}@.-]+|[argv]+)$', text, re.IGNORECASE))


def _value_touches(db: Database, run: str) -> str:
    """Whether a value could be part of these ASCII letters and digits, in a line that has a
    parameter right beside one of them or beside another parameter."""
    assert run.isascii()
    assert run.isalnum()
    before, after = ("".join(sorted(set(part + part.swapcase()))) for part in (run[:-1], run[1:]))
    if not before:
        return "1 = 0"
    # In the stored JSON a parameter begins with \"$, and ends with }\" or ]\".
    return db.dialect.has_between("command", (before, '\\"$', ""), ("}]", '\\"', after + "\\"))
