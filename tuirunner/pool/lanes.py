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
    __slots__ = ("group", "jobs", "level", "served")

    def __init__(self, group: "LaneGroup", level: int, served: int) -> None:
        self.group = group
        self.level = level
        self.served = served
        self.jobs = SortedList[int]()


class LaneGroup:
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
        # No two groups share a head or a turn, so entries never compare the groups themselves.
        self._by_rank = SortedList[tuple[Any, ...]]()
        self._worst_levels = SortedList[int]()
        self._by_oldest = SortedList[tuple[int, LaneGroup]]()
        self._orders: tuple[SortedList[Any], ...] = (
            self._by_rank,
            self._worst_levels,
            self._by_oldest,
        )

    def add(self, group: LaneGroup, level: int, job_id: int) -> None:
        if (lane := group.lanes.get(level)) is None:
            lane = group.lanes[level] = Lane(group, level, self._turns.next_turn())
            group.levels.add(level)
        lane.jobs.add(job_id)
        if lane.jobs[0] == job_id:
            self.refile(group)

    def remove(self, group: LaneGroup, level: int, job_id: int) -> None:
        lane = group.lanes[level]
        lane.jobs.remove(job_id)
        self._drop_if_empty(lane)
        self.refile(group)

    def release(self, group: LaneGroup) -> None:
        group.running -= 1
        self.refile(group)

    def first(self) -> tuple[Lane, int] | None:
        if not self._by_rank:
            return None
        group: LaneGroup = self._by_rank[0][-1]
        return group.lanes[group.top], self._worst_levels[-1]

    def below(self, level: int) -> Iterator[tuple[int, Lane]]:
        for oldest, group in self._by_oldest:
            if group.levels[-1] > level:
                yield oldest, next(lane for lane in group.lanes.values() if lane.level > level)

    def pop(self, lane: Lane) -> int:
        group, job_id = lane.group, lane.jobs.pop(0)
        group.running += 1
        group.served = lane.served = self._turns.next_turn()
        group.lanes.move_to_end(lane.level)
        self._drop_if_empty(lane)
        self.refile(group)
        return job_id

    @staticmethod
    def _drop_if_empty(lane: Lane) -> None:
        if not lane.jobs:
            del lane.group.lanes[lane.level]
            lane.group.levels.remove(lane.level)

    def refile(self, group: LaneGroup) -> None:
        """Put a group that has changed in its places, or leave it out if it may start nothing."""
        entries: tuple[Any, ...] = (None, None, None)
        if group.lanes and not group.obstacle():
            group.top = group.levels[0]
            group.head = group.lanes[group.top].jobs[0]
            oldest = next(iter(group.lanes.values())).served
            entries = ((*_rank(group), group), group.levels[-1], (oldest, group))
        for order, old, new in zip(self._orders, group.filed, entries, strict=True):
            if old != new:
                if old is not None:
                    order.remove(old)
                if new is not None:
                    order.add(new)
        group.filed = entries
