"""The runner: it sleeps until something happens, takes one step in the store, and acts on it."""

import logging
import resource
import socket
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

import trio

from tuirunner.keeper.protocol import LEASE_LOST
from tuirunner.model import variables
from tuirunner.model.errors import Refused, StoreError, TuirunnerError
from tuirunner.model.runner import Handover
from tuirunner.runner import requests
from tuirunner.runner.alarm import Alarm
from tuirunner.runner.alerts import Alerts
from tuirunner.runner.environments import Environments
from tuirunner.runner.freezer import Freezer
from tuirunner.runner.gpu_watch import GpuWatch
from tuirunner.runner.hooks import Hooks
from tuirunner.runner.judge import Judge
from tuirunner.runner.keepers import Keepers
from tuirunner.runner.leadership import Leadership
from tuirunner.runner.machine import MemoryGuard
from tuirunner.runner.maintenance import Maintenance
from tuirunner.runner.threads import in_thread
from tuirunner.runner.workers import Workers
from tuirunner.store.db.database import Database, Listener
from tuirunner.store.dispatch import leases
from tuirunner.store.dispatch.dispatcher import Dispatcher
from tuirunner.store.dispatch.follower import Follower
from tuirunner.store.dispatch.steps import Orders, Pruned, Report, Step

logger = logging.getLogger(__name__)

