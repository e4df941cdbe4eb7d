"""A note on disk of some of each job's processes, for where their marker cannot be read.

macOS withholds the variables of its own programs, such as /bin/sh and /bin/sleep. A keeper and its
runner know each job's session all the same. The roster is for those who do not: the next runner,
if both have died, and whoever samples a job's CPU and memory.
"""

import json
import os
import sys
from collections.abc import Iterable
from contextlib import suppress

from tuirunner.keeper.processes import list_processes
from tuirunner.keeper.trees import Tree

NEEDED = sys.platform == "darwin"


class Roster:
    def __init__(self, home: str) -> None:
        self._folder = os.path.join(home, "processes")

    def note(self, marker: str, pids: Iterable[int]) -> None:
        if NEEDED:
            with suppress(OSError):  # a full disk must not end the job
                known = [(process.pid, process.born) for process in list_processes(pids)]
                os.makedirs(self._folder, 0o700, exist_ok=True)
                with open(os.path.join(self._folder, marker), "w") as file:
                    json.dump(known, file)

    def forget(self, marker: str) -> None:
        if NEEDED:
            with suppress(OSError):
                os.unlink(os.path.join(self._folder, marker))

    def tree(self, marker: str, leader: int | None = None) -> Tree:
        """Each process is noted with its time of birth, so a later one with its id is left out."""
        tree = Tree(marker, leader)
        with suppress(OSError, ValueError), open(os.path.join(self._folder, marker)) as file:
            tree.seen = {(pid, born) for pid, born in json.load(file)}
        return tree
