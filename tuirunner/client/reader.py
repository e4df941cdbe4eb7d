"""The part of the queue that only reads, which is all that `list` and `status` load."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from tuirunner.client.base import Client
from tuirunner.model.groups import group_in
from tuirunner.model.history import Entry
from tuirunner.model.ids import Ids
from tuirunner.model.selection import ALL, Order, Target, as_selection
from tuirunner.model.spec import JobSpec
from tuirunner.model.states import Stage, State
from tuirunner.model.units import parse_duration
from tuirunner.model.views import (
    Attempt,
    Details,
    Event,
    Group,
    Job,
    Key,
    ProjectSummary,
    Schedule,
    Status,
    Subject,
)
from tuirunner.store.query import group_views, groups, job_views, references, reports, rows
from tuirunner.store.query.finder import Finder, find, resolve

if TYPE_CHECKING:
    from tuirunner.model.outline import Graph
    from tuirunner.model.results import ResultRow
    from tuirunner.store.query.outline import Outline

_STREAM_CHUNK = 1000


class QueueReader(Client):
    def _find(self, target: Target = ALL) -> AbstractContextManager[Finder]:
        self._catch_up()
        return find(self._db, as_selection(target))

    def changes(self) -> int:
        """A number that changes with every write. Cheap enough to poll."""
        return rows.count_changes(self._db)

    def status(self) -> Status:
        """The live runners, the limits, each project's counts, and whatever is amiss."""
        with self._find() as finder:
            return reports.status(finder.obstacles)

    def job(self, job_id: int) -> Job:
        """Raises `NoSuchJob`."""
        with self._find() as finder:
            return job_views.describe(finder.obstacles, rows.one(self._db, job_id))

    def up_to_date(self, ids: Ids) -> Ids:
        """Those of these jobs that succeeded without being started."""
        return Ids(
            job_id
            for chunk in ids.ascending().chunks(rows.MOST_LISTED)
            for job_id in rows.up_to_date(self._db, chunk)
        )

    def details(self, job_id: int) -> Details:
        """A job with its attempts, its place in line and the jobs that it is linked to."""
        with self._find() as finder:
            return job_views.details(finder.obstacles, job_id)

    def jobs(self, target: Target = ALL, *, limit: int | None = None) -> Iterator[Job]:
        """Streamed, by id."""
        self._catch_up()
        ids = resolve(self._db, as_selection(target), limit=limit)
        return (job for chunk in ids.chunks(_STREAM_CHUNK) for job in self._describe(chunk))

    def _describe(self, ids: list[int]) -> list[Job]:
        with self._find() as finder:
            return job_views.describe_ids(finder.obstacles, ids)

    def specs(self, target: Target = ALL) -> Iterator[tuple[int, JobSpec]]:
        """Each job's id and all that it was submitted with: `needs`, `after` and stored input."""
        from tuirunner.store.query import stored_stdin

        chunks = self.ids(target).chunks(_STREAM_CHUNK)
        found = (spec for chunk in chunks for spec in job_views.specs(self._db, chunk))
        return stored_stdin.with_their_bytes(self._db, found)

    def results(
        self, target: Target = ALL, *, sort: str | Sequence[str] = (), limit: int | None = None
    ) -> "Iterator[ResultRow]":
        """Each job's parameters, result, time and memory, streamed. They come by id, or by the
        columns in `sort`, where `-loss` puts the highest first."""
        from tuirunner.store.query import results

        self._catch_up()
        ids = resolve(self._db, as_selection(target), limit=None if sort else limit)
        if not sort:
            return results.stream(self._db, ids)
        keys = [sort] if isinstance(sort, str) else sort
        return results.stream(self._db, results.in_order(self._db, ids, keys, limit))

    def page(
        self, target: Target = ALL, *, offset: int = 0, limit: int = 50, order: Order = "line"
    ) -> list[Job]:
        """A window on the jobs, in the given order."""
        from tuirunner.store.query import pagination

        with self._find(target) as finder:
            ids = pagination.page(finder, order, offset, limit) if limit > 0 else []
            return job_views.describe_ids(finder.obstacles, ids)

    def position(self, job_id: int, target: Target = ALL, *, order: Order = "line") -> int | None:
        """The job's offset for `page`, or None if it is not selected."""
        from tuirunner.store.query import pagination

        with self._find(target) as finder:
            return pagination.position(finder, order, job_id)

    @contextmanager
    def outline(self, folds: Mapping[str, bool]) -> "Iterator[Outline]":
        """The console's list, of one moment: all jobs in line, with each group as a row that folds.
        `folds` says which groups have been opened or folded."""
        from tuirunner.store.query.outline import Outline

        with self._find() as finder:
            yield Outline(finder, folds)

    def graph(self, target: Target) -> "Graph":
        """These jobs and the nearest of those that `needs` and `after` link them to."""
        from tuirunner.store.query import graph

        with self._find(target) as finder:
            return graph.around(finder)

    def progress(self) -> Mapping[str, Mapping[Stage, int]]:
        """By project and stage, the final jobs that belong with those that are unfinished."""
        from tuirunner.store.query.progress import ended_lately

        with self._db.snapshot():
            return ended_lately(self._db)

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
        from tuirunner.store.query import summaries

        with self._find(target) as finder:
            return summaries.summarise(finder)

    def groups(
        self, *, limit: int | None = None, unfinished: bool = False, limited: bool = False
    ) -> list[Group]:
        """The latest so many, or all, with the oldest first. `unfinished` leaves out those whose
        jobs have all ended, and `limited` those that have no limit."""
        with self._find() as finder:
            found = groups.latest(self._db, limit, unfinished=unfinished, limited=limited)
            return group_views.describe(finder.obstacles, found[::-1])

    def group(self, name: str) -> Group:
        """By its name, with or without `@`. Raises `NoSuchJob`."""
        with self._find() as finder:
            found = references.existing_group(self._db, group_in(name) or name)
            return group_views.describe(finder.obstacles, [found])[0]

    def keys(self) -> list[Key]:
        """The keys that are in use, waited for or given a limit."""
        with self._find() as finder:
            return reports.keys(finder.obstacles)

    def schedules(self, *names: str) -> list[Schedule]:
        """These recurring jobs, or all, in order of name."""
        with self._find() as finder:
            return reports.schedules(finder.obstacles, names)

    def timeline(self, seconds: float, *, limit: int = 2000) -> list[Attempt]:
        """The latest attempts that ended in the last `seconds`, then the running ones."""
        with self._db.snapshot():
            return reports.timeline(self._db, seconds, limit)

    def finished_attempts(self) -> int:
        """How many attempts have ever ended; sample it for a rate."""
        return reports.finished_attempts(self._db)

    def history(self, since: float | str | None = None, *, limit: int | None = None) -> list[Entry]:
        """Who did what within the time `since`, oldest first. `limit` keeps the latest."""
        from tuirunner.store.query.history import entries

        return entries(self._db, None if since is None else parse_duration(since), limit)

    def recent_commands(self, limit: int = 100) -> list[JobSpec]:
        """The latest distinct commands, newest first."""
        return reports.recent_commands(self._db, limit)

    def event_cursor(self) -> int:
        """Give it to `events` to get those from now on."""
        return reports.event_cursor(self._db)

    def events(self, after: int = 0, *, limit: int = 1000) -> list[Event]:
        """Changes of state, oldest first."""
        return reports.events(self._db, after, limit)

    def subjects(self, event: Event) -> Iterator[Subject]:
        """The name, project and schedule of each of an event's jobs."""
        return reports.subjects(self._db, event.job_ids)

    def discarded(self, ids: Ids, after: int) -> int:
        """How many of these jobs have been deleted since that event, not having succeeded."""
        return reports.discarded(self._db, ids, after)
