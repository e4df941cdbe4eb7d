"""How much memory some processes use together.

Pages of files are left out, since the kernel takes those back when memory is short. So a job may
map a data set that is larger than its `memory`.
"""

import os
import re
import sys
from collections.abc import Collection
from contextlib import suppress

from tuirunner.keeper import cgroups
from tuirunner.keeper.processes import Process

_ON_LINUX = sys.platform == "linux"
_MAPS = "smaps_rollup" if os.path.exists("/proc/self/smaps_rollup") else "smaps"
# Each has the fields to add up, and then the nearest that an older kernel gives.
_RESIDENT = ("RssAnon|RssShmem|VmSwap", "VmRSS")
_SHARE = ("Pss_Anon|Pss_Shmem|SwapPss", "Pss|SwapPss")


def at_most(processes: Collection[Process]) -> int:
    """Quick, but it counts a shared page once for each process that has it."""
    return sum(_resident(process.pid) for process in processes)


def used_by(processes: Collection[Process]) -> int:
    """Each process counts for its share of a page. The kernel walks their page tables for that."""
    if len(processes) < 2 or not _ON_LINUX:
        return at_most(processes)
    maps = {process.pid: cgroups.read(f"/proc/{process.pid}", _MAPS) for process in processes}
    total = 0
    for process in processes:
        if not (own := maps[process.pid]):  # it has ended, or only root may look
            total += _resident(process.pid)
        # Between a vfork and its exec, a child reports all of its parent's memory as its own.
        elif own != maps.get(process.parent):
            total += _add_up(own, _SHARE)
    return total


def _resident(pid: int) -> int:
    if _ON_LINUX:
        return _add_up(cgroups.read(f"/proc/{pid}/status"), _RESIDENT)
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).memory_info().rss
    return 0


def _add_up(text: str, fields: tuple[str, str]) -> int:
    best, nearest = fields
    names = best if best.partition("|")[0] in text else nearest
    return 1024 * sum(map(int, re.findall(rf"\n(?:{names}):\s+([0-9]+) kB", text)))
