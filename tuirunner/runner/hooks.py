"""`on_finish` and `on_idle`. They run beside the jobs, so a slow one delays only other hooks."""

import logging
import os
from collections.abc import Callable
from itertools import count

import trio

from tuirunner.keeper.children import Children
from tuirunner.keeper.log_writer import last_line
from tuirunner.keeper.spawning import Environment
from tuirunner.model import variables
from tuirunner.model.inheritance import from_locale, to_bytes
from tuirunner.model.settings import Settings
from tuirunner.store.dispatch.attempts import Ended

logger = logging.getLogger(__name__)

AT_ONCE = 4
MOST_WAITING = 10_000

Hook = tuple[str, str, dict[str, object]]  # its setting's name, its command and its facts


class Hooks:
    def __init__(
        self,
        settings: Settings,
        children: Children,
        environment: Environment,
        token: str,
        on_done: Callable[[], None],
    ) -> None:
        self._settings = settings
        self._children = children
        self._markers = (variables.marker(token, 0, number) for number in count())
        self._environment = environment
        self._folder = from_locale(
            settings.config_dir if os.path.isdir(settings.config_dir) else "/"
        )
        self._send, self._receive = trio.open_memory_channel[Hook](MOST_WAITING)
        self._on_done = on_done
        self._unfinished = 0
        self._wanted_until = 0.0

    def finished(self, runner: str, ended: Ended) -> None:
        if command := self._settings.on_finish:
            row, result = ended.row, ended.result
            facts = {
                "RUNNER": runner,
                "JOB_ID": row.id,
                "JOB_NAME": row.name,
                "PROJECT": row.project,
                "ATTEMPT": row.attempt,
                "STATE": ended.stage,
                "CAUSE": result.cause,
                "EXIT_CODE": result.exit_code,
                "MESSAGE": result.message,
                "RUN_TIME": round(ended.run_time, 3),
            }
            self._add(("on_finish", command, facts))

    def idle(self, runner: str) -> None:
        if command := self._settings.on_idle:
            self._add(("on_idle", command, {"RUNNER": runner}))

    def _add(self, hook: Hook) -> None:
        try:
            self._send.send_nowait(hook)
            self._unfinished += 1
            self._wanted_until = trio.current_time() + self._settings.hook_timeout
        except trio.WouldBlock:
            logger.warning("%s was not run: %d hooks are waiting", hook[0], MOST_WAITING)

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
            self._unfinished -= 1
            if not self._unfinished:
                self._on_done()

    async def _run(self, hook: Hook) -> str | None:
        _, command, facts = hook
        entries = [
            to_bytes(f"TUIRUNNER_{name}={'' if value is None else value}")
            for name, value in facts.items()
        ]
        output = bytearray()

        def keep_end(data: bytes) -> None:
            output[:] = (output + data)[-1024:]

        try:
            child = await self._children.start(
                ("/bin/sh", "-c", command),
                self._folder,
                lambda: self._environment,
                entries,
                next(self._markers),
                keep_end,
            )
        except OSError as error:
            return f"could not start: {error.strerror}"
        timeout = trio.move_on_after(self._settings.hook_timeout)
        code, stopped, _ = await self._children.attend(child, timeout)
        if stopped:
            return "timed out and was stopped"
        return f"exited with {code}: {last_line(bytes(output)) or 'no output'}" if code else None
