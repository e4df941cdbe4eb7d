"""`on_finish` and `on_idle`. They run beside the jobs, so a slow one delays only other hooks."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import count

import trio

from tuirunner.keeper.directory import Hook
from tuirunner.keeper.protocol import Exit, Start
from tuirunner.model import variables
from tuirunner.model.errors import StoreError
from tuirunner.model.settings import Settings
from tuirunner.runner.environments import Environment
from tuirunner.runner.keeper_link import KeptProcess
from tuirunner.runner.keepers import Keepers
from tuirunner.runner.maintenance import Maintenance
from tuirunner.store.db.database import Database
from tuirunner.store.dispatch import channels
from tuirunner.store.dispatch.attempts import Ended
from tuirunner.store.jobs.ledger import Ledger

logger = logging.getLogger(__name__)

AT_ONCE = 4
MOST_WAITING = 10_000
_WAIT_FOR_A_KEEPER = 0.1
_FAULT_LASTS = 1.0


class Hooks:
    def __init__(
        self,
        settings: Settings,
        runner_name: Callable[[], str],
        keepers: Keepers,
        maintenance: Maintenance,
        environment: Environment,
        on_done: Callable[[], None],
    ) -> None:
        self._settings = settings
        self.runner_name = runner_name  # it may change when a lease is missed
        self._keepers = keepers
        self._maintenance = maintenance
        self._failed_at: dict[str, float] = {}  # for each hook whose fault is in the store
        # An earlier runner with the same token may have left hooks running.
        numbers = count(time.time_ns())
        self._markers = (variables.marker(keepers.directory.token, 0, each) for each in numbers)
        self._environment = environment
        self._send, self._receive = trio.open_memory_channel[Hook](MOST_WAITING)
        self._on_done = on_done
        self._unfinished = 0
        self._wanted_until = 0.0
        for hook in keepers.directory.take_hooks():
            self._add(hook)

    def finished(self, ended: Ended) -> None:
        if self._settings.on_finish:
            self._add(("on_finish", ended.facts(self.runner_name())))

    def idle(self) -> None:
        self._add(("on_idle", {"RUNNER": self.runner_name()}))

    def _add(self, hook: Hook) -> None:
        if not getattr(self._settings, hook[0]):
            return
        try:
            self._send.send_nowait(hook)
            self._unfinished += 1
            self._wanted_until = trio.current_time() + self._settings.hook_timeout
        except trio.WouldBlock:
            logger.warning("%s was not run: %d hooks are waiting", hook[0], MOST_WAITING)

    def leave_the_rest(self) -> None:
        """Those that have not begun are for the next runner."""
        waiting = self._send.statistics().current_buffer_used
        self._keepers.directory.leave_hooks(self._receive.receive_nowait() for _ in range(waiting))

    async def see_out(self, process: KeptProcess) -> None:
        """A drain also waits for a hook that an earlier runner began."""
        self._unfinished += 1
        self._wanted_until = trio.current_time() + self._settings.hook_timeout
        await self._keepers.see_out(process)
        self._count_one_done()

    def _count_one_done(self) -> None:
        self._unfinished -= 1
        if not self._unfinished:
            self._on_done()

    async def serve(self) -> None:
        async with trio.open_nursery() as nursery:
            for _ in range(AT_ONCE):
                nursery.start_soon(self._work)

    def busy(self) -> bool:
        """A drain waits for the hooks, for one `hook_timeout` from the latest."""
        return bool(self._unfinished) and trio.current_time() < self._wanted_until

    async def _work(self) -> None:
        async for setting, facts in self._receive:
            argv = ("/bin/sh", "-c", getattr(self._settings, setting))
            process = await self.start(self.new_marker(), argv, facts)
            ending = await process.wait()
            self.forget(process)
            if problem := problem_of(ending):
                logger.warning("%s %s", setting, problem)
            await self._note(setting, problem)
            self._count_one_done()

    async def _note(self, setting: str, problem: str | None) -> None:
        """The store hears when a hook begins to fail and when it works again. A success right after
        a failure does not count, or a hook that fails for every other job would keep writing."""
        now = trio.current_time()
        if problem:
            is_news, self._failed_at[setting] = setting not in self._failed_at, now
        elif is_news := now - self._failed_at.get(setting, now) > _FAULT_LASTS:
            del self._failed_at[setting]

        def note(db: Database) -> None:
            with Ledger(db, wakes=False) as ledger:
                channels.note_fault(ledger, setting, self.runner_name(), problem)

        if is_news:
            with suppress(StoreError):  # the runner's next step reports it
                await self._maintenance.use(note)

    def forget(self, process: KeptProcess) -> None:
        self._keepers.forget([process])
        self._keepers.flush()

    def new_marker(self) -> str:
        return next(self._markers)

    async def start(
        self, marker: str, argv: Sequence[str], facts: Mapping[str, object]
    ) -> KeptProcess:
        """With each fact in a variable, for at most `hook_timeout`."""
        own = [
            f"TUIRUNNER_{name}={'' if value is None else value}" for name, value in facts.items()
        ]
        while (keeper := self._keepers.current) is None:  # noqa: ASYNC110 - it is seldom so
            await trio.sleep(_WAIT_FOR_A_KEEPER)
        environment, timeout = keeper.number_of(self._environment), self._settings.hook_timeout
        process = self._keepers.start(Start(marker, argv, environment, own, timeout))
        self._keepers.flush()
        return process


def problem_of(ending: Exit) -> str | None:
    """In words that follow the hook's name."""
    if ending.cause == "exit":
        return f"exited with {ending.exit_code}: {ending.last_line or 'no output'}"
    if ending.cause == "timeout":
        return "timed out and was stopped"
    return f"failed: {ending.message or ending.cause}" if ending.message or ending.cause else None
