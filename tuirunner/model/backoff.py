"""How long a failed job waits before its next attempt."""

import random

MAX_BACKOFF = 3600.0
JITTER = 0.25


def backoff_delay(first: float, failures: int) -> float:
    """The wait after the given number of failures in a row.

    Jitter only adds, so that a job never comes back sooner than its owner asked, except at the
    cap, where it can only take away.
    """
    ceiling = max(first, MAX_BACKOFF / (1 + JITTER))
    delay = min(first * 2.0 ** min(failures - 1, 64), ceiling)
    return min(delay * random.uniform(1, 1 + JITTER), max(first, MAX_BACKOFF))
