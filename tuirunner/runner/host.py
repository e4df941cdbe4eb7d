"""A runner in a thread of its own, so that nothing its host does, or fails to do, can stall it."""

import logging
import os
import signal
import threading
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

import trio

from tuirunner.keeper.directory import Directory
from tuirunner.keeper.processes import check_process_table, list_processes
from tuirunner.keeper.roster import Roster
from tuirunner.keeper.trees import stop_trees
from tuirunner.model.errors import StoreError, TuirunnerError
from tuirunner.model.settings import Settings
from tuirunner.runner.exception_groups import lone
from tuirunner.runner.keepers import Keepers
from tuirunner.runner.runner import Runner, make_room_for
from tuirunner.runner.runner_log import own_log
from tuirunner.store.db import home
from tuirunner.store.db.connect import open_database
from tuirunner.store.db.database import Database
from tuirunner.store.dispatch.dispatcher import Dispatcher
from tuirunner.store.query import runners

logger = logging.getLogger(__name__)

_SLICE = 0.5


def _markers_of_dead_runners(db: Database) -> list[str]:
    if not db.shared:
        # Those in a copy of a store are the original's, and may well be alive.
        return [marker for marker in runners.markers(db).values() if marker.startswith(db.identity)]
    # One that is not live may only have lost its connection.
    host, pids = os.uname().nodename, {process.pid for process in list_processes()}
    jobs = {
        row.id
        for runner, is_live in runners.registered(db)
        if not is_live and runner.host == host and runner.pid not in pids
        for row in runners.jobs_of(db, runner.name)
    }
    return list(runners.markers(db, jobs).values())


class RunnerThread:
    """Its methods may be called from any thread, and from a signal handler."""

    def __init__(self, settings: Settings, stay: bool = False) -> None:
        """With `stay`, a drain that no signal began leaves the runner ready to resume."""
        self.name = ""
        self._settings = settings
        self._stay = stay
        self._roster = Roster(settings.home)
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
        db = stack.enter_context(closing(open_database(settings)))
        dispatcher = Dispatcher(db, db.identity + os.urandom(8).hex())
        db.attend(dispatcher.token)
        make_room_for(settings.max_workers)
        stack.enter_context(own_log(settings.home))
        (directory := Directory(settings.home, dispatcher.token)).create()
        stack.callback(directory.unlock)
        keepers = stack.enter_context(closing(Keepers(settings, directory)))
        left = [self._roster.tree(marker) for marker in _markers_of_dead_runners(db)]
        stop_trees(left, settings.kill_grace)
        for tree in left:
            self._roster.forget(tree.marker)
        second = stack.enter_context(closing(open_database(settings)))
        keepers.await_own()
        dispatcher.register()
        self.name = dispatcher.name
        keepers.write_record(name=dispatcher.name)
        try:
            trio.run(self._run, dispatcher, second, keepers)
        except ExceptionGroup as group:
            if isinstance(cause := lone(group), TuirunnerError):
                logger.error("%s", cause)
                raise cause from None
            logger.exception("the runner crashed")
            raise
        finally:
            with suppress(StoreError):
                dispatcher.leave()
            keepers.dismiss()
        logger.info("stopped")

    async def _run(self, dispatcher: Dispatcher, second: Database, keepers: Keepers) -> None:
        token = trio.lowlevel.current_trio_token()

        def make_calls() -> None:
            while self._calls:
                self._calls.popleft()(runner)

        def on_ready() -> None:
            logger.info("started", extra={"facts": {"runner": self.name}})
            self._deliver = lambda: token.run_sync_soon(make_calls)
            make_calls()
            self._settled.set()

        runner = Runner(dispatcher, second, keepers, stay=self._stay)
        await runner.run(dispatcher.db.listen(), on_ready)
