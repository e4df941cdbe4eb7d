"""Lanes by what their jobs need, and whether any runner has room for them."""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from tuirunner.model.eligibility import Obstacle
from tuirunner.model.resources import (
    ROUNDING,
    Amounts,
    Machine,
    as_shape,
    lacking,
    needs_of,
)
from tuirunner.model.runner import Runner
from tuirunner.store.db.database import Database
from tuirunner.store.query import rows
from tuirunner.store.query.conditions import Condition, all_of, among, any_of, negated
from tuirunner.store.query.runners import holdings

COLUMNS = ("cpus", "memory", "gpus", "resources")  # of `lanes`, so that SQL can compare shapes


def columns_of(shape: str) -> tuple[object, ...]:
    """The values of COLUMNS. The last is the shape of the named resources alone."""
    named = dict(needs_of(shape))
    return *(named.pop(column, 0.0) for column in COLUMNS[:3]), as_shape(named)


class Fit:
    """The same test as `resources.lacking`, in SQL about a row of `lanes`."""

    def __init__(self, db: Database) -> None:
        self._db = db

    @cached_property
    def _named(self) -> list[str]:
        return self._db.column("SELECT DISTINCT resources FROM lanes WHERE resources <> ''")

    def within(self, room: Amounts, machine: Machine) -> Condition:
        bounds: list[object] = [room[column] + ROUNDING for column in COLUMNS[:3]]
        tests = [("cpus <= ? AND memory <= ? AND gpus <= ?", bounds)]
        if lacking(machine.needs(""), room):
            tests.append(("cpus > 0", []))
        if too_many := [named for named in self._named if lacking(needs_of(named), room)]:
            tests.append(negated(among("resources", too_many)))
        return all_of(*tests)


class _Offer(NamedTuple):
    """What one runner could give to a job now."""

    runner: Runner
    machine: Machine
    free: Amounts
    spare: Amounts  # beside its reserved job, if it has one
    reserved: int | None

    @property
    def is_out_of_memory(self) -> bool:
        return self.runner.low_memory and bool(self.machine.holdings)

    def shortage(self, shape: str) -> Obstacle | None:
        if too_big := self.machine.too_big(shape):
            return too_big
        needs = self.machine.needs(shape)
        if not shape and len(self.machine.holdings) >= self.runner.max_workers:
            return None  # it waits for a worker, as it would with no other kind of job
        if self.is_out_of_memory:
            return Obstacle("low_memory", name=self.runner.name)
        if name := lacking(needs, self.free):
            free = self.free[name]
            found = Obstacle(
                "resources", name=name, job=self.reserved, needs=needs[name], free=free
            )
            return (
                found._replace(foreign_gpus=self.runner.foreign_gpus) if name == "gpus" else found
            )
        return Obstacle("reserved", job=self.reserved) if lacking(needs, self.spare) else None


class Shortages:
    """Which queued jobs no runner has room for."""

    def __init__(self, db: Database, runners: list[Runner]) -> None:
        self._fit = Fit(db)
        held = holdings(db)
        ids = [runner.reserved_job for runner in runners if runner.reserved_job]
        shapes = {row.id: row.shape for row in rows.by_ids(db, ids) if row.stage == "queued"}
        self._offers = []
        for runner in runners:
            machine = runner.machine(held[runner.name])
            free = spare = machine.free()
            reserved = runner.reserved_job if runner.reserved_job in shapes else None
            if reserved and machine.must_wait(shapes[reserved]):
                spare = machine.promise(shapes[reserved]).spare
            self._offers.append(_Offer(runner, machine, free, spare, reserved))

    def _of_runners(self, names: Collection[str]) -> list[_Offer]:
        return [offer for offer in self._offers if offer.runner.name in names]

    def of(self, shape: str, job_id: int, runners: Collection[str]) -> Obstacle | None:
        """That of the one of these runners which is reserved for the job, or else comes nearest to
        taking it."""
        found = [offer.shortage(shape) for offer in self._of_runners(runners)]
        if None in found or not found:
            return None
        return min(
            filter(None, found),
            key=lambda each: (each.job != job_id, each.kind == "too_big", -each.free),
        )

    def condition(self, runners: Collection[str]) -> Condition:
        """The test that none of these runners has room for a job, a lane or a group's backlog."""
        fits = [
            self._fit.within(offer.spare, offer.machine)
            for offer in self._of_runners(runners)
            if not offer.is_out_of_memory
        ]
        unfit, params = negated(any_of(*fits))
        ways = [(f"shape IN (SELECT shape FROM lanes WHERE shape <> '' AND {unfit})", params)]
        if self.of("", 0, runners):
            ways.append(("shape = ''", []))
        return any_of(*ways)
