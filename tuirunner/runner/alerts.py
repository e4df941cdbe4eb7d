"""Sending alerts. The runner's orders say when some wait, so until then this touches nothing."""

import logging
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from math import inf

import trio

from tuirunner.model import alerts, variables
from tuirunner.model.errors import StoreError
from tuirunner.model.settings import Settings
from tuirunner.present.alerts import facts
from tuirunner.runner.hooks import Hooks, problem_of
from tuirunner.runner.keeper_link import KeptProcess
from tuirunner.runner.maintenance import Maintenance
from tuirunner.store.db.database import Database
from tuirunner.store.dispatch import channels
from tuirunner.store.dispatch.steps import Orders
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query.alerts import evidence

logger = logging.getLogger(__name__)

_NOTIFY = (sys.executable, "-P", "-X", "utf8", "-m", "tuirunner.runner.notify")
_TRY_AGAIN = 1.0


class Alerts:
    def __init__(
        self,
        settings: Settings,
        maintenance: Maintenance,
        hooks: Hooks,
        on_done: Callable[[], None],
    ) -> None:
        self._settings = settings
        self._hooks = hooks
        self._maintenance = maintenance
        self._on_done = on_done
        self._due: Mapping[str, channels.Due] = {}
        self._hurry = False
        self._changed = trio.Event()

    def obey(self, orders: Orders) -> None:
        was_busy = self.busy()
        self._due, self._hurry = orders.alerts, orders.state == "draining"
        self._changed.set()
        self._changed = trio.Event()
        if was_busy and not self.busy():
            self._on_done()

    def busy(self) -> bool:
        """A drain waits for the alerts, except those whose last delivery failed."""
        return any(due.before_leaving for due in self._due.values())

    async def serve(self) -> None:
        async with trio.open_nursery() as nursery:
            for name, address in alerts.channels(self._settings).items():
                nursery.start_soon(self._serve_channel, name, address)

    async def _serve_channel(self, name: str, address: str | None) -> None:
        while True:
            wait = inf
            if due := self._due.get(name):
                wait = 0 if self._hurry and due.before_leaving else due.at - time.monotonic()
            if wait <= 0:
                with suppress(StoreError):  # the runner's next step reports it
                    await self._send(name, address)
                wait = _TRY_AGAIN
            with trio.move_on_after(wait):
                await self._changed.wait()

    async def _send(self, name: str, address: str | None) -> None:
        marker = variables.alerts_marker(self._hooks.new_marker())

        def take(db: Database) -> dict[str, object] | None:
            with Ledger(db) as ledger:
                message = channels.take(ledger, name, marker, hurry=self._hurry)
            if not message:
                return None
            try:
                return facts(message, evidence(db, message))
            except StoreError as error:  # the message is taken, and is worth sending without it
                logger.warning("an alert goes without its jobs' details: %s", error)
                return facts(message, {})

        if told := await self._maintenance.use(take):
            if address is None:
                argv: tuple[str, ...] = ("/bin/sh", "-c", self._settings.on_alert or "")
            else:  # a variable, since anyone can read the arguments of a process
                argv, told["NOTIFY"] = _NOTIFY, address
            await self.see_out(await self._hooks.start(marker, argv, told), name)

    async def see_out(self, process: KeptProcess, name: str = "an alert's delivery") -> None:
        """Its keeper holds its exit until the store has that, so a restart sends nothing twice."""
        ending = await process.wait()
        problem = problem_of(ending)
        if problem and name.startswith("notify") and ending.last_line:
            problem = f"failed: {ending.last_line}"
        if problem:
            logger.warning("%s %s; it will be tried again", name, problem)

        def settle(db: Database) -> None:
            with Ledger(db) as ledger:
                channels.settle(ledger, self._hooks.runner_name(), process.state.marker, problem)

        while True:
            try:
                await self._maintenance.use(settle)
                break
            except StoreError:
                await trio.sleep(_TRY_AGAIN)
        self._hooks.forget(process)
