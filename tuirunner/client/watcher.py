"""The part of the queue that watches jobs as they run."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from tuirunner.client import waiting
from tuirunner.client.logs import follow
from tuirunner.client.own_job import without_own_job
from tuirunner.client.reader import QueueReader
from tuirunner.model.errors import Refused
from tuirunner.model.ids import Ids
from tuirunner.model.selection import ALL, Target
from tuirunner.model.views import (
    Runner,
    Usage,
    Waited,
)
from tuirunner.store.query import logs, runners

if TYPE_CHECKING:
    from tuirunner.client.usage import Sampler


class QueueWatcher(QueueReader):
    _sampler: "Sampler | None" = None

    def usage(self, job_ids: Iterable[int]) -> dict[int, Usage]:
        """Of those that are running on this machine. CPU is measured since the last call."""
        from tuirunner.client.usage import Sampler

        self._sampler = self._sampler or Sampler(self.settings.home)
        return self._sampler.sample(runners.markers(self._db, set(job_ids)))

    def log(self, job_id: int, attempt: int | None = None) -> logs.Log:
        """An attempt's output; by default the latest's, which is empty before the first start."""
        latest = self.job(job_id).attempt
        if attempt is not None and not 1 <= attempt <= max(latest, 1):
            raise Refused(f"job {job_id} has no attempt {attempt}; it has had {latest}")
        return logs.Log(self._db, job_id, attempt or max(latest, 1))

    def follow(
        self, job_id: int, *, attempt: int | None = None, tail: int | None = None
    ) -> Iterator[bytes]:
        """Output as it comes, through retries, until the job (or the given attempt) has ended."""
        return follow(self._db, self.job(job_id).id, attempt, tail)

    def wait(
        self,
        target: Target = ALL,
        *,
        timeout: float | None = None,
        on_poll: Callable[[], None] | None = None,
        after: int | None = None,
    ) -> Waited:
        """Until the jobs that are selected now are final. Raises `TimeoutError`.

        Called by a job, it leaves out that job and those that need it. With `after`, an
        `event_cursor()` from when the ids were known to be stored, a job that has been discarded
        since is no error, and counts as it ended.
        """
        self._admit_inbox()
        cursor = self.event_cursor() if after is None else after
        ids = target if isinstance(target, Ids) and after is not None else self.ids(target)
        ids = without_own_job(self.settings, ids)
        return waiting.until_final(self._db, ids, cursor, timeout, on_poll)

    def wait_drained(self, runners: Iterable[Runner]) -> bool:
        """True once they have drained; False if the drain is aborted or one of them dies."""
        return waiting.until_drained(self._db, runners)
