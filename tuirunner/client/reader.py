"""The half of the queue that only reads."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Self

from tuirunner.client import selection, waiting
from tuirunner.client.logs import follow
from tuirunner.model.errors import Refused
from tuirunner.model.ids import Ids
from tuirunner.model.selection import ALL, Order, Target, as_selection
from tuirunner.model.settings import Settings
from tuirunner.model.spec import JobSpec
from tuirunner.model.states import State
from tuirunner.model.views import (
    Attempt,
    Details,
    Event,
    Job,
    Key,
    ProjectSummary,
    Runner,
    Schedule,
    Status,
    Usage,
    Waited,
)
from tuirunner.store.db.pool import ConnectionPool
from tuirunner.store.jobs import schedules
from tuirunner.store.query import finder as finding
from tuirunner.store.query import job_views, logs, pagination, reports, rows, runners, summaries

if TYPE_CHECKING:
    from tuirunner.client.usage import Sampler
    from tuirunner.store.query.finder import Finder
    from tuirunner.store.query.logs import Log

_STREAM_STEP = 1000


class QueueReader:
    """Any number of threads may use it at once, and so may the child of a fork.

    A `target` is a job's id, several ids, or a `Selection`.
    """

    def __init__(self, settings: Settings, *, read_only: bool = False) -> None:
        self.settings = settings
        self._db = ConnectionPool(settings, read_only=read_only)
        self._sampler: Sampler | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Later calls raise `Refused`, and so does a wait in another thread."""
        self._db.close()

    def interrupt(self) -> None:
        """Make the queries that are under way, in any thread, raise `Interrupted`."""
        self._db.interrupt()

    def _find(self, target: Target = ALL) -> "AbstractContextManager[Finder]":
        return finding.find(self._db, as_selection(target))

    def changes(self) -> int:
        """A number that changes with every write. Cheap enough to poll."""
        return waiting.changes(self._db)

    def status(self) -> Status:
        """The live runners, the limits, and each project's counts."""
        with self._find() as finder:
            return reports.status(finder.obstacles)

    def runners(self) -> list[Runner]:
        """The live runners."""
        with self._db.snapshot():
            return runners.with_running(self._db, runners.live(self._db))

    def job(self, job_id: int) -> Job:
        """Raises `NoSuchJob`."""
        with self._find() as finder:
            return job_views.describe(finder.obstacles, rows.one(self._db, job_id))

    def details(self, job_id: int) -> Details:
        """A job with its attempts, its place in line and the jobs that it is linked to."""
        with self._find() as finder:
            return job_views.details(finder.obstacles, job_id)

    def ids(self, target: Target = ALL) -> Ids:
        """In order. Raises `NoSuchJob` for an id that stands alone; a range may have gaps."""
        return selection.resolve(self._db, as_selection(target))

    def jobs(self, target: Target = ALL, *, limit: int | None = None) -> Iterator[Job]:
        """Streamed, by id."""
        ids = selection.resolve(self._db, as_selection(target), limit=limit)
        return (job for chunk in ids.chunks(_STREAM_STEP) for job in self._describe(chunk))

    def _describe(self, ids: list[int]) -> list[Job]:
        with self._find() as finder:
            return job_views.describe_ids(finder.obstacles, ids)

    def specs(self, target: Target = ALL) -> Iterator[tuple[int, JobSpec]]:
        """Each job's id and all that it was submitted with, `needs` and `after` too."""
        chunks = self.ids(target).chunks(_STREAM_STEP)
        return (spec for chunk in chunks for spec in job_views.specs(self._db, chunk))

    def page(
        self, target: Target = ALL, *, offset: int = 0, limit: int = 50, order: Order = "line"
    ) -> list[Job]:
        """A window on the jobs, in the given order."""
        with self._find(target) as finder:
            ids = pagination.page(finder, order, offset, limit) if limit > 0 else []
            return job_views.describe_ids(finder.obstacles, ids)

    def position(self, job_id: int, target: Target = ALL, *, order: Order = "line") -> int | None:
        """The job's offset for `page`, or None if it is not selected."""
        with self._find(target) as finder:
            return pagination.position(finder, order, job_id)

    def count(self, target: Target = ALL) -> int:
        """Projects, states and causes have kept counts; other filters search the jobs."""
        with self._find(target) as finder:
            return finder.totals.total()

    def counts(self, target: Target = ALL) -> dict[str, dict[State, int]]:
        """By project and state."""
        with self._find(target) as finder:
            return finder.counts()

    def summary(self, target: Target = ALL) -> list[ProjectSummary]:
        """For each project: its limit, peak, outcomes, times and latest errors."""
        with self._find(target) as finder:
            return summaries.summarise(finder)

    def keys(self) -> list[Key]:
        """The keys that are in use, waited for or given a limit."""
        with self._find() as finder:
            return reports.keys(finder.obstacles)

    def schedules(self) -> list[Schedule]:
        """The recurring jobs, by name."""
        with self._find() as finder:
            return schedules.describe_all(finder.obstacles)

    def timeline(self, seconds: float, *, limit: int = 2000) -> list[Attempt]:
        """The latest attempts that ended in the last `seconds`, then the running ones."""
        with self._db.snapshot():
            return reports.timeline(self._db, seconds, limit)

    def finished_attempts(self) -> int:
        """How many attempts have ever ended; sample it for a rate."""
        return reports.finished_attempts(self._db)

    def history(self, limit: int = 100) -> list[JobSpec]:
        """The latest distinct commands, newest first."""
        return reports.history(self._db, limit)

    def event_cursor(self) -> int:
        """Give it to `events` to get those from now on."""
        return reports.event_cursor(self._db)

    def events(self, after: int = 0, *, limit: int = 1000) -> list[Event]:
        """Changes of state, oldest first."""
        return reports.events(self._db, after, limit)

    def discarded(self, ids: Ids, after: int) -> int:
        """How many of these jobs have been deleted since that event, not having succeeded."""
        return reports.discarded(self._db, ids, after)

    def usage(self, job_ids: Iterable[int]) -> dict[int, Usage]:
        """Of those that are running on this machine. CPU is measured since the last call."""
        from tuirunner.client.usage import Sampler

        self._sampler = self._sampler or Sampler(self.settings.home)
        return self._sampler.sample(runners.markers(self._db, set(job_ids)))

    def log(self, job_id: int, attempt: int | None = None) -> "Log":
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
        from tuirunner.client.own_job import without_own_job

        cursor = self.event_cursor() if after is None else after
        ids = target if isinstance(target, Ids) and after is not None else self.ids(target)
        ids = without_own_job(self.settings, ids)
        return waiting.until_final(self._db, ids, cursor, timeout, on_poll)

    def wait_drained(self, runners: Iterable[Runner]) -> bool:
        """True once they have drained; False if the drain is aborted or one of them dies."""
        return waiting.until_drained(self._db, runners)
