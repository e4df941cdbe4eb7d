"""Which jobs a person means, from ids on a command line or a filter typed in the console."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tuirunner.jobspec.faults import suggestion
from tuirunner.jobspec.values import group_name, label, name
from tuirunner.model.errors import BadInput
from tuirunner.model.groups import MARK, group_in
from tuirunner.model.ids import Ids
from tuirunner.model.selection import Selection
from tuirunner.model.states import CAUSES, STATES
from tuirunner.model.units import parse_duration, shown

MAX_FILTER = 4096  # characters
MAX_ID_DIGITS = 18
_TERMS = ("project", "state", "cause", "tag", "schedule", "runner", "param", "id", "since")


def id_run(text: str) -> range:
    """The ids that `7` or `7-9` stands for."""
    match = re.fullmatch(r"#?([0-9]+)(?:(?:-|–|\.\.)([0-9]+))?", text)
    if not match:
        raise BadInput(f"{shown(text)} is not a job id, a range such as 7-9, `last` or @GROUP")
    if any(len(digits) > MAX_ID_DIGITS for digits in match.groups("")):
        raise BadInput(f"{shown(text)} is past the limit of {MAX_ID_DIGITS} digits for a job id")
    first, last = int(match[1]), int(match[2] or match[1])
    if last < first:
        raise BadInput(f"the range {text} runs backwards; did you mean {last}-{first}?")
    if first == 0:
        raise BadInput(f"{shown(text)} is not a job id: they start at 1")
    return range(first, last + 1)


def parse_ids(words: Iterable[str], projects: Sequence[str] = ()) -> Selection:
    """Ids, ranges, `last`, `@GROUP` and the names of jobs of these projects, parted by commas.
    Spaces part all but names. No words at all select every job."""
    words = [words] if isinstance(words, str) else list(words)
    if not words:
        return Selection()
    if not (parts := [part for word in words for part in _parts(word)]):
        # Most likely an unset shell variable, which must not come to mean every job.
        raise BadInput("a job id is empty")
    ids, groups, names = Ids(), [], list[tuple[str, str]]()
    for part in parts:
        if group_in(part):
            groups.append(group_name(part))
        elif projects and is_a_name(part):
            names += [(project, name(part)) for project in projects]
        elif part.lower() != "last":
            ids.extend(id_run(part))
    last = "last" in map(str.lower, parts)
    return Selection(ids=ids, last=last, groups=tuple(groups), names=tuple(names))


def is_a_name(part: str) -> bool:
    return part.lower() != "last" and not group_in(part) and any(map(str.isalpha, part))


def _parts(word: str) -> Iterator[str]:
    for item in word.split(","):
        parts = item.split()
        is_one_group = group_in(item.strip()) and not any(map(group_in, parts[1:]))
        yield from [item.strip()] if is_one_group or any(map(is_a_name, parts)) else parts


def parse_param(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key.strip() and equals):
        raise BadInput(f"{shown(text)} is not of the form NAME=VALUE")
    return label(key), value


def parse_filter(text: str) -> Selection:
    """`project:web state:failed,cancelled tag:x param:lr=0.1 id:3-9 @group since:1h some text`.

    It is read as it is typed, so a term with no value yet is left out, a quote may be open, and a
    state or cause may be cut short.
    """
    if len(text) > MAX_FILTER:
        raise BadInput(f"the filter is longer than the limit of {MAX_FILTER:,} characters")
    terms: dict[str, list[str]] = {key: [] for key in _TERMS}
    free = []
    for term in re.finditer(r'(?:(\w+):)?(?:"([^"]*)"?|(\S*))', text):
        key, quoted, bare = (term[1] or "").lower(), term[2], term[3]
        if key in terms:
            is_list = quoted is None and key != "param"  # whose value may hold commas
            terms[key] += filter(None, bare.split(",") if is_list else [quoted or bare])
        elif key == "group" or (not key and bare and group_in(bare)):
            terms["id"] += [
                MARK + each.removeprefix(MARK) for each in (quoted or bare or "").split(",") if each
            ]
        elif word := term[0] if key or quoted is None else quoted:
            free.append(word)
    return parse_ids(terms["id"])._replace(
        projects=tuple(map(label, terms["project"])),
        states=_completed(terms["state"], STATES, "state"),
        causes=_completed(terms["cause"], CAUSES, "cause"),
        tags=tuple(map(label, terms["tag"])),
        params=tuple(parse_param(term) for term in terms["param"] if term.partition("=")[2]),
        schedules=tuple(map(label, terms["schedule"])),
        runners=tuple(map(label, terms["runner"])),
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