# Covers only a jump of the clock, and a writer that died between its commit and its wake-up.
TICK = 2.0
_RETRY = 0.25
_GIVE_WAY = 0.005
_WAIT_FOR_WORKERS = 0.01
# In the keeper, which inherits the runner's limit: two pipes, the log and its index.
_DESCRIPTORS_PER_JOB, _OTHER_DESCRIPTORS = 4, 64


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
    """It runs on the trio thread. Only `Dispatcher` and `Maintenance` wait for the store."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        second: Database,
        keepers: Keepers,
        *,
        stay: bool,
        check_restart: Callable[[], None] | None,
    ) -> None:
        """With `stay`, a drain that no signal began leaves it ready to resume. `check_restart`
        raises if a new runner could not take this one's place."""
        self.handover: Handover | None = None  # why it is leaving, if it has not drained
        self.has_left_the_store = False
        self._check_restart = check_restart
        self._restart_refusal: str | None = None  # not yet in the store
        self.stay = stay
        self._dispatcher = dispatcher
        self._settings = settings = dispatcher.db.settings
        self._keepers = keepers
        self._maintenance = Maintenance(second)
        self._freezer = freezer = Freezer(self._maintenance)
        self._environments = environments = Environments(settings)
        self._hooks = Hooks(
            settings,
            lambda: dispatcher.name,
            keepers,
            self._maintenance,
            environments.of_hooks(),
            self._wake,
        )
        self._alerts = Alerts(settings, self._maintenance, self._hooks, self._wake)
        shipper = self._maintenance if second.keeps_logs else None
        judge = Judge(self._maintenance, keepers.directory, others_write=second.shared)
        self._workers = workers = Workers(
            settings, keepers, environments, freezer, judge, shipper, self._wake
        )
        self._memory_guard = MemoryGuard(settings)
        self._gpus = GpuWatch(dispatcher.token, self._wake)
        self._checks_gpus = settings.avoid_busy_gpus and bool(dispatcher.capacity.gpus)
        self._drain_ends = Alarm(lambda: workers.stop_all("drain"))
        self._leadership = Leadership(dispatcher) if isinstance(dispatcher, Follower) else None
        self._orders = Orders()
        self._drain_by: float | None = None  # begun here, and not yet in the store
        self._signals = 0
        self._listen_again_at = 0.0
        self._woken = trio.Event()
        self._summoned = self._listening = self._heard_of_work = False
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

    def hand_over(self, handover: Handover) -> None:
        """End after the step that is under way, and leave the jobs running."""
        self.handover = self.handover or handover
        self._wake()

    async def _grant(self, handover: Handover) -> None:
        if self._check_restart is None:
            raise Refused("the program that hosts it cannot start another")
        if self._fatal:
            raise Refused(str(self._fatal))
        if handover == "restart":
            try:
                await in_thread(self._check_restart)
            except TuirunnerError as error:
                logger.warning("a restart was refused: %s", error)
                raise Refused(str(error)) from None
        self.hand_over(handover)

    async def _restart_as_ordered(self) -> None:
        try:
            await self._grant("restart")
        except Refused as error:
            self._restart_refusal = str(error)
            self._wake()

    async def run(
        self,
        adopted: Mapping[str, tuple[int, int]],
        listener: Listener,
        server: socket.socket,
        on_ready: Callable[[], None],
    ) -> None:
        """Returns once it has drained or is handing over, with no task left. `adopted` gives the
        job and the attempt for each marker, and requests to hand over come to `server`."""
        try:
            async with trio.open_nursery() as nursery:
                for service in (self._drain_ends, self._hooks, self._alerts, self._freezer):
                    nursery.start_soon(service.serve)
                nursery.start_soon(self._gpus.serve)
                nursery.start_soon(self._keepers.serve, self._wake)
                nursery.start_soon(requests.serve, server, self._grant)
                nursery.start_soon(self._maintenance.prune)
                if self._dispatcher.db.keeps_logs:
                    nursery.start_soon(self._maintenance.ship)
                if self._leadership:
                    nursery.start_soon(self._leadership.serve)
                self._adopt(nursery, adopted)
                self._listen(nursery, listener)
                self._note_problem(None)  # a predecessor's
                on_ready()
                await self._work(nursery)
                nursery.cancel_scope.cancel()
        finally:
            self._hooks.leave_the_rest()
        if self._fatal:
            raise self._fatal

    def _adopt(self, nursery: trio.Nursery, adopted: Mapping[str, tuple[int, int]]) -> None:
        latest = self._keepers.processes()
        for link in self._keepers.links:
            for marker, process in link.processes.items():
                if marker in adopted and process is latest[marker]:
                    self._workers.adopt(nursery, *adopted[marker], process)
                elif variables.is_of_an_alert(marker):
                    nursery.start_soon(self._alerts.see_out, process)
                elif variables.is_of_a_hook(marker):
                    nursery.start_soon(self._hooks.see_out, process)
                else:
                    nursery.start_soon(self._keepers.see_out, process)

    def _listen(self, nursery: trio.Nursery, listener: Listener) -> None:
        async def hear() -> None:
            try:
                while True:
                    await trio.lowlevel.wait_readable(listener.fileno())
                    if heard := listener.heard():
                        self._hear(heard)
            except StoreError:
                self._wake()
            finally:
                self._listening = False
                listener.close()

        self._listening = True
        nursery.start_soon(hear)

    def _has_room(self) -> bool:
        return len(self._workers.running) < self._orders.max_workers

    def _hear(self, heard: Collection[str]) -> None:
        self._summoned |= "orders" in heard
        self._heard_of_work |= "work" in heard
        wants_work = self._has_room()
        if leadership := self._leadership:
            if leadership.is_leading and not (leadership.has_failed or self._orders.alone):
                if set(heard) != {"reply"}:
                    leadership.wake(heard)
                wants_work = "reply" in heard
            else:  # on a cluster, work also stands for timers
                wants_work = True
        if self._summoned or wants_work or not self._orders.max_workers:
            self._wake()

    async def _work(self, nursery: trio.Nursery) -> None:
        workers = self._workers
        # A drain that a signal began goes into the store first, so that the successor keeps it.
        while not self.handover or (self._drain_by is not None and not self._problem):
            self._woken, self._heard_of_work = trio.Event(), False
            self._check_surroundings()
            try:
                pause = await self._step(nursery)
            except StoreError as error:
                if self._gives_up(error):
                    return
                await trio.sleep(_RETRY)
                continue
            if pause is None:
                self.handover, self.has_left_the_store = None, True
                return
            if (short_for := workers.short_until - time.monotonic()) > 0:
                pause = min(pause, short_for)
            if self._is_racing_a_submitter():
                await trio.sleep(min(max(0, pause), _GIVE_WAY))
            if not self._woken.is_set():
                with trio.move_on_after(max(0, min(pause, TICK))):
                    await self._woken.wait()

    def _is_racing_a_submitter(self) -> bool:
        """The step started all that was queued, and more came meanwhile. To take a step for each
        such job would keep their submitter waiting for the store half of the time."""
        keeps_up = bool(self._workers.running) and self._has_room()
        return self._heard_of_work and keeps_up and self._orders.alone and not self._summoned

    async def _step(self, nursery: trio.Nursery) -> float | None:
        """Returns how long the next one can wait, or None after the last."""
        workers, drain_by = self._workers, self._drain_by
        if not self._listening and time.monotonic() >= self._listen_again_at:
            # Without wake-ups it is slower to notice things, which is no reason to stop renewing.
            with suppress(StoreError, Refused):
                self._listen(nursery, await in_thread(self._dispatcher.db.listen))
            self._summoned, self._listen_again_at = True, time.monotonic() + TICK / 2
        had_workers = self._keepers.have_workers()
        report = Report(
            results=workers.results[:],
            notes=workers.notes[:],
            claiming=bool(self._keepers.current) and time.monotonic() >= workers.short_until,
            busy=had_workers or (self._signals < 2 and (self._hooks.busy() or self._alerts.busy())),
            leaving=bool(self._signals or self._fatal or not self.stay),
            summoned=self._summoned,
            leaderless=bool(self._leadership and self._leadership.has_failed),
            drain_by=drain_by,
            restart_refusal=self._restart_refusal,
            low_memory=self._memory_guard.is_low(),
            foreign_gpus=self._gpus.foreign(),
            checked_gpus=self._gpus.checked() if self._checks_gpus else None,
        )
        self._summoned = False
        try:
            step = await in_thread(lambda: self._dispatcher.step(report))
        except Pruned as error:
            await self._start_afresh(error)
            return 0
        workers.forget(len(report.results), len(report.notes))
        if report.restart_refusal:
            self._restart_refusal = None
        if self._drain_by == drain_by:
            self._drain_by = None
        self._act(nursery, step)
        self._gpus.follow(step.open_gpus)
        if had_workers and self._orders.state == "draining" and not workers.running:
            self._keepers.retire_workers()
            return min(step.next_step_in, _WAIT_FOR_WORKERS)
        return None if step.left else step.next_step_in

    def _act(self, nursery: trio.Nursery, step: Step) -> None:
        if self._problem:
            logger.warning("the store can be used again")
            self._note_problem(None)
        if step.should_lead and self._leadership:
            self._leadership.begin()
        if step.renewed is not None:
            self._keepers.hold_lease_until(step.renewed + leases.holds_for(self._settings))
        if step.orders and step.orders.max_workers > self._orders.max_workers:
            self._make_room_for(step.orders.max_workers)
        for claim in step.claims:
            if self._drain_by is None:
                self._workers.start(nursery, claim)
            else:  # a signal came during the step
                self._workers.give_back(claim)
        self._keepers.flush()
        if step.orders:
            self._obey(nursery, step.orders)
        for ended in step.ended:
            self._hooks.finished(ended)
        if step.idle:
            self._hooks.idle()

    def _make_room_for(self, max_workers: int) -> None:
        try:
            make_room_for(max_workers)
        except Refused as error:
            logger.warning("%s", error)
        self._environments.forget()
        if self._keepers.current:
            self._keepers.current.send("open_files", resource.getrlimit(resource.RLIMIT_NOFILE)[0])

    def _obey(self, nursery: trio.Nursery, orders: Orders) -> None:
        before, self._orders = self._orders, orders
        if orders.state != before.state:
            logger.info(orders.state, extra={"facts": {"running": len(self._workers.running)}})
        if self._drain_by is None:
            self._drain_ends.set(orders.drain_deadline)
            if orders.state == "running":
                self._signals = 0
        if orders.restart and not before.restart:
            nursery.start_soon(self._restart_as_ordered)
        self._workers.obey(orders)
        self._alerts.obey(orders)

    def _check_surroundings(self) -> None:
        if not self._fatal and not self._dispatcher.db.still_in_place():
            self._fatal = StoreError(
                f"the store in {self._settings.home} was deleted or replaced; the runner let its "
                "running jobs finish and started no more"
            )
            logger.error("the store was deleted or replaced: draining")
            self.drain(None)

    def _note_problem(self, problem: str | None) -> None:
        """For `drain` and `doctor`. The disk may be the problem, so this does not wait for it."""
        self._problem, keepers = problem, self._keepers
        keepers.record = keepers.record._replace(problem=problem)
        with suppress(OSError):
            keepers.directory.write(keepers.record, durably=False)

    def _gives_up(self, error: StoreError) -> bool:
        """It keeps trying for as long as it has results to save and time to save them in."""
        if str(error) != self._problem:
            self._note_problem(str(error))
            logger.warning("%s; running jobs go on, and it will try again", error)
        unsaved = 0 if self._fatal else len(self._workers.results)  # a deleted store needs none
        asked_to_go = self._signals or self._fatal
        self._maintenance.keeps_trying = not (asked_to_go and self._drain_ends.passed())
        if self._workers.running or not asked_to_go or (unsaved and not self._drain_ends.passed()):
            return False
        if unsaved:
            self._fatal = StoreError(
                f"{unsaved} jobs' results could not be saved, and wait for the next runner: {error}"
            )
        return True

    async def _start_afresh(self, error: Pruned) -> None:
        """Its jobs may be running elsewhere by now, so nothing that it did counts."""
        logger.warning("%s", error)
        self._workers.stop_all("lease_lost", LEASE_LOST)
        while self._workers.running:
            self._woken = trio.Event()
            await self._woken.wait()
        self._workers.forget(len(self._workers.results), len(self._workers.notes))
        await in_thread(self._dispatcher.register)
        if self._orders.state != "running":
            self.drain(None)
