"""Braces that were most likely meant as a placeholder, and are not one.

Left alone they would reach the program as typed. But regular expressions, awk, jq and format
strings have braces too, so these are told apart by the word that they are in, and its program.
"""

import os
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tuirunner.jobspec.faults import FieldError, nearest
from tuirunner.jobspec.placeholders import FORMS
from tuirunner.model.units import shown

_OWN_BRACES = {"awk", "gawk", "mawk", "jq", "yq", "sed", "perl", "grep", "egrep", "rg", "git"}
_AWK_STATEMENTS = {"print", "next", "nextfile", "exit", "getline"}
# Not the shell's ${name}, an escaped brace, or a template's {{name}}.
_BRACES = re.compile(r"(?<![$\\{])\{(?:-?[0-9]*=[^{}]*\}?|[^{}]*\})")
# A name, a path or an option: text in which no language would have braces.
_PLAIN_WORD = r'[\w./=:@%#~+"${}-]*'
_PATH_FORM = r"(?:\.|/|//|/\.)"
_COLUMN = rf"-?[0-9]+{_PATH_FORM}?"
# GNU parallel's Perl expressions, and the forms of its --plus that take no argument.
_OF_PARALLEL = r"-?[0-9]*=.*|[0-9]*(?:/?\.{2,3}|\+/|\+\.{1,3}|##|0[#%])"
_WITH_ARGUMENT = r"[0-9]*(?::-|:[0-9]|[#%/]).+"
_NAME = rf" *([^\W\d][\w-]*) *({_PATH_FORM}|:.*)?"
# Words with no brackets or other quotes, such as a message.
_PLAIN_TEXT = r"[^][()'\\]*"
_COLUMN_NAME = rf"[^\W\d][\w -]*(?<! ){_PATH_FORM}?"


class Known(NamedTuple):
    """The placeholders that a job has by name."""

    keys: Collection[str]
    columns: str = ""  # says which a table has, if there is one


def check_command(words: Sequence[str], known: Known) -> None:
    """`words` are those of one simple command, as written."""
    own_braces = False
    for word in _rejoined(words) if known.columns else words:
        if found := _find(word, known, plain=not own_braces and _is_plain(word, known)):
            braces, advice = found
            escaped = re.sub("[{}]", r"\\\g<0>", braces if braces.isprintable() else "{...}")
            raise FieldError(
                "command",
                f"{shown(braces)} is not a placeholder; {advice} (to keep it as text, give the "
                f"command as one shell line, with {escaped[:60]} outside any quotes)",
            )
        own_braces = own_braces or os.path.basename(word) in _OWN_BRACES


def _rejoined(words: Sequence[str]) -> list[str]:
    """With `{batch` and `size}` as one word, since a column's name may hold spaces."""
    joined: list[str] = []
    for word in words:
        if joined and re.search(r"(?<![$\\{])\{[^\W\d][\w -]*$", joined[-1]):
            joined[-1] += f" {word}"
        else:
            joined.append(word)
    return joined


def check_field(field: str, text: str, known: Known) -> None:
    if found := _find(text, known, plain=field != "env" or _is_plain(text, known)):
        braces, advice = found
        raise FieldError(
            field,
            f"{shown(braces)} is not a placeholder; {advice} (to keep it as text, make it the "
            "one value of a name in `matrix`)",
        )


def _is_plain(word: str, known: Known) -> bool:
    """A table's columns are not in sight as a matrix's names are, so a slip is more likely."""
    return bool(re.fullmatch(_PLAIN_TEXT if known.columns else _PLAIN_WORD, word))


def _find(word: str, known: Known, *, plain: bool) -> tuple[str, str] | None:
    """The first such braces in the word, and what to write instead."""
    is_format = ".format(" in word
    for match in _BRACES.finditer(word):
        inside, before = match[0][1:].removesuffix("}"), word[match.start() - 1 : match.start()]
        if inside in known.keys:
            continue
        if inside == "%":
            return match[0], "the job's slot, from 1, is $((TUIRUNNER_SLOT + 1)) in a shell line"
        if re.fullmatch(_COLUMN, inside):
            is_count = not plain and inside.isdigit() and re.fullmatch(r"[\w.@\])]", before)
            if not (is_count or is_format):
                return match[0], known.columns or (
                    "write {} for the whole value of `each`, or {NAME} for one of `matrix`; "
                    "`table` splits lines into columns"
                )
        elif name := re.fullmatch(_NAME, inside):
            # After % it is a format of curl's or rpm's.
            if advice := _about_name(name[1], name[2], known, plain=plain and before != "%"):
                return match[0], advice
        elif known.columns and plain and re.fullmatch(_COLUMN_NAME, inside):
            return match[0], known.columns
        elif re.fullmatch(_OF_PARALLEL, inside, re.DOTALL) or (
            plain and inside not in ("//", "/.") and re.fullmatch(_WITH_ARGUMENT, inside)
        ):
            return match[0], 'cut the value in a shell line, as in: v={}; echo "${v%.tar.gz}"'
    return None


def _about_name(name: str, form: str | None, known: Known, *, plain: bool) -> str | None:
    if name in known.keys and form:
        return f'cut the value in a shell line, as in: v={{{name}}}; echo "${{v%.*}}"'
    if name in _AWK_STATEMENTS:
        return None
    by_spelling = {each.lower(): each for each in known.keys}
    if near := nearest(name.lower(), by_spelling, cutoff=0.75):
        advice = f"did you mean {{{by_spelling[near]}}}?"
        return f"{known.columns}; {advice}" if known.columns else advice
    if plain and known.columns and (not form or form in FORMS):
        return known.columns
    if plain and not form:
        return "write {} for the value of `each`, or give the name its values in `matrix`"
    return None
