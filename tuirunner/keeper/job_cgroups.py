"""A cgroup for each job that names `memory`, where part of the hierarchy is delegated to us."""

import os
from contextlib import suppress

from tuirunner.keeper import cgroups

# The unit's DelegateSubgroup. Version 2 lets no process be in a cgroup whose children have limits,
# so the runner must have been started in a child. Jobs' cgroups are made beside that one.
SUBGROUP = "tuirunner"


class JobCgroup:
    def __init__(self, folder: str, limit: int) -> None:
        self.folder = folder
        os.makedirs(folder, exist_ok=True)
        _write(folder, "memory.max", limit)
        # The job ends whole, and is not left to crawl on in swap. A kernel may lack either file.
        for name, value in (("memory.oom.group", 1), ("memory.swap.max", 0)):
            with suppress(OSError):
                _write(folder, name, value)

    def peak(self) -> int | None:
        """It takes in the cache of the files that the job has used."""
        return cgroups.number(self.folder, "memory.peak")

    def was_killed_at_its_limit(self) -> bool:
        events = cgroups.counters(self.folder, "memory.events")
        return bool(events.get("oom") and events.get("oom_kill"))


class JobCgroups:
    def __init__(self) -> None:
        self._parent = _delegated()
        self._spent: set[str] = set()

    def make(self, marker: str, limit: int) -> JobCgroup | None:
        """None if there can be none, which leaves the limit to sampling."""
        if self._parent:
            with suppress(OSError):
                _write(self._parent, "cgroup.subtree_control", "+memory")
                return JobCgroup(os.path.join(self._parent, f"job-{marker}"), limit)
        return None

    def release(self, cgroup: JobCgroup) -> None:
        """One that still has a job's daemon in it cannot be removed, and is tried again later."""
        self._spent.add(cgroup.folder)
        for folder in list(self._spent):
            with suppress(OSError):
                os.rmdir(folder)
                self._spent.remove(folder)


def _delegated() -> str | None:
    """That we may write to a cgroup is not enough: root may write to all, and a user to those that
    the user's systemd manages. systemd marks one that it has handed over."""
    with suppress(ValueError, OSError):
        own, parent, *_ = cgroups.folders("memory")
        if os.path.basename(own) == SUBGROUP and os.getxattr(parent, "user.delegate") == b"1":
            return parent
    return None


def _write(folder: str, name: str, value: object) -> None:
    with open(os.path.join(folder, name), "w") as file:
        file.write(str(value))
