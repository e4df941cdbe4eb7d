"""Waiting for the processes that a command left in its session when it exited."""

import time
from collections.abc import Callable, Sequence

from tuirunner.keeper import sessions
from tuirunner.keeper.loop import Loop
from tuirunner.keeper.processes import Process, list_processes

_NAMED = 3
_UNNOTICED = 0.05  # most end this soon, or leave the session as daemons do
_QUICKEST, _SLOWEST = 0.002, 0.1
_LONGEST_STALE = 5.0


class SessionWatcher:
    """Tells `on_waiting` a session's members as they change, and `on_empty` when it has none.

    They are polled, because nothing announces that a process has left its session. A poll reads
    only the oldest few, and the whole table is searched again only when those have changed.
    """

    def __init__(
        self,
        loop: Loop,
        session: int,
        on_waiting: Callable[[Sequence[Process]], None],
        on_empty: Callable[[], None],
    ) -> None:
        self.cancelled = False
        self._loop = loop
        self._session = session
        self._on_waiting = on_waiting
        self._on_empty = on_empty
        self._began = time.monotonic()
        self._watched: list[tuple[int, float, str]] = []
        self._told = False
        self._stale_at = 0.0
        self._search()

    def _search(self) -> None:
        self._loop.in_thread(lambda: sessions.members(self._session), self._searched)

    def _searched(self, members: list[Process] | Exception) -> None:
        if self.cancelled:
            return
        if isinstance(members, Exception):  # there is no descriptor to look with
            self._loop.schedule(self._search, _SLOWEST)
        elif not members:
            self._on_empty()
        else:
            waited = time.monotonic() - self._began
            self._told = waited >= _UNNOTICED
            if self._told:
                self._on_waiting(members)
            self._watched = self._identities(members[:_NAMED])
            # A loop's children come and go, and each change that is told is a write to the store.
            self._stale_at = time.monotonic() + min(max(waited, _UNNOTICED), _LONGEST_STALE)
            self._poll_later()

    def _poll_later(self) -> None:
        pause = (time.monotonic() - self._began) / 10
        self._loop.schedule(self._poll, min(max(pause, _QUICKEST), _SLOWEST))

    def _poll(self) -> None:
        if self.cancelled:
            return
        try:
            left = self._identities(list_processes(pid for pid, *_ in self._watched))
        except OSError:
            left = []
        changed = left != self._watched or not self._told
        if not left or (changed and time.monotonic() >= self._stale_at):
            self._search()
        else:
            self._poll_later()

    def _identities(self, processes: Sequence[Process]) -> list[tuple[int, float, str]]:
        members = (each for each in processes if each.session == self._session)
        return [(each.pid, each.born, each.name) for each in members]


def describe(members: Sequence[Process]) -> str:
    named = ", ".join(f"{process.pid} ({process.name})" for process in members[:_NAMED])
    others = " and others" if len(members) > _NAMED else ""
    return f"waiting for background process{'es' if len(members) > 1 else ''} {named}{others}"
