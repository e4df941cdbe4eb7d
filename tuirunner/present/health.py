"""What is amiss with a schedule, a hook or a runner, in words. None of it is sanitised yet."""

from collections.abc import Iterator, Mapping

from tuirunner.model.health import Concerns, Fault, Lateness, LostRunner, Record, Trouble
from tuirunner.model.history import Entry
from tuirunner.model.states import State
from tuirunner.model.units import format_duration

# The state whose colour and glyph a health, or an action in the history, is shown with.
TONES: dict[str, State] = {
    **dict.fromkeys(("ok", "recovered"), "succeeded"),
    **dict.fromkeys(("failing", "failed", "lost"), "failed"),
    **dict.fromkeys(("late", "missed"), "blocked"),
}
_LATENESS: dict[Lateness | None, str] = {
    "unfired": "it fell due while no runner was there to fire it",
    "waiting": "job {} did not start in time",
    "running": "job {} has taken too long",
    "skipped": "its turns are being skipped",
}


def why_unwell(record: Record, now: float) -> str:
    """Empty for a schedule that is ok."""
    failure = f"job {record.failed_job}: {record.failure}" if record.failed_job else ""
    if record.health(now) != "late":
        return failure
    if record.lateness != "expected":
        return _LATENESS[record.lateness].format(record.late_job)
    silent_for = _age(record.last_success_at or record.active_since or now, now)
    return "; ".join(filter(None, [f"no run has succeeded for {silent_for}", failure]))


def trouble_text(trouble: Trouble) -> str:
    return f"schedule {trouble.schedule} is {trouble.health}: {trouble.why}"


def fault_text(fault: Fault, now: float) -> str:
    return f"{fault.name} {fault.problem} ({_age(fault.at, now)} ago, on {fault.runner})"


def loss_text(lost: LostRunner, now: float) -> str:
    since = ", and has been started again" if lost.is_back else ""
    return f"runner {lost.name} was lost{since} (last seen {_age(lost.seen_at, now)} ago)"


def troubles_text(concerns: Concerns) -> Iterator[str]:
    """A line for each of the first schedules that are not ok, and one for the rest."""
    yield from map(trouble_text, concerns.troubles)
    if rest := concerns.late + concerns.failing - len(concerns.troubles):
        yield f"{rest:,} more {'schedule is' if rest == 1 else 'schedules are'} late or failing"


def entry_detail(entry: Entry) -> str:
    return "; ".join(
        filter(None, [f"{entry.targets:,} in all" * (entry.targets > 1), entry.detail])
    )


def parameters_text(parameters: Mapping[str, object]) -> str:
    """Those that an operation was given, for its entry in the history."""
    given = {name: value for name, value in parameters.items() if value is not None}
    return "; ".join(
        name if value is True else f"{name}: {value}"
        for name, value in given.items()
        if value is not False
    )


def _age(moment: float, now: float) -> str:
    return format_duration(round(max(now - moment, 1)))
