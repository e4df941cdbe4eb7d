"""`open_pool`: the runner's rules and causes, for callables in the caller's own trio program."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from math import inf
from typing import Any, TypeVar, Unpack, overload

import trio

from tuirunner.model.errors import PoolClosed
from tuirunner.model.settings import Settings
from tuirunner.model.units import parse_duration
from tuirunner.pool.dispatcher import Dispatcher
from tuirunner.pool.job import Duration, JobOptions, PoolJob, whole
from tuirunner.pool.record import PoolSummary
from tuirunner.runner.exception_groups import lone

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
        self._jobs = Dispatcher(nursery, fair_share, timeout, self.cancel)
        self._producer_scopes: set[trio.CancelScope] = set()
        self._producers = 0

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
        jobs = self._jobs
        job: PoolJob[Any] = PoolJob(jobs, function, args, **options)
        if (jobs.last_id + 1) % _YIELD_EVERY:
            await trio.lowlevel.checkpoint_if_cancelled()
        else:
            await self._while_producing(trio.lowlevel.checkpoint)
        while not jobs.closed and len(jobs.unfinished) - jobs.running >= self._max_queued:
            await self._while_producing(jobs.room.park)
        if jobs.closed:
            raise PoolClosed(f"the pool takes no more jobs: it {jobs.closed}")
        jobs.admit(job)
        return job

    async def _while_producing(self, wait: Callable[[], Awaitable[None]]) -> None:
        self._producers += 1
        try:
            await wait()
        finally:
            self._producer_done()

    def _producer_done(self) -> None:
        self._producers -= 1
        self._jobs.quiet.unpark_all()

    def start_producer(self, producer: Callable[..., Awaitable[object]], /, *args: Any) -> None:
        """Run a task that submits jobs. The pool waits for it; a drain or a cancel ends it."""

        async def produce() -> None:
            try:
                with scope, suppress(PoolClosed):
                    await producer(*args)
            finally:
                self._producer_scopes.discard(scope)
                self._producer_done()

        if self._jobs.closed:
            raise PoolClosed(f"the pool takes no more producers: it {self._jobs.closed}")
        self._producer_scopes.add(scope := trio.CancelScope())
        self._producers += 1
        self._nursery.start_soon(produce)

    def set_limit(
        self, limit: int | None, *, project: str | None = None, per_project: bool = False
    ) -> None:
        """`max_workers`, unless told which other. Lowering a limit stops nothing that runs."""
        jobs = self._jobs
        if project is None and not per_project:
            jobs.max_workers = whole("max_workers", limit)
        else:
            name = "max_per_project" if project is None else f"the limit of {project}"
            jobs.set_project_limit(project, None if limit is None else whole(name, limit))
        jobs.dispatch()

    async def drain(self, grace: Duration | None = None) -> None:
        """Cancel waiting jobs, give running ones `grace` (by default, all the time they need),
        and return when none is left. Later submissions raise `PoolClosed`."""
        jobs, seconds = self._jobs, inf if grace is None else parse_duration(grace)
        self._close("has been drained")
        for job in [job for job in jobs.unfinished.values() if job.stage != "running"]:
            jobs.stop(job, "drain")
        if jobs.unfinished:  # in a task of its own, since the drain may have cancelled its caller
            self._nursery.start_soon(self._stop_at, trio.current_time() + seconds)
        await self._until(lambda: not jobs.unfinished)

    async def _stop_at(self, deadline: float) -> None:
        with trio.move_on_at(deadline):
            await self._until(lambda: not self._jobs.unfinished)
        self._jobs.stop_all("drain")

    def cancel(self, message: str | None = None) -> None:
        """Cancel every job and producer. Later submissions raise `PoolClosed`."""
        self._close("has been cancelled")
        self._jobs.stop_all("user", message)

    def summary(self) -> list[PoolSummary]:
        """For each project: its limit, peak, outcomes, times and latest errors."""
        return [
            project.summary(name, self._jobs.max_workers)
            for name, project in sorted(self._jobs.projects.items())
        ]

    def _close(self, why: str) -> None:
        self._jobs.closed = self._jobs.closed or why
        self._jobs.room.unpark_all()
        for scope in self._producer_scopes:
            scope.cancel()

    async def _until(self, holds: Callable[[], bool]) -> None:
        await trio.lowlevel.checkpoint()
        while not holds():
            await self._jobs.quiet.park()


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
                await pool._until(lambda: not pool._jobs.unfinished and not pool._producers)
            except BaseException:
                pool.cancel()
                raise
            pool._close("has been left")
    except BaseExceptionGroup as group:
        # Jobs keep their exceptions, so a lone one is the caller's own and needs no wrapping.
        error = lone(group)
        raise error from error.__cause__
