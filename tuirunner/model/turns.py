"""Who goes next. The rules are here, and the store and the pool only keep lanes in order for them.

A *lane* is one project's queued jobs of one priority, first in, first out. A *bundle* sums up a
project's lanes. A lane's *level* is its priority negated, so that lower goes first everywhere. A
*turn* is a counter that every start and every new lane advances, and `served` is the turn at which
a lane or bundle last started a job.
"""

from collections.abc import Iterable
from typing import Protocol, TypeVar

# Bundles go in this order: the highest priority, then the project with the fewest running jobs,
# then the one served longest ago, then the one whose job came first.
RANK = ("top", "running", "served", "head")


class Lane(Protocol):
    @property
    def level(self) -> int: ...
    @property
    def served(self) -> int: ...


L = TypeVar("L", bound=Lane)


class Lanes(Protocol[L]):
    """Ordered views of the lanes that may start a job now."""

    def first(self) -> tuple[L, int] | None:
        """The top lane of the first bundle by RANK, and the worst level of any bundle."""

    def below(self, level: int) -> Iterable[tuple[int, L]]:
        """A pair for each bundle that has a lane worse than `level`: the oldest `served` of all its
        lanes, and the longest unserved of those worse lanes. The oldest come first."""

    def pop(self, lane: L) -> int:
        """Take the lane's first job and count it as running."""


class Turns:
    """The state of the rules between two decisions."""

    turn: int = 0
    # Starts in a row that passed over work of lower priority. On a cluster many may be counted at
    # once, and several turns are then owed to that work.
    streak: int = 0

    def next_turn(self) -> int:
        self.turn += 1
        return self.turn

    def take(self, lanes: Lanes[L], fair_share: int) -> tuple[L, int] | None:
        """Choose the next job to start, and take it from its lane."""
        lane = self.choose(lanes, fair_share)
        return None if lane is None else (lane, lanes.pop(lane))

    def choose(self, lanes: Lanes[L], fair_share: int) -> L | None:
        """The lane whose turn it is. The turn is used up, whether its job starts now or later."""
        found = lanes.first()
        if found is None:
            return None
        lane, worst = found
        self.streak = self.streak + 1 if fair_share and worst > lane.level else 0
        if fair_share and self.streak >= fair_share:
            lane, self.streak = _longest_unserved(lanes, lane.level), self.streak - fair_share
        return lane


def _longest_unserved(lanes: Lanes[L], level: int) -> L:
    bundles = iter(lanes.below(level))
    _, best = next(bundles)
    for oldest, lane in bundles:
        if oldest > best.served:
            break
        if lane.served < best.served:
            best = lane
    return best
