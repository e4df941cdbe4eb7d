"""A job's command as lists show it, put together in SQL for searches.

It is what `present.text.command_text` gives, but still with JSON's escapes. Storing it would slow
every bulk load, and not every SQLite can read JSON, so the stored text is cut up as text.
"""

import re

from tuirunner.store.db.database import Database

# Each round of the recursion copies the rest of the words, so words past this number are added all
# at once, without their quotes.
MOST_WORDS = 64

_SAFE = "A-Za-z0-9_@%+=:,./-"  # a word of only these needs no quotes


def expression(db: Database) -> str:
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


def could_be_in_parameter(text: str) -> bool:
    """Whether a stored line could have this text only in or across `"${1}"` or `$argv[1..-1]`."""
    return bool(re.search(r'["$[\]]|^(?:[0-9{}@.-]+|[argv]+)$', text, re.IGNORECASE))


def value_touches(db: Database, run: str) -> str:
    """Whether a value could be part of these ASCII letters and digits, in a line that has a
    parameter right beside one of them or beside another parameter."""
    assert run.isascii()
    assert run.isalnum()
    before, after = ("".join(sorted(set(part + part.swapcase()))) for part in (run[:-1], run[1:]))
    if not before:
        return "1 = 0"
    # In the stored JSON a parameter begins with \"$, and ends with }\" or ]\".
    return db.dialect.has_between("command", (before, '\\"$', ""), ("}]", '\\"', after + "\\"))
