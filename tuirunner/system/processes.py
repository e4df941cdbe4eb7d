"""The process table."""

import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

from tuirunner.model.variables import MARKER

_MARKER_ENTRY = f"\0{MARKER}=".encode()
_KERNEL_THREAD = 0x00200000


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    session: int
    born: float  # tells it from a later process with the same id
    marker: str | None


def list_processes() -> list[Process]:
    """The living ones. /proc takes a quarter of psutil's time, and a cancel waits for it."""
    return list(from_proc() if sys.platform == "linux" else from_psutil())


def _read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        data = b""
        while block := os.read(descriptor, 1 << 16):
            data += block
        return data
    finally:
        os.close(descriptor)


def from_proc() -> Iterator[Process]:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            fields = _read(f"/proc/{pid}/stat").rpartition(b") ")[2].split(maxsplit=20)
            # A process whose first thread has exited looks like a zombie while its others run.
            if (fields[0] in b"ZX" and fields[17] == b"1") or int(fields[6]) & _KERNEL_THREAD:
                continue
            try:
                entry = (b"\0" + _read(f"/proc/{pid}/environ")).partition(_MARKER_ENTRY)[2]
            except (PermissionError, ProcessLookupError):
                entry = b""
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            continue
        marker = entry.partition(b"\0")[0].decode(errors="replace") or None
        yield Process(
            int(pid), int(fields[1]), int(fields[2]), int(fields[3]), int(fields[19]), marker
        )


def from_psutil() -> Iterator[Process]:
    import psutil

    for pid in psutil.pids():
        try:
            info = psutil.Process(pid).as_dict(["ppid", "create_time", "status", "environ"])
            group, session = os.getpgid(pid), os.getsid(pid)
        except (OSError, psutil.Error):
            continue
        if info["status"] != psutil.STATUS_ZOMBIE:
            marker = (info["environ"] or {}).get(MARKER)
            yield Process(pid, info["ppid"], group, session, info["create_time"], marker)
