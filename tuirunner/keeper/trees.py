"""A job's tree: its session, the processes that carry its marker, and their descendants."""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from signal import SIGCONT, SIGKILL, SIGTERM

from tuirunner.keeper.processes import Process, list_processes


class Tree:
    def __init__(
        self, marker: str, leader: int | None = None, *, session_only: bool = False
    ) -> None:
        """With `session_only`, a daemon that left the leader's session is not part of it."""
        self.marker = marker
        self.leader = leader
        self.session_only = session_only
        self.kill_at: float | None = None
        # Once seen, a process stays a member though its parent dies and it has no marker.
        self.seen: set[tuple[int, float]] = set()


def find_members(trees: Iterable[Tree], table: Iterable[Process]) -> dict[Tree, list[Process]]:
    by_key: defaultdict[object, list[Process]] = defaultdict(list)
    for process in table:
        identity = (process.pid, process.born)
        relations = ("parent", process.parent), ("session", process.session)
        for key in (process.marker, identity, *relations):
            by_key[key].append(process)
    members = {}
    for tree in trees:
        if tree.session_only:
            members[tree] = by_key["session", tree.leader]
            continue
        found: set[Process] = set()
        keys: list[object] = [tree.marker, ("session", tree.leader), *tree.seen]
        while keys:
            for process in by_key.get(keys.pop(), ()):
                if process not in found:
                    found.add(process)
                    keys.append(("parent", process.pid))
                    if process.session == process.pid:
                        keys.append(("session", process.pid))
        # A runner that a job started carries its marker, and must not stop itself.
        members[tree] = [process for process in found if process.pid != os.getpid()]
        tree.seen = {(process.pid, process.born) for process in found}
    return members


def send(tree: Tree, members: Collection[Process], signal: int) -> None:
    """Once to each. The leader's group gets it in one call, which a fork cannot slip past."""
    for target in {-each.group if each.group == tree.leader else each.pid for each in members}:
        # One that is not ours to signal, as after `sudo`, keeps its slot until it ends by itself.
        with suppress(ProcessLookupError, PermissionError):
            os.kill(target, signal)


def terminate(tree: Tree, members: Collection[Process], kill_grace: float) -> bool:
    """TERM at first, and KILL from `kill_grace` later. True once nothing of the tree is left.

    What starts after the TERM, such as a trap's clean-up, has the rest of the grace to itself.
    """
    now = time.monotonic()
    if members and tree.kill_at is None:
        tree.kill_at = now + kill_grace
        send(tree, members, SIGTERM)
        send(tree, members, SIGCONT)
    elif tree.kill_at is not None and now >= tree.kill_at:
        send(tree, members, SIGKILL)
    return not members


def pause_before_next_look(trees: Iterable[Tree], kill_grace: float) -> float:
    """Short at first, when most processes end, and never past the time to kill."""
    now = time.monotonic()
    pauses = [0.1]
    for tree in trees:
        left = 0 if tree.kill_at is None else tree.kill_at - now
        pauses.append(min(left, (kill_grace - left) / 2) if left > 0 else -left / 2)
    return max(0.002, min(pauses))


def stop_trees(trees: Collection[Tree], kill_grace: float) -> None:
    """Returns when they are gone."""
    while trees:
        with suppress(OSError):  # there is no descriptor to look with
            members = find_members(trees, list_processes())
            trees = [tree for tree in trees if not terminate(tree, members[tree], kill_grace)]
        if trees:
            time.sleep(pause_before_next_look(trees, kill_grace))
