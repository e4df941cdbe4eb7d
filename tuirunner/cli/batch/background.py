"""Telling someone who waits for jobs that background processes are what keeps them running."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tuirunner.cli.output.messages import say
from tuirunner.client.queue import Queue
from tuirunner.model.errors import TuirunnerError
from tuirunner.model.ids import Ids
from tuirunner.model.selection import Selection

_FIRST_LOOK, _LONGEST_PAUSE = 0.5, 5.0
_OLDEST_RUNNING = 100


def background_news(queue: Queue, ids: Ids, named: set[tuple[int, int]]) -> Iterator[str]:
    """A line for each attempt that only its background processes keep running, unless it is among
    those `named`, to which it is added."""
    for job in queue.page(Selection(ids=ids, states=("running",)), limit=_OLDEST_RUNNING):
        if job.note and not (job.stopping or job.frozen) and (job.id, job.attempt) not in named:
            named.add((job.id, job.attempt))
            yield f"Job {job.id}'s command has exited, and it is {job.note}."


@contextmanager
def naming_background(queue: Queue, ids: Ids) -> Iterator[None]:
    """While the block waits for these jobs, name the background processes that hold them up."""
    done, named = threading.Event(), set[tuple[int, int]]()

    def look_now_and_then() -> None:
        pause = _FIRST_LOOK
        while not done.wait(pause):
            with suppress(TuirunnerError):  # the wait itself reports a store that is away
                for line in background_news(queue, ids, named):
                    say(line, "yellow")
            pause = min(pause * 1.5, _LONGEST_PAUSE)

    # Not joined: a store that has stopped answering must not delay Ctrl+C or a timeout.
    threading.Thread(target=look_now_and_then, daemon=True).start()
    try:
        yield
    finally:
        done.set()
