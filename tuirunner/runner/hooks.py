"""`on_finish` and `on_idle`. They run beside the jobs, so a slow one delays only other hooks."""

import logging
import time
from collections.abc import Callable
from itertools import count

import trio

from tuirunner.keeper.directory import Hook
from tuirunner.keeper.protocol import Start
from tuirunner.model import variables
from tuirunner.model.settings import Settings
from tuirunner.runner.environments import Environment
from tuirunner.runner.keeper_link import KeptProcess
from tuirunner.runner.keepers import Keepers
from tuirunner.store.dispatch.attempts import Ended

logger = logging.getLogger(__name__)

AT_ONCE = 4
MOST_WAITING = 10_000
_WAIT_FOR_A_KEEPER = 0.1


class Hooks:
    def __init__(
        self,
        settings: Settings,
        keepers: Keepers,
        environment: Environment,
        on_done: Callable[[], None],
    ) -> None:
        self._settings = settings
        self._keepers = keepers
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

    def finished(self, runner: str, ended: Ended) -> None:
        if self._settings.on_finish:
            self._add(("on_finish", ended.facts(runner)))

    def idle(self, runner: str) -> None:
        self._add(("on_idle", {"RUNNER": runner}))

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
        async for hook in self._receive:
            if problem := await self._run(hook):
                logger.warning("%s %s", hook[0], problem)
            self._count_one_done()

    async def _run(self, hook: Hook) -> str | None:
        setting, facts = hook
        own = [
            f"TUIRUNNER_{name}={'' if value is None else value}" for name, value in facts.items()
        ]
        while (keeper := self._keepers.current) is None:  # noqa: ASYNC110 - it is seldom so
            await trio.sleep(_WAIT_FOR_A_KEEPER)
        environment, timeout = keeper.number_of(self._environment), self._settings.hook_timeout
        argv = ("/bin/sh", "-c", getattr(self._settings, setting))
        process = self._keepers.start(Start(next(self._markers), argv, environment, own, timeout))
        self._keepers.flush()
        ending = await process.wait()
        self._keepers.forget([process])
        if ending.cause == "exit":
            return f"exited with {ending.exit_code}: {ending.last_line or 'no output'}"
        if ending.cause == "timeout":
            return "timed out and was stopped"
        return f"failed: {ending.message}" if ending.message else None
