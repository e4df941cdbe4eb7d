"""Calling into a thread at once."""

from collections.abc import Callable
from typing import TypeVar

import outcome
from trio import lowlevel

T = TypeVar("T")


async def in_thread(work: Callable[[], T]) -> T:
    """Like `trio.to_thread.run_sync`, except that the work begins before any other task runs, and
    that it costs a third as much. It cannot be cancelled."""
    task, token = lowlevel.current_task(), lowlevel.current_trio_token()

    def deliver(result: outcome.Outcome[T]) -> None:
        token.run_sync_soon(lowlevel.reschedule, task, result)

    lowlevel.start_thread_soon(work, deliver)
    done: T = await lowlevel.wait_task_rescheduled(lambda _: lowlevel.Abort.FAILED)
    return done
