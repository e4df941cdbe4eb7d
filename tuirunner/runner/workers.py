"""The jobs that are running: one task and one cancel scope for each that lasts a moment."""

import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

import trio

from tuirunner.model.errors import NoSuchJob, StoreError
from tuirunner.model.settings import Settings
from tuirunner.model.states import Cause
from tuirunner.present.reasons import CHECKING_FILES
from tuirunner.runner.attempt import Attempt, Check, order_to_start
from tuirunner.runner.environments import Environments
from tuirunner.runner.freezer import Freezer
from tuirunner.runner.freshness import MustRun
from tuirunner.runner.judge import Judge
from tuirunner.runner.keeper_link import KeptProcess
from tuirunner.runner.keepers import Keepers
from tuirunner.runner.maintenance import Maintenance
from tuirunner.store.dispatch.attempts import Note, Result
from tuirunner.store.dispatch.steps import Claim, Orders

logger = logging.getLogger(__name__)

_SHORTAGE_PAUSE = 1.0
_A_LONG_CHECK = 0.5


class Workers:
    def __init__(
        self,
        settings: Settings,
        keepers: Keepers,
        environments: Environments,
        freezer: Freezer,
        judge: Judge,
        shipper: Maintenance | None,
        on_news: Callable[[], None],
    ) -> None:
        """`shipper` copies logs to a shared store."""
        self._settings = settings
        self._keepers = keepers
        self._shipper = shipper
        self._on_news = on_news
        self._environments = environments
        self._freezer = freezer
        self._judge = judge
        self._processes_of_results: list[KeptProcess | None] = []
        self.running: dict[int, Attempt | Check] = {}
        self.results: list[Result] = []  # not yet in the store
        self.notes: list[Note] = []  # likewise
        self.short_until = 0.0  # the machine has lacked what a start needs

    def start(self, nursery: trio.Nursery, claim: Claim) -> None:
        if claim.spec.has_files:
            check = self.running[claim.job_id] = Check()
            nursery.start_soon(self._start_unless_up_to_date, nursery, claim, check, name="job")
        else:
            self._start_process(nursery, claim)

    async def _start_unless_up_to_date(
        self, nursery: trio.Nursery, claim: Claim, check: Check
    ) -> None:
        unstarted, verdict = Result(claim.job_id, claim.attempt, started=False), None
        async with self._checking(claim.job_id, claim.attempt, check):
            try:
                verdict = await self._judge.judge(claim.job_id, claim.attempt)
            except (StoreError, NoSuchJob) as error:
                unstarted = unstarted._replace(message=f"could not start yet: {error}")
        del self.running[claim.job_id]
        if not isinstance(verdict, MustRun):
            self._report(unstarted._replace(up_to_date=verdict or ()), None)
        elif check.scope.cancel_called:
            self._report(unstarted, None)
        else:
            self._note(Note(claim.job_id, claim.attempt, "", verdict.why))
            self._start_process(nursery, claim)
            if attempt := self.running.get(claim.job_id):
                attempt.set_timeout(check.timeout)
                attempt.freeze(check.frozen)
            self._keepers.flush()

    @asynccontextmanager
    async def _checking(self, job_id: int, number: int, check: Check) -> AsyncIterator[None]:
        """The block is cut short if the job is stopped. People are told of it if it takes long."""

        async def tell() -> None:
            await trio.sleep(_A_LONG_CHECK)
            self._note(Note(job_id, number, CHECKING_FILES))

        async with trio.open_nursery() as nursery:
            nursery.start_soon(tell)
            with check.scope:
                yield
            nursery.cancel_scope.cancel()

    def _start_process(self, nursery: trio.Nursery, claim: Claim) -> None:
        if (keeper := self._keepers.current) is None:
            self.give_back(claim)
            return
        prepared = self._environments.of_job(claim.spec, claim.inheritance, claim.gpus)
        environment = keeper.number_of(prepared)
        order = order_to_start(claim, self._settings, self._keepers.directory.token, environment)
        process, judged = self._keepers.start(order), claim.spec.has_files
        self._attend_to(nursery, claim.job_id, claim.attempt, process, judged=judged)

    def give_back(self, claim: Claim) -> None:
        self._report(Result(claim.job_id, claim.attempt, started=False), None)

    def adopt(self, nursery: trio.Nursery, job_id: int, number: int, process: KeptProcess) -> None:
        if process.exit:  # anything may have become of its files since
            self._judge.drop_baseline(job_id, number)
        judged = self._judge.has_baseline(job_id, number)
        self._attend_to(nursery, job_id, number, process, judged=judged)

    def _attend_to(
        self, nursery: trio.Nursery, job_id: int, number: int, process: KeptProcess, *, judged: bool
    ) -> None:
        attempt = self.running[job_id] = Attempt(job_id, number, process, self._freezer, self._note)
        if judged or process.link is not self._keepers.current:
            nursery.start_soon(self._attend, attempt, judged, name="job")
        else:
            attempt.on_first_news = partial(self._attend_unless_over, nursery)

    def _attend_unless_over(self, nursery: trio.Nursery, attempt: Attempt) -> None:
        """A job that is over at once is spared a task, which would be much of its cost."""
        ending = attempt.process.exit
        if ending and not (self._shipper and ending.log_size != 0):
            del self.running[attempt.job_id]
            self._report(attempt.result(ending), attempt.process)
        else:
            nursery.start_soon(self._attend, attempt, False, name="job")

    async def _attend(self, attempt: Attempt, judged: bool) -> None:
        if self._shipper:
            is_adopted = attempt.process.link is not self._keepers.current
            self._shipper.watch(attempt.job_id, attempt.number, resuming=is_adopted)
        result = await attempt.wait()
        if judged:
            if result.started and not (result.cause or attempt.was_stopped):
                check = self.running[attempt.job_id] = Check()
                async with self._checking(attempt.job_id, attempt.number, check):
                    remembered = await self._judge.remember(attempt.job_id, attempt.number)
                    result = result._replace(remembered=remembered)
            self._judge.drop_baseline(attempt.job_id, attempt.number)
        if self._shipper:
            await self._shipper.finish(attempt.job_id, has_file=result.log_size != 0)
        del self.running[attempt.job_id]
        self._report(result, attempt.process)

    def _report(self, result: Result, process: KeptProcess | None) -> None:
        if not result.started and result.message:
            if time.monotonic() > self.short_until:
                logger.warning("job %d %s; it stays queued", result.job_id, result.message)
            self.short_until = time.monotonic() + _SHORTAGE_PAUSE
        self.results.append(result)
        self._processes_of_results.append(process)
        self._on_news()

    def _note(self, note: Note) -> None:
        self.notes.append(note)
        self._on_news()

    def forget(self, results: int, notes: int) -> None:
        """The first so many are in the store, so their keepers need hold them no longer."""
        self._keepers.forget(filter(None, self._processes_of_results[:results]))
        del self.results[:results], self._processes_of_results[:results], self.notes[:notes]

    def stop_all(self, cause: Cause, message: str | None = None) -> None:
        for attempt in self.running.values():
            attempt.stop(cause, message)

    def obey(self, orders: Orders) -> None:
        for job_id, attempt in self.running.items():
            if job_id in orders.stops:
                attempt.stop(*orders.stops[job_id])
            else:
                attempt.freeze(job_id in orders.frozen)
                attempt.set_timeout(orders.timeouts.get(job_id))
