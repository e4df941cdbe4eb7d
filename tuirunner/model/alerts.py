"""Alerts: where they go, which of them share a message, and when the next message may go."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from tuirunner.model.settings import Settings

Kind = Literal["failed", "late", "recovered", "runner_lost"]

HOOK = "on_alert"
NO_APPRISE = "Apprise is not installed; install tuirunner[notify]"
NOT_UNDERSTOOD = "Apprise does not understand the address"
FIRST_GAP, LONGEST_GAP = 10.0, 600.0  # between two messages of a burst
_MOST_LEFT_OVER = 10


class Alert(NamedTuple):
    kind: Kind
    text: str  # one line
    schedule: str = ""
    runner: str = ""
    job: int | None = None
    attempt: int = 0
    more: int = 0  # further dead letters, which are only counted
    at: float = 0
    id: int = 0


def channels(settings: Settings) -> dict[str, str | None]:
    """Each place that alerts go to, with its address if it is not the hook.

    Its name is what is stored and shown, so that holds no more of an address than the scheme. An
    address that is corrected keeps its name, and so gets the alerts that wait for it.
    """
    found: dict[str, str | None] = {HOOK: None} if settings.on_alert else {}
    seen = Counter[str]()
    for address in settings.notify:
        seen[scheme := address.partition("://")[0].lower()] += 1
        found[f"notify {scheme}" + (f" #{seen[scheme]}" if seen[scheme] > 1 else "")] = address
    return found


def next_message(waiting: Sequence[Alert]) -> list[Alert]:
    """The oldest alert and the others of its kind, but none that would overtake an earlier change
    of its own schedule. If that would leave many for later messages, they all share this one."""
    taken, passed = [], set()
    for alert in waiting:
        if alert.kind == waiting[0].kind and alert.schedule not in passed:
            taken.append(alert)
        elif alert.schedule:
            passed.add(alert.schedule)
    return list(waiting) if len(waiting) - len(taken) > _MOST_LEFT_OVER else taken


def leading(message: Sequence[Alert]) -> Alert:
    """The one that a message is said to be about. Bad news is not hidden behind a recovery."""
    return next((alert for alert in message if alert.kind != "recovered"), message[0])


def gap_after(gap: float, *, was_held: bool) -> float:
    """The gap grows for as long as a burst lasts, so that a night of failures is a few messages."""
    return min(2 * gap, LONGEST_GAP) if was_held else FIRST_GAP


def hold_for(gap: float, *, same_kind: bool) -> float:
    """After a message. Other news than the last waits less."""
    return gap if same_kind else gap / 4
