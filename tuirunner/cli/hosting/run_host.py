"""The runner of a `run`: a live one, or one started for it and drained after it."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tuirunner.cli.connection import command_for_runner, say_if_nothing_starts
from tuirunner.cli.hosting.handover import Successor
from tuirunner.cli.hosting.options import (
    live_here,
    logout_warning,
    may_host,
    refuse_runner_flags,
    runner_flags,
)
from tuirunner.cli.interrupts import Interrupts
from tuirunner.cli.output.messages import say
from tuirunner.cli.parsing.arguments import Arguments
from tuirunner.client.queue import Queue
from tuirunner.keeper.private_files import open_private
from tuirunner.model.errors import BadInput, Refused
from tuirunner.model.views import Runner

# Every `run` on a home shares this lock while it waits, and one that drains its runner holds it
# alone. So no `run` loses its runner to the end of another.
_LOCK_FILE = "run.lock"
_POLL = 0.01


@contextmanager
def runner_at_hand(args: Arguments, queue: Queue, interrupts: Interrupts) -> Iterator[None]:
    if not may_host(args, queue.settings):
        say_if_nothing_starts(args, queue)
        if not queue.runners():
            say("With --host, `run` would host one.", "yellow")
        yield
        return
    lock = open_private(os.path.join(queue.settings.home, _LOCK_FILE), os.O_RDWR)
    try:
        while not _try_lock(lock, fcntl.LOCK_SH):
            interrupts.check()
            time.sleep(_POLL)
        name = None if live_here(queue) else _start(args, queue)
        if name is None:
            refuse_runner_flags(args, live_here(queue))
            say_if_nothing_starts(args, queue)
        try:
            yield
        finally:
            if name is not None:
                interrupts.urgent = lambda: True
                _dismiss(args, queue, name, lock)
    finally:
        os.close(lock)


def _start(args: Arguments, queue: Queue) -> str | None:
    """The new runner's name, or None if another got there first."""
    name = queue.settings.runner_name or f"{os.uname().nodename}-run-{os.getpid()}"
    try:
        Successor(args, queue.settings, [f"--name={name}", *runner_flags(args)]).detach()
    except (BadInput, Refused):
        if live_here(queue):
            return None
        raise
    return name


def _dismiss(args: Arguments, queue: Queue, name: str, lock: int) -> None:
    if (runner := _live(queue, name)) is None or runner.state != "running":
        return
    # The rest of a cluster's work is for the runners that are there to stay.
    others_go_on = any(each.takes_work and not each.is_here for each in queue.runners())
    is_needed = not others_go_on and (runner.running or queue.status().counts["queued"])
    if not is_needed and _try_lock(lock, fcntl.LOCK_EX):
        queue.drain(runner=name)
        # Someone may have added a job since we looked, and it may take hours.
        while (runner := _live(queue, name)) and runner.state != "running" and not runner.running:
            time.sleep(_POLL)
        if runner is None:
            return
        if others_go_on:
            say(f"Runner {name} finishes what it has started in the background, and then exits.")
            return
        queue.abort_drain(runner=name)
    say(
        f"Other jobs need the runner (pid {runner.pid}), so it stays in the background. "
        f"{command_for_runner(args, queue.settings, 'drain', name)} stops it."
    )
    if warning := logout_warning():
        say(warning, "yellow")


def _live(queue: Queue, name: str) -> Runner | None:
    return next((runner for runner in queue.runners() if runner.name == name), None)


def _try_lock(lock: int, kind: int) -> bool:
    try:
        fcntl.flock(lock, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
