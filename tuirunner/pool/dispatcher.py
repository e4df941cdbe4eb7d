"""A pool's unfinished jobs: lining them up, starting them by the rules, and stopping them."""

from collections.abc import Callable
from math import inf
from typing import Any

import trio

from tuirunner.model.backoff import backoff_delay
from tuirunner.model.eligibility import Obstacle
from tuirunner.model.states import FINAL, Cause, Stage, check_move, stage_after
from tuirunner.model.turns import Turns
from tuirunner.pool.job import PoolJob
from tuirunner.pool.lanes import MemoryLanes
from tuirunner.pool.record import Project
from tuirunner.runner.stopper import Stopper


class Dispatcher:
    def __init__(
        self,
        nursery: trio.Nursery,
        fair_share: int,
        timeout: float | None,
        cancel_pool: Callable[[], None],
    ) -> None:
        self.max_workers = self.last_id = self.running = 0
        self.closed: str | None = None  # why it starts no more
        self.projects: dict[str, Project] = {}
        self.unfinished: dict[int, PoolJob[Any]] = {}
        self.room = trio.lowlevel.ParkingLot()  # woken when fewer jobs wait
        self.quiet = trio.lowlevel.ParkingLot()  # woken when none is unfinished
        self._nursery = nursery
        self._fair_share = fair_share
        self._timeout = timeout
        self._cancel_pool = cancel_pool
        self._limits: dict[str | None, int | None] = {}  # under None, that of every project
        self._turns = Turns()
        self._lanes = MemoryLanes(self._turns)
        self._threads = trio.CapacityLimiter(inf)

    def admit(self, job: PoolJob[Any]) -> None:
        self.last_id = job.id = self.last_id + 1
        self.unfinished[job.id] = job
        if job.project not in self.projects:
            self.projects[job.project] = Project(self._limit_of(job.project))
        self.projects[job.project].stages["queued"] += 1
        self._line_up(job)

    def set_project_limit(self, project: str | None, limit: int | None) -> None:
        self._limits[project] = limit
        for name in self.projects if project is None else {project} & self.projects.keys():
            self.projects[name].limit = self._limit_of(name)
            self._lanes.refile(self.projects[name])

    def _limit_of(self, project: str) -> int | None:
        return self._limits.get(project) or self._limits.get(None)

    def obstacle_to(self, job: PoolJob[Any]) -> Obstacle | None:
        return self.projects[job.project].obstacle() if job.stage == "queued" else None

    def reprioritise(self, job: PoolJob[Any], priority: int) -> None:
        if job.stage == "queued":
            self._lanes.remove(self.projects[job.project], -job.priority, job.id)
            self._lanes.add(self.projects[job.project], -priority, job.id)
        job.priority = priority

    def stop_all(self, cause: Cause, message: str | None = None) -> None:
        for job in list(self.unfinished.values()):
            self.stop(job, cause, message)

    def stop(self, job: PoolJob[Any], cause: Cause, message: str | None = None) -> None:
        job.retries = 0
        if job._stopper:
            job._stopper.stop(cause, message)
        if job.stage == "queued":
            self._lanes.remove(self.projects[job.project], -job.priority, job.id)
        if job.stage in ("queued", "backoff"):
            job.cause, job.message = cause, message
            self._move(job, "cancelled")
            self.room.unpark_all()

    def dispatch(self) -> None:
        while self.running < self.max_workers and not self.closed:
            if (taken := self._turns.take(self._lanes, self._fair_share)) is None:
                return
            _, job_id = taken
            job = self.unfinished[job_id]
            job._stopper = stopper = Stopper(job.timeout or self._timeout)
            self.running += 1
            self._move(job, "running")
            self._nursery.start_soon(self._attend, job, stopper, name=job.name)
            if self.room:
                self.room.unpark()

    def _line_up(self, job: PoolJob[Any]) -> None:
        job._queued_at = trio.current_time()
        self._lanes.add(self.projects[job.project], -job.priority, job.id)
        self.dispatch()

    def _move(self, job: PoolJob[Any], stage: Stage) -> None:
        check_move(job.stage, stage)
        self.projects[job.project].count(job, stage)
        job.stage = stage
        if stage in FINAL:
            del self.unfinished[job.id]
            job._end()
            if not self.unfinished:
                self.quiet.unpark_all()

    async def _attend(self, job: PoolJob[Any], stopper: Stopper) -> None:
        started, project = trio.current_time(), self.projects[job.project]
        try:
            await job._try(stopper, self._threads)
        except BaseException:  # the caller's own scope was cancelled, or Ctrl+C
            self._cancel_pool()
            job.cause, job.message = stopper.ending()
            raise
        finally:
            project.time(started - job._queued_at, trio.current_time() - started)
            self.running -= 1
            self._lanes.release(project)
            stage = stage_after(job.cause, 0 if self.closed else job.retries, job._failures)
            self._move(job, stage)
            self.dispatch()
        if stage == "backoff":
            job._failures += 1
            job._stopper = stopper = Stopper(None)
            with stopper.scope:
                await trio.sleep(backoff_delay(job.backoff, job._failures))
            if job.stage == "backoff":
                self._move(job, "queued")
                self._line_up(job)
