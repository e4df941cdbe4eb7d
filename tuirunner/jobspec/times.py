"""A moment, as people write one, or as at(1) takes it. Local unless it carries an offset."""

import re
import time as clock
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from itertools import product

from tuirunner.jobspec.faults import nearest
from tuirunner.model.errors import BadInput
from tuirunner.model.units import parse_duration, shown, spelling
from tuirunner.model.zones import zone

# A smaller number is more likely a year, a date or a time of day than seconds since 1970.
EARLIEST_NUMBER = 10**9
LATEST = datetime.fromisoformat("3000-01-01T00:00Z").timestamp()

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DATES = ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
_DATES += ["%d %b %y", "%d %B %y", "%b %d %y", "%B %d %y"]
_NAMED_TIMES = {"noon": "12:00", "midnight": "0:00", "teatime": "16:00"}
_CLOCK = (
    r"(?P<hour>[0-9]{1,2})(?=:| ?[ap]\.?m)"
    r"(?::(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}(?:\.[0-9]+)?))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<utc>z|utc|gmt)?(?P<offset>[+-][0-9]{2}(?::?[0-9]{2})?)?"
)
_TIME_LAST = re.compile(rf"(?:^|(?<=[ t])){_CLOCK}$")
_TIME_FIRST = re.compile(rf"(?:at )?{_CLOCK}(?:,? (?:on )?|$)")
# Such as 1830, but not the year of 2030-01-31 or 2030 01 31.
_FOUR_DIGIT_TIME = r"^([01][0-9]|2[0-3])([0-5][0-9])(?=$|\+| (?![0-9]+ [0-9]))"
_UNIT = r"(?P<unit>min|minute|hour|day|week|month|year)s?"
_STEP = re.compile(rf"(?:(?<=.) ?(?P<count>[+-] ?[0-9]+) ?|(?:^| )next ){_UNIT}$")
_FORMS = "write it like 18:30, 6pm, tomorrow 9:00, now + 5 minutes or 2030-01-31T18:30+01:00"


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
    text = re.sub("|".join(_NAMED_TIMES), lambda name: _NAMED_TIMES[name[0]], spelling(value))
    if isinstance(value, str):
        text = re.sub(_FOUR_DIGIT_TIME, r"\1:\2", text)
    if text == "now":
        return now
    if text.startswith(("+", "in ")):
        return now + parse_duration(text.removeprefix("+").removeprefix("in "))
    if step := _STEP.search(text):
        return _after_step(text[: step.start()], step, now)
    if text.startswith(("now+", "now +")):
        return now + parse_duration(text.partition("+")[2])
    if re.fullmatch(r"@?[0-9]+(\.[0-9]*)?", text):
        if (seconds := float(text.removeprefix("@"))) >= EARLIEST_NUMBER:
            return seconds
        if not isinstance(value, str) or len(text) != len("20300131"):
            raise ValueError(text)
    if not text:
        raise ValueError(value)
    day, at = _day_and_time(text)
    if at is None:
        try:
            return datetime.fromisoformat(text.upper()).timestamp()
        except ValueError:
            at = time()
    return _on_day(day, at, now)


def _day_and_time(text: str) -> tuple[str, time | None]:
    if match := _TIME_LAST.search(text):
        day = re.sub(r"(?:(?<=[0-9])t|,? at |,? )$", "", text[: match.start()])
        return "" if day == "at" else day, _time_of_day(match)
    if match := _TIME_FIRST.match(text):
        return _as_at_reads(text[match.end() :]), _time_of_day(match)
    return text, None


def _after_step(start: str, step: re.Match[str], now: float) -> float:
    """Minutes and hours are real time. Longer steps keep the time of day if the clocks change."""
    day, at = _day_and_time("" if start == "now" else start)
    count, unit = int((step["count"] or "1").replace(" ", "")), step["unit"]
    if at is None:
        at = datetime.fromtimestamp(now).time()
    if earlier_step := _STEP.search(start):
        begun = _after_step(start[: earlier_step.start()], earlier_step, now)
    else:
        begun = _on_day(_as_at_reads(day) or "today", at, now)
    moment = datetime.fromtimestamp(begun, at.tzinfo)
    if unit in ("month", "year"):
        years, month = divmod(moment.month - 1 + count * (12 if unit == "year" else 1), 12)
        first = moment.replace(year=moment.year + years, month=month + 1, day=1)
        return (first + timedelta(days=moment.day - 1)).timestamp()
    length = timedelta(seconds=count * parse_duration(f"1 {unit}"))
    if unit in ("day", "week"):
        return (moment + length).timestamp()
    if not day and start != "now" and begun + length.total_seconds() <= now:
        moment += timedelta(days=1)
    return moment.timestamp() + length.total_seconds()


def _as_at_reads(day: str) -> str:
    """For at(1) a weekday is never today."""
    return f"next {day}" if _is_weekday(day) else day


def _is_weekday(text: str) -> bool:
    return len(text) >= 3 and any(name.startswith(text) for name in _WEEKDAYS)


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
    if _is_weekday(weekday := day.removeprefix("next ")):
        week = week[weekday != day :]
        week = [each for each in week if _WEEKDAYS[each.weekday()].startswith(weekday)]
    elif day:
        return datetime.combine(_date(day, today), at).timestamp()
    return next(moment for each in week if (moment := datetime.combine(each, at).timestamp()) > now)


def _date(text: str, today: date) -> date:
    """A date with no year means its next occurrence, counting today."""
    if re.fullmatch(r"[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2,4}", text):
        raise BadInput(
            f"{shown(text)} is ambiguous, as countries differ on the order of day and month: "
            "write the year first, like 2030-01-31"
        )
    parts = " ".join(re.split(r"[-/., ]+", text))
    dates = [parts]
    if has_no_year := re.fullmatch(r"[a-z]+ [0-9]{1,2}|[0-9]{1,2} [a-z]+", parts):
        dates = [f"{parts} {today.year + ahead}" for ahead in range(9)]  # to reach a 29 February
    for each, form in product(dates, _DATES):
        with suppress(ValueError):
            if (found := datetime.strptime(each, form).date()) >= today or not has_no_year:
                return found
    return date.fromisoformat(text.upper())


def parse_zone(value: object) -> str:
    """The IANA name of a time zone, given in any letter case, or a POSIX rule as in TZ."""
    import zoneinfo

    text = spelling(value).replace(" ", "_")
    # Read as a POSIX rule, UTC+3 would be three hours behind UTC, which nobody who types it means.
    if isinstance(value, str) and re.match(r"(?!(?:UTC|GMT)[+-]?[0-9])[A-Z<]", value):
        try:
            zone(value)
            return value
        except (LookupError, ValueError, OSError):
            pass  # listing every zone is slow, so it waits until the exact name has failed
    zones = {name.lower(): name for name in sorted(zoneinfo.available_timezones())}
    if text in zones:
        return zones[text]
    by_city = {lower.rpartition("/")[2]: name for lower, name in zones.items()} | zones
    near = nearest(text, by_city)
    hint = f"did you mean {by_city[near]!r}?" if near else "use an IANA name such as Europe/Lisbon"
    raise BadInput(f"{shown(value)} is not a time zone; {hint}")
