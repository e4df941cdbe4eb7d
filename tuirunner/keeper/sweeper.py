"""Stopping jobs' trees. One look at the process table serves all that are being stopped."""

import trio

from tuirunner.keeper.processes import Process, list_processes
from tuirunner.keeper.threads import in_thread
from tuirunner.keeper.trees import Tree, find_members, pause_before_next_look, press


class Sweeper:
    def __init__(self, kill_grace: float) -> None:
        self._kill_grace = kill_grace
        self._stopping: dict[Tree, trio.Event] = {}
        self._asked = trio.Event()

    async def stop(self, tree: Tree) -> None:
        gone = self._stopping[tree] = trio.Event()
        self._asked.set()
        await gone.wait()

    async def serve(self) -> None:
        while True:
            pause = pause_before_next_look(self._stopping, self._kill_grace)
            with trio.move_on_after(pause if self._stopping else float("inf")):
                await self._asked.wait()
            self._asked = trio.Event()
            # Only those asked for by now: a later one may have started after the look.
            trees = list(self._stopping)
            try:
                table = await in_thread(list_processes)
            except OSError:  # no descriptor to look with
                self._press_blindly()
                continue
            for tree, members in find_members(trees, table).items():
                if press(tree, members, self._kill_grace):
                    self._stopping.pop(tree).set()

    def _press_blindly(self) -> None:
        """Each leader's group is known without a look, and its end frees what a look needs."""
        for tree in self._stopping:
            if tree.leader and not tree.session_only:
                leader = Process(tree.leader, 0, tree.leader, tree.leader, 0, None)
                press(tree, [leader], self._kill_grace)
