"""The loop that asks the store whether anything has changed, and lets the feeds read."""

import asyncio
from collections.abc import Callable
from time import monotonic

from tuirunner.client.queue import Queue
from tuirunner.console.data.context import Context
from tuirunner.console.data.feed import Feed
from tuirunner.model.errors import StoreError

INTERVAL = 0.25
# A queue that has changed at this many polls in a row is under load, and is polled less often.
LOAD_STREAK = 4
INTERVAL_UNDER_LOAD = 1.0
# With no key and no change for this long the console is at rest, and its clocks move in steps.
REST_AFTER = 10.0
INTERVAL_AT_REST = 0.5
TICK_AT_REST = 5


class Poller:
    def __init__(
        self, data: Context, feeds: Callable[[], list[Feed]], shows_clocks: Callable[[], bool]
    ) -> None:
        """Both functions describe the view that is in sight."""
        self._backend, self._monitor = data.backend, data.monitor
        self._activity = data.activity
        self._feeds = feeds
        self._shows_clocks = shows_clocks
        self._woken_at = monotonic()
        self._tick = 0
        self._was_ticking = True

    def wake(self) -> None:
        self._woken_at = monotonic()

    @property
    def at_rest(self) -> bool:
        counting_down = any(runner.state == "draining" for runner in self._monitor.runners)
        return monotonic() - self._woken_at > REST_AFTER and not counting_down

    async def run(self) -> None:
        backend, streak = self._backend, 0
        while True:
            before = backend.version
            try:
                backend.version = await backend.status.call(Queue.changes)
            except StoreError as error:
                backend.outage = str(error)
                backend.on_change()
                await asyncio.sleep(INTERVAL_UNDER_LOAD)
                continue
            streak = streak + 1 if backend.version != before else 0
            if streak or self._slow_work():
                self.wake()
            self._poll_feeds()
            usual = INTERVAL_AT_REST if self.at_rest else INTERVAL
            await asyncio.sleep(usual if streak < LOAD_STREAK else INTERVAL_UNDER_LOAD)

    def _poll_feeds(self) -> None:
        monitor, step = self._monitor, TICK_AT_REST if self.at_rest else 1
        tick = int(monitor.now) // step * step
        ticked, self._tick = tick != self._tick, tick
        if self._backend.outage:
            monitor.feed.reload()
        for feed in (monitor.feed, *self._feeds()):
            feed.poll(ticked=ticked)
        if ticked or not self.at_rest:
            monitor.usage.feed.poll(ticked=ticked)
        if monitor.status:
            busy = bool(monitor.status.counts["running"])
            monitor.throughput.sample(monotonic(), monitor.finished_attempts, busy=busy)
        was_ticking, self._was_ticking = self._was_ticking, self._ticking()
        if self._slow_work() or (was_ticking and (ticked or not self._was_ticking)):
            self._backend.on_change()

    def _slow_work(self) -> bool:
        slow_read = any(feed.slow for feed in self._feeds())
        return bool(self._activity.progress or self._activity.key_is_slow or slow_read)

    def _ticking(self) -> bool:
        """Whether anything in sight changes from one second to the next."""
        status, rate = self._monitor.status, self._monitor.throughput.per_minute
        timed = status and (status.counts["running"] or status.counts["scheduled"])
        return bool(timed or rate or self._shows_clocks() or self._activity.remark)
