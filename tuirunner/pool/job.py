"""A job in a pool: a callable, and what became of it."""

import inspect
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypedDict, TypeVar

import trio

from tuirunner.model.eligibility import REASONS, Obstacle
from tuirunner.model.errors import BadInput, JobStopped
from tuirunner.model.spec import DEFAULT_BACKOFF
from tuirunner.model.states import FINAL, STATE_OF, Cause, Reason, Stage, State
from tuirunner.model.units import parse_duration, parse_integer, parse_priority
from tuirunner.runner.stopper import Stopper

T = TypeVar("T", covariant=True)
Duration = float | str


class JobOptions(TypedDict, total=False):
    name: str
    project: str
    priority: int | str
    timeout: Duration | None
    retries: int
    backoff: Duration


def whole(name: str, value: object, least: int = 1) -> int:
    try:
        return parse_integer(value, least, 2**62)
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from None


class Owner(Protocol):
    """What a job needs of its pool's dispatcher."""

    def obstacle_to(self, job: "PoolJob[Any]") -> Obstacle | None: ...
    def stop(self, job: "PoolJob[Any]", cause: Cause, message: str | None) -> None: ...
    def reprioritise(self, job: "PoolJob[Any]", priority: int) -> None: ...


class PoolJob(Generic[T]):
    """Made by `Pool.submit`. A job that raised has failed with cause `exit`; see `error`.

    The names with an underscore are shared with its dispatcher, and with nothing else.
    """

    def __init__(
        self,
        dispatcher: Owner,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        name: str | None = None,
        project: str = "default",
        priority: int | str = 0,
        timeout: Duration | None = None,
        retries: int = 0,
        backoff: Duration = DEFAULT_BACKOFF,
    ) -> None:
        if not callable(function):
            raise BadInput(f"submit takes a function and then its arguments, not {function!r}")
        self.id = 0
        self.name: str = name or str(getattr(function, "__name__", "job"))
        self.project = project
        self.priority = 0 if priority == 0 else parse_priority(priority)
        self.timeout = None if timeout is None else parse_duration(timeout)
        self.retries = retries and whole("retries", retries, 0)
        self.backoff = DEFAULT_BACKOFF if backoff == DEFAULT_BACKOFF else parse_duration(backoff)
        self.stage: Stage = "queued"
        self.attempt = 0  # starts so far
        self.cause: Cause | None = None
        self.message: str | None = None
        self.error: BaseException | None = None
        self._dispatcher = dispatcher
        self._function = function
        self._args = args
        self._failures = 0
        self._queued_at = 0.0
        self._stopper: Stopper | None = None  # while it runs or waits out a backoff
        self._value: Any = None
        self._ended: trio.Event | None = None  # made only if someone waits

    def __repr__(self) -> str:
        return f"<job {self.id} {self.name} of {self.project}: {self.state}>"

    @property
    def state(self) -> State:
        return "blocked" if self.reason else STATE_OF[self.stage]

    @property
    def reason(self) -> Reason | None:
        obstacle = self._dispatcher.obstacle_to(self)
        return REASONS[obstacle.kind] if obstacle else None

    def cancel(self, message: str | None = None) -> None:
        """The message is kept. A running job keeps its worker until it has unwound."""
        self._dispatcher.stop(self, "user", message)

    def set_priority(self, priority: int | str) -> None:
        """It counts whenever the job waits for a worker."""
        self._dispatcher.reprioritise(self, parse_priority(priority))

    async def wait(self) -> State:
        """Until it is final, whatever the outcome."""
        if self.stage in FINAL:
            await trio.lowlevel.checkpoint()
        else:
            if self._ended is None:
                self._ended = trio.Event()
            await self._ended.wait()
        return self.state

    async def result(self) -> T:
        """What it returned. Raises what it raised, or `JobStopped` for any other ending."""
        await self.wait()
        if self.cause is None:
            value: T = self._value
            return value
        if self.cause == "exit" and isinstance(self.error, Exception):
            raise self.error
        raise JobStopped(self.id, self.cause, self.message) from self.error

    async def _try(self, stopper: Stopper, threads: trio.CapacityLimiter) -> None:
        """Make one attempt. A thread cannot be stopped, so it keeps its worker until it returns."""
        self.cause = self.message = self.error = None
        stopper.start_clock()
        # Outside the scope, which takes its own cancellation out of a group of exceptions.
        try:
            with stopper.scope:
                await trio.lowlevel.checkpoint_if_cancelled()
                self.attempt += 1
                if inspect.iscoroutinefunction(self._function):
                    outcome = self._function(*self._args)
                else:
                    # In a list, because trio refuses the coroutine that a lambda may return.
                    [outcome] = await trio.to_thread.run_sync(
                        lambda: [self._function(*self._args)], limiter=threads
                    )
                self._value = await outcome if inspect.iscoroutine(outcome) else outcome
        except (Exception, SystemExit) as error:  # noqa: BLE001 - it is this job's outcome
            self.cause, self.message, self.error = "exit", repr(error), error
        if stopper.scope.cancel_called:
            self.cause, self.message = stopper.ending()

    def _end(self) -> None:
        self._args, self._stopper = (), None
        if self._ended is not None:
            self._ended.set()
