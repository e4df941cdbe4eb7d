"""A pool's waiting jobs, kept in the orders that the rules in `model/turns.py` ask for."""

from collections import OrderedDict
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from sortedcontainers import SortedList

from tuirunner.model.eligibility import Obstacle, obstacle_to_start
from tuirunner.model.turns import RANK, Turns

_rank = attrgetter(*RANK)


class Lane:
    __slots__ = ("bundle", "jobs", "level", "served")

    def __init__(self, bundle: "Bundle", level: int, served: int) -> None:
        self.bundle = bundle
        self.level = level
        self.served = served
        self.jobs = SortedList[int]()


class Bundle:
    def __init__(self, limit: int | None) -> None:
        self.limit = limit
        self.running = self.served = self.top = self.head = 0
        self.lanes = OrderedDict[int, Lane]()  # by level, the longest unserved first
        self.levels = SortedList[int]()
        self.filed: tuple[Any, ...] = (None, None, None)  # its entries in the three orders

    def obstacle(self) -> Obstacle | None:
        return obstacle_to_start(project_running=self.running, project_limit=self.limit)


class MemoryLanes:
    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        # No two bundles share a head or a turn, so entries never compare the bundles themselves.
        self._by_rank = SortedList[tuple[Any, ...]]()
        self._worst_levels = SortedList[int]()
        self._by_oldest = SortedList[tuple[int, Bundle]]()
        self._orders: tuple[SortedList[Any], ...] = (
            self._by_rank,
            self._worst_levels,
            self._by_oldest,
        )

    def add(self, bundle: Bundle, level: int, job_id: int) -> None:
        if (lane := bundle.lanes.get(level)) is None:
            lane = bundle.lanes[level] = Lane(bundle, level, self._turns.next_turn())
            bundle.levels.add(level)
        lane.jobs.add(job_id)
        if lane.jobs[0] == job_id:
            self.refile(bundle)

    def remove(self, bundle: Bundle, level: int, job_id: int) -> None:
        lane = bundle.lanes[level]
        lane.jobs.remove(job_id)
        self._drop_if_empty(lane)
        self.refile(bundle)

    def release(self, bundle: Bundle) -> None:
        bundle.running -= 1
        self.refile(bundle)

    def first(self) -> tuple[Lane, int] | None:
        if not self._by_rank:
            return None
        bundle: Bundle = self._by_rank[0][-1]
        return bundle.lanes[bundle.top], self._worst_levels[-1]

    def below(self, level: int) -> Iterator[tuple[int, Lane]]:
        for oldest, bundle in self._by_oldest:
            if bundle.levels[-1] > level:
                yield oldest, next(lane for lane in bundle.lanes.values() if lane.level > level)

    def pop(self, lane: Lane) -> int:
        bundle, job_id = lane.bundle, lane.jobs.pop(0)
        bundle.running += 1
        bundle.served = lane.served = self._turns.next_turn()
        bundle.lanes.move_to_end(lane.level)
        self._drop_if_empty(lane)
        self.refile(bundle)
        return job_id

    @staticmethod
    def _drop_if_empty(lane: Lane) -> None:
        if not lane.jobs:
            del lane.bundle.lanes[lane.level]
            lane.bundle.levels.remove(lane.level)

    def refile(self, bundle: Bundle) -> None:
        """Put a bundle that has changed in its places, or leave it out if it may start nothing."""
        entries: tuple[Any, ...] = (None, None, None)
        if bundle.lanes and not bundle.obstacle():
            bundle.top = bundle.levels[0]
            bundle.head = bundle.lanes[bundle.top].jobs[0]
            oldest = next(iter(bundle.lanes.values())).served
            entries = ((*_rank(bundle), bundle), bundle.levels[-1], (oldest, bundle))
        for order, old, new in zip(self._orders, bundle.filed, entries, strict=True):
            if old != new:
                if old is not None:
                    order.remove(old)
                if new is not None:
                    order.add(new)
        bundle.filed = entries
