"""`open_pool`: the runner's rules and causes, for callables in the caller's own trio program."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from math import inf
from typing import Any, TypeVar, Unpack, overload

import trio

from tuirunner.model.backoff import backoff_delay
from tuirunner.model.errors import BadInput, PoolClosed
from tuirunner.model.settings import Settings
from tuirunner.model.states import (
    FINAL,
    Cause,
    Stage,
    check_move,
    stage_after,
)
from tuirunner.model.turns import Turns
from tuirunner.model.units import parse_duration
from tuirunner.runner.groups import lone
from tuirunner.runner.memory_lanes import MemoryLanes
from tuirunner.runner.pool_job import Duration, JobOptions, PoolJob, whole
from tuirunner.runner.pool_record import PoolSummary, Project
from tuirunner.runner.stopper import Stopper

T = TypeVar("T")

_DEFAULTS = Settings._field_defaults
_YIELD_EVERY = 64  # submissions; a turn of trio's loop costs as much as a short job


class Pool:
    """Made by `open_pool`."""

    def __init__(
        self, nursery: trio.Nursery, max_queued: int, fair_share: int, timeout: float | None
    ) -> None:
        self._nursery = nursery
        self._max_queued = max_queued
        self._fair_share = fair_share
        self._timeout = timeout
        self._max_workers = 0
        self._limits: dict[str | None, int | None] = {}  # under None, that of every project
        self._turns = Turns()
        self._lanes = MemoryLanes(self._turns)
        self._projects: dict[str, Project] = {}
        self._unfinished: dict[int, PoolJob[Any]] = {}
        self._producer_scopes: set[trio.CancelScope] = set()
        self._last_id = self._running = self._producers = 0
        self._closed: str | None = None  # why
        self._room = trio.lowlevel.ParkingLot()
        self._quiet = trio.lowlevel.ParkingLot()
        self._threads = trio.CapacityLimiter(inf)

    @overload
    async def submit(
        self, function: Callable[..., Awaitable[T]], /, *args: Any, **options: Unpack[JobOptions]
    ) -> PoolJob[T]: ...
    @overload
    async def submit(
        self, function: Callable[..., T], /, *args: Any, **options: Unpack[JobOptions]
    ) -> PoolJob[T]: ...
    async def submit(
        self, function: Callable[..., Any], /, *args: Any, **options: Unpack[JobOptions]
    ) -> PoolJob[Any]:
        """Queue `function(*args)`, waiting while `max_queued` jobs wait. One that is not async
        runs in a thread. If this is cancelled or raises `PoolClosed`, nothing was queued."""
        job: PoolJob[Any] = PoolJob(self, function, args, **options)
        if (self._last_id + 1) % _YIELD_EVERY:
            await trio.lowlevel.checkpoint_if_cancelled()
        else:
            await self._while_producing(trio.lowlevel.checkpoint)
        while not self._closed and len(self._unfinished) - self._running >= self._max_queued:
            await self._while_producing(self._room.park)
        if self._closed:
            raise PoolClosed(f"the pool takes no more jobs: it {self._closed}")
        self._last_id = job.id = self._last_id + 1
        self._unfinished[job.id] = job
        if job.project not in self._projects:
            self._projects[job.project] = Project(self._limit_of(job.project))
        self._projects[job.project].stages["queued"] += 1
        self._line_up(job)
        return job

    async def _while_producing(self, wait: Callable[[], Awaitable[None]]) -> None:
        self._producers += 1
        try:
            await wait()
        finally:
            self._producer_done()

    def _producer_done(self) -> None:
        self._producers -= 1
        self._quiet.unpark_all()

    def start_producer(self, producer: Callable[..., Awaitable[object]], /, *args: Any) -> None:
        """Run a task that submits jobs. The pool waits for it; a drain or a cancel ends it."""

        async def produce() -> None:
            try:
                with scope, suppress(PoolClosed):
                    await producer(*args)
            finally:
                self._producer_scopes.discard(scope)
                self._producer_done()

        if self._closed:
            raise PoolClosed(f"the pool takes no more producers: it {self._closed}")
        self._producer_scopes.add(scope := trio.CancelScope())
        self._producers += 1
        self._nursery.start_soon(produce)

    def set_limit(
        self, limit: int | None, *, project: str | None = None, per_project: bool = False
    ) -> None:
        """`max_workers`, unless told which other. Lowering a limit stops nothing that runs."""
        if project is None and not per_project:
            self._max_workers = whole("max_workers", limit)
        else:
            name = "max_per_project" if project is None else f"the limit of {project}"
            if limit is not None and (limit := whole(name, limit)) > self._max_workers:
                raise BadInput(f"{name} is above max_workers, which is {self._max_workers}")
            self._limits[project] = limit
            for each in self._projects if project is None else {project} & self._projects.keys():
                self._projects[each].limit = self._limit_of(each)
                self._lanes.refile(self._projects[each])
        self._dispatch()

    def _limit_of(self, project: str) -> int | None:
        return self._limits.get(project) or self._limits.get(None)

    async def drain(self, grace: Duration | None = None) -> None:
        """Cancel waiting jobs, give running ones `grace` (by default, all the time they need),
        and return when none is left. Later submissions raise `PoolClosed`."""
        seconds = inf if grace is None else parse_duration(grace)
        self._close("has been drained")
        for job in [job for job in self._unfinished.values() if job.stage != "running"]:
            self._stop(job, "drain")
        with trio.move_on_after(seconds):
            await self._until(lambda: not self._unfinished)
        self._stop_all("drain")
        await self._until(lambda: not self._unfinished)

    def cancel(self, message: str | None = None) -> None:
        """Cancel every job and producer. Later submissions raise `PoolClosed`."""
        self._close("has been cancelled")
        self._stop_all("user", message)

    def summary(self) -> list[PoolSummary]:
        """For each project: its limit, peak, outcomes, times and latest errors."""
        return [
            project.summary(name, self._max_workers)
            for name, project in sorted(self._projects.items())
        ]

    def _close(self, why: str) -> None:
        self._closed = self._closed or why
        self._room.unpark_all()
        for scope in self._producer_scopes:
            scope.cancel()

    async def _until(self, holds: Callable[[], bool]) -> None:
        await trio.lowlevel.checkpoint()
        while not holds():
            await self._quiet.park()

    def _stop_all(self, cause: Cause, message: str | None = None) -> None:
        for job in list(self._unfinished.values()):
            self._stop(job, cause, message)

    def _stop(self, job: PoolJob[Any], cause: Cause, message: str | None = None) -> None:
        job.retries = 0
        if job._stopper:
            job._stopper.stop(cause, message)
        if job.stage == "queued":
            self._lanes.remove(self._projects[job.project], -job.priority, job.id)
        if job.stage in ("queued", "backoff"):
            job.cause, job.message = cause, message
            self._move(job, "cancelled")
            self._room.unpark_all()

    def _reprioritise(self, job: PoolJob[Any], priority: int) -> None:
        if job.stage == "queued":
            self._lanes.remove(self._projects[job.project], -job.priority, job.id)
            self._lanes.add(self._projects[job.project], -priority, job.id)
        job.priority = priority

    def _move(self, job: PoolJob[Any], stage: Stage) -> None:
        check_move(job.stage, stage)
        self._projects[job.project].count(job, stage)
        job.stage = stage
        if stage in FINAL:
            del self._unfinished[job.id]
            job._end()
            if not self._unfinished:
                self._quiet.unpark_all()

    def _line_up(self, job: PoolJob[Any]) -> None:
        job._queued_at = trio.current_time()
        self._lanes.add(self._projects[job.project], -job.priority, job.id)
        self._dispatch()

    def _dispatch(self) -> None:
        while self._running < self._max_workers and not self._closed:
            if (taken := self._turns.take(self._lanes, self._fair_share)) is None:
                return
            job = self._unfinished[taken[1]]
            job._stopper = stopper = Stopper(job.timeout or self._timeout)
            self._running += 1
            self._move(job, "running")
            self._nursery.start_soon(self._attend, job, stopper, name=job.name)
            if self._room:
                self._room.unpark()

    async def _attend(self, job: PoolJob[Any], stopper: Stopper) -> None:
        started, project = trio.current_time(), self._projects[job.project]
        try:
            await job._try(stopper, self._threads)
        except BaseException:  # the caller's own scope was cancelled, or Ctrl+C
            self.cancel()
            job.cause, job.message = stopper.ending()
            raise
        finally:
            project.time(started - job._queued_at, trio.current_time() - started)
            self._running -= 1
            self._lanes.release(project)
            stage = stage_after(job.cause, 0 if self._closed else job.retries, job._failures)
            self._move(job, stage)
            self._dispatch()
        if stage == "backoff":
            job._failures += 1
            job._stopper = stopper = Stopper(None)
            with stopper.scope:
                await trio.sleep(backoff_delay(job.backoff, job._failures))
            if job.stage == "backoff":
                self._move(job, "queued")
                self._line_up(job)


@asynccontextmanager
async def open_pool(
    *,
    max_workers: int = _DEFAULTS["max_workers"],
    max_per_project: int | None = None,
    project_limits: Mapping[str, int] | None = None,
    max_queued: int = _DEFAULTS["max_queued"],
    fair_share: int = _DEFAULTS["fair_share"],
    timeout: Duration | None = None,
) -> AsyncIterator[Pool]:
    """Leaving the block waits for producers and jobs; an exception in it cancels them first."""
    try:
        async with trio.open_nursery() as nursery:
            seconds = None if timeout is None else parse_duration(timeout)
            pool = Pool(
                nursery,
                whole("max_queued", max_queued),
                whole("fair_share", fair_share, 0),
                seconds,
            )
            pool.set_limit(max_workers)
            pool.set_limit(max_per_project, per_project=True)
            for project, limit in (project_limits or {}).items():
                pool.set_limit(limit, project=project)
            try:
                yield pool
                await pool._until(lambda: not pool._unfinished and not pool._producers)
            except BaseException:
                pool.cancel()
                raise
            pool._close("has been left")
    except BaseExceptionGroup as group:
        # Jobs keep their exceptions, so a lone one is the caller's own and needs no wrapping.
        error = lone(group)
        raise error from error.__cause__
