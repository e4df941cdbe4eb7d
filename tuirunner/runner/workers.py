"""The jobs that are running: one task and one cancel scope each."""

import logging
import time
from collections.abc import Callable

import trio

from tuirunner.model.settings import Settings
from tuirunner.model.states import Cause
from tuirunner.runner.attempt import Attempt, order_to_start
from tuirunner.runner.environments import Environments
from tuirunner.runner.freezer import Freezer
from tuirunner.runner.keeper_link import KeptProcess
from tuirunner.runner.keepers import Keepers
from tuirunner.runner.maintenance import Maintenance
from tuirunner.store.dispatch.attempts import Note, Result
from tuirunner.store.dispatch.steps import Claim, Orders

logger = logging.getLogger(__name__)

_SHORTAGE_PAUSE = 1.0


class Workers:
    def __init__(
        self,
        settings: Settings,
        keepers: Keepers,
        environments: Environments,
        freezer: Freezer,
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
        self._processes_of_results: list[KeptProcess | None] = []
        self.running: dict[int, Attempt] = {}
        self.results: list[Result] = []  # not yet in the store
        self.notes: list[Note] = []  # likewise
        self.short_until = 0.0  # the machine has lacked what a start needs

    def start(self, nursery: trio.Nursery, claim: Claim) -> None:
        if (keeper := self._keepers.current) is None:
            self.give_back(claim)
            return
        environment = keeper.number_of(self._environments.of_job(claim.spec, claim.inheritance))
        order = order_to_start(claim, self._settings, self._keepers.directory.token, environment)
        self.attend(nursery, claim.job_id, claim.attempt, self._keepers.start(order))

    def give_back(self, claim: Claim) -> None:
        self._report(Result(claim.job_id, claim.attempt, started=False), None)

    def attend(self, nursery: trio.Nursery, job_id: int, number: int, process: KeptProcess) -> None:
        attempt = self.running[job_id] = Attempt(job_id, number, process, self._freezer, self._note)
        nursery.start_soon(self._attend, attempt, name="job")

    async def _attend(self, attempt: Attempt) -> None:
        if self._shipper:
            is_adopted = attempt.process.link is not self._keepers.current
            self._shipper.watch(attempt.job_id, attempt.number, resuming=is_adopted)
        result = await attempt.result()
        if not result.started and result.message:
            if time.monotonic() > self.short_until:
                logger.warning("job %d %s; it stays queued", attempt.job_id, result.message)
            self.short_until = time.monotonic() + _SHORTAGE_PAUSE
        if self._shipper:
            await self._shipper.finish(attempt.job_id, has_file=result.log_size != 0)
        del self.running[attempt.job_id]
        self._report(result, attempt.process)

    def _report(self, result: Result, process: KeptProcess | None) -> None:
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
