"""Who is writing to the store, and what a child of it would inherit."""

import os
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import NamedTuple

from tuirunner.model.inheritance import ProcessAttributes
from tuirunner.model.variables import user_at_host

LIMITS: dict[str, int] = {
    name.removeprefix("RLIMIT_"): number
    for name, number in vars(resource).items()
    if name.startswith("RLIMIT_") and name != "RLIMIT_OFILE"  # another name for NOFILE
}
_COERCED_LOCALES = ("C.UTF-8", "C.utf8", "UTF-8")


class Submitter(NamedTuple):
    who: str  # user@host
    host: str
    pid: int
    attributes: ProcessAttributes


_acting_for: ContextVar[Submitter | None] = ContextVar("acting_for", default=None)


@contextmanager
def acting_for(other: Submitter) -> Iterator[None]:
    """Meanwhile, what this thread writes to the store is in the name of another process."""
    before = _acting_for.set(other)
    try:
        yield
    finally:
        _acting_for.reset(before)


def this_process() -> Submitter:
    return Submitter(who(), *host_and_pid(), attributes())


def who() -> str:
    return other.who if (other := _acting_for.get()) else user_at_host()


def host_and_pid() -> tuple[str, int]:
    other = _acting_for.get()
    return (other.host, other.pid) if other else (os.uname().nodename, os.getpid())


def variables() -> dict[str, str]:
    """`os.environ`, without the LC_CTYPE that Python sets when it starts in the C locale."""
    found = dict(os.environ)
    may_be_coerced = sys.flags.utf8_mode or "PYTHONUTF8" in found
    if may_be_coerced and found.get("LC_CTYPE") in _COERCED_LOCALES:
        del found["LC_CTYPE"]
        if (original := _lc_ctype_at_start()) is not None:
            found["LC_CTYPE"] = original
    return found


@cache
def _lc_ctype_at_start() -> str | None:
    if sys.platform != "linux":
        import psutil

        return psutil.Process().environ().get("LC_CTYPE")
    # psutil would read the same file, but importing it would slow every `add` that cron runs.
    return _from_proc("environ", b"\0", b"LC_CTYPE=")


def attributes() -> ProcessAttributes:
    if other := _acting_for.get():
        return other.attributes
    limits = {name: resource.getrlimit(number) for name, number in LIMITS.items()}
    return ProcessAttributes(_umask(), os.getpriority(os.PRIO_PROCESS, 0), limits)


def _umask() -> int:
    if shown := _from_proc("status", b"\n", b"Umask:"):
        return int(shown, 8)
    # Elsewhere it can only be read by setting it. A file that another thread makes meanwhile is
    # private, which is the safer mistake.
    os.umask(umask := os.umask(0o077))
    return umask


def _from_proc(name: str, separator: bytes, prefix: bytes) -> str | None:
    """The rest of the entry that starts with the prefix, in a file of /proc/self."""
    try:
        with open(f"/proc/self/{name}", "rb", buffering=0) as file:
            _, found, rest = (separator + file.read()).partition(separator + prefix)
    except OSError:
        return None
    return os.fsdecode(rest.partition(separator)[0]) if found else None
