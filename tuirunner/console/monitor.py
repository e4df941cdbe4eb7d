"""The console's pulse: it watches the queue as a whole, and tells the feeds when to read."""

import asyncio
from contextlib import suppress
from functools import partial
from time import monotonic, time
from typing import TYPE_CHECKING

from tuirunner.client.queue import Queue
from tuirunner.console.alerts import Alerts
from tuirunner.console.feed import Feed
from tuirunner.console.throughput import WINDOW, Throughput
from tuirunner.model.errors import StoreError
from tuirunner.model.selection import Selection
from tuirunner.model.views import Job, Project, Runner, Status

if TYPE_CHECKING:
    from tuirunner.console.app import Console

BEAT = 0.25
# A queue that has changed at this many beats in a row is under load, and is looked at less often.
LOAD_STREAK = 4
BEAT_UNDER_LOAD = 1.0
# With no key and no change for this long the console is at rest, and its clocks move in steps.
REST_AFTER = 10.0
BEAT_AT_REST = 0.5
TICK_AT_REST = 5
MOST_RECALLED = 500


class Monitor:
    def __init__(self, app: "Console") -> None:
        self._app = app
        self._alerts = Alerts(app)
        self._clock_offset = 0.0
        self._finished = 0
        self._stirred_at = monotonic()
        self._tick = 0
        self._was_ticking = True
        self.version = -1
        self.status: Status | None = None
        self.projects: dict[str, Project] = {}
        self.throughput = Throughput()
        self.trouble: str | None = None  # why the store cannot be read
        self.feed = Feed(app, self._load)

    @property
    def now(self) -> float:
        """On the store's clock, which may not be this machine's."""
        return time() + self._clock_offset

    @property
    def runners(self) -> list[Runner]:
        return self.status.runners if self.status else []

    def runners_named(self, name: str | None) -> list[Runner]:
        """With no name, all."""
        return [runner for runner in self.runners if name in (None, runner.name)]

    def stir(self) -> None:
        self._stirred_at = monotonic()

    @property
    def at_rest(self) -> bool:
        counting_down = any(runner.state == "draining" for runner in self.runners)
        return monotonic() - self._stirred_at > REST_AFTER and not counting_down

    async def run(self) -> None:
        streak = 0
        while True:
            before = self.version
            try:
                self.version = await self._app.links.status.call(Queue.changes)
            except StoreError as error:
                self.trouble = str(error)
                self._app.repaint()
                await asyncio.sleep(BEAT_UNDER_LOAD)
                continue
            streak = streak + 1 if self.version != before else 0
            if streak or self._app.working:
                self.stir()
            self._beat()
            quiet_beat = BEAT_AT_REST if self.at_rest else BEAT
            await asyncio.sleep(quiet_beat if streak < LOAD_STREAK else BEAT_UNDER_LOAD)

    def _beat(self) -> None:
        app, step = self._app, TICK_AT_REST if self.at_rest else 1
        tick = int(self.now) // step * step
        ticked, self._tick = tick != self._tick, tick
        if self.trouble:
            self.feed.reload()
        for feed in app.feeds():
            feed.beat(ticked=ticked)
        if ticked or not self.at_rest:
            app.usage.feed.beat(ticked=ticked)
        if self.status:
            busy = bool(self.status.counts["running"])
            self.throughput.sample(monotonic(), self._finished, busy=busy)
        was_ticking, self._was_ticking = self._was_ticking, self._ticking()
        if app.working or (was_ticking and (ticked or not self._was_ticking)):
            app.repaint()

    def _ticking(self) -> bool:
        """Whether anything in sight changes from one second to the next."""
        app = self._app
        timed = self.status and (self.status.counts["running"] or self.status.counts["scheduled"])
        return bool(
            timed or self.throughput.per_minute or app.view is not app.jobs or app.footer.remarking
        )

    async def _load(self) -> None:
        def read(queue: Queue) -> tuple[Status, int, list[Job]]:
            failed = queue.page(Selection(states=("failed",)), limit=1)
            return queue.status(), queue.finished_attempts(), failed

        status, self._finished, failed = await self._app.links.status.call(read)
        before, self.status = self.status, status
        # An offset that wobbled with each read's delay would make the seconds on screen stutter.
        if abs(status.now - self.now) > 1:
            self._clock_offset = status.now - time()
        self.projects = {project.name: project for project in status.projects}
        self.trouble = None
        if before is None:
            self._app.spawn(partial(self._recall, self._finished))
        self._alerts.notice(before, status, failed[0] if failed else None)

    async def _recall(self, finished: int) -> None:
        with suppress(StoreError):
            latest = await self._app.links.status.call(
                lambda queue: queue.timeline(WINDOW, limit=MOST_RECALLED)
            )
            if len(latest) < MOST_RECALLED:
                ages = [self.now - each.finished_at for each in latest if each.finished_at]
                began = min((each.started_at for each in latest), default=self.now)
                self.throughput.recall(monotonic(), finished, ages, self.now - began)
