"""Keeping clear of the cards that other programs compute on.

NVML is asked only about the cards that the store might hand out, while a job is waiting for one.
"""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress

import trio

from tuirunner.keeper.processes import list_processes
from tuirunner.model.variables import token_in

_FRESH = 1.0
_PATIENCE = 0.25  # for a look, after which the jobs that need no card go on without it
_MPS_SERVER = "nvidia-cuda-mps"  # as the kernel shortens its name


class GpuWatch:
    def __init__(self, token: str, on_news: Callable[[], None]) -> None:
        self._token = token
        self._on_news = on_news
        self._wanted: Mapping[str, bool] = {}
        self._is_foreign: dict[str, bool] = {}
        self._looked_at = 0.0
        self._asked = trio.Event()

    def checked(self) -> frozenset[str]:
        return frozenset(self._is_foreign)

    def foreign(self) -> frozenset[str]:
        return frozenset(card for card, is_foreign in self._is_foreign.items() if is_foreign)

    def follow(self, wanted: Mapping[str, bool]) -> None:
        """Takes a step's `open_gpus`. What is known of any other card is forgotten, because it
        would be out of date by the time that it mattered."""
        if not (wanted or self._wanted):
            return
        self._wanted = wanted
        self._is_foreign = {
            card: self._is_foreign[card] for card in self._is_foreign.keys() & wanted
        }
        if wanted.keys() - self._is_foreign or (
            wanted and time.monotonic() > self._looked_at + _FRESH
        ):
            self._asked.set()

    async def serve(self) -> None:
        while True:
            await self._asked.wait()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._lose_patience)
                found = await self._look(self._wanted)
                nursery.cancel_scope.cancel()
            self._asked, self._looked_at = trio.Event(), time.monotonic()
            self._is_foreign = {card: found[card] for card in found.keys() & self._wanted}
            self._on_news()

    async def _lose_patience(self) -> None:
        await trio.sleep(_PATIENCE)
        while True:
            if self._wanted.keys() - self._is_foreign:
                self._is_foreign = dict.fromkeys(self._wanted, True) | self._is_foreign
                self._on_news()
            await trio.sleep(_PATIENCE)

    async def _look(self, cards: Mapping[str, bool]) -> dict[str, bool]:
        while True:
            with suppress(OSError, RuntimeError):  # no descriptor or thread can be had
                # A broken driver may never answer.
                return await trio.to_thread.run_sync(self._ask, cards, abandon_on_cancel=True)
            await trio.sleep(_FRESH)

    def _ask(self, cards: Mapping[str, bool]) -> dict[str, bool]:
        from tuirunner.runner import gpus

        users = gpus.users(cards)
        return {card: self._has_stranger(users[card], held) for card, held in cards.items()}

    def _has_stranger(self, pids: set[int], is_held: bool) -> bool:
        seen = list_processes(pids)
        others = [process for process in seen if not process.name.startswith(_MPS_SERVER)]
        if is_held:
            return any(token_in(process.marker or "") != self._token for process in others)
        # In a container no process is seen under the id that NVML gives. Such a one is taken to be
        # ours only on a card that one of our jobs holds.
        return bool(others) or len(seen) < len(pids)
