"""Looking at jobs' files before and after they run, in threads that hold up nothing else."""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import trio

from tuirunner.keeper.directory import Directory
from tuirunner.keeper.private_files import open_private
from tuirunner.runner import freshness
from tuirunner.runner.files import Digests, Disk
from tuirunner.runner.freshness import Baseline, MustRun
from tuirunner.runner.maintenance import Maintenance
from tuirunner.store.jobs.ledger import CHUNK
from tuirunner.store.jobs.verdicts import Remembered, UpToDate, cases_behind
from tuirunner.store.query import rows, verdicts
from tuirunner.store.query.rows import JobRow

T = TypeVar("T")

_FIRST_REACH = 8
_LONGEST_GLANCE = 0.25
_WAIT_FOR_A_THREAD = 0.1


class Judge:
    """Its coroutines may be cancelled at any time, even while a mount has stopped answering."""

    def __init__(self, store: Maintenance, directory: Directory, *, others_write: bool) -> None:
        self._store = store
        self._directory = directory
        self._others_write = others_write
        self._digests = Digests()
        self._threads = trio.CapacityLimiter(math.inf)  # the workers are the limit
        self._reach = _FIRST_REACH
        self._glance: trio.Event | None = None  # set when the one that is under way ends

    async def judge(self, job_id: int, attempt: int) -> list[UpToDate] | MustRun:
        """If the job is up to date, the list has it first. Raises the store's errors."""
        [case] = await self._store.use(lambda db: verdicts.cases(db, [rows.one(db, job_id)]))

        def work() -> UpToDate | MustRun:
            verdict = freshness.judge(self._disk(case.spec.cwd), case)
            if isinstance(verdict, MustRun):
                self._leave(verdict.baseline, job_id, attempt)
            return verdict

        if isinstance(verdict := await self._in_thread(work), MustRun):
            return verdict
        return [verdict, *await self._glance_behind(case.row)]

    async def _glance_behind(self, row: JobRow) -> list[UpToDate]:
        """The jobs next in its lane that are up to date too, as far as the first that may not be.

        Its slot could have taken each in turn, so it is their turn as well. This spares each a
        claim, which costs many times more than the look at its files.
        """
        fresh: list[UpToDate] = []
        if self._glance is not None:  # to claim more meanwhile would judge the same jobs twice
            with trio.move_on_after(_LONGEST_GLANCE):
                await self._glance.wait()
            return fresh

        def work() -> None:
            for case in cases:
                if not (verdict := freshness.if_up_to_date(self._disk(case.spec.cwd), case)):
                    return
                fresh.append(verdict)

        self._glance = ended = trio.Event()
        try:
            with trio.move_on_after(_LONGEST_GLANCE):
                if cases := await self._store.use(lambda db: cases_behind(db, row, self._reach)):
                    await self._in_thread(work)
        finally:
            self._glance = None
            ended.set()
        self._reach = min(max(len(fresh) * 4, _FIRST_REACH), CHUNK)
        return fresh.copy()  # a thread that was left behind may add to it

    async def remember(self, job_id: int, attempt: int) -> Remembered | None:
        """For a job that has just succeeded. None if it has no baseline."""

        def work() -> Remembered | None:
            try:
                with open(self._directory.baseline_path(job_id, attempt), encoding="ascii") as file:
                    baseline = Baseline.from_json(file.read())
            except (OSError, ValueError):
                return None
            return freshness.remember(self._disk(baseline.paths.cwd), baseline)

        return await self._in_thread(work)

    def _leave(self, baseline: Baseline, job_id: int, attempt: int) -> None:
        """In a file, since another runner may be the one to see the job end."""
        path = self._directory.baseline_path(job_id, attempt)
        with suppress(OSError), open(path, "w", encoding="ascii", opener=open_private) as file:
            file.write(baseline.to_json())

    def has_baseline(self, job_id: int, attempt: int) -> bool:
        return os.path.exists(self._directory.baseline_path(job_id, attempt))

    def drop_baseline(self, job_id: int, attempt: int) -> None:
        with suppress(OSError):
            os.unlink(self._directory.baseline_path(job_id, attempt))

    def _disk(self, cwd: str) -> Disk:
        return Disk(cwd, self._digests, trio.from_thread.check_cancelled, self._others_write)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        began = False

        def begin() -> T:
            nonlocal began
            began = True
            return work()

        while True:
            try:
                return await trio.to_thread.run_sync(
                    begin, abandon_on_cancel=True, limiter=self._threads
                )
            except RuntimeError:  # the machine can start no more threads just now
                if began:
                    raise
                await trio.sleep(_WAIT_FOR_A_THREAD)
