"""When a schedule falls due.

Across a clock change cron expressions behave as in Debian's cron: one that names its hour and
minute fires once that day, and any other follows real time.
"""

import math
import re
from collections.abc import Iterator

from tuirunner.model.errors import BadInput
from tuirunner.model.spec import AT_BOOT, ScheduleSpec
from tuirunner.model.units import shown
from tuirunner.model.zones import local_zone, zone

CANNOT_TIME = (LookupError, ValueError, OSError)  # such as for a zone that this host lacks
MAX_CRON = 1000  # characters

NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
# Each field's name, the values it takes and the step that would span them all.
_CRON_FIELDS = (
    ("minute", "0-59", 60),
    ("hour", "0-23", 24),
    ("day-of-month", "1-31", 31),
    ("month", "1-12 or jan-dec", 12),
    ("day-of-week", "0-7 or sun-sat", 7),
)
UP_TO_SUNDAY = re.compile(r"([1-7]|mon|tue|wed|thu|fri|sat)-(?:0+|sun)\b", re.IGNORECASE)
_TO_SEVEN = r"\1-7"


def next_due(spec: ScheduleSpec, after: float, anchor: float) -> float:
    """The first due time strictly after `after`, or infinity if there is none. `every` keeps its
    spacing from `anchor`."""
    if spec.cron == AT_BOOT or has_ended(spec, after):
        return math.inf
    if spec.every is not None:
        due = anchor + (_periods(spec.every, after, anchor) + 1) * spec.every
    else:
        due = next(due for due in _cron_times(spec, after) if due > after)
    return math.inf if has_ended(spec, due) else due


def has_ended(spec: ScheduleSpec, by: float) -> bool:
    return spec.until is not None and by > spec.until


def latest_due(spec: ScheduleSpec, now: float, anchor: float) -> float:
    """The last due time at or before `now`."""
    now = now if spec.until is None else min(now, spec.until)
    if spec.every is not None:
        return anchor + _periods(spec.every, now, anchor) * spec.every
    # Going backwards, cronsim can pass over a time that a clock change moved or repeated. So it
    # only finds a place to start, and the answer comes from the same walk as `next_due`.
    latest = next(due for due in _cron_times(spec, now, reverse=True) if due <= now)
    while (following := next_due(spec, latest, anchor)) <= now:
        latest = following
    return latest


def _periods(every: float, moment: float, anchor: float) -> int:
    """Whole periods from the anchor, counted so that rounding cannot repeat a due time."""
    near = math.floor((moment - anchor) / every)
    return next(n for n in (near + 1, near, near - 1) if anchor + n * every <= moment)


def _cron_times(spec: ScheduleSpec, start: float, *, reverse: bool = False) -> Iterator[float]:
    from datetime import datetime

    from cronsim import CronSim

    assert spec.cron is not None
    clock = local_zone() if spec.timezone is None else zone(spec.timezone)
    moment = datetime.fromtimestamp(math.floor(start), clock)
    for due in CronSim(_for_cronsim(spec.cron), moment, reverse=reverse):
        yield due.timestamp()


def _for_cronsim(cron: str) -> str:
    """It knows no nicknames, and in a range such as `sat-sun` it needs Sunday to be 7."""
    others, _, weekdays = NICKNAMES.get(cron, cron).rpartition(" ")
    return f"{others} {UP_TO_SUNDAY.sub(_TO_SEVEN, weekdays)}"


def parse_cron(value: object) -> str:
    """The expression with single spaces, if it means what it seems to and ever falls due."""
    from datetime import UTC, datetime

    from cronsim import CronSim, CronSimError

    if not isinstance(value, str) or len(value) > MAX_CRON:
        raise BadInput(f"{shown(value)} is not a cron expression of up to {MAX_CRON:,} characters")
    parts = value.split()
    text = " ".join(parts)
    if text.lower() in (*NICKNAMES, AT_BOOT):
        return text.lower()
    if len(parts) != len(_CRON_FIELDS):
        raise BadInput(
            f"{shown(value)} is not a cron expression: give five fields (minute, hour, day of "
            f"month, month, day of week) or one of {', '.join(NICKNAMES)}, {AT_BOOT}"
        )
    start = datetime(2000, 1, 1, tzinfo=UTC)
    for place, (part, (name, allowed, span)) in enumerate(zip(parts, _CRON_FIELDS, strict=True)):
        alone = " ".join(part if other == place else "*" for other in range(len(parts)))
        try:
            CronSim(_for_cronsim(alone), start)
        # cronsim raises the last two for forms such as `1#2/2`.
        except (CronSimError, TypeError, AssertionError):
            raise BadInput(
                f"{shown(value)} has a bad {name}, {shown(part)}: use {allowed}"
            ) from None
        if any(int(step) > span for step in re.findall(r"/([0-9]+)", part)):
            raise BadInput(
                f"{shown(value)} has a step larger than the range of the {name} ({allowed}), which "
                "cron starts afresh each time round; for true spacing use `every`"
            )
    try:
        next(CronSim(_for_cronsim(text), start))
    except (CronSimError, StopIteration):
        raise BadInput(f"{shown(value)} never falls due: there is no such date") from None
    return text
