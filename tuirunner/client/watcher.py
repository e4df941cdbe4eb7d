"""The part of the queue that watches jobs as they run."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Unpack

from tuirunner.client import waiting
from tuirunner.client.logs import Output, Stream, View, open_log
from tuirunner.client.own_job import without_own_job
from tuirunner.client.reader import QueueReader
from tuirunner.model.ids import Ids
from tuirunner.model.selection import ALL, Target
from tuirunner.model.views import (
    Runner,
    Usage,
    Waited,
)
from tuirunner.store.query import runners
from tuirunner.store.query.logs import Log

if TYPE_CHECKING:
    from tuirunner.client.usage import Sampler
    from tuirunner.keeper.client import Attachment


class QueueWatcher(QueueReader):
    _sampler: "Sampler | None" = None

    def usage(self, job_ids: Iterable[int]) -> dict[int, Usage]:
        """Of those that are running on this machine. CPU is measured since the last call."""
        from tuirunner.client.usage import Sampler

        self._sampler = self._sampler or Sampler(self.settings.home)
        return self._sampler.sample(runners.markers(self._db, set(job_ids)))

    def log(self, job_id: int, attempt: int | None = None, *, stream: Stream | None = None) -> Log:
        """An attempt's output; by default the latest's, which is empty before the first start.

        With `stream`, "stdout" or "stderr", it holds only that stream's bytes.
        """
        self._catch_up()
        return open_log(self._db, job_id, attempt, stream)

    def output(self, job_id: int, **view: Unpack[View]) -> Output:
        """What `logs` prints, as an iterable of bytes.

        Where output is missing, the merged view has a note. One `stream` has no place for a note,
        so it raises `IncompleteOutput` after its last byte.
        """
        self._catch_up()
        return Output(self._db, job_id, follow=False, **view)

    def follow(self, job_id: int, **view: Unpack[View]) -> Output:
        """`output` as it comes, through retries, until the job (or the given attempt) has ended."""
        self._catch_up()
        return Output(self._db, job_id, follow=True, **view)

    def send(self, job_id: int, text: str | bytes, *, enter: bool = True) -> None:
        """Type into an `interactive` job that is running on this machine. Raises `Refused`."""
        from tuirunner.client.input import send

        send(self._db, job_id, text, enter=enter)

    def attach(self, job_id: int) -> "Attachment":
        """A live connection to the terminal of such a job. Close it to detach."""
        from tuirunner.client.input import attach

        return attach(self._db, job_id)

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
        self._catch_up()
        cursor = self.event_cursor() if after is None else after
        ids = target if isinstance(target, Ids) and after is not None else self.ids(target)
        ids = without_own_job(self.settings, ids)
        return waiting.until_final(self._db, ids, cursor, timeout, on_poll)

    def wait_drained(self, runners: Iterable[Runner]) -> bool:
        """True once they have drained; False if the drain is aborted or one of them dies."""
        return waiting.until_drained(self._db, runners)
