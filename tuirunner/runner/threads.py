"""Calling into a thread at once."""

from collections.abc import Callable
from typing import Any, TypeVar

import trio
from trio import lowlevel

T = TypeVar("T")

_WAIT_FOR_A_THREAD = 0.02


async def in_thread(work: Callable[[], T]) -> T:
    """Like `trio.to_thread.run_sync`, but the work begins before any other task runs, and on a
    machine that can start no more threads it waits for one of ours. It cannot be cancelled."""
    task, token = lowlevel.current_task(), lowlevel.current_trio_token()

    def deliver(result: Any) -> None:
        token.run_sync_soon(lowlevel.reschedule, task, result)

    while True:
        try:
            lowlevel.start_thread_soon(work, deliver)
        except RuntimeError:
            await trio.sleep(_WAIT_FOR_A_THREAD)
        else:
            done: T = await lowlevel.wait_task_rescheduled(lambda _: lowlevel.Abort.FAILED)
            return done
