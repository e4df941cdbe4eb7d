"""What jobs need of a runner, what it has free, and what may pass a job that does not fit yet."""

import json
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from math import ceil, inf
from typing import NamedTuple

from tuirunner.model.capacity import Capacity
from tuirunner.model.eligibility import Obstacle
from tuirunner.model.spec import JobSpec

Amounts = Mapping[str, float]  # by name: "cpus", "memory", "gpus" or one of `total_resources`

ROUNDING = 1e-9  # so that ten jobs of 0.1 fit in 1


def shape_of(spec: JobSpec) -> str:
    """What the job needs, as text that is the same for all jobs with those needs. It is empty for
    a *plain* job, which names nothing."""
    if not (spec.cpus or spec.memory or spec.gpus or spec.resources):
        return ""
    named = {"cpus": spec.cpus, "memory": spec.memory, "gpus": spec.gpus, **dict(spec.resources)}
    return as_shape({name: amount for name, amount in named.items() if amount})


class Request(NamedTuple):
    """All that decides whether some runner could ever take a job."""

    shape: str
    project: str
    runs_on: tuple[str, ...]

    @classmethod
    def of(cls, spec: JobSpec) -> "Request":
        return cls(shape_of(spec), spec.project, spec.runs_on)


def as_shape(needs: Amounts) -> str:
    amounts = {name: float(amount) for name, amount in needs.items()}
    return json.dumps(amounts, sort_keys=True, separators=(",", ":")) if needs else ""


@lru_cache(maxsize=256)
def needs_of(shape: str) -> Amounts:
    return json.loads(shape) if shape else {}


def lacking(needs: Amounts, room: Amounts) -> str | None:
    """The name of something of which there is too little."""
    return next((name for name in needs if needs[name] > room.get(name, 0) + ROUNDING), None)


class Holding(NamedTuple):
    """What a running job has."""

    job_id: int
    shape: str
    cards: tuple[str, ...] = ()
    ends_by: float = inf  # when its timeout stops it


class Promise(NamedTuple):
    """Another job does not delay a reserved one if it ends by `at`, or needs only the `spare`."""

    at: float | None  # None if it could start as soon as jobs that have no timeout end
    spare: Amounts


class Machine:
    """One runner's resources, and the jobs that hold them."""

    def __init__(
        self,
        capacity: Capacity,
        max_workers: int,
        holdings: Iterable[Holding] = (),
        foreign_cards: Collection[str] = (),
    ) -> None:
        # So plain jobs alone always fit, and still make room for one that names its CPUs.
        self.cpus_of_a_worker = min(1.0, capacity.cpus / max(1, max_workers))
        self.total = {"cpus": capacity.cpus, "memory": capacity.memory, **capacity.resources}
        self.total["gpus"] = len(capacity.gpus)
        self.cards = [card for card in capacity.gpus if card not in foreign_cards]
        self.holdings = list(holdings)

    def needs(self, shape: str) -> Amounts:
        return {"cpus": self.cpus_of_a_worker, **needs_of(shape)}

    def used(self) -> Amounts:
        return _Use(self, self.holdings).amounts

    def free(self, beside: Iterable[Holding] | None = None) -> Amounts:
        """The most that one more job may need, beside these running jobs or else all."""
        return _Use(self, self.holdings if beside is None else beside).free()

    def left_of_cards(self) -> dict[str, float]:
        return _Use(self, self.holdings).left_of_cards()

    def give(self, job_id: int, shape: str, ends_by: float) -> tuple[str, ...]:
        """Start a job that fits, and return its cards. A fraction goes to the fullest card that has
        room for it, which keeps whole cards for the jobs that need them."""
        cards: list[str] = []
        if gpus := needs_of(shape).get("gpus"):
            left = self.left_of_cards()
            fitting = [card for card in left if left[card] + ROUNDING >= min(1, gpus)]
            cards = sorted(fitting, key=left.__getitem__)[: ceil(gpus)]
        self.holdings.append(Holding(job_id, shape, tuple(cards), ends_by))
        return tuple(cards)

    def too_big(self, shape: str) -> Obstacle | None:
        needs = self.needs(shape)
        if name := lacking(needs, self.total):
            return Obstacle("too_big", name=name, needs=needs[name], free=self.total.get(name, 0))
        return None

    def must_wait(self, shape: str) -> bool:
        """Whether such a job does not fit now, and would if no other were running."""
        needs = self.needs(shape)
        return bool(lacking(needs, self.free())) and not lacking(needs, self.free(beside=()))

    def promise(self, shape: str) -> Promise:
        """For a job that must wait."""
        needs, free = self.needs(shape), self.free()
        timed = sorted((h for h in self.holdings if h.ends_by < inf), key=lambda h: h.ends_by)
        # A job with no timeout may end at any moment, so the soonest start counts without those.
        at, use = None, _Use(self, timed)
        while timed and lacking(needs, use.free()):
            use.count(ending := timed.pop(0), -1)
            at = ending.ends_by
        still_running = [each for each in self.holdings if at is None or each.ends_by > at]
        if lacking(needs, room := self.free(still_running)):
            freed = self._surely_freed(needs, free)
            room = {name: free[name] + freed[name] for name in free}
        return Promise(at, _spare(room, needs, free))

    def _surely_freed(self, needs: Amounts, free: Amounts) -> Amounts:
        """What will have come free by the time that these needs fit, whichever jobs end first."""
        freed = dict.fromkeys(free, 0.0)
        held = [self.needs(holding.shape) for holding in self.holdings]
        for short in needs:
            if (deficit := needs[short] - free[short]) <= ROUNDING:
                continue
            enders = [each for each in held if each.get(short)]
            if short != "gpus" and sum(e[short] for e in enders if e[short] < deficit) < deficit:
                enders = [each for each in enders if each[short] >= deficit]
            for name in freed.keys() - {"gpus"}:
                least = min((each.get(name, 0) for each in enders), default=0)
                freed[name] = max(freed[name], least)
        return freed


def _spare(room: Amounts, needs: Amounts, free: Amounts) -> Amounts:
    """What is free now, and will be left over when there is this room for these needs."""
    spare = {name: max(0, amount - needs.get(name, 0)) for name, amount in room.items()}
    if needs.get("gpus"):  # a fraction might be given the very card that is waited for
        spare["gpus"] = max(0, int(room["gpus"]) - ceil(needs["gpus"]))
    return {name: min(amount, free[name]) for name, amount in spare.items()}


class _Use:
    def __init__(self, machine: Machine, holdings: Iterable[Holding]) -> None:
        self._machine = machine
        self.amounts = dict.fromkeys(machine.total, 0.0)
        self._of_cards: dict[str, float] = {}
        for holding in holdings:
            self.count(holding, 1)

    def count(self, holding: Holding, sign: int) -> None:
        needs = self._machine.needs(holding.shape)
        for name, amount in needs.items():
            self.amounts[name] = self.amounts.get(name, 0) + sign * amount
        for card in holding.cards:
            self._of_cards[card] = self._of_cards.get(card, 0) + sign * min(1, needs["gpus"])

    def left_of_cards(self) -> dict[str, float]:
        return {card: 1 - self._of_cards.get(card, 0) for card in self._machine.cards}

    def free(self) -> Amounts:
        """Its `gpus` is the number of whole cards or, with none, the largest part of one."""
        left = self.left_of_cards().values()
        gpus = sum(part + ROUNDING >= 1 for part in left) or max(left, default=0)
        totals = self._machine.total.items()
        return {name: max(0, total - self.amounts[name]) for name, total in totals} | {"gpus": gpus}
