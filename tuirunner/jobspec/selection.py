"""Which jobs a person means, from ids on a command line or a filter typed in the console."""

import re
from collections.abc import Iterable
from typing import Any

from tuirunner.jobspec.faults import suggestion
from tuirunner.jobspec.values import label
from tuirunner.model.errors import BadInput
from tuirunner.model.ids import Ids
from tuirunner.model.selection import Selection
from tuirunner.model.states import CAUSES, STATES
from tuirunner.model.units import parse_duration, shown

MAX_FILTER = 4096  # characters
MAX_ID_DIGITS = 18


def id_run(text: str) -> range:
    """The ids that `7` or `7-9` stands for."""
    match = re.fullmatch(r"#?([0-9]+)(?:(?:-|–|\.\.)([0-9]+))?", text)
    if not match:
        raise BadInput(f"{shown(text)} is not a job id, a range such as 7-9, or `last`")
    if any(len(digits) > MAX_ID_DIGITS for digits in match.groups("")):
        raise BadInput(f"{shown(text)} is past the limit of {MAX_ID_DIGITS} digits for a job id")
    first, last = int(match[1]), int(match[2] or match[1])
    if last < first:
        raise BadInput(f"the range {text} runs backwards; did you mean {last}-{first}?")
    if first == 0:
        raise BadInput(f"{shown(text)} is not a job id: they start at 1")
    return range(first, last + 1)


def parse_ids(words: Iterable[str]) -> Selection:
    """Ids, ranges and `last`, parted by spaces or commas. No words at all select every job."""
    words = [words] if isinstance(words, str) else list(words)
    if not words:
        return Selection()
    parts = " ".join(words).lower().replace(",", " ").split()
    if not parts:
        # Most likely an unset shell variable, which must not come to mean every job.
        raise BadInput("a job id is empty")
    ids = Ids()
    for part in parts:
        if part != "last":
            ids.extend(id_run(part))
    return Selection(ids=ids, last="last" in parts)


def parse_filter(text: str) -> Selection:
    """`project:web state:failed,cancelled tag:x cause:timeout id:3-9 since:1h some text`.

    It is read as it is typed, so a term with no value yet is left out, a quote may be open, and a
    state or cause may be cut short.
    """
    if len(text) > MAX_FILTER:
        raise BadInput(f"the filter is longer than the limit of {MAX_FILTER:,} characters")
    terms: dict[str, list[str]] = {
        key: [] for key in ("project", "state", "cause", "tag", "id", "since")
    }
    free = []
    for term in re.finditer(r'(?:(\w+):)?(?:"([^"]*)"?|(\S*))', text):
        key, quoted, bare = (term[1] or "").lower(), term[2], term[3]
        if key in terms:
            terms[key] += filter(None, bare.split(",") if quoted is None else [quoted])
        elif word := term[0] if key or quoted is None else quoted:
            free.append(word)
    return parse_ids(terms["id"])._replace(
        projects=tuple(map(label, terms["project"])),
        states=_completed(terms["state"], STATES, "state"),
        causes=_completed(terms["cause"], CAUSES, "cause"),
        tags=tuple(map(label, terms["tag"])),
        match=" ".join(free) or None,
        since=parse_duration(terms["since"][-1]) if terms["since"] else None,
    )


def _completed(starts: list[str], names: tuple[str, ...], noun: str) -> tuple[Any, ...]:
    found = []
    for start in starts:
        word = start.lower().replace("canceled", "cancelled")
        if not (matches := [name for name in names if name.startswith(word)]):
            raise BadInput(f"{shown(start)} is not a {noun}{suggestion(word, names)}")
        found += matches
    return tuple(dict.fromkeys(found))
