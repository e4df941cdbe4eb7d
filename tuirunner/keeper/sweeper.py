"""Stopping jobs' trees. One look at the process table serves all that are being stopped."""

from collections.abc import Callable
from functools import partial

from tuirunner.keeper.loop import Loop
from tuirunner.keeper.processes import Process, list_processes
from tuirunner.keeper.trees import Tree, find_members, pause_before_next_look, terminate


class Sweeper:
    def __init__(self, loop: Loop, kill_grace: float) -> None:
        self.kill_grace = kill_grace
        self._loop = loop
        self._stopping: dict[Tree, Callable[[], None]] = {}
        self._looking = False

    def stop(self, tree: Tree, on_gone: Callable[[], None]) -> None:
        self._stopping[tree] = on_gone
        if not self._looking:
            self._loop.schedule(self._look, 0)

    def _look(self) -> None:
        self._looking = True
        # Only those asked for by now: a later one may have started after the look.
        self._loop.in_thread(list_processes, partial(self._signal, list(self._stopping)))

    def _signal(self, trees: list[Tree], table: list[Process] | Exception) -> None:
        self._looking = False
        if isinstance(table, Exception):  # there is no descriptor to look with
            self._signal_leaders()
        else:
            for tree, members in find_members(trees, table).items():
                if terminate(tree, members, self.kill_grace):
                    self._stopping.pop(tree)()
        if self._stopping:
            self._loop.schedule(self._look, pause_before_next_look(self._stopping, self.kill_grace))

    def _signal_leaders(self) -> None:
        """Each leader's group is known without a look, and its end frees what a look needs."""
        for tree in self._stopping:
            if tree.leader and not tree.session_only:
                leader = Process(tree.leader, 0, tree.leader, tree.leader, 0, None)
                terminate(tree, [leader], self.kill_grace)
