"""When a schedule turns late, if nothing more happens."""

from typing import NamedTuple

from tuirunner.model import calendar
from tuirunner.model.health import Lateness, Record
from tuirunner.model.spec import AT_BOOT, ScheduleSpec

TO_FIRE = 60.0  # a due time that is older than this was missed
TO_START = 3600.0
_DAY = 86400.0
_LEAST_SPACING = 4.0  # a busy machine may hold anything up for a few seconds
_TURNS_TO_RUN, _TURNS_FOR_A_FIRST_RUN = 2, 4


class Run(NamedTuple):
    """A schedule's earliest unfinished run, which has just begun to wait or has just started."""

    job: int
    has_started: bool


class Deadline(NamedTuple):
    at: float
    lateness: Lateness
    job: int | None = None


def deadline(
    spec: ScheduleSpec, record: Record, run: Run | None, next_due: float | None, now: float
) -> Deadline | None:
    """Of an active schedule. `next_due` is None if no time is to come."""
    if spec.expect is not None:
        at = max(record.last_success_at or 0, record.active_since or 0) + spec.expect
        if spec.until is not None and at > spec.until:
            return None
        return Deadline(at, "expected", run.job if run else record.failed_job)
    if record.failed_job:  # or each run that fails slowly would make it late and then failing
        return None
    if run and not run.has_started:
        return Deadline(now + min(_spacing(spec, now), TO_START), "waiting", run.job)
    if run and spec.cron != AT_BOOT:
        return Deadline(now + _time_to_run(spec, record, now), "running", run.job)
    if next_due is None:
        return None
    to_fire = min(max(spec.every or TO_FIRE, _LEAST_SPACING), TO_FIRE)
    deadlines = [Deadline(next_due + to_fire, "unfired")]
    if record.skipped_at is not None:
        at = record.skipped_at + _time_to_run(spec, record, now) + to_fire
        deadlines.append(Deadline(at, "skipped"))
    return min(deadlines)


def _time_to_run(spec: ScheduleSpec, record: Record, now: float) -> float:
    """Until a first run has succeeded, nothing tells a slow one from one that hangs."""
    spacing = _spacing(spec, now)
    if record.longest_run is None:
        return max(spacing, min(_TURNS_FOR_A_FIRST_RUN * spacing, _DAY))
    return max(2 * record.longest_run, min(_TURNS_TO_RUN * spacing, _DAY))


def _spacing(spec: ScheduleSpec, now: float) -> float:
    """Between its next two due times, were it never to end."""
    if spec.every is not None or spec.cron == AT_BOOT:
        return max(spec.every or _DAY, _LEAST_SPACING)
    endless = spec._replace(until=None)
    try:
        first = calendar.next_due(endless, now, now)
        return calendar.next_due(endless, first, now) - first
    except calendar.CANNOT_TIME:
        return _DAY
