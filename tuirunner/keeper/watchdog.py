"""The process that stops a runner's jobs when the runner cannot: it was killed, or is frozen.

It reads lines from the runner, and acts when the pipe closes or the lease runs out:

    + MARKER        is about to start (told before the spawn, so that there is no gap)
    = MARKER PID    has started
    - MARKER        has ended
    ! TIME          the lease holds until then, on the monotonic clock
"""

import os
import select
import signal
import time

from tuirunner.keeper.trees import Tree, stop_trees

_GATHER_MS = 50  # so that it wakes for many short jobs at once


def watch(kill_grace: float) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    os.write(1, b"ready\n")
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    readable, closed = select.poll(), select.poll()
    readable.register(0, select.POLLIN)
    closed.register(0, select.POLLHUP)
    trees: dict[str, Tree] = {}
    lease_ends: float | None = None
    unread = b""
    while True:
        wait = (
            None
            if lease_ends is None or not trees
            else max(0, lease_ends - time.monotonic()) * 1000
        )
        if not readable.poll(wait):
            stop_trees(list(trees.values()), kill_grace)
            trees.clear()
            continue
        if not (data := os.read(0, 1 << 20)):
            break
        *lines, unread = (unread + data).split(b"\n")
        for line in lines:
            kind, word, *pid = line.decode().split()
            if kind == "!":
                lease_ends = float(word)
            elif kind == "-":
                trees.pop(word, None)
            else:
                trees[word] = Tree(word, *map(int, pid))
        if len(data) < 1 << 14:
            closed.poll(_GATHER_MS)
    stop_trees(list(trees.values()), kill_grace)
