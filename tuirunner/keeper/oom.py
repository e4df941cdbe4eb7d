"""Telling a kill by the kernel's out-of-memory killer from any other SIGKILL.

Only the kernel's log names the victim, and that is closed to most users. But the kernel counts its
kills, so a job that dies of SIGKILL just as the count goes up is taken to be the victim.
"""

import time

from tuirunner.keeper import cgroups

_RECENT = 15.0  # longer than the time between two samples, and than a large process takes to die


class OomKills:
    def __init__(self) -> None:
        # The count of our own cgroup leaves out the kills of other users and containers.
        places = [
            (folder, name)
            for folder in cgroups.folders("memory")
            for name in ("memory.events", "memory.oom_control")
        ]
        counting = (place for place in places if "oom_kill" in cgroups.counters(*place))
        self._place = next(counting, (cgroups.PROC, "vmstat"))
        self._count: int | None = None
        self._looked_at = 0.0
        self._unclaimed: list[float] = []  # for each kill, the last look before it

    def look(self) -> None:
        now = time.monotonic()
        if (count := cgroups.counters(*self._place).get("oom_kill")) is not None:
            if self._count is not None:
                self._unclaimed += [self._looked_at] * (count - self._count)
            self._count, self._looked_at = count, now
        self._unclaimed = [at for at in self._unclaimed if at > now - _RECENT]

    def claim(self, since: float) -> bool:
        """Whether there has been a kill since then that no other job has accounted for."""
        self.look()
        if found := bool(self._unclaimed and self._unclaimed[-1] >= since):
            self._unclaimed.pop()
        return found
