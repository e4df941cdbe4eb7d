"""A runner, as the store reports it. It is apart from `views.py` so that `add` loads less."""

from typing import Literal, NamedTuple

RunnerState = Literal["running", "draining", "drained"]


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
