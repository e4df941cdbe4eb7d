"""The console's pulse: it watches the queue as a whole, and tells the feeds when to read."""

import asyncio
from collections import deque
from contextlib import suppress
from functools import partial
from itertools import pairwise
from time import monotonic, time
from typing import TYPE_CHECKING

from tuirunner.client.queue import Queue
from tuirunner.console.alerts import Alerts
from tuirunner.console.feed import Feed
from tuirunner.model.errors import StoreError
from tuirunner.model.selection import Selection
from tuirunner.model.views import Job, Project, Runner, Status

if TYPE_CHECKING:
    from tuirunner.console.app import Console

BEAT = 0.25
# A queue that has changed at this many beats in a row is under load, and is looked at less often.
LOAD_STREAK = 4
BEAT_UNDER_LOAD = 1.0
BUCKET = 3.0
BUCKETS = 20
FEWEST_BUCKETS = 4
MOST_RECALLED = 500


class Throughput:
    """Attempts finished in each few seconds of the last minute."""

    def __init__(self) -> None:
        self._totals: deque[tuple[float, int]] = deque(maxlen=BUCKETS + 1)

    def sample(self, now: float, total: int) -> None:
        if not self._totals or now - self._totals[-1][0] >= BUCKET:
            self._totals.append((now, total))

    def recall(self, now: float, total: int, ages: list[float]) -> None:
        """Start with a past, given how long ago each of the latest attempts ended."""
        self._totals.extend(
            (now - ago * BUCKET, total - sum(age < ago * BUCKET for age in ages))
            for ago in range(BUCKETS, -1, -1)
        )

    @property
    def rates(self) -> list[float]:
        return [max(0, m - n) / (t - s) for (s, n), (t, m) in pairwise(self._totals)]

    @property
    def per_minute(self) -> float:
        """Since work began, if that was within the minute."""
        totals = list(self._totals)
        while len(totals) > FEWEST_BUCKETS + 1 and totals[1][1] == totals[0][1]:
            del totals[0]
        if len(totals) < 2:
            return 0
        (start, before), (end, after) = totals[0], totals[-1]
        return max(0, 60 * (after - before) / (end - start))


class Monitor:
    def __init__(self, app: "Console") -> None:
        self._app = app
        self._alerts = Alerts(app)
        self._clock_offset = 0.0
        self._finished: int | None = None
        self.version = -1
        self.status: Status | None = None
        self.projects: dict[str, Project] = {}
        self.project_turns: dict[str, int] = {}  # in order of first sight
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

    async def run(self) -> None:
        streak = 0
        painted, ticking = 0, True
        while True:
            before = self.version
            try:
                self.version = await self._app.links.status.call(Queue.changes)
            except StoreError as error:
                self.trouble = str(error)
                self._app.repaint()
                await asyncio.sleep(BEAT_UNDER_LOAD)
                continue
            if self.trouble:
                self.feed.reload()
            for feed in (*self._app.feeds(), self._app.usage.feed):
                feed.beat()
            if self._finished is not None:
                self.throughput.sample(monotonic(), self._finished)
            second, was_ticking, ticking = int(self.now), ticking, self._ticking()
            if self._app.working or (was_ticking and (second != painted or not ticking)):
                painted = second
                self._app.repaint()
            streak = streak + 1 if self.version != before else 0
            await asyncio.sleep(BEAT if streak < LOAD_STREAK else BEAT_UNDER_LOAD)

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
                lambda queue: queue.timeline(BUCKET * BUCKETS, limit=MOST_RECALLED)
            )
            if len(latest) < MOST_RECALLED:
                ages = [self.now - each.finished_at for each in latest if each.finished_at]
                self.throughput.recall(monotonic(), finished, ages)
