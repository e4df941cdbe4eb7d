"""The runner: it sleeps until something happens, takes one step in the store, and acts on it."""

import logging
import resource
import time
from collections.abc import Callable
from contextlib import suppress

import trio

from tuirunner.keeper.children import Children
from tuirunner.keeper.guard import Guard
from tuirunner.keeper.threads import in_thread
from tuirunner.model.errors import Refused, StoreError
from tuirunner.runner.alarm import Alarm
from tuirunner.runner.environments import Environments
from tuirunner.runner.freezer import Freezer
from tuirunner.runner.hooks import Hooks
from tuirunner.runner.maintenance import Upkeep
from tuirunner.runner.workers import LEASE_LOST, Crew
from tuirunner.store.db.database import Database, Listener
from tuirunner.store.dispatch import leases
from tuirunner.store.dispatch.dispatcher import Dispatcher
from tuirunner.store.dispatch.steps import Orders, Pruned, Report, Step

logger = logging.getLogger(__name__)

# Covers only a jump of the clock, and a writer that died between its commit and its wake-up.
TICK = 2.0
_RETRY = 0.25
# A job with a terminal takes a fourth. If those run short, jobs stay queued and say so.
_DESCRIPTORS_PER_JOB, _OTHER_DESCRIPTORS = 3, 64


def make_room_for(max_workers: int) -> None:
    """Raise the soft limit on open files if so many jobs need it."""
    needed = max_workers * _DESCRIPTORS_PER_JOB + _OTHER_DESCRIPTORS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < needed:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
        except (ValueError, OSError):
            raise Refused(
                f"{max_workers} workers need {needed} open files, but the limit is {hard}: "
                "lower max_workers or raise `ulimit -n`"
            ) from None


