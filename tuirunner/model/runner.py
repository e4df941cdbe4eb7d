"""A runner, as the store reports it. It is apart from `views.py` so that `add` loads less."""

from typing import Literal, NamedTuple

RunnerState = Literal["running", "draining", "drained"]
# Why a runner leaves its jobs to a successor: to go on as it is in another process, or to take up
# new code and settings.
Handover = Literal["move", "restart"]
# A runner that hands over holds its jobs for this long, since its successor may have to wait for a
# migration, and cannot renew anything meanwhile.
HANDOVER_LEASE = 24 * 3600.0


class Runner(NamedTuple):
    name: str
    host: str
    pid: int
    state: RunnerState
    max_workers: int
    running: int
    labels: tuple[str, ...]
    projects: tuple[str, ...]
    grace: float
    drain_started_at: float | None
    drain_deadline: float | None  # None while draining means no deadline
    started_at: float
    seen_at: float
    version: str
