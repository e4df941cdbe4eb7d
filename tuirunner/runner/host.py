"""A runner in a thread of its own, so that nothing its host does, or fails to do, can stall it."""

import logging
import os
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

import trio

from tuirunner.keeper.directory import Directory
from tuirunner.keeper.processes import check_process_table
from tuirunner.model.errors import StoreError, TuirunnerError
from tuirunner.model.runner import Handover
from tuirunner.model.settings import Settings
from tuirunner.runner import machine, requests, succession
from tuirunner.runner.exception_groups import lone
from tuirunner.runner.keepers import Keepers
from tuirunner.runner.runner import Runner, make_room_for
from tuirunner.runner.runner_log import own_log
from tuirunner.store.db import home
from tuirunner.store.db.connect import open_database
from tuirunner.store.db.database import Database
from tuirunner.store.dispatch import leases
from tuirunner.store.dispatch.dispatcher import Dispatcher
from tuirunner.store.dispatch.follower import Follower
from tuirunner.store.dispatch.steps import Succession

logger = logging.getLogger(__name__)

_SLICE = 0.5


class RunnerThread:
    """Its methods may be called from any thread, and from a signal handler."""

    directory: Directory  # known once it has started

    def __init__(
        self,
        settings: Settings,
        stay: bool = False,
        check_restart: Callable[[], None] | None = None,
        *,
        keeps_drain: bool = False,
        tied: bool = False,
    ) -> None:
        """With `stay`, a drain that no signal began leaves the runner ready to resume.

        A host that gives `check_restart` lets others ask the runner to hand over, and must start
        its successor for a restart. `keeps_drain` goes on with the drain of a runner that died.
        The jobs of a runner that is `tied` to them are stopped if it dies.
        """
        self.name = ""
        self.handover: Handover | None = None  # once it has ended: why, if it had not drained
        self._settings = settings
        self._stay = stay
        self._check_restart = check_restart
        self._keeps_drain = keeps_drain
        self._tied = tied
        self._has_left_the_store = False
        self._thread = threading.Thread(target=self._main, name="runner")
        self._settled = threading.Event()  # it is ready, or has failed to start
        self._ended = threading.Event()
        self._error: BaseException | None = None
        self._calls: deque[Callable[[Runner], None]] = deque()
        self._deliver: Callable[[], None] | None = None

    def start(self) -> None:
        """Returns once the runner is live."""
        if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:  # a wait would be for every child
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._thread.start()
        self._settled.wait()
        if self._deliver is None:
            self.wait()

    def interrupt(self) -> None:
        """The first call drains within `grace`; the second stops the jobs now."""
        self._call(Runner.interrupt)

    def drain(self, grace: float | None = None) -> None:
        self._call(lambda runner: runner.drain(grace))

    def hand_over(self, handover: Handover) -> None:
        self._call(lambda runner: runner.hand_over(handover))

    def exit_when_drained(self) -> None:
        self._call(Runner.exit_when_drained)

    def wait(self, timeout: float | None = None) -> bool:
        """True once it has ended. If an error ended it, that is raised."""
        # In slices, since Python does not run the handler of a signal that comes just as a wait
        # begins until that wait ends.
        while not self._ended.wait(_SLICE if timeout is None else timeout):
            if timeout is not None:
                return False
        self._thread.join()
        if self._error:
            raise self._error
        return True

    def _call(self, call: Callable[[Runner], None]) -> None:
        self._calls.append(call)
        if self._deliver:
            with suppress(trio.RunFinishedError):
                self._deliver()

    def _main(self) -> None:
        try:
            with ExitStack() as stack:
                self._serve(stack)
        except BaseException as error:  # noqa: BLE001 - `wait` raises it in the host's thread
            self._error = error
        self._ended.set()
        self._settled.set()

    def _serve(self, stack: ExitStack) -> None:
        settings = self._settings
        check_process_table()
        home.prepare(settings.home)
        make_room_for(settings.max_workers)
        db = stack.enter_context(closing(open_database(settings)))
        self.directory = directory = succession.attend(db)
        stack.callback(succession.release, directory)
        server = stack.enter_context(requests.listen(directory))
        stack.enter_context(own_log(settings.home))
        keepers = stack.enter_context(closing(Keepers(settings, directory, tied=self._tied)))
        second = stack.enter_context(closing(open_database(settings)))
        kind = Follower if db.shared else Dispatcher
        dispatcher = kind(db, directory.token, machine.capacity(settings))
        adopted = self._register(dispatcher, keepers)
        try:
            trio.run(self._run, dispatcher, second, keepers, adopted, server)
        except ExceptionGroup as group:
            if isinstance(cause := lone(group), TuirunnerError):
                logger.error("%s", cause)
                raise cause from None
            logger.exception("the runner crashed")
            raise
        finally:
            self._leave(dispatcher, keepers)
        logger.info("handed over" if self.handover else "stopped")

    def _register(self, dispatcher: Dispatcher, keepers: Keepers) -> dict[str, tuple[int, int]]:
        db, kept, settings = dispatcher.db, keepers.processes(), self._settings
        lost = succession.markers_with_no_keeper(db, dispatcher.token, kept)
        keepers.stop_trees(dict.fromkeys(lost))
        keepers.await_own()
        if db.lease:  # a predecessor's may be longer than the one that is about to be stored
            keepers.shorten_lease_to(time.monotonic() + leases.holds_for(settings))
        handover = keepers.record.handover
        keeps_drain = self._keeps_drain or bool(handover)
        adopted = dispatcher.register(Succession(kept, keepers.all_found, handover, keeps_drain))
        self.name = dispatcher.name
        keepers.write_record(
            store=settings.store_key(),
            name=self.name,
            pid=os.getpid(),
            settings=settings.checksums(),
            handover=None,
        )
        keepers.remove_unused_files()
        succession.remove_stale_directories(db)
        return adopted

    def _leave(self, dispatcher: Dispatcher, keepers: Keepers) -> None:
        if self.handover:
            keepers.untie()
            with suppress(OSError):
                keepers.write_record(handover=self.handover)
            with suppress(StoreError):
                if (ends := dispatcher.await_successor()) is not None:
                    keepers.hold_lease_until(ends)
            return
        has_left = self._has_left_the_store
        with suppress(StoreError):
            has_left = has_left or dispatcher.leave()
        if has_left or self._tied:
            keepers.dismiss()

    async def _run(
        self,
        dispatcher: Dispatcher,
        second: Database,
        keepers: Keepers,
        adopted: dict[str, tuple[int, int]],
        server: socket.socket,
    ) -> None:
        token = trio.lowlevel.current_trio_token()

        def make_calls() -> None:
            while self._calls:
                self._calls.popleft()(runner)

        def on_ready() -> None:
            # `restart` returns when this changes, so it waits until the runner shows as live.
            keepers.write_record(began=time.time())
            logger.info("started", extra={"facts": {"runner": self.name, "adopted": len(adopted)}})
            self._deliver = lambda: token.run_sync_soon(make_calls)
            make_calls()
            self._settled.set()

        runner = Runner(
            dispatcher, second, keepers, stay=self._stay, check_restart=self._check_restart
        )
        await runner.run(adopted, dispatcher.db.listen(), server, on_ready)
        self.handover, self._has_left_the_store = runner.handover, runner.has_left_the_store
