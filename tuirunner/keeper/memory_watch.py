"""Sampling the memory of running jobs, for their peaks and their limits.

One look at the process table serves them all, and a job that ends at once is never looked at.
"""

import signal
import time
from collections.abc import Callable
from functools import partial
from math import inf

from tuirunner.keeper import memory
from tuirunner.keeper.job_cgroups import JobCgroup, JobCgroups
from tuirunner.keeper.loop import Loop
from tuirunner.keeper.oom import OomKills
from tuirunner.keeper.processes import all_pids, list_processes
from tuirunner.model.units import format_size

_FIRST = 0.05  # a job's age at its first sample; after that, they grow further apart
_SLOWEST, _SLOWEST_WITH_A_LIMIT = 5.0, 0.25
# The most of one CPU that sampling may take, however many and large the processes are.
_SHARE, _SHARE_WITH_A_LIMIT = 0.01, 0.05
_STRANGERS_KEPT = 10.0
_KILLED = (-signal.SIGKILL, 128 + signal.SIGKILL)  # the second is a shell's report of the first


class Gauge:
    """One job's memory."""

    __slots__ = ("began", "cgroup", "due", "leader", "limit", "marker", "members", "peak", "stop")

    def __init__(
        self, marker: str, limit: int | None, cgroup: JobCgroup | None, stop: Callable[[str], None]
    ) -> None:
        self.marker = marker
        self.leader = 0
        self.members: list[tuple[int, float]] = []  # each one's id and time of birth
        self.limit = limit
        self.cgroup = cgroup
        self.stop = stop
        self.peak = 0
        self.began = time.monotonic()
        self.due = self.began + _FIRST

    def in_words(self) -> str:
        used = f"used {format_size(self.peak)}"
        return f"{used}, and its limit is {format_size(self.limit)}" if self.limit else used

    def measure(self) -> int:
        """The peak, with a new sample taken in."""
        born = dict(self.members)
        members = [each for each in list_processes(born) if each.born == born[each.pid]]
        self.members = [(each.pid, each.born) for each in members]
        if (bound := memory.at_most(members)) <= self.peak or len(members) == 1:
            return max(bound, self.peak)
        if (used := memory.used_by(members)) > self.peak:
            # The processes are read in turn, so a page counts twice if one of its sharers ends
            # meanwhile. That one is not there for a second reading.
            used = min(used, memory.used_by(members))
        return max(used, self.peak)


class MemoryWatch:
    def __init__(self, loop: Loop) -> None:
        self._cgroups = JobCgroups()
        self._oom_kills = OomKills()
        self._loop = loop
        self._gauges: set[Gauge] = set()
        self._look_at = inf
        self._looking = False
        self._looked_at = self._cost = 0.0
        # Processes that were found to be no job's, which a look then need not read.
        self._strangers: set[int] = set()
        self._strangers_since = 0.0

    def prepare(self, marker: str, limit: int | None, stop: Callable[[str], None]) -> Gauge:
        """For a job that is about to start. `stop` is told why, if the job passes its limit."""
        cgroup = self._cgroups.make(marker, limit) if limit else None
        return Gauge(marker, limit, cgroup, stop)

    def watch(self, gauge: Gauge, leader: int) -> None:
        gauge.leader = leader
        self._gauges.add(gauge)
        self._plan_for(gauge)

    def kill_by_the_kernel(self, gauge: Gauge, code: int) -> str | None:
        """In words, if that is why a job has failed with this code."""
        if gauge.cgroup and gauge.cgroup.was_killed_at_its_limit():
            self._oom_kills.claim(0)  # so that no other job is taken for this victim
            gauge.peak = gauge.cgroup.peak() or gauge.limit or 0
        elif code not in _KILLED or not self._oom_kills.claim(gauge.began):
            return None
        return "killed by the kernel" + (f"; it {gauge.in_words()}" if gauge.peak else "")

    def release(self, gauge: Gauge) -> None:
        self._gauges.discard(gauge)
        if gauge.cgroup:
            gauge.peak = gauge.peak or gauge.cgroup.peak() or 0
            self._cgroups.release(gauge.cgroup)

    def _plan_for(self, gauge: Gauge) -> None:
        rest = self._cost / (_SHARE_WITH_A_LIMIT if gauge.limit else _SHARE)
        if (at := max(gauge.due, self._looked_at + rest)) < self._look_at and not self._looking:
            self._look_at = at
            self._loop.schedule(self._look, at - time.monotonic())

    def _plan(self) -> None:
        self._look_at = inf
        for gauge in self._gauges:
            self._plan_for(gauge)

    def _look(self) -> None:
        now, gauges = time.monotonic(), list(self._gauges)
        if not (due := [gauge for gauge in gauges if gauge.due <= now]):
            self._plan()
            return
        # The processes of a new job may have been taken for strangers while it was being started.
        if max(now - _STRANGERS_KEPT, *(gauge.began for gauge in gauges)) > self._strangers_since:
            self._strangers, self._strangers_since = set(), now
        self._looking = True
        self._oom_kills.look()
        self._loop.in_thread(partial(self._sample, gauges, due), self._sampled)

    def _sample(self, gauges: list[Gauge], due: list[Gauge]) -> dict[Gauge, int]:
        """It runs in a thread."""
        before = time.thread_time()
        self._sort_new_processes(gauges)
        peaks = {gauge: gauge.measure() for gauge in due}
        self._cost = time.thread_time() - before
        return peaks

    def _sort_new_processes(self, gauges: list[Gauge]) -> None:
        """Into the trees that `trees.py` defines. Each process is read once and not kept, since
        holding the whole table would take more memory than all the rest of the watch."""
        pids = set(all_pids())
        owners: dict[object, Gauge] = {}  # by marker and by pid
        for gauge in gauges:
            gauge.members = [member for member in gauge.members if member[0] in pids]
            for key in (gauge.marker, gauge.leader, *(pid for pid, _ in gauge.members)):
                owners[key] = gauge
            pids.difference_update(pid for pid, _ in gauge.members)
        self._strangers &= pids
        for pid in sorted(pids - self._strangers):  # so parents come first
            self._strangers.add(pid)
            for each in list_processes([pid]):
                keys = (each.marker, each.session, each.parent)
                if owner := next(filter(None, map(owners.get, keys)), None):
                    self._strangers.remove(pid)
                    owner.members.append((pid, each.born))
                    owners[pid] = owner

    def _sampled(self, peaks: dict[Gauge, int] | Exception) -> None:
        self._looking, self._looked_at = False, time.monotonic()
        if isinstance(peaks, Exception):  # there is no descriptor to look with
            self._cost = _SLOWEST_WITH_A_LIMIT * _SHARE_WITH_A_LIMIT
        else:
            for gauge, peak in peaks.items():
                slowest = _SLOWEST_WITH_A_LIMIT if gauge.limit else _SLOWEST
                gauge.due = self._looked_at + min((self._looked_at - gauge.began) / 2, slowest)
                gauge.peak = peak
                if gauge.limit and peak > gauge.limit:
                    gauge.stop(gauge.in_words())
        self._plan()
