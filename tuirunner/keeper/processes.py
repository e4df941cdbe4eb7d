"""The process table."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from tuirunner.model.errors import Refused
from tuirunner.model.variables import MARKER

_MARKER_ENTRY = f"\0{MARKER}=".encode()
_KERNEL_THREAD = 0x00200000
_EXEC_PATIENCE = 0.1
_FEW_PIDS = 256
_ON_LINUX = sys.platform == "linux"

Activity = Literal["busy", "asleep", "stopped"]
# By /proc's letters and by psutil's words.
_ACTIVITIES: dict[bytes | str, Activity] = {
    b"S": "asleep",
    b"T": "stopped",
    b"t": "stopped",
    "sleeping": "asleep",
    "stopped": "stopped",
}


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    session: int
    born: float  # tells it from a later process with the same id
    marker: str | None
    name: str = ""
    activity: Activity = "busy"


def check_process_table() -> None:
    """Refuse to run jobs that could not be found again, and so could not be stopped."""
    if sys.platform not in ("linux", "darwin"):
        raise Refused(f"a runner needs Linux or macOS, and this system is {sys.platform}")
    with suppress(OSError):
        if not _ON_LINUX or os.readlink("/proc/self") == str(os.getpid()):
            return
    raise Refused(
        "a runner finds its jobs' processes in /proc, which is not mounted here or shows another "
        "PID namespace: mount it"
    )


def all_pids() -> Iterable[int]:
    if _ON_LINUX:
        return map(int, filter(str.isdigit, os.listdir("/proc")))
    import psutil

    return psutil.pids()


def list_processes(pids: Iterable[int] | None = None) -> list[Process]:
    """The living ones among these, or among all. /proc takes a quarter of psutil's time, and a
    cancel waits for it."""
    return list(from_proc(pids) if _ON_LINUX else from_psutil(pids))


def _read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        data = b""
        while block := os.read(descriptor, 1 << 16):
            data += block
        return data
    finally:
        os.close(descriptor)


def from_proc(pids: Iterable[int] | None = None) -> Iterator[Process]:
    for pid in all_pids() if pids is None else pids:
        try:
            start, _, rest = _read(f"/proc/{pid}/stat").rpartition(b") ")
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            continue
        fields = rest.split(maxsplit=20)
        # A process whose first thread has exited looks like a zombie while its others run.
        if (fields[0] in b"ZX" and fields[17] == b"1") or int(fields[6]) & _KERNEL_THREAD:
            continue
        parent, group, session = map(int, fields[1:4])
        born, name = int(fields[19]), start.partition(b"(")[2].decode(errors="replace")
        activity = _ACTIVITIES.get(fields[0], "busy")
        yield Process(pid, parent, group, session, born, _marker_of(pid), name, activity)


def _environ_of(pid: int) -> bytes:
    """It reads as empty in the middle of an exec, where a daemon that was just started may be."""
    if environ := _read(f"/proc/{pid}/environ"):
        return environ
    give_up_at = time.monotonic() + _EXEC_PATIENCE
    while time.monotonic() < give_up_at:
        fields = _read(f"/proc/{pid}/stat").rpartition(b") ")[2].split()
        has_memory, has_code = fields[20] != b"0", fields[23] != b"0"
        if has_code or not has_memory:
            break
        time.sleep(0.001)
    return _read(f"/proc/{pid}/environ")


def _marker_of(pid: int) -> str | None:
    try:
        entry = (b"\0" + _environ_of(pid)).partition(_MARKER_ENTRY)[2]
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return None
    return entry.partition(b"\0")[0].decode(errors="replace") or None


def from_psutil(pids: Iterable[int] | None = None) -> Iterator[Process]:
    import psutil

    for pid in all_pids() if pids is None else pids:
        try:
            process = psutil.Process(pid)
            info = process.as_dict(["ppid", "create_time", "status", "name"])
            group, session = os.getpgid(pid), os.getsid(pid)
        except (OSError, psutil.Error):
            continue
        if info["status"] == psutil.STATUS_ZOMBIE:
            continue
        # macOS withholds the variables of restricted programs, such as /bin/sh. They must still be
        # listed, to be found by their session or their parent.
        marker = None
        with suppress(OSError, psutil.Error):
            marker = process.environ().get(MARKER)
        born, activity = info["create_time"], _ACTIVITIES.get(info["status"], "busy")
        yield Process(pid, info["ppid"], group, session, born, marker, info["name"] or "", activity)


def sessions_of_those_after(pid: int) -> set[int] | None:
    """The sessions of the processes started since this one, if that can be told quickly.

    Linux gives ids in order and starts again at its limit, so the answer holds only for a pid too
    recent for them to have gone full circle.
    """
    try:
        latest = int(_read("/proc/loadavg").split()[-1])
    except OSError:
        return None
    if not pid <= latest <= pid + _FEW_PIDS:
        return None
    sessions = set()
    for later in range(pid + 1, latest + 1):
        with suppress(ProcessLookupError, PermissionError):
            sessions.add(os.getsid(later))
    return sessions
