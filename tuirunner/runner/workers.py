"""The jobs that are running: one task and one cancel scope each."""

import logging
import time
from collections.abc import Callable
from functools import partial

import trio

from tuirunner.keeper.children import Children
from tuirunner.keeper.log_writer import LogWriter
from tuirunner.model.settings import Settings
from tuirunner.model.states import Cause
from tuirunner.runner.attempt import Attempt
from tuirunner.runner.environments import Environments
from tuirunner.runner.freezer import Freezer
from tuirunner.runner.maintenance import Upkeep
from tuirunner.store.dispatch.attempts import Note, Result
from tuirunner.store.dispatch.steps import Claim, Orders

logger = logging.getLogger(__name__)

LEASE_LOST = "its runner could not renew its lease"
_SHORTAGE_PAUSE = 1.0


class Crew:
    def __init__(
        self,
        settings: Settings,
        token: str,
        children: Children,
        environments: Environments,
        freezer: Freezer,
        upkeep: Upkeep | None,
        on_news: Callable[[], None],
    ) -> None:
        """`upkeep` copies logs to a shared store."""
        self._settings = settings
        self._token = token
        self._children = children
        self._upkeep = upkeep
        self._on_news = on_news
        self._environments = environments
        self._freezer = freezer
        self._logs_to_mend: list[LogWriter] = []
        self.running: dict[int, Attempt] = {}
        self.results: list[Result] = []  # not yet in the store
        self.notes: list[Note] = []  # likewise
        self.short_until = 0.0  # the machine has lacked what a start needs
        self.may_start: Callable[[], bool] = lambda: True
        self.lease_holds: Callable[[], bool] = lambda: True

    def start(self, nursery: trio.Nursery, claim: Claim) -> None:
        attempt = Attempt(claim, self._settings, self._children, self._freezer)
        self.running[claim.job_id] = attempt
        nursery.start_soon(self._attend, attempt, name="job")

    async def _attend(self, attempt: Attempt) -> None:
        claim = attempt.claim
        if self._upkeep:
            self._upkeep.watch(attempt.log, claim.job_id, claim.attempt)
        try:
            if self.may_start() and self.lease_holds() and not attempt.stopper.scope.cancel_called:
                on_waiting = partial(self._note, claim)
                result = await attempt.run(self._environments, self._token, on_waiting)
            else:
                result = attempt.unstarted()
        finally:
            if not attempt.log.close():
                self._logs_to_mend.append(attempt.log)
        if not self.lease_holds():  # the watchdog may be what ended it
            result = result._replace(cause="lease_lost", message=LEASE_LOST, exit_code=None)
        elif not result.started and result.message:
            if time.monotonic() > self.short_until:
                logger.warning("job %d %s; it stays queued", claim.job_id, result.message)
            self.short_until = time.monotonic() + _SHORTAGE_PAUSE
        if self._upkeep:
            await self._upkeep.finish(attempt.log)
        del self.running[claim.job_id]
        self.results.append(result)
        self._on_news()

    def _note(self, claim: Claim, message: str) -> None:
        self.notes.append(Note(claim.job_id, claim.attempt, message))
        self._on_news()

    def stop_all(self, cause: Cause, message: str | None = None) -> None:
        for attempt in self.running.values():
            attempt.stopper.stop(cause, message)

    def obey(self, orders: Orders) -> None:
        for job_id, attempt in self.running.items():
            if job_id in orders.stops:
                attempt.stopper.stop(*orders.stops[job_id])
            else:
                attempt.freeze(job_id in orders.frozen)

    def mend_logs(self) -> None:
        """Say in each log that lost output to a full disk that it did, now that there is room."""
        self._logs_to_mend = [log for log in self._logs_to_mend if not log.close()]
