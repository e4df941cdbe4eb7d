"""Touching a job's directory or program, which may be on a mount that has stopped answering."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import psutil

from tuirunner.keeper.threads import in_thread
from tuirunner.store.db.home import NETWORK_FILE_SYSTEMS

T = TypeVar("T")

_MAY_HANG = (*NETWORK_FILE_SYSTEMS, "fuse", "macfuse", "virtiofs")
_LOOK_EVERY = 5.0


class Mounts:
    """A thread adds a fifth to what a short job costs the runner, so it is used only on a machine
    that has such a mount. Which paths lead to one cannot be known without touching them."""

    def __init__(self) -> None:
        self._may_hang = True
        self._look_at = 0.0

    async def touch(self, work: Callable[[], T]) -> T:
        if (now := time.monotonic()) >= self._look_at:
            self._look_at = now + _LOOK_EVERY
            with suppress(OSError):  # no descriptor to look with
                kinds = {mount.fstype for mount in psutil.disk_partitions(all=True)} - {"fusectl"}
                self._may_hang = any(kind.startswith(_MAY_HANG) for kind in kinds)
        return await in_thread(work) if self._may_hang else work()
