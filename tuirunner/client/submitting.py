"""Storing jobs, in steps that are short enough never to hold up a cancel."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Literal, TypedDict

from tuirunner import store
from tuirunner.client.waiting import Watch, polls
from tuirunner.model.errors import BadInput, QueueFull
from tuirunner.model.ids import Ids
from tuirunner.model.spec import NAMES_KEPT, JobSpec, ScheduleSpec
from tuirunner.store import admitting, dependencies, environments, rows
from tuirunner.store.database import Database
from tuirunner.store.ledger import Ledger

WHOLE = 10_000  # up to this many jobs of a list are stored in one transaction
_STEP = 2000


class SubmitOptions(TypedDict, total=False):
    if_full: Literal["wait", "refuse"]
    max_failures: int | None
    on_stored: Callable[[Ids], None] | None
    on_full: Callable[[], None] | None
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
        self._names = admitting.Names()
        self._submission: int | None = None
        self._supersedes = False

    def store_list(self, specs: Sequence[JobSpec]) -> Ids:
        """Checked whole before any is stored. The ids are in the list's order."""
        order: Sequence[int] = range(len(specs))
        if any(spec.needs or spec.after for spec in specs):
            from tuirunner.formats.graph import in_dependency_order

            order = in_dependency_order(specs)
            stored = {p for spec in specs for p in spec.needs + spec.after if isinstance(p, int)}
            dependencies.parent_stages(self._db, JobSpec("", needs=tuple(stored)))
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
            self._check_room(len(specs), self._db.value("SELECT waiting FROM state"))
        ids = list(self._store_steps(_steps(ordered), forgets=False))
        return Ids(job_id for _, job_id in sorted(zip(order, ids, strict=True)))

    def store_stream(self, specs: Iterable[JobSpec | None]) -> Ids:
        if not self._options.get("dry_run"):
            return self._store_steps(_steps(specs), forgets=True)
        for step in _steps(specs):
            for spec in step:
                unnamed = [p for p in spec.needs + spec.after if p not in self._names]
                dependencies.parent_stages(self._db, JobSpec("", needs=tuple(unnamed)))
                if spec.name:
                    self._names[spec.name] = []
            self._forget_old_names()
        return Ids()

    def _store_steps(self, steps: Iterable[list[JobSpec]], *, forgets: bool) -> Ids:
        given = Ids()
        for step in steps:
            while step:
                ids = Ids(self._store(step, whole=False))
                self._stored(ids)
                given.extend(ids)
                del step[: len(ids)]
            if forgets:
                self._forget_old_names()
        return given

    def _forget_old_names(self) -> None:
        if len(self._names) > NAMES_KEPT * 2:
            self._names = admitting.Names(islice(self._names.items(), NAMES_KEPT, None))

    def _stored(self, ids: Ids) -> None:
        if on_stored := self._options.get("on_stored"):
            on_stored(ids)
        if self._supersedes:
            store.superseding.finish(self._db)

    def _store(self, specs: list[JobSpec], *, whole: bool) -> list[int]:
        """All of them, or if not `whole`, as many as there is room for."""
        settings, least = self._db.settings, len(specs) if whole else 1
        self._supersedes = any(spec.on_conflict == "supersede" for spec in specs)
        if settings.timeout is not None:
            specs = [spec._replace(timeout=spec.timeout or settings.timeout) for spec in specs]
        while True:
            with Ledger(self._db) as ledger:
                room = settings.max_queued - ledger.state.waiting
                if room >= least or not specs:
                    return self._admit(ledger, specs[:room])
            self._wait_for_room(least)

    def _admit(self, ledger: Ledger, specs: list[JobSpec]) -> list[int]:
        if self._source:
            given = self._options.get("schedules", ())
            store.schedules.replace(ledger, given, self._source, self._environ)
            self._source = None
        if not specs:
            return []
        if max_failures := self._options.get("max_failures"):
            self._submission = self._submission or store.submissions.begin(ledger, max_failures)
            store.submissions.more_to_hold(ledger, self._submission)
        environment = environments.keep(ledger, self._environ)
        ids = admitting.admit(
            ledger, specs, environment, names=self._names, submission=self._submission
        )
        if "TUIRUNNER_JOB_ID" not in self._environ:
            ledger.state.last_submitted = ids[-1]
        return ids

    def _check_room(self, needed: int, waiting: int) -> bool:
        max_queued = self._db.settings.max_queued
        if waiting + needed > max_queued and self._options.get("if_full") == "refuse":
            raise QueueFull(
                f"the queue has no room for {needed:,} more: {waiting:,} jobs are waiting "
                f"and max_queued is {max_queued:,}"
            )
        return waiting + needed <= max_queued

    def _wait_for_room(self, needed: int) -> None:
        watch = Watch(self._db)
        for _ in polls():
            with watch:
                if self._check_room(needed, self._db.value("SELECT waiting FROM state")):
                    return
            if on_full := self._options.get("on_full"):
                on_full()


def _steps(specs: Iterable[JobSpec | None]) -> Iterator[list[JobSpec]]:
    """A None ends a step early. So does bad input, so that all before it is stored."""
    step: list[JobSpec] = []
    try:
        for spec in specs:
            if spec is not None:
                step.append(spec)
            if step and (spec is None or len(step) >= _STEP):
                yield step
                step = []
    except BadInput:
        yield step
        raise
    yield step
