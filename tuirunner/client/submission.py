"""Storing jobs, in chunks that are short enough never to hold up a cancel."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Literal, TypedDict

from tuirunner.model.errors import BadInput, QueueFull
from tuirunner.model.ids import Ids
from tuirunner.model.resources import Request
from tuirunner.model.spec import NAMES_KEPT, JobSpec
from tuirunner.store.db.database import NEAR, Database
from tuirunner.store.jobs import admission, groups, submissions
from tuirunner.store.jobs.groups import Membership
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.jobs.submissions import Part, Stored
from tuirunner.store.query import rows

if TYPE_CHECKING:
    from tuirunner.client.loads import Load
    from tuirunner.model.schedule_sets import ScheduleSet
    from tuirunner.store.jobs.dense_graphs import GraphLoad
    from tuirunner.store.jobs.schedule_sets import Plan

WHOLE = 10_000  # up to this many jobs of a list are stored in one transaction
_CHUNK = 2000
_SHAPES_NOTED = 1000


class Receipt:
    """What has been stored so far, also after an error. Calls that share one are one submission,
    and their jobs one group. Say so with `several`, if the first call may bring only one job."""

    def __init__(self, *, several: bool = False) -> None:
        self.several = several
        self.ids = Ids()  # one for each job given
        self.new = Ids()  # without the jobs that were there already, by their `unique` values
        self.groups: set[str] = set()  # of the new jobs
        self.shapes: dict[Request, int] = {}  # the first few, each with a job that has it
        self.first_job: int | None = None
        self.removed_schedules: list[str] = []  # which the job file gave before, and now lacks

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
    schedules: "ScheduleSet | None"


class Submission:
    def __init__(self, db: Database, options: SubmitOptions) -> None:
        self._db = db
        self._options = options
        self._schedules = options.get("schedules")
        environ = options.get("environ")
        self._environ = os.environ if environ is None else environ
        self._names = admission.Names()
        self._receipt = options.get("receipt") or Receipt()
        self._supersedes = self._linked_ahead = False
        self._load: Load | None = None

    def store_list(self, specs: Sequence[JobSpec]) -> Ids:
        """Check the whole list before storing any of it, and return the ids in the list's order."""
        order: Sequence[int] = range(len(specs))
        if any(spec.needs or spec.after for spec in specs):
            from tuirunner.jobspec.graph import in_dependency_order, names_of

            order = in_dependency_order(specs)
            given = {name for spec in specs for name in names_of(spec)}
            self._check_stored({p for spec in specs for p in spec.needs + spec.after} - given)
        if len(specs) > WHOLE or self._options.get("dry_run"):
            self._check_ahead(specs)
        if self._options.get("dry_run"):
            if self._schedules:
                self._plan()
            return Ids()
        ordered = [specs[index] for index in order]
        if len(specs) <= min(WHOLE, self._db.settings.max_queued):
            ids = self._store(ordered, whole=True, more=False)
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
        from tuirunner.jobspec.graph import names_of

        for chunk, _ in _chunks(specs):
            self._check_ahead(chunk)
            for spec in chunk:
                unnamed = [p for p in spec.needs + spec.after if p not in self._names]
                self._check_stored(unnamed)
                self._names.update((name, []) for name in names_of(spec))
            self._forget_old_names()
        return Ids()

    def _check_ahead(self, specs: Sequence[JobSpec]) -> None:
        """Refuse now what would otherwise be refused only as it is stored."""
        from tuirunner.store.query.dependencies import refuse_group_cycle

        for spec in specs:
            rows.check_storable(spec)
        groups.check_names(self._db, {spec.group for spec in specs})
        for group, needs, after in {(s.group, s.needs, s.after) for s in specs if s.group}:
            refuse_group_cycle(self._db, JobSpec("", group=group, needs=needs, after=after))

    def _check_stored(self, parents: Iterable[int | str]) -> None:
        from tuirunner.store.query.dependencies import parent_stages

        parent_stages(self._db, JobSpec("", needs=tuple(parents)))

    def _store_chunks(self, chunks: Iterable[tuple[list[JobSpec], bool]], *, forgets: bool) -> Ids:
        given = Ids()
        try:
            for chunk, more in chunks:
                while chunk:
                    ids = Ids(self._store(chunk, whole=False, more=more))
                    self._stored(ids)
                    given.extend(ids)
                    del chunk[: len(ids)]
                if forgets:
                    self._forget_old_names()
        except BaseException:
            if self._load:
                self._load.stop()
            raise
        if self._load:
            self._load.complete()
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

    def _store(self, specs: list[JobSpec], *, whole: bool, more: bool) -> list[int]:
        """Store all of these or, if not `whole`, as many as there is room for. `more` says
        whether other jobs may follow them."""
        settings, least = self._db.settings, len(specs) if whole else 1
        self._supersedes = any(spec.on_conflict == "supersede" for spec in specs)
        if settings.timeout is not None:
            specs = [spec._replace(timeout=spec.timeout or settings.timeout) for spec in specs]
        self._linked_ahead = self._is_heavy(specs)
        while True:
            fitting = specs[: self._wait_for_room(least)] if self._linked_ahead else specs
            load = self._link_ahead(fitting) if self._linked_ahead else None
            if stored := self._store_part(
                self._part(fitting, least, more or len(fitting) < len(specs)), load
            ):
                break
            if not load:
                self._wait_for_room(least)
        admitted = stored.admitted
        self._receipt.new.extend(admitted.new)
        self._receipt.groups |= admitted.groups
        self._note_shapes(fitting, admitted.ids)
        self._receipt.first_job = self._receipt.first_job or next(iter(admitted.new), None)
        if stored.load and not self._load:
            from tuirunner.client.loads import Load

            self._load = Load(self._db, stored.load)
        return admitted.ids

    def _part(self, specs: list[JobSpec], least: int, more: bool) -> Part:
        receipt, load = self._receipt, self._load.draft if self._load else None
        is_one_group = len(receipt.groups) == 1 and not receipt.reused
        return Part(
            specs,
            more,
            least,
            self._db.settings.max_queued,
            Membership(receipt.first_job, receipt.several, self._options.get("max_failures"), load),
            earlier=receipt.ids,
            earlier_group=min(receipt.groups) if is_one_group else "" if receipt.ids else None,
            own_job=self._environ.get("TUIRUNNER_JOB_ID"),
        )

    def _store_part(self, part: Part, graph: "GraphLoad | None") -> Stored | None:
        db = self._db
        if db.distance() > NEAR and not (graph or self._schedules or db.read_only):
            from tuirunner.store.dispatch import errands

            if stored := errands.submit(db, part, self._names):
                return stored
        with Ledger(db) as ledger:
            stored = submissions.store(ledger, part, self._names, self._environ, graph)
            if stored and self._schedules:
                from tuirunner.store.jobs import schedule_sets

                schedule_sets.record(ledger, "add", plan := self._plan(), self._schedules)
                schedule_sets.carry_out(ledger, plan, self._schedules, self._environ)
                self._schedules = None
        return stored

    def _note_shapes(self, specs: list[JobSpec], ids: list[int]) -> None:
        shapes, before = self._receipt.shapes, None
        for spec, job_id in zip(specs, ids, strict=False):
            if spec.cpus or spec.memory or spec.gpus or spec.resources:
                asks = spec.cpus, spec.memory, spec.gpus, spec.resources, spec.project, spec.runs_on
                if asks != before and len(shapes) < _SHAPES_NOTED:
                    shapes.setdefault(Request.of(spec), job_id)
                before = asks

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

    def _plan(self) -> "Plan":
        from tuirunner.store.jobs import schedule_sets

        assert self._schedules
        plan = schedule_sets.plan(self._db, self._schedules, afresh=True)
        self._receipt.removed_schedules = plan.to_remove
        return plan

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
                if max_failures.halted(self._db, self._receipt.groups):
                    raise QueueFull(
                        "--max-failures has held the jobs that were stored, and the queue has no "
                        f"room for the rest: max_queued is {max_queued:,}"
                    )
            if on_full := self._options.get("on_full"):
                on_full()


def _chunks(specs: Iterable[JobSpec | None]) -> Iterator[tuple[list[JobSpec], bool]]:
    """Gather a stream into chunks, each with whether more may follow. A None ends a chunk early. So
    does bad input, so that all the jobs before it are stored."""
    chunk: list[JobSpec] = []
    try:
        for spec in specs:
            if spec is not None:
                chunk.append(spec)
            if chunk and (spec is None or len(chunk) >= _CHUNK):
                yield chunk, True
                chunk = []
    except BadInput:
        yield chunk, True
        raise
    yield chunk, False
