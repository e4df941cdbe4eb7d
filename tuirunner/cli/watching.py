"""Keeping count of some jobs while they run."""

import time
from collections import Counter

from tuirunner.cli.output import counted
from tuirunner.client.queue import Queue
from tuirunner.model.ids import Ids
from tuirunner.model.states import FINAL, State

_POLL = 0.03
# Counting a million jobs is slow. Resting this many times as long leaves the runner its time.
_REST_PER_WORK = 10


class Watch:
    def __init__(self, queue: Queue, ids: Ids, max_failures: int | None) -> None:
        self._queue = queue
        self._ids = ids
        self._max_failures = max_failures
        self._count()

    def _count(self) -> None:
        began = time.monotonic()
        self._changes = self._queue.changes()
        self.projects = self._queue.counts(self._ids)
        self.totals: Counter[State] = Counter()
        for counts in self.projects.values():
            self.totals.update(counts)
        ended = time.monotonic()
        self._next_count = ended + (ended - began) * _REST_PER_WORK

    def look_again(self) -> None:
        """Rest a moment, and bring the counts up to date if they are due."""
        time.sleep(_POLL)
        if time.monotonic() >= self._next_count and self._queue.changes() != self._changes:
            self._count()

    @property
    def unfinished(self) -> int:
        return sum(count for state, count in self.totals.items() if state not in FINAL)

    @property
    def too_many_failed(self) -> bool:
        return self._max_failures is not None and self.totals["failed"] >= self._max_failures

    @property
    def halted(self) -> bool:
        """--max-failures has held the rest, and the last running job has ended."""
        return self.too_many_failed and self.unfinished == self.totals["blocked"]

    def halt_notice(self) -> str:
        return (
            f"{counted(self.totals['failed'])} failed, so --max-failures holds the other "
            f"{self.unfinished:,}. `tuirunner release` or `cancel` settles them."
        )
