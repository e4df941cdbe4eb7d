"""CPU and memory of running jobs, sampled only when someone asks."""

import time
from collections.abc import Mapping

import psutil

from tuirunner.keeper import memory
from tuirunner.keeper.processes import list_processes
from tuirunner.keeper.roster import Roster
from tuirunner.keeper.trees import find_members
from tuirunner.model.views import Usage


class Sampler:
    def __init__(self, home: str) -> None:
        self._roster = Roster(home)
        self._before: dict[str, tuple[float, float]] = {}  # when, and the CPU time by then

    def sample(self, markers: Mapping[int, str]) -> dict[int, Usage]:
        trees = {job_id: self._roster.tree(marker) for job_id, marker in markers.items()}
        members = find_members(trees.values(), list_processes() if trees else [])
        before, self._before, usage = self._before, {}, {}
        for job_id, tree in trees.items():
            cpu = 0.0
            for member in members[tree]:
                try:
                    process = psutil.Process(member.pid)
                    # With its ended children's, so that a build's short compilers count.
                    cpu += sum(process.cpu_times()[:4])
                except psutil.Error:
                    continue
            if members[tree]:
                now, percent = time.monotonic(), None
                if earlier := before.get(tree.marker):
                    then, cpu_then = earlier
                    percent = max(0.0, 100 * (cpu - cpu_then) / (now - then))
                self._before[tree.marker] = (now, cpu)
                usage[job_id] = Usage(percent, memory.used_by(members[tree]), len(members[tree]))
        return usage
