"""What this machine has for a runner, and how much of its memory is left."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

from tuirunner.keeper import cgroups
from tuirunner.model.capacity import Capacity
from tuirunner.model.settings import Settings

_FRESH = 0.1  # a stream of short jobs takes many steps in this time


def capacity(settings: Settings) -> Capacity:
    """What the settings say, and where they are silent, what is found."""
    return Capacity(
        settings.total_cpus or _cpus(),
        settings.total_memory or min(total for total, _ in _memory(cgroups.folders("memory"))),
        _gpus() if settings.gpu_devices is None else settings.gpu_devices,
        settings.total_resources,
    )


def _cpus() -> float:
    usable = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    limits: list[float] = [usable]
    for folder in cgroups.folders("cpu"):
        quota, _, period = cgroups.read(folder, "cpu.max").partition(" ")
        if not quota:
            quota, period = (cgroups.read(folder, f"cpu.cfs_{x}_us") for x in ("quota", "period"))
        if quota.strip().isdigit():
            limits.append(round(int(quota) / int(period), 3))
    return min(limits)


def _gpus() -> tuple[str, ...]:
    from tuirunner.runner import gpus

    return gpus.visible()


def _memory(folders: list[str]) -> Iterator[tuple[int, int]]:
    """The total and the available bytes of the machine, and of each cgroup that allows less."""
    if info := cgroups.counters(cgroups.PROC, "meminfo"):
        total, available = info["MemTotal"] * 1024, info["MemAvailable"] * 1024
    else:
        import psutil

        total, available = psutil.virtual_memory()[:2]
    yield total, available
    for folder in folders:
        for limit_file, usage_file, prefix in (
            ("memory.max", "memory.current", ""),
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
        ):
            if (limit := cgroups.number(folder, limit_file)) and limit < total:
                # The usage takes in the cache of files, which the kernel gives up at need.
                stat = cgroups.counters(folder, "memory.stat")
                cache = sum(stat.get(f"{prefix}{age}_file", 0) for age in ("active", "inactive"))
                yield limit, limit - (cgroups.number(folder, usage_file) or 0) + cache


class MemoryGuard:
    def __init__(self, settings: Settings) -> None:
        self._floor = settings.min_free_memory
        self._folders = cgroups.folders("memory")
        self._is_low = False
        self._look_at = 0.0

    def is_low(self) -> bool:
        if self._floor and (now := time.monotonic()) >= self._look_at:
            self._look_at = now + _FRESH
            with suppress(OSError):  # no descriptor is left, so the last answer stands
                levels = _memory(self._folders)
                self._is_low = any(left < total * self._floor for total, left in levels)
        return self._is_low