class Runner:
    """All of this runs on the trio thread; only `Dispatcher` and `Upkeep` wait for the store."""

    def __init__(
        self, duty: Dispatcher, second: Database, guard: Guard, children: Children, *, stay: bool
    ) -> None:
        """With `stay`, a drain that no signal began leaves it ready to resume."""
        self.stay = stay
        self._duty = duty
        self._settings = settings = duty.db.settings
        self._guard = guard
        self._upkeep = Upkeep(second)
        self._freezer = freezer = Freezer(self._upkeep)
        self._environments = environments = Environments(settings)
        self._hooks = Hooks(settings, children, environments.of_hooks(), duty.token, self._wake)
        shipper = self._upkeep if second.shared else None
        self._crew = crew = Crew(
            settings, duty.token, children, environments, freezer, shipper, self._wake
        )
        self._drain_ends = Alarm(lambda: crew.stop_all("drain"))
        self._lease_ends = Alarm(lambda: crew.stop_all("lease_lost", LEASE_LOST))
        crew.may_start = lambda: self._drain_by is None
        crew.lease_holds = lambda: not self._lease_ends.passed()
        self._orders = Orders()
        self._drain_by: float | None = None  # begun here, and not yet in the store
        self._signals = 0
        self._listen_again_at = 0.0
        self._woken = trio.Event()
        self._summoned = self._listening = False
        self._problem: str | None = None  # with the store, as last logged
        self._fatal: StoreError | None = None

    def interrupt(self) -> None:
        """SIGINT or SIGTERM: the first allows `grace`, and the second skips the wait."""
        self._signals += 1
        grace = self._settings.grace if self._signals == 1 else 0
        self._drain(min(time.monotonic() + grace, self._drain_ends.at))

    def drain(self, grace: float | None) -> None:
        self._drain(self._drain_ends.at if grace is None else time.monotonic() + grace)

    def exit_when_drained(self) -> None:
        self.stay = False
        self._wake()

    def _drain(self, deadline: float) -> None:
        # It holds from this moment, even while the store is locked or away.
        self._drain_by = deadline
        self._drain_ends.set(deadline)
        self._wake()

    def _wake(self) -> None:
        self._woken.set()

    async def run(self, listener: Listener, on_ready: Callable[[], None]) -> None:
        """Returns once drained, with no task, process or descriptor left."""
        async with trio.open_nursery() as nursery:
            for service in (self._drain_ends, self._lease_ends, self._hooks, self._freezer):
                nursery.start_soon(service.serve)
            nursery.start_soon(self._upkeep.prune)
            if self._duty.db.shared:
                nursery.start_soon(self._upkeep.ship)
            self._listen(nursery, listener)
            on_ready()
            await self._work(nursery)
            nursery.cancel_scope.cancel()
        if self._fatal:
            raise self._fatal

    def _listen(self, nursery: trio.Nursery, listener: Listener) -> None:
        async def hear() -> None:
            try:
                while True:
                    await trio.lowlevel.wait_readable(listener.fileno())
                    heard = listener.heard()
                    self._summoned |= "orders" in heard
                    has_room = len(self._crew.running) < self._orders.max_workers
                    if self._summoned or (heard and has_room) or not self._orders.max_workers:
                        self._wake()
            except StoreError:
                self._wake()
            finally:
                self._listening = False
                listener.close()

        self._listening = True
        nursery.start_soon(hear)

    async def _work(self, nursery: trio.Nursery) -> None:
        crew = self._crew
        while True:
            self._woken = trio.Event()
            self._check_surroundings()
            try:
                pause = await self._step(nursery)
            except StoreError as error:
                if self._gives_up(error):
                    return
                await trio.sleep(_RETRY)
                continue
            if pause is None:
                return
            if (short_for := crew.short_until - time.monotonic()) > 0:
                pause = min(pause, short_for)
            if not self._woken.is_set():
                with trio.move_on_after(max(0, min(pause, TICK))):
                    await self._woken.wait()

    async def _step(self, nursery: trio.Nursery) -> float | None:
        """Returns how long the next one can wait, or None after the last."""
        crew, drain_by = self._crew, self._drain_by
        if not self._listening and time.monotonic() >= self._listen_again_at:
            # Without wake-ups it is slower to notice things, which is no reason to stop renewing.
            with suppress(StoreError, Refused):
                self._listen(nursery, await in_thread(self._duty.db.listen))
            self._summoned, self._listen_again_at = True, time.monotonic() + TICK / 2
        report = Report(
            results=crew.results[:],
            notes=crew.notes[:],
            claiming=time.monotonic() >= crew.short_until,
            busy=self._signals < 2 and self._hooks.busy(),
            leaving=bool(self._signals or self._fatal or not self.stay),
            summoned=self._summoned,
            drain_by=drain_by,
        )
        self._summoned = False
        try:
            step = await in_thread(lambda: self._duty.step(report))
        except Pruned as error:
            await self._start_afresh(error)
            return 0
        del crew.results[: len(report.results)], crew.notes[: len(report.notes)]
        if self._drain_by == drain_by:
            self._drain_by = None
        self._act(nursery, step)
        return None if step.left else step.next_step_in

    def _act(self, nursery: trio.Nursery, step: Step) -> None:
        if self._problem:
            logger.warning("the store can be used again")
            self._problem = None
        self._crew.mend_logs()
        if step.renewed is not None:
            self._renew(step.renewed)
        for claim in step.claims:
            self._crew.start(nursery, claim)
        if step.orders:
            self._obey(step.orders)
        for ended in step.ended:
            self._hooks.finished(self._duty.name, ended)
        if step.idle:
            self._hooks.idle(self._duty.name)

    def _renew(self, since: float) -> None:
        if self._lease_ends.passed():
            self._crew.stop_all("lease_lost", LEASE_LOST)
        self._lease_ends.set(since + leases.holds_for(self._settings))
        # A little later, so that it acts only for a runner that cannot.
        self._guard.lease_holds_until(self._lease_ends.at + leases.heartbeat(self._settings) / 2)

    def _obey(self, orders: Orders) -> None:
        before, self._orders = self._orders, orders
        if orders.state != before.state:
            logger.info(orders.state, extra={"facts": {"running": len(self._crew.running)}})
        if self._drain_by is None:
            self._drain_ends.set(orders.drain_deadline)
            if orders.state == "running":
                self._signals = 0
        if orders.max_workers > before.max_workers:
            try:
                make_room_for(orders.max_workers)
                self._environments.forget()
            except Refused as error:
                logger.warning("%s", error)
        self._crew.obey(orders)

    def _check_surroundings(self) -> None:
        self._guard.check()
        if not self._fatal and not self._duty.db.still_in_place():
            self._fatal = StoreError(
                f"the store in {self._settings.home} was deleted or replaced; the runner let its "
                "running jobs finish and started no more"
            )
            logger.error("the store was deleted or replaced: draining")
            self.drain(None)

    def _gives_up(self, error: StoreError) -> bool:
        """It keeps trying for as long as it has results to save and time to save them in."""
        if str(error) != self._problem:
            self._problem = str(error)
            logger.warning("%s; running jobs go on, and it will try again", error)
        unsaved = len(self._crew.results)
        asked_to_go = self._signals or self._fatal
        self._upkeep.keeps_trying = not (asked_to_go and self._drain_ends.passed())
        if self._crew.running or not asked_to_go or (unsaved and not self._drain_ends.passed()):
            return False
        if unsaved:
            self._fatal = StoreError(f"{unsaved} jobs' results could not be saved: {error}")
        return True

    async def _start_afresh(self, error: Pruned) -> None:
        """Its jobs may be running elsewhere by now, so nothing that it did counts."""
        logger.warning("%s", error)
        self._crew.stop_all("lease_lost", LEASE_LOST)
        while self._crew.running:
            self._woken = trio.Event()
            await self._woken.wait()
        self._crew.results.clear()
        self._crew.notes.clear()
        await in_thread(self._duty.register)
        if self._orders.state != "running":
            self.drain(None)
