"""The number of a submission's jobs in each state, kept up to date while they run."""

import time
from collections import Counter
from collections.abc import Callable

from tuirunner.client.queue import Queue
from tuirunner.client.submission import Receipt
from tuirunner.model.ids import Ids
from tuirunner.model.states import FINAL, State
from tuirunner.present.text import counted

_POLL = 0.02
_LONGEST_REST = 0.25
# Counting takes time from the jobs, so it is done seldom while it is slow or the end is far off.
_REST_PER_WORK = 20
_REST_PER_JOB = 0.0003


class JobCounts:
    def __init__(self, queue: Queue, ids: Ids, receipt: Receipt) -> None:
        self._queue = queue
        self._ids = ids
        self._receipt = receipt
        self._count()

    def look_at(self, ids: Ids) -> None:
        self._ids = ids
        self._count()

    def _count(self) -> None:
        began = time.monotonic()
        self._changes = self._queue.changes()
        self._too_many_failed = self._queue.halted(self._receipt)
        self.projects = self._queue.counts(self._ids)
        self.totals: Counter[State] = Counter()
        for counts in self.projects.values():
            self.totals.update(counts)
        ended = time.monotonic()
        far_off = min(self.unfinished * _REST_PER_JOB, _LONGEST_REST)
        self._next_count = ended + max((ended - began) * _REST_PER_WORK, far_off)

    def refresh(self) -> bool:
        """Count again if that is due. Returns whether it was."""
        due = time.monotonic() >= self._next_count and self._queue.changes() != self._changes
        if due:
            self._count()
        return due

    def rest(self, until: Callable[[], object] = lambda: False) -> None:
        """Return when there are new counts, when `until` holds, or else after a moment."""
        for _ in range(round(_LONGEST_REST / _POLL)):
            time.sleep(_POLL)
            if self.refresh() or until():
                return

    @property
    def unfinished(self) -> int:
        return sum(count for state, count in self.totals.items() if state not in FINAL)

    @property
    def halted(self) -> bool:
        """--max-failures has held the rest, and the last running job has ended."""
        return self._too_many_failed and self.unfinished == self.totals["blocked"]

    def halt_notice(self) -> str:
        return (
            f"{counted(self.totals['failed'])} failed, so --max-failures holds the other "
            f"{self.unfinished:,}. `tuirunner release` or `cancel` settles them."
        )
