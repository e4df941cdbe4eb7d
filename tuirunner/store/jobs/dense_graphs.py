"""Storing jobs that have very many dependencies, whole or not at all, with no long transaction.

Their ids are reserved first, and their dependencies are written in chunks while the jobs do not
exist yet. One short transaction then stores the jobs. Each that has dependencies also waits for a
*barrier*: a parent that is no job, and succeeds in that transaction. So they find their stages
afterwards, a chunk at a time, as the dependants of any job do.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from tuirunner.model.eligibility import PENDING, status_of
from tuirunner.model.groups import MARK, group_in
from tuirunner.model.ids import Ids
from tuirunner.model.spec import JobSpec
from tuirunner.model.states import FINAL, Stage
from tuirunner.store.db.database import Database, marks
from tuirunner.store.jobs import admission, dependencies
from tuirunner.store.jobs.admission import Admitted, Names
from tuirunner.store.jobs.ledger import CHUNK, Ledger
from tuirunner.store.query import groups, rows
from tuirunner.store.query.dependencies import (
    EDGES_IN_A_CHUNK,
    downstream,
    group_cycle,
    parent_stages,
)

# Storing a job that is checked against others costs as much as this many dependencies.
_EDGES_LIKE_A_LOOKUP = 10
_TILE = 64
_ABANDONED_AFTER = 3600.0  # seconds with no chunk written

Edge = tuple[int, int, bool]  # a job, its parent, and whether that must succeed


def is_heavy(specs: Sequence[JobSpec], names: Names) -> bool:
    """Whether storing these in one transaction would keep other writers waiting."""
    work, sizes = 0, dict[int | str | None, int]()
    for spec in specs:
        if spec.needs or spec.after or spec.unique:
            work += _EDGES_LIKE_A_LOOKUP
        for parent in chain(spec.needs, spec.after):
            work += sizes.get(parent, 0) + sum(map(len, names.get(parent, ()))) or 1
            if work > EDGES_IN_A_CHUNK:
                return True
        sizes[spec.name] = sizes.get(spec.name, 0) + 1
    return work > EDGES_IN_A_CHUNK


class GraphLoad:
    """Run `chunks` to its end, and then call `confirm` and `admit` in one transaction."""

    def __init__(self, db: Database, specs: Sequence[JobSpec], names: Names) -> None:
        self._db = db
        self._specs = specs
        self._names = names
        self._given: list[int] = []
        self._new: dict[int, JobSpec] = {}
        self._awaited: set[int] = set()  # the new jobs that others wait for
        # A group may not exist until the jobs do, so those that wait for one are linked to it then.
        self._waiting_for_groups: defaultdict[JobSpec, list[int]] = defaultdict(list)

    def chunks(self) -> Iterator[None]:
        """Write the dependencies. No transaction is open at a `yield`."""
        self._reserve_ids()
        edges = self._edges()
        while chunk := list(islice(edges, EDGES_IN_A_CHUNK)):
            stored = {parent for _, parent, _ in chunk if parent > 0} - self._new.keys()
            with Ledger(self._db, wakes=False) as ledger:
                if not self._is_whole():
                    return
                self._link(chunk, stored)
                self._expire_at(ledger.now + _ABANDONED_AFTER)
            yield
        for job_id, spec in self._new.items():
            if spec.needs or spec.after:
                self._new[job_id] = spec._replace(needs=(self._barrier,), after=())

    def _reserve_ids(self) -> None:
        uniques = [spec.unique for spec in self._specs if spec.unique]
        holders = rows.holders_of(self._db, uniques)
        count = len(self._specs) - len(uniques) + len(set(uniques) - holders.keys())
        with Ledger(self._db, wakes=False) as ledger:
            reserved = self._db.new_ids(count, ledger.state.last_id)
            ledger.state.last_id = max([ledger.state.last_id, *reserved])
            self._reserved, self._reserved_at = Ids(reserved), ledger.now
            self._expire_at(ledger.now + _ABANDONED_AFTER)
        self._barrier = -next(iter(reserved), 0)
        unused = iter(reserved)
        for spec in self._specs:
            if (job_id := holders.get(spec.unique or "")) is None:
                self._new[job_id := next(unused)] = spec
                if spec.unique:
                    holders[spec.unique] = job_id
            self._given.append(job_id)

    def _expire_at(self, moment: float) -> None:
        dependencies.note_strays(self._db, self._reserved, moment)

    def _is_whole(self) -> bool:
        """False if this process was stopped for so long that some of its dependencies have been
        deleted as abandoned."""
        expiry = "SELECT expires_at FROM stray_dependencies WHERE first_job = ?"
        return all(self._db.value(expiry, (run[0],)) for run in self._reserved.runs)

    def _edges(self) -> Iterator[Edge]:
        """The dependencies in square tiles of jobs and parents. They are indexed both by job and by
        parent, and in this order a chunk touches few pages of either index."""
        waiting = self._parents_of_each()
        while band := list(islice(waiting, _TILE)):
            for start in range(0, max(len(parents) for _, parents in band), _TILE):
                for job_id, parents in band:
                    for parent, strict in parents[start : start + _TILE]:
                        yield job_id, parent, strict

    def _parents_of_each(self) -> Iterator[tuple[int, list[tuple[int, bool]]]]:
        # A copy of the names in use, so that a load which is given up leaves the real ones alone.
        used = {parent for spec in self._specs for parent in chain(spec.needs, spec.after)}
        names = Names({name: list(self._names[name]) for name in used & self._names.keys()})
        seen: set[int] = set()
        for job_id, spec in zip(self._given, self._specs, strict=True):
            if (spec.needs or spec.after) and job_id in self._new and job_id not in seen:
                needs, after = names.resolve(spec.needs), names.resolve(spec.after)
                parents = dict.fromkeys((self._barrier, *after), False) | dict.fromkeys(needs, True)
                yield job_id, [(p, strict) for p, strict in parents.items() if isinstance(p, int)]
                needs, after = (tuple(filter(group_in, each)) for each in (needs, after))
                if needs or after:
                    self._waiting_for_groups[JobSpec("", needs=needs, after=after)].append(job_id)
            seen.add(job_id)
            if spec.name:
                names.add(spec.name, job_id)

    def _link(self, edges: list[Edge], stored: set[int]) -> None:
        stages = parent_stages(self._db, JobSpec("", needs=tuple(sorted(stored))))
        dependencies.mark_needed(self._db, sorted(stored))
        self._awaited.update(parent for _, parent, _ in edges if parent in self._new)
        self._db.insert(
            "dependencies",
            ("job", "parent", "strict", "status"),
            [
                (job, parent, int(strict), PENDING)
                if parent not in stages
                else (job, parent, int(strict), status_of(stages[parent], strict))
                for job, parent, strict in edges
            ],
        )

    def confirm(self, ledger: Ledger) -> bool:
        """False if the load must begin again, as when another job has taken one of its `unique`
        values meanwhile."""
        uniques = [spec.unique for spec in self._new.values() if spec.unique]
        if self._is_whole() and not rows.holders_of(ledger.db, uniques):
            return True
        self._expire_at(0)
        return False

    def admit(self, ledger: Ledger, environment: int | None, **columns: Any) -> Admitted:
        specs = list(self._new.values())
        # Searches by time rely on ids being in the order of their `submitted_at`.
        columns["submitted_at"] = self._reserved_at
        ids = list(self._new)
        # Whether a job supersedes others depends on what it needs, so that is stored first where it
        # can be: a group that these jobs add to has its stage only once they are stored.
        growing, later = {MARK + spec.group for spec in specs if spec.group}, {}
        for parents, waiting in self._waiting_for_groups.items():
            if growing.isdisjoint(parents.needs + parents.after):
                dependencies.link_all(ledger.db, waiting, parents)
            else:
                later[parents] = waiting
        admitted = admission.admit(ledger, specs, environment, ids=ids, linked=True, **columns)
        db = ledger.db
        for parents, waiting in later.items():
            dependencies.link_all(db, waiting, parents)
        for group in groups.by_names(db, admitted.groups):
            if group.told and MARK + group.name in downstream(db, [group.parent]):
                raise group_cycle(group.name, MARK + group.name)
        dependencies.mark_needed(db, sorted(self._awaited))
        outcomes: list[tuple[int, Stage]] = [(self._barrier, "succeeded")] if self._new else []
        # A new job may have been skipped or superseded at once, and its dependants must hear.
        for ids in Ids(sorted(self._awaited)).chunks(CHUNK):
            outcomes += db.query(
                f"""SELECT id, stage FROM jobs WHERE id IN ({marks(ids)})
                    AND stage || '' IN ({marks(FINAL)})""",
                [*ids, *FINAL],
            )
        ledger.tell_dependants(outcomes)
        ledger.due(0)
        ledger.db.execute_many(
            "DELETE FROM stray_dependencies WHERE first_job = ?",
            [(run[0],) for run in self._reserved.runs],
        )
        for job_id, spec in zip(self._given, self._specs, strict=True):
            if spec.name:
                self._names.add(spec.name, job_id)
        return admitted._replace(ids=self._given)
