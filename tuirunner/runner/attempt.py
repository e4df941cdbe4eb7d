"""One attempt at a job, from its claim to its result."""

from collections.abc import Callable

import trio

from tuirunner.keeper.protocol import CallOrder, Exit, Start
from tuirunner.keeper.trees import Tree
from tuirunner.model import variables
from tuirunner.model.inheritance import from_locale
from tuirunner.model.settings import Settings
from tuirunner.model.spec import JobSpec
from tuirunner.model.states import Cause
from tuirunner.runner.freezer import Freezer
from tuirunner.runner.keeper_link import KeptProcess
from tuirunner.runner.stopper import Stopper
from tuirunner.store.dispatch.attempts import Note, Result
from tuirunner.store.dispatch.steps import Claim


def order_to_start(claim: Claim, settings: Settings, token: str, environment: int) -> Start:
    spec = claim.spec
    own = [
        f"TUIRUNNER_JOB_ID={claim.job_id}",
        f"TUIRUNNER_ATTEMPT={claim.attempt}",
        f"TUIRUNNER_SLOT={claim.slot}",
        f"TUIRUNNER_PROJECT={spec.project}",
    ]
    if claim.key_slot is not None:
        own.append(f"TUIRUNNER_KEY_SLOT={claim.key_slot}")
    return Start(
        variables.marker(token, claim.job_id, claim.attempt),
        spec.argv(),
        environment,
        own,
        timeout=spec.timeout or settings.timeout,
        background=spec.background,
        log_path=from_locale(claim.log_path),  # the keeper reads paths as UTF-8
        max_log=settings.max_log,
        has_log_file=claim.has_log_file,
        stdin=spec.stdin,
        interactive=spec.interactive,
        call=_call_order(spec),
        memory=spec.memory,
    )


def _call_order(spec: JobSpec) -> CallOrder | None:
    if not spec.call:
        return None
    # A worker that stayed would keep the memory, or the GPU's, that is counted as free again.
    alone = bool(spec.memory or spec.gpus)
    return CallOrder(spec.call, spec.call_args, spec.call_kwargs, spec.python_path, alone)


class Check:
    """Stands for an attempt while its files are looked at, before its process or after it."""

    def __init__(self) -> None:
        self.scope = trio.CancelScope()
        self.frozen = False
        self.timeout: float | None = None

    def stop(self, cause: Cause, message: str | None = None) -> None:
        self.scope.cancel()

    def freeze(self, frozen: bool) -> None:
        self.frozen = frozen

    def set_timeout(self, timeout: float | None) -> None:
        self.timeout = timeout


class Attempt:
    """Its process may have been started by this runner, or adopted from an earlier one."""

    def __init__(
        self,
        job_id: int,
        number: int,
        process: KeptProcess,
        freezer: Freezer,
        on_note: Callable[[Note], None],
    ) -> None:
        self.job_id = job_id
        self.number = number
        self.process = process
        # It is called once: when the process has ended or has lasted a moment, or is to be stopped.
        self.on_first_news: Callable[[Attempt], None] | None = None
        self._stopper = Stopper(None)  # the keeper keeps the timeout, which must outlive a runner
        self._freezer = freezer
        self._on_note = on_note
        # The store may have a note of an adopted process that is no longer true.
        self._note = None if process.state.pid else ""
        self._tree: Tree | None = None
        self._frozen = False
        self._timeout: float | None = None  # as last told to the keeper, after the start
        if process.state.was_paused and process.state.pid:
            # It is taken to be frozen until the store's orders say whether it should be.
            self._tree, self._frozen = Tree(process.state.marker, process.state.pid), True
            freezer.adopt(self._tree)
        process.on_change = self._follow_process
        if process.state.pid:
            self._follow_process()

    async def wait(self) -> Result:
        """Returns when the job's processes have gone."""
        return self.result(await self.process.wait(self._stopper))

    def result(self, ending: Exit) -> Result:
        if self._tree and self._frozen:  # what it leaves behind must not stay so
            self._freezer.ask(self._tree, False)
        return Result(self.job_id, self.number, **ending.as_result())

    def stop(self, cause: Cause, message: str | None = None) -> None:
        self._stopper.stop(cause, message)
        self._tell_freezer()
        self._give_first_news()

    @property
    def was_stopped(self) -> bool:
        return self._stopper.scope.cancel_called

    def set_timeout(self, timeout: float | None) -> None:
        """None leaves it as it is."""
        if timeout not in (None, self._timeout):
            self._timeout = timeout
            self.process.tell("timeout", timeout)

    def freeze(self, frozen: bool) -> None:
        if frozen != self._frozen:
            self._frozen = frozen
            self.process.tell("pause", frozen)
        self._tell_freezer()

    def _follow_process(self) -> None:
        if (note := self.process.state.note) != self._note:
            self._note = note
            self._on_note(Note(self.job_id, self.number, note))
        self._tell_freezer()
        self._give_first_news()

    def _give_first_news(self) -> None:
        if listener := self.on_first_news:
            self.on_first_news = None
            listener(self)

    def _tell_freezer(self) -> None:
        state = self.process.state
        if self._frozen and state.pid and not self._tree:
            self._tree = Tree(state.marker, state.pid)
        if self._tree and not self.process.exit:
            # A tree that has been sent TERM must be able to act on it.
            stopping = state.stopping or self.was_stopped
            self._freezer.ask(self._tree, self._frozen and not stopping)
