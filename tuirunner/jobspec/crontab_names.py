"""Naming a crontab's lines, so that an edited line takes the place of the schedule it gave before.

A line has no name of its own. It is matched with the schedules that the same crontab gave, and if
it is new, it is named for its program.
"""

import re
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import count
from typing import NamedTuple

from tuirunner.jobspec.shell_programs import readable_name
from tuirunner.model.spec import ScheduleSpec

_CHECKSUM = re.compile(r"[\w-]+-([0-9a-f]{8})(?:-[0-9]+)?")


class Line(NamedTuple):
    when: str
    command: str
    checksum: str | None

    @classmethod
    def typed(cls, text: str, when: str, command: str) -> "Line":
        checksum = zlib.crc32(" ".join(text.split()).encode())
        return cls(" ".join(when.lower().split()), command, f"{checksum:08x}")

    @classmethod
    def stored(cls, spec: ScheduleSpec) -> "Line":
        found = _CHECKSUM.fullmatch(spec.name)
        return cls((spec.cron or "").lower(), str(spec.job.command), found[1] if found else None)


# From the surest sign that two lines are the same one, to the weakest.
_LIKENESSES: tuple[Callable[[Line], Hashable], ...] = (
    lambda line: line.checksum,
    lambda line: (line.when, line.command),
    lambda line: line.command,
    lambda line: (line.when, readable_name(line.command)),
    lambda line: readable_name(line.command),
)


def was_imported_unsourced(source: str | None, spec: ScheduleSpec) -> bool:
    """In stores of formats 1 and 2 an imported line has no source, and a checksum in its name."""
    return source is None and spec.cron is not None and bool(_CHECKSUM.fullmatch(spec.name))


def names_for(
    lines: Sequence[Line],
    own: Iterable[ScheduleSpec],
    unsourced: Iterable[ScheduleSpec],
    taken: Iterable[str],
) -> list[str]:
    """An `unsourced` schedule may be another crontab's, so it must at least share the command."""
    names: dict[int, str] = {}
    for specs, likenesses in (own, _LIKENESSES), (unsourced, _LIKENESSES[:3]):
        unmatched = {spec.name: Line.stored(spec) for spec in sorted(specs, key=_oldest_first)}
        for likeness in likenesses:
            alike: defaultdict[Hashable, deque[str]] = defaultdict(deque)
            for name, line in unmatched.items():
                alike[likeness(line)].append(name)
            for place, line in enumerate(lines):
                if unmatched and place not in names and (found := alike[likeness(line)]):
                    names[place] = found.popleft()
                    del unmatched[names[place]]
    used = set(taken)
    numbers = defaultdict[str, "count[int]"](lambda: count(1))
    for place, line in enumerate(lines):
        if place not in names:
            stem = readable_name(line.command)
            numbered = (stem if n == 1 else f"{stem}-{n}" for n in numbers[stem])
            names[place] = next(name for name in numbered if name not in used)
            used.add(names[place])
    return [names[place] for place in range(len(lines))]


def _oldest_first(spec: ScheduleSpec) -> tuple[int, str]:
    """So `backup-9` comes before `backup-10`."""
    return len(spec.name), spec.name
