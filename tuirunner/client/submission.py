"""Storing jobs, in chunks that are short enough never to hold up a cancel."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Literal, TypedDict

from tuirunner.model.errors import BadInput, QueueFull
from tuirunner.model.ids import Ids
from tuirunner.model.spec import NAMES_KEPT, JobSpec, ScheduleSpec
from tuirunner.store.db.database import Database
from tuirunner.store.jobs import admission, environments
from tuirunner.store.jobs.admission import Admitted
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import rows

if TYPE_CHECKING:
    from tuirunner.store.jobs.dense_graphs import GraphLoad

WHOLE = 10_000  # up to this many jobs of a list are stored in one transaction
_CHUNK = 2000


class Receipt:
    """What has been stored so far, also after an error. Calls that share one are one submission,
    so `max_failures` counts their jobs together."""

    def __init__(self) -> None:
        self.ids = Ids()  # one for each job given
        self.new = Ids()  # without the jobs that were there already, by their `unique` values
        self.submission: int | None = None

    @property
    def reused(self) -> int:
        return len(self.ids) - len(self.new)


class SubmitOptions(TypedDict, total=False):
    receipt: Receipt
    if_full: Literal["wait", "refuse"]
    max_failures: int | None
    on_stored: Callable[[Ids], None] | None
    on_full: Callable[[], None] | None
    on_linked: Callable[[], None] | None
    environ: Mapping[str, str] | None
    dry_run: bool
    # A job file's schedules, which replace those that it gave before, along with its first jobs.
    source: str | None
    schedules: Sequence[ScheduleSpec]


class Submission:
    def __init__(self, db: Database, options: SubmitOptions) -> None:
        self._db = db
        self._options = options
        self._source = options.get("source")
        environ = options.get("environ")
        self._environ = os.environ if environ is None else environ
        self._names = admission.Names()
        self._receipt = options.get("receipt") or Receipt()
        self._supersedes = self._linked_ahead = False

    def store_list(self, specs: Sequence[JobSpec]) -> Ids:
        """Check the whole list before storing any of it, and return the ids in the list's order."""
        order: Sequence[int] = range(len(specs))
        if any(spec.needs or spec.after for spec in specs):
            from tuirunner.jobspec.graph import in_dependency_order

            order = in_dependency_order(specs)
            stored = {p for spec in specs for p in spec.needs + spec.after if isinstance(p, int)}
            self._check_stored(stored)
        if len(specs) > WHOLE or self._options.get("dry_run"):
            for spec in specs:
                rows.check_storable(spec)
        if self._options.get("dry_run"):
            return Ids()
        ordered = [specs[index] for index in order]
        if len(specs) <= min(WHOLE, self._db.settings.max_queued):
            ids = self._store(ordered, whole=True)
            by_place = Ids(job_id for _, job_id in sorted(zip(order, ids, strict=True)))
            self._stored(by_place)
            return by_place
        if self._options.get("if_full") == "refuse":
            self._check_room(len(specs), rows.count_waiting(self._db))
        ids = list(self._store_chunks(_chunks(ordered), forgets=False))
        return Ids(job_id for _, job_id in sorted(zip(order, ids, strict=True)))

    def store_stream(self, specs: Iterable[JobSpec | None]) -> Ids:
        if not self._options.get("dry_run"):
            return self._store_chunks(_chunks(specs), forgets=True)
        for chunk in _chunks(specs):
            for spec in chunk:
                unnamed = [p for p in spec.needs + spec.after if p not in self._names]
                self._check_stored(unnamed)
                if spec.name:
                    self._names[spec.name] = []
            self._forget_old_names()
        return Ids()

    def _check_stored(self, parents: Iterable[int | str]) -> None:
        from tuirunner.store.query.dependencies import parent_stages

        parent_stages(self._db, JobSpec("", needs=tuple(parents)))

    def _store_chunks(self, chunks: Iterable[list[JobSpec]], *, forgets: bool) -> Ids:
        given = Ids()
        for chunk in chunks:
            while chunk:
                ids = Ids(self._store(chunk, whole=False))
                self._stored(ids)
                given.extend(ids)
                del chunk[: len(ids)]
            if forgets:
                self._forget_old_names()
        return given

    def _forget_old_names(self) -> None:
        if len(self._names) > NAMES_KEPT * 2:
            self._names = admission.Names(islice(self._names.items(), NAMES_KEPT, None))

    def _stored(self, ids: Ids) -> None:
        self._receipt.ids.extend(ids)
        if on_stored := self._options.get("on_stored"):
            on_stored(ids)
        if self._supersedes:
            from tuirunner.store.jobs import supersession

            supersession.finish(self._db)
        if self._linked_ahead:
            from tuirunner.store.jobs import dependencies

            dependencies.settle_all(self._db)

    def _store(self, specs: list[JobSpec], *, whole: bool) -> list[int]:
        """Store all of these or, if not `whole`, as many as there is room for."""
        settings, least = self._db.settings, len(specs) if whole else 1
        self._supersedes = any(spec.on_conflict == "supersede" for spec in specs)
        if settings.timeout is not None:
            specs = [spec._replace(timeout=spec.timeout or settings.timeout) for spec in specs]
        self._linked_ahead = self._is_heavy(specs)
        while True:
            load = (
                self._link_ahead(specs[: self._wait_for_room(least)])
                if self._linked_ahead
                else None
            )
            with Ledger(self._db) as ledger:
                room = settings.max_queued - ledger.state.waiting
                # A load had room when it began. It is stored even if others have filled the queue
                # since.
                if load.confirm(ledger) if load else room >= least or not specs:
                    admitted, submission = self._admit(ledger, load or specs[:room])
                    break
            if not load:
                self._wait_for_room(least)
        self._receipt.new.extend(admitted.new)
        self._receipt.submission = submission
        return admitted.ids

    def _is_heavy(self, specs: list[JobSpec]) -> bool:
        if not any(spec.needs or spec.after or spec.unique for spec in specs):
            return False

        from tuirunner.store.jobs import dense_graphs

        return dense_graphs.is_heavy(specs, self._names)

    def _link_ahead(self, specs: list[JobSpec]) -> "GraphLoad":
        from tuirunner.store.jobs import dense_graphs

        load = dense_graphs.GraphLoad(self._db, specs, self._names)
        for _ in load.chunks():
            if on_linked := self._options.get("on_linked"):
                on_linked()
        return load

    def _admit(
        self, ledger: Ledger, jobs: "list[JobSpec] | GraphLoad"
    ) -> tuple[Admitted, int | None]:
        submission = self._receipt.submission
        if self._source:
            from tuirunner.store.jobs import schedules

            given = self._options.get("schedules", ())
            schedules.replace(ledger, given, self._source, self._environ)
            self._source = None
        if not jobs:
            return Admitted([], []), submission
        if most_failures := self._options.get("max_failures"):
            from tuirunner.store.jobs import max_failures

            submission = submission or max_failures.begin(ledger, most_failures)
            max_failures.more_to_hold(ledger, submission)
        environment = environments.keep(ledger, self._environ)
        if isinstance(jobs, list):
            admitted = admission.admit(
                ledger, jobs, environment, names=self._names, submission=submission
            )
        else:
            admitted = jobs.admit(ledger, environment, submission=submission)
        if "TUIRUNNER_JOB_ID" not in self._environ:
            ledger.state.last_submitted = admitted.ids[-1]
        return admitted, submission

    def _check_room(self, needed: int, waiting: int) -> bool:
        max_queued = self._db.settings.max_queued
        if waiting + needed > max_queued and self._options.get("if_full") == "refuse":
            raise QueueFull(
                f"the queue has no room for {needed:,} more: {waiting:,} jobs are waiting "
                f"and max_queued is {max_queued:,}"
            )
        return waiting + needed <= max_queued

    def _wait_for_room(self, needed: int) -> int:
        """Wait until `needed` more jobs fit in the queue, and return how many do."""
        from tuirunner.client.waiting import Watch, polls
        from tuirunner.store.jobs import max_failures

        watch, polling, max_queued = Watch(self._db), polls(), self._db.settings.max_queued
        while True:
            next(polling)
            with watch:
                waiting = rows.count_waiting(self._db)
                if self._check_room(needed, waiting):
                    return max_queued - waiting
                # The queue may be full of this submission's own held jobs, which would never leave.
                if max_failures.halted(self._db, [self._receipt.submission]):
                    raise QueueFull(
                        "--max-failures has held the jobs that were stored, and the queue has no "
                        f"room for the rest: max_queued is {max_queued:,}"
                    )
            if on_full := self._options.get("on_full"):
                on_full()


def _chunks(specs: Iterable[JobSpec | None]) -> Iterator[list[JobSpec]]:
    """Gather a stream into chunks. A None ends a chunk early. So does bad input, so that all the
    jobs before it are stored."""
    chunk: list[JobSpec] = []
    try:
        for spec in specs:
            if spec is not None:
                chunk.append(spec)
            if chunk and (spec is None or len(chunk) >= _CHUNK):
                yield chunk
                chunk = []
    except BadInput:
        yield chunk
        raise
    yield chunk
