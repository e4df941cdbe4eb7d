"""How many attempts finish a minute."""

from collections import deque
from itertools import pairwise

BUCKET = 3.0
BUCKETS = 20
WINDOW = BUCKET * BUCKETS
# A rate worked out from less time or fewer attempts than these would be absurdly high.
SHORTEST_SPAN = 2.0
FEWEST = 3


class Throughput:
    """Attempts finished in each few seconds of the last minute."""

    def __init__(self) -> None:
        self._totals: deque[tuple[float, int]] = deque(maxlen=BUCKETS + 1)
        self._began = float("-inf")  # the last time that the queue had been idle for a minute
        self.per_minute = 0.0

    def sample(self, now: float, total: int, *, busy: bool) -> None:
        if not self._totals or now - self._totals[-1][0] >= BUCKET:
            self._totals.append((now, total))
        start, before = self._totals[0]
        finished = max(0, total - before)
        if not (busy or finished):
            self._began = now
        # If work began less than a minute ago, the idle time before it must not lower the rate.
        span = now - (max(start, self._began) if finished >= FEWEST else start)
        self.per_minute = 60 * finished / max(span, SHORTEST_SPAN)

    def recall(self, now: float, total: int, ended_ago: list[float], began_ago: float) -> None:
        """Fill in the last minute, from how long ago its attempts ended and the first began."""
        self._began = now - began_ago
        self._totals.extend(
            (now - ago * BUCKET, total - sum(age < ago * BUCKET for age in ended_ago))
            for ago in range(BUCKETS, -1, -1)
        )

    @property
    def rates(self) -> list[float]:
        return [max(0, m - n) / (t - s) for (s, n), (t, m) in pairwise(self._totals)]
