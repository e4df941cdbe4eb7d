"""What a pool keeps about each project."""

from typing import Any, NamedTuple

from tuirunner.model.states import FINAL, STAGES, STATE_OF, STATES, Cause, Stage, State
from tuirunner.model.views import ERRORS_SHOWN, Times
from tuirunner.pool.job import PoolJob
from tuirunner.pool.lanes import Bundle


class PoolSummary(NamedTuple):
    name: str
    limit: int
    peak: int
    counts: dict[State, int]
    causes: dict[Cause, int]
    wait: Times | None
    run: Times | None
    errors: list[PoolJob[Any]]  # the latest few that failed


class Project(Bundle):
    def __init__(self, limit: int | None) -> None:
        super().__init__(limit)
        self.stages = dict.fromkeys(STAGES, 0)
        self._causes: dict[Cause, int] = {}
        self._errors: list[PoolJob[Any]] = []
        self.peak = self._attempts = 0
        self._total_wait = self._longest_wait = self._total_run = self._longest_run = 0.0

    def time(self, wait: float, run: float) -> None:
        self._attempts += 1
        self._total_wait += wait
        self._total_run += run
        if wait > self._longest_wait:
            self._longest_wait = wait
        if run > self._longest_run:
            self._longest_run = run

    def count(self, job: PoolJob[Any], stage: Stage) -> None:
        """The job is about to enter this stage."""
        self.stages[job.stage] -= 1
        self.stages[stage] += 1
        if stage == "running":
            self.peak = max(self.peak, self.running)
        elif job.cause and stage in FINAL:
            self._causes[job.cause] = self._causes.get(job.cause, 0) + 1
            if stage == "failed":
                self._errors = [job, *self._errors][:ERRORS_SHOWN]

    def state_of(self, stage: Stage) -> State:
        return "blocked" if stage == "queued" and self.obstacle() else STATE_OF[stage]

    def summary(self, name: str, max_workers: int) -> PoolSummary:
        counts = dict.fromkeys(STATES, 0)
        for stage, count in self.stages.items():
            counts[self.state_of(stage)] += count
        return PoolSummary(
            name=name,
            limit=min(self.limit or max_workers, max_workers),
            peak=self.peak,
            counts=counts,
            causes=dict(self._causes),
            wait=Times.of(self._attempts, self._total_wait, self._longest_wait),
            run=Times.of(self._attempts, self._total_run, self._longest_run),
            errors=list(self._errors),
        )
