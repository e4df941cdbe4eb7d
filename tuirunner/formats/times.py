"""A moment, as people write one. Local unless it carries an offset."""

import re
import time as clock
from datetime import date, datetime, time, timedelta

from tuirunner.formats.faults import nearest
from tuirunner.model.errors import BadInput
from tuirunner.model.units import parse_duration, shown, spelling

# A smaller number is more likely a year, a date or a time of day than seconds since 1970.
EARLIEST_NUMBER = 10**9
LATEST = datetime.fromisoformat("3000-01-01T00:00Z").timestamp()

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_TIME_OF_DAY = re.compile(
    r"(?:^|(?<=[ t]))(?P<hour>[0-9]{1,2})(?=:| ?[ap]\.?m)"
    r"(?::(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}(?:\.[0-9]+)?))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<utc>z|utc|gmt)?(?P<offset>[+-][0-9]{2}(?::?[0-9]{2})?)?$"
)
_FORMS = "write it like 18:30, 6pm, tomorrow 9:00, 2030-01-31 18:30 or 2030-01-31T18:30+01:00"


def parse_time(value: object, now: float | None = None) -> float:
    """Seconds since the epoch. A time of day or a weekday means its next occurrence."""
    now = clock.time() if now is None else now
    try:
        moment = value.timestamp() if isinstance(value, datetime) else _spelled(value, now)
    except BadInput:
        raise
    except (ValueError, OverflowError, OSError):
        raise BadInput(f"{shown(value)} is not a time: {_FORMS}") from None
    if not 0 <= moment < LATEST:
        raise BadInput(f"{shown(value)} is not between the years 1970 and 3000")
    return moment


def _spelled(value: object, now: float) -> float:
    text = spelling(value).replace("noon", "12:00").replace("midnight", "0:00")
    if text == "now":
        return now
    if text.startswith(("+", "in ")):
        return now + parse_duration(text.removeprefix("+").removeprefix("in "))
    if re.fullmatch(r"@?[0-9]+(\.[0-9]*)?", text):
        if (seconds := float(text.removeprefix("@"))) >= EARLIEST_NUMBER:
            return seconds
        if not isinstance(value, str) or len(text) != len("20300131"):
            raise ValueError(text)
    if not text:
        raise ValueError(value)
    if not (match := _TIME_OF_DAY.search(text)):
        try:
            return datetime.fromisoformat(text.upper()).timestamp()
        except ValueError:
            return _on_day(text, time(), now)
    day = re.sub(r"(?:(?<=[0-9])t|,? at |,? )$", "", text[: match.start()])
    return _on_day("" if day == "at" else day, _time_of_day(match), now)


def _time_of_day(match: re.Match[str]) -> time:
    hour = int(match["hour"])
    if match["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + (12 if match["half"] == "p" else 0)
    offset = match["offset"] or ("Z" if match["utc"] else "")
    return time.fromisoformat(
        f"{hour:02}:{match['minute'] or '00'}:{match['second'] or '00'}{offset}"
    )


def _on_day(day: str, at: time, now: float) -> float:
    today = datetime.fromtimestamp(now, at.tzinfo).date()
    week = [today + timedelta(days=ahead) for ahead in range(8)]
    if day in ("today", "tomorrow"):
        return datetime.combine(week[day == "tomorrow"], at).timestamp()
    if len(day) >= 3 and any(name.startswith(day) for name in _WEEKDAYS):
        week = [each for each in week if _WEEKDAYS[each.weekday()].startswith(day)]
    elif day:
        return datetime.combine(_date(day), at).timestamp()
    return next(moment for each in week if (moment := datetime.combine(each, at).timestamp()) > now)


def _date(text: str) -> date:
    if re.fullmatch(r"[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2,4}", text):
        raise BadInput(
            f"{shown(text)} is ambiguous, as countries differ on the order of day and month: "
            "write the year first, like 2030-01-31"
        )
    parts = " ".join(re.split(r"[-/., ]+", text))
    for form in _DATES:
        try:
            return datetime.strptime(parts, form).date()
        except ValueError:
            continue
    return date.fromisoformat(text.upper())


def parse_zone(value: object) -> str:
    """The IANA name of a time zone, given in any letter case."""
    import zoneinfo

    text = spelling(value).replace(" ", "_")
    if isinstance(value, str) and text and value[:1].isupper():
        try:
            return zoneinfo.ZoneInfo(value).key
        except (LookupError, ValueError, OSError):
            pass  # listing every zone is slow, so it waits until the exact name has failed
    zones = {zone.lower(): zone for zone in sorted(zoneinfo.available_timezones())}
    if text in zones:
        return zones[text]
    by_city = {zone.rpartition("/")[2]: name for zone, name in zones.items()} | zones
    near = nearest(text, by_city)
    hint = f"did you mean {by_city[near]!r}?" if near else "use an IANA name such as Europe/Lisbon"
    raise BadInput(f"{shown(value)} is not a time zone; {hint}")
