"""Freezing jobs' trees, at a moment when none of their processes has the store's turn to write.

A job may itself be writing to the store, as with `tuirunner add`. Were it frozen in the middle, no
other writer could go on, and so nobody could record its thaw.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from signal import SIGCONT, SIGSTOP

import trio

from tuirunner.model.errors import StoreError
from tuirunner.runner.threads import in_thread
from tuirunner.runner.upkeep import Upkeep
from tuirunner.system.processes import Process, list_processes
from tuirunner.system.trees import Tree, find_members, send

Members = Mapping[Tree, Collection[Process]]

_TRY_AGAIN = 0.25
_LOOK_IS_FRESH = 1.0  # later, its ids may have gone to other processes
# Both are under a second, after which PostgreSQL may end the session of an idle writer.
_TIME_TO_STOP = 0.3
_TIME_FOR_A_TURN = 0.3


class Freezer:
    def __init__(self, upkeep: Upkeep) -> None:
        self._upkeep = upkeep
        self._wanted: set[Tree] = set()
        self._signalled: set[Tree] = set()  # each needs a SIGCONT once it is no longer wanted
        self._frozen: set[Tree] = set()
        self._asked = trio.Event()

    def ask(self, tree: Tree, frozen: bool) -> None:
        (self._wanted.add if frozen else self._wanted.discard)(tree)
        self._asked.set()

    async def serve(self) -> None:
        while True:
            await self._asked.wait()
            self._asked = trio.Event()
            try:
                await self._thaw(self._signalled - self._wanted)
                await self._freeze(self._wanted - self._frozen)
            except (StoreError, OSError):  # the store is away, or no descriptor is left
                await trio.sleep(_TRY_AGAIN)
                self._asked.set()

    async def _thaw(self, trees: Collection[Tree]) -> None:
        for tree, members in (await _look(trees)).items():
            send(tree, members, SIGCONT)
            self._signalled.discard(tree)
            self._frozen.discard(tree)

    async def _freeze(self, trees: Collection[Tree]) -> None:
        if not trees:
            return
        # Looked for beforehand, so that they are stopped before they can ask for another turn.
        members, looked_at = await _look(trees), trio.current_time()
        async with self._upkeep.write_turn():
            if trio.current_time() - looked_at < _LOOK_IS_FRESH:
                self._stop(members)
            # One that is slower than this is in the kernel, and stops before it runs any more.
            give_up_at = trio.current_time() + _TIME_TO_STOP
            while self._stop(await _look(trees)):
                if trio.current_time() > give_up_at:
                    break
                await trio.sleep(0.002)
        await self._check_turn_is_free(trees)

    def _stop(self, members: Members) -> bool:
        """Whether any process had yet to stop."""
        sent = False
        for tree, processes in members.items():
            running = [process for process in processes if not process.stopped]
            # A tree that has been sent TERM must be able to act on it.
            if running and tree in self._wanted and tree.kill_at is None:
                self._signalled.add(tree)
                send(tree, running, SIGSTOP)
                sent = True
        return sent

    async def _check_turn_is_free(self, trees: Collection[Tree]) -> None:
        """PostgreSQL gives the turn to whoever was waiting for it, frozen or not. If the next turn
        is slow to come, the trees run on, and are frozen at another moment."""

        async def thaw_soon() -> None:
            await trio.sleep(_TIME_FOR_A_TURN)
            self._asked.set()
            self._frozen.difference_update(trees)
            with suppress(OSError):
                await self._thaw(trees)

        self._frozen.update(trees)
        self._signalled.update(trees)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(thaw_soon)
            with suppress(StoreError):  # a store that is away is held up by nobody
                async with self._upkeep.write_turn():
                    pass
            nursery.cancel_scope.cancel()


async def _look(trees: Collection[Tree]) -> Members:
    return find_members(trees, await in_thread(list_processes)) if trees else {}
