"""Freezing jobs' trees, at a moment when none of their processes has the store's turn to write.

A job may itself be writing to the store, as with `tuirunner add`. Were it frozen in the middle, no
other writer could go on, and so nobody could record its thaw.
"""

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from signal import SIGCONT, SIGSTOP

import trio

from tuirunner.keeper.processes import Process, list_processes
from tuirunner.keeper.trees import Tree, find_members, send
from tuirunner.model.errors import StoreError
from tuirunner.runner.maintenance import Maintenance
from tuirunner.runner.threads import in_thread

Members = Mapping[Tree, Collection[Process]]

_TRY_AGAIN = 0.25
# Each is under a second, after which PostgreSQL may end the session of an idle writer.
_TIME_TO_STOP = 0.3
_TIME_FOR_A_TURN = 0.15
_TIME_FOR_THE_OTHERS_TURNS = 0.5


class Freezer:
    def __init__(self, maintenance: Maintenance) -> None:
        self._maintenance = maintenance
        self._wanted: set[Tree] = set()
        self._signalled: set[Tree] = set()  # each needs a SIGCONT once it is no longer wanted
        self._frozen: set[Tree] = set()
        self._asked = trio.Event()

    def ask(self, tree: Tree, frozen: bool) -> None:
        if frozen != (tree in self._wanted):
            (self._wanted.add if frozen else self._wanted.discard)(tree)
            self._asked.set()

    def adopt(self, tree: Tree) -> None:
        """An earlier runner may have frozen it. It stays as it is until it is no longer wanted."""
        self._wanted.add(tree)
        self._signalled.add(tree)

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
        pids = [each.pid for members in (await _look(trees)).values() for each in members]
        async with self._maintenance.write_turn():
            # Only those are read again, so that they stop before they can ask for another turn.
            members = find_members(trees, await in_thread(lambda: list_processes(pids)))
            self._stop(members)
            # One that is slower than this is in the kernel, and stops before it runs any more.
            give_up_at = trio.current_time() + _TIME_TO_STOP
            while self._stop(await _look(trees)):
                if trio.current_time() > give_up_at:
                    break
                await trio.sleep(0.002)
        self._frozen.update(trees)
        self._signalled.update(trees)
        await self._check_turn_is_free(members)

    def _stop(self, members: Members) -> bool:
        """Whether any process had yet to stop."""
        sent = False
        for tree, processes in members.items():
            running = [process for process in processes if process.activity != "stopped"]
            if running and tree in self._wanted:
                self._signalled.add(tree)
                send(tree, running, SIGSTOP)
                sent = True
        return sent

    async def _check_turn_is_free(self, members: Members) -> None:
        """PostgreSQL gives the turn to whoever was waiting for it, frozen or not.

        If the next turn is slow to come, the processes that were asleep, and so may have been
        waiting, run on until the next try. Those that were busy stay frozen, so that a job with
        many writers loses at least one at each try.
        """

        async def give_way() -> None:
            await trio.sleep(_TIME_FOR_A_TURN)
            self._frozen.difference_update(members)
            self._asked.set()
            for processes in members.values():
                _continue(each for each in processes if each.activity == "asleep")
            await trio.sleep(_TIME_FOR_THE_OTHERS_TURNS)
            with suppress(OSError):
                await self._thaw(list(members))

        async with trio.open_nursery() as nursery:
            nursery.start_soon(give_way)
            with suppress(StoreError):  # a store that is away is held up by nobody
                async with self._maintenance.write_turn():
                    pass
            nursery.cancel_scope.cancel()


def _continue(processes: Iterable[Process]) -> None:
    for process in processes:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(process.pid, SIGCONT)


async def _look(trees: Collection[Tree]) -> Members:
    return find_members(trees, await in_thread(list_processes)) if trees else {}
