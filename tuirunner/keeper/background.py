"""Waiting for the processes that a command left in its session when it exited."""

from collections.abc import Callable, Sequence

import trio

from tuirunner.keeper import sessions
from tuirunner.keeper.processes import Process, list_processes
from tuirunner.keeper.threads import in_thread

_NAMED = 3
_UNNOTICED = 0.05  # most end this soon, or leave the session as daemons do
_QUICKEST, _SLOWEST = 0.002, 0.1
_LONGEST_STALE = 5.0


async def outlast(session: int, on_waiting: Callable[[Sequence[Process]], None]) -> None:
    """Returns once the session is empty. `on_waiting` is told its members as they change.

    They are polled, because nothing announces that a process has left its session. A poll reads
    only the oldest few, and the whole table is searched again only when those have changed.
    """
    began = trio.current_time()
    while True:
        try:
            if not (members := await in_thread(lambda: sessions.members(session))):
                return
            waited = trio.current_time() - began
            if told := waited >= _UNNOTICED:
                on_waiting(members)
            watched = _identities(session, members[:_NAMED])
            # A loop's children come and go, and each change that is told is a write to the store.
            stale_at = trio.current_time() + min(max(waited, _UNNOTICED), _LONGEST_STALE)
            while True:
                pause = (trio.current_time() - began) / 10
                await trio.sleep(min(max(pause, _QUICKEST), _SLOWEST))
                left = _identities(session, list_processes(pid for pid, *_ in watched))
                stale = (left != watched or not told) and trio.current_time() >= stale_at
                if stale or not left:
                    break
        except OSError:  # no descriptor to look with
            await trio.sleep(_SLOWEST)


def _identities(session: int, processes: Sequence[Process]) -> list[tuple[int, float, str]]:
    return [(each.pid, each.born, each.name) for each in processes if each.session == session]


def describe(members: Sequence[Process]) -> str:
    named = ", ".join(f"{process.pid} ({process.name})" for process in members[:_NAMED])
    others = " and others" if len(members) > _NAMED else ""
    return f"waiting for background process{'es' if len(members) > 1 else ''} {named}{others}"
