"""A pool's waiting jobs, kept in the orders that the rules in `model/turns.py` ask for."""

from collections import OrderedDict
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from sortedcontainers import SortedList

from tuirunner.model.turns import RANK, Turns

_rank = attrgetter(*RANK)


class Lane:
    __slots__ = ("front", "jobs", "level", "served")

    def __init__(self, front: "Front", level: int, served: int) -> None:
        self.front = front
        self.level = level
        self.served = served
        self.jobs = SortedList[int]()


class Front:
    def __init__(self, limit: int | None) -> None:
        self.limit = limit
        self.running = self.served = self.top = self.head = 0
        self.lanes = OrderedDict[int, Lane]()  # by level, the longest unserved first
        self.levels = SortedList[int]()
        self.filed: tuple[Any, ...] = (None, None, None)  # its entries in the three orders

    def has_room(self) -> bool:
        return self.limit is None or self.running < self.limit


class MemoryLanes:
    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        # No two fronts share a head or a turn, so entries never compare the fronts themselves.
        self._by_rank = SortedList[tuple[Any, ...]]()
        self._worst_levels = SortedList[int]()
        self._by_oldest = SortedList[tuple[int, Front]]()
        self._orders: tuple[SortedList[Any], ...] = (
            self._by_rank,
            self._worst_levels,
            self._by_oldest,
        )

    def add(self, front: Front, level: int, job_id: int) -> None:
        if (lane := front.lanes.get(level)) is None:
            lane = front.lanes[level] = Lane(front, level, self._turns.next_turn())
            front.levels.add(level)
        lane.jobs.add(job_id)
        if lane.jobs[0] == job_id:
            self.refile(front)

    def remove(self, front: Front, level: int, job_id: int) -> None:
        lane = front.lanes[level]
        lane.jobs.remove(job_id)
        self._drop_if_empty(lane)
        self.refile(front)

    def release(self, front: Front) -> None:
        front.running -= 1
        self.refile(front)

    def first(self) -> tuple[Lane, int] | None:
        if not self._by_rank:
            return None
        front: Front = self._by_rank[0][-1]
        return front.lanes[front.top], self._worst_levels[-1]

    def below(self, level: int) -> Iterator[tuple[int, Lane]]:
        for oldest, front in self._by_oldest:
            if front.levels[-1] > level:
                yield oldest, next(lane for lane in front.lanes.values() if lane.level > level)

    def pop(self, lane: Lane) -> int:
        front, job_id = lane.front, lane.jobs.pop(0)
        front.running += 1
        front.served = lane.served = self._turns.next_turn()
        front.lanes.move_to_end(lane.level)
        self._drop_if_empty(lane)
        self.refile(front)
        return job_id

    @staticmethod
    def _drop_if_empty(lane: Lane) -> None:
        if not lane.jobs:
            del lane.front.lanes[lane.level]
            lane.front.levels.remove(lane.level)

    def refile(self, front: Front) -> None:
        """Put a front that has changed in its places, or leave it out if it may start nothing."""
        entries: tuple[Any, ...] = (None, None, None)
        if front.lanes and front.has_room():
            front.top = front.levels[0]
            front.head = front.lanes[front.top].jobs[0]
            oldest = next(iter(front.lanes.values())).served
            entries = ((*_rank(front), front), front.levels[-1], (oldest, front))
        for order, old, new in zip(self._orders, front.filed, entries, strict=True):
            if old != new:
                if old is not None:
                    order.remove(old)
                if new is not None:
                    order.add(new)
        front.filed = entries
