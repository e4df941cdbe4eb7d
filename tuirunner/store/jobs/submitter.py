"""Reading from this process what a child of it would inherit."""

import os
import resource
import sys
from functools import cache

from tuirunner.model.inheritance import ProcessAttributes

LIMITS: dict[str, int] = {
    name.removeprefix("RLIMIT_"): number
    for name, number in vars(resource).items()
    if name.startswith("RLIMIT_") and name != "RLIMIT_OFILE"  # another name for NOFILE
}
_COERCED_LOCALES = ("C.UTF-8", "C.utf8", "UTF-8")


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
