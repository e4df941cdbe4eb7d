"""Time zones, by an IANA name or by a POSIX rule such as `CET-1CEST,M3.5.0,M10.5.0/3`."""

import io
import os
import re
import struct
from functools import lru_cache
from typing import TYPE_CHECKING

from tuirunner.model.errors import BadInput
from tuirunner.model.units import shown

if TYPE_CHECKING:
    from datetime import tzinfo

_ABBREVIATION = r"(?:[A-Za-z]{3,}|<[A-Za-z0-9+-]{3,}>)"
_OFFSET = r"[+-]?(?:[01]?[0-9]|2[0-3])(?::[0-5][0-9]){0,2}"
_CHANGE = r",[MJ]?[0-9.]+(?:/[0-9:+-]+)?"
# POSIX leaves it to each system when summer time starts if a rule does not say, so it must say.
_RULE = rf"{_ABBREVIATION}{_OFFSET}(?:{_ABBREVIATION}(?:{_OFFSET})?{_CHANGE}{_CHANGE})?"


@lru_cache(maxsize=64)
def zone(name: str) -> "tzinfo":
    """Raises LookupError, ValueError or OSError for what is neither a name nor a rule."""
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except LookupError:
        if not re.fullmatch(_RULE, name):
            raise
    # zoneinfo follows a rule only at the end of a zone's file (RFC 8536), for the times after the
    # file's last change. So it is given a file that lists no changes.
    header = struct.pack(">5s15x6l", b"TZif2", 0, 0, 0, 0, 1, 1)
    no_changes = header + struct.pack(">lBBx", 0, 0, 0)
    return ZoneInfo.from_file(io.BytesIO(no_changes * 2 + f"\n{name}\n".encode()), key=name)


def local_zone_name() -> str:
    """The zone of this process's clock, as text that means the same to any other process."""
    setting = os.environ.get("TZ")
    try:
        name = _machine_zone() if setting is None else setting.removeprefix(":") or "UTC0"
        if os.path.isabs(name):
            name = _zone_in_file(name)
        zone(name)
    except (LookupError, ValueError, OSError):
        what = "this machine's time zone" if setting is None else f"TZ, which is {shown(setting)},"
        raise BadInput(
            f"{what} is neither a known zone nor a whole POSIX rule; give the schedule a "
            "`timezone` such as Europe/Lisbon"
        ) from None
    return name


def _machine_zone() -> str:
    import tzlocal

    if not os.path.exists("/etc/localtime"):
        return "UTC0"
    try:
        return tzlocal.get_localzone_name() or "/etc/localtime"
    except LookupError:  # the machine's settings disagree, and this is the one that libc reads
        return "/etc/localtime"


def _zone_in_file(path: str) -> str:
    """A copy of a zone's file does not hold its name, but its last line is its present rule."""
    if name := os.path.realpath(path).partition("/zoneinfo/")[2]:
        return name
    with open(path, "rb") as file:
        return file.read(1_000_000).removesuffix(b"\n").rpartition(b"\n")[2].decode()


def local_zone() -> "tzinfo":
    """For a stored schedule that has no zone, which must fire whatever its runner's TZ holds."""
    from datetime import UTC, datetime

    try:
        return zone(local_zone_name())
    except BadInput:
        return datetime.now().astimezone().tzinfo or UTC
