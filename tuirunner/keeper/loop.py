"""The keeper's event loop: descriptors, timers, children's exits, and work that may block."""

import os
import selectors
import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from math import inf
from queue import SimpleQueue
from resource import struct_rusage
from typing import Any, TypeVar

T = TypeVar("T")
Callback = Callable[[], object]
OnExit = Callable[[int, struct_rusage], None]

_THREADS = 2  # more are added while all of them are stuck
_STUCK_AFTER = 0.05
_LONGEST_WAIT = 3600.0  # the selector refuses one that is very long


class Loop:
    """A process has one, made on its main thread. Every callback runs on that thread."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._timers: dict[Callback, float] = {}
        self._next_timer = inf  # never later than the earliest
        self._children: dict[int, OnExit] = {}
        # A child may be reaped before the thread that started it has reported its pid.
        self._reaped_early: dict[int, tuple[float, int, struct_rusage]] = {}
        self._work: SimpleQueue[tuple[Callable[[], Any], Callable[[Any], object]]] = SimpleQueue()
        self._done: deque[tuple[Callable[[Any], object], object]] = deque()
        self._unfinished = 0
        self._progressed = False
        self._alarm, self._ring = os.pipe()
        os.set_blocking(self._alarm, False)
        os.set_blocking(self._ring, False)
        self._selector.register(self._alarm, selectors.EVENT_READ)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._ring, warn_on_full_buffer=False)
        for _ in range(_THREADS):
            self._add_thread()

    def watch(self, descriptor: int, callback: Callback) -> None:
        self._selector.register(descriptor, selectors.EVENT_READ, callback)

    def watch_for_room(self, descriptor: int, wanted: bool) -> None:
        """Whether the descriptor's callback is also called when it can be written to."""
        events = selectors.EVENT_READ | (selectors.EVENT_WRITE if wanted else 0)
        self._selector.modify(descriptor, events, self._selector.get_key(descriptor).data)

    def unwatch(self, descriptor: int) -> None:
        """Closing it is not enough, because a child that is being started holds a copy.

        Its callback may be called once more, if it was ready in the present turn.
        """
        self._selector.unregister(descriptor)

    def schedule(self, callback: Callback, delay: float) -> None:
        """A callback has one timer, so this replaces an earlier one."""
        self._timers[callback] = at = time.monotonic() + delay
        self._next_timer = min(self._next_timer, at)

    def unschedule(self, callback: Callback) -> None:
        self._timers.pop(callback, None)

    def watch_child(self, pid: int, started: float, on_exit: OnExit) -> None:
        early = self._reaped_early.pop(pid, None)
        if early and early[0] >= started:  # or it was an earlier process with the same id
            on_exit(*early[1:])
        else:
            self._children[pid] = on_exit

    def in_thread(self, work: Callable[[], T], done: Callable[[T | Exception], object]) -> None:
        """For what may wait on a mount that has stopped answering. `done` gets what the work
        returned or raised."""
        self._unfinished += 1
        self._work.put((work, done))
        if self._unfinished > _THREADS and self._check_threads not in self._timers:
            self._progressed = False
            self.schedule(self._check_threads, _STUCK_AFTER)

    def at_once(self, work: Callable[[], T], done: Callable[[T | Exception], object]) -> None:
        """Like `in_thread`, for work that is known not to wait."""
        done(_outcome_of(work))

    def _add_thread(self) -> None:
        threading.Thread(target=self._serve_work, daemon=True).start()

    def _check_threads(self) -> None:
        if not self._work.empty():
            if not self._progressed:
                with suppress(RuntimeError):  # no thread can be had, so it is tried again
                    self._add_thread()
            self._progressed = False
            self.schedule(self._check_threads, _STUCK_AFTER)

    def _serve_work(self) -> None:
        while True:
            work, done = self._work.get()
            self._done.append((done, _outcome_of(work)))
            with suppress(BlockingIOError):
                os.write(self._ring, b"\0")

    def turn(self) -> None:
        """Wait until something happens, and act on it."""
        rung = False
        wait = min(self._next_timer - time.monotonic(), _LONGEST_WAIT)
        for key, _ in self._selector.select(wait):
            if key.data:
                key.data()
            else:
                rung = True
        # Exits come after output, which is thus read in the order that it arrived.
        if rung:
            reasons = os.read(self._alarm, 4096)
            while self._done:
                done, outcome = self._done.popleft()
                self._unfinished -= 1
                self._progressed = True
                done(outcome)
            if signal.SIGCHLD in reasons or len(reasons) == 4096:
                self._reap()
            if not self._unfinished:
                self._reaped_early.clear()
        if (now := time.monotonic()) >= self._next_timer:
            for callback in [callback for callback, at in self._timers.items() if at <= now]:
                if self._timers.get(callback, inf) <= now:  # an earlier one may have moved it
                    del self._timers[callback]
                    callback()
            self._next_timer = min(self._timers.values(), default=inf)

    def _reap(self) -> None:
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if on_exit := self._children.pop(pid, None):
                on_exit(status, usage)
            else:
                self._reaped_early[pid] = (time.monotonic(), status, usage)


def _outcome_of(work: Callable[[], T]) -> T | Exception:
    try:
        return work()
    except Exception as error:  # noqa: BLE001 - whoever asked decides what it means
        return error
