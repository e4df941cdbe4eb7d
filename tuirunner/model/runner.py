"""A runner, as the store reports it. It is apart from `views.py` so that `add` loads less."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from tuirunner.model.capacity import Capacity
from tuirunner.model.resources import Holding, Machine

RunnerState = Literal["running", "draining", "drained"]
# Why a runner leaves its jobs to a successor: to go on as it is in another process, or to take up
# new code and settings.
Handover = Literal["move", "restart"]
# A runner that hands over holds its jobs for this long, since its successor may have to wait for a
# migration, and cannot renew anything meanwhile.
HANDOVER_LEASE = 24 * 3600.0


class Use(NamedTuple):
    total: float
    used: float  # as the running jobs asked for it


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
    capacity: Capacity = Capacity(0, 0, (), {})
    foreign_gpus: tuple[str, ...] = ()  # that someone else's process is using
    low_memory: bool = False  # while it is, and a job is running, no more start
    reserved_job: int | None = None  # which is next, and does not fit yet
    resources: Mapping[str, Use] = {}  # "cpus", "memory", "gpus" and each named one
    cards: Mapping[str, tuple[int, ...]] = {}  # the jobs on each GPU
    paused: bool = False
    is_here: bool = True  # it belongs to this home, on this machine

    @property
    def given_labels(self) -> list[str]:
        """Without its name, which is also one on a cluster."""
        return [label for label in self.labels if label != self.name]

    @property
    def takes_work(self) -> bool:
        return self.state == "running" and not self.paused

    @property
    def condition(self) -> str:
        """Its state, or "paused" if only that keeps it from taking work."""
        return "paused" if self.paused and self.state == "running" else self.state

    def serves(self, project: str, runs_on: Iterable[str]) -> bool:
        return project in (self.projects or [project]) and set(runs_on) <= set(self.labels)

    def machine(self, holdings: Iterable[Holding]) -> Machine:
        return Machine(self.capacity, self.max_workers, holdings, self.foreign_gpus)
