"""Durations, sizes, counts and priorities, as people write them and as they are shown."""

import re
from functools import lru_cache

from tuirunner.model.errors import BadInput

MAX_DURATION = 100 * 365 * 86400.0
MAX_SIZE = 10**15
MAX_PRIORITY = 10**9
MAX_SPELLING = 100  # characters in one value

PRIORITIES = {"low": -10, "normal": 0, "medium": 0, "high": 10}

_SECONDS = {
    word: seconds
    for seconds, words in (
        (0.001, "ms msec msecs millisecond milliseconds"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
        (604800, "w wk wks week weeks"),
    )
    for word in words.split()
}
_PREFIXES = "kmgt"
_NUMBER = r"[0-9]+(?:\.[0-9]*)?|\.[0-9]+"


def shown(value: object) -> str:
    """A value as a message quotes it: short, and with no control characters."""
    if isinstance(value, dict | list | tuple):
        return "a table" if isinstance(value, dict) else "a list"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) and abs(value) > 10**40:
        return "a huge number"
    text = str(value)
    text = text if len(text) <= 60 else text[:57] + "..."
    return repr(text) if isinstance(value, str) or not text.isprintable() else text


def spelling(value: object) -> str:
    """A value as lower-case text with single spaces; empty if no parser could want it."""
    if isinstance(value, dict | list | tuple) or (isinstance(value, int) and abs(value) > 10**40):
        return ""
    if len(text := str(value)) > MAX_SPELLING:
        raise BadInput(f"{shown(value)} is longer than the limit of {MAX_SPELLING} characters")
    return " ".join(text.lower().split())


def parse_integer(value: object, least: int, most: int) -> int:
    if type(value) is str and len(value) < 20 and value.isascii() and value.isdigit():
        # Plain digits skip the pattern below, which takes half a millisecond to compile.
        value = int(value)
    elif type(value) is not int:
        match = re.fullmatch(r"([+-]?[0-9]+(?:_[0-9]+)*)(?:\.0*)?", spelling(value))
        if not match:
            raise BadInput(f"{shown(value)} is not a whole number from {least:,} to {most:,}")
        value = int(match[1])
    if not least <= value <= most:
        raise BadInput(f"{shown(value)} is not from {least:,} to {most:,}")
    return value


def parse_priority(value: object) -> int:
    if type(value) is int:
        return parse_integer(value, -MAX_PRIORITY, MAX_PRIORITY)
    if (word := spelling(value)) in PRIORITIES:
        return PRIORITIES[word]
    if not word.lstrip("+-")[:1].isdigit():
        raise BadInput(f"{shown(value)} is not a priority: use low, normal, high or a whole number")
    return parse_integer(value, -MAX_PRIORITY, MAX_PRIORITY)


def parse_duration(value: object) -> float:
    """Seconds, from a number of them, a timedelta, or text such as `1h30m` or `2 days`."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    elif hasattr(value, "total_seconds"):
        seconds = value.total_seconds()
    else:
        seconds = _spelled_seconds(value if isinstance(value, str) else shown(value))
    if not 0 <= seconds <= MAX_DURATION:
        raise BadInput(f"{shown(value)} is not a duration from 0 to 100 years")
    return float(seconds)


@lru_cache(maxsize=64)  # the jobs of a bulk load mostly share theirs
def _spelled_seconds(value: str) -> float:
    text = spelling(value)
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if ":" in text:
        if clock := re.fullmatch(r"([0-9]+):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)", text):
            return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3])
        if pair := re.fullmatch(r"([0-9]+):([0-9]+)", text):
            first, second = map(int, pair.groups())
            raise BadInput(
                f"{shown(value)} is ambiguous: write {first}h{second}m or {first}m{second}s"
            )
    # In ISO 8601 an M before the T is a month, which has no fixed length.
    if text[:1] == "p" and (iso := re.fullmatch(r"p([0-9.wd]*)(?:t([0-9.hms]+))?", text)):
        text = "".join(iso.groups(""))
    pieces = re.split(rf"({_NUMBER}) ?([a-z]+)(?:,? and |, | )?", text)
    numbers, units = pieces[1::3], pieces[2::3]
    if not numbers or any(pieces[::3]) or not all(unit in _SECONDS for unit in units):
        raise BadInput(
            f"{shown(value)} is not a duration: write it like 90s, 10m, 1.5h, 1h30m or 2d"
        )
    return sum(float(number) * _SECONDS[unit] for number, unit in zip(numbers, units, strict=True))


def parse_size(value: object) -> int:
    """Bytes, from a number of them or text such as `500MB` (powers of 1,000) or `2GiB` (1,024)."""
    match = re.fullmatch(rf"({_NUMBER}) ?(?:([{_PREFIXES}])(i)?)?(?:b|bytes?)?", spelling(value))
    if not match:
        raise BadInput(f"{shown(value)} is not a size: write it like 4096, 500MB or 2GiB")
    number, prefix, binary = match.groups()
    power = _PREFIXES.index(prefix) + 1 if prefix else 0
    size: int = round(float(number) * (1024 if binary else 1000) ** power)
    if size > MAX_SIZE:
        raise BadInput(f"{shown(value)} is more than the limit of {format_size(MAX_SIZE)}")
    return size


def format_duration(seconds: float) -> str:
    """The two largest units, such as `250ms`, `1.5s`, `3m20s` or `2d`. An endless one is `none`."""
    if seconds == float("inf"):
        return "none"
    if 0.0005 < seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 10:
        return f"{round(max(0, seconds), 1):g}s"
    whole = round(seconds)
    for large, unit, small, subunit in ((86400, "d", 3600, "h"), (3600, "h", 60, "m")):
        if whole >= large:
            rest = whole % large // small
            return f"{whole // large}{unit}" + (f"{rest}{subunit}" if rest else "")
    minutes, rest = divmod(whole, 60)
    return (f"{minutes}m" if minutes else "") + (f"{rest}s" if rest else "")


def format_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{round(size, 1 if size < 10 else 0):g} {unit}"
        size /= 1000
    return f"{round(size, 1):g} TB"


def exact_size(size: int) -> str:
    """In the largest unit that loses nothing, such as `12GB` or `1536MiB`."""
    for power in range(len(_PREFIXES), 0, -1):
        for base, ending in ((1000, "B"), (1024, "iB")):
            if not size % base**power:
                return f"{size // base**power}{_PREFIXES[power - 1].upper()}{ending}"
    return str(size)


def format_priority(priority: int) -> str:
    return next((word for word, level in PRIORITIES.items() if level == priority), str(priority))
