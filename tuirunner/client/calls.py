"""Submitting calls of Python functions, and waiting for their results."""

import json
import sys
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, Unpack, overload

from tuirunner.client.collector import QUICKEST, Collector, Ending, endings
from tuirunner.client.producer import check_alone
from tuirunner.client.submission import SubmitOptions
from tuirunner.client.waiting import Watch, polls
from tuirunner.jobspec import calls
from tuirunner.jobspec.fields import checked_fields
from tuirunner.jobspec.importable import with_this_interpreter
from tuirunner.jobspec.jobs import build_jobs, defaults_here
from tuirunner.jobspec.locales import fields_from_locale
from tuirunner.model.errors import BadInput, CallFailed, JobStopped, TuirunnerError
from tuirunner.model.ids import Ids
from tuirunner.model.runner import Runner
from tuirunner.model.selection import Target
from tuirunner.model.spec import EXPANSION_FIELDS, OF_JOB, JobSpec
from tuirunner.model.views import Changed, Job
from tuirunner.present.reasons import state_and_why
from tuirunner.store.db.pool import ConnectionPool
from tuirunner.store.jobs import inbox

T = TypeVar("T")
P = ParamSpec("P")
Function = Callable[..., Any] | str

_NOT_OPTIONS = ("command", "call", "call_args", "call_kwargs", *(f.name for f in EXPANSION_FIELDS))


class Owner(Protocol):
    """What calls need of a `Queue`."""

    _db: ConnectionPool

    def _collector(self) -> Collector: ...
    def job(self, job_id: int) -> Job: ...
    def runners(self) -> list[Runner]: ...
    def cancel(self, target: Target, message: str | None = None) -> Changed: ...
    def submit_many(self, jobs: list[JobSpec], **options: Unpack[SubmitOptions]) -> Ids: ...


def value_of(job_id: int, ending: Ending) -> Any:
    """What the job returned. Raises for any other ending."""
    if isinstance(ending, Exception):
        raise ending
    if ending.cause is None:
        return ending.result and json.loads(ending.result)
    if ending.cause == "exit" and ending.exit_code is None:
        kind, _, message = (ending.message or "").partition(": ")
        raise CallFailed(job_id, kind, message)
    status = f"status {ending.exit_code}" if ending.cause == "exit" else None
    raise JobStopped(job_id, ending.cause, ending.message or status)


class Call(Generic[T]):
    """A stored call. It goes on whatever becomes of this object, or of a wait for it."""

    def __init__(self, queue: Owner, job_id: int) -> None:
        self.id = job_id
        self._queue = queue

    def __repr__(self) -> str:
        return f"<call {self.id}>"

    def __index__(self) -> int:
        return self.id

    def job(self) -> Job:
        """As it is now."""
        return self._queue.job(self.id)

    def done(self) -> bool:
        return self.job().final

    def cancel(self, message: str | None = None) -> bool:
        """False if it had ended. A running call's worker is stopped."""
        return bool(self._queue.cancel(self.id, message).ids)

    def result(self, timeout: float | None = None) -> T:
        """What the function returned, after any retries. Raises `CallFailed` if it raised,
        `JobStopped` if it ended in another way, and `TimeoutError`."""
        db = self._queue._db
        watch, polling = Watch(db), polls(timeout, QUICKEST)
        while True:
            try:
                next(polling)
            except TimeoutError:
                raise TimeoutError(self._why_not_done()) from None
            with watch:
                watch.look_after_orphans()
                if ending := endings(db, [self.id]).get(self.id):
                    break
        value: T = value_of(self.id, ending)
        return value

    def _why_not_done(self) -> str:
        try:
            job = self.job()
            lacks_runner = job.state == "queued" and not self._queue.runners()
            why = "waiting for a runner" if lacks_runner else state_and_why(job)
        except TuirunnerError:  # the wait may have been through an outage
            why = "unfinished"
        return f"job {self.id} is still {why}"

    def __await__(self) -> Generator[Any, None, T]:
        """`result`, in trio or asyncio."""
        return self._awaited().__await__()

    async def _awaited(self) -> T:
        event, from_thread = _event_of_this_loop()
        found: list[Ending] = []

        def listener(ending: Ending) -> None:
            found.append(ending)
            with suppress(RuntimeError):  # the loop has ended
                from_thread(event.set)

        collector = self._queue._collector()
        collector.listen([(self.id, listener)])
        try:
            await event.wait()
        finally:
            collector.stop_listening(self.id, listener)
        value: T = value_of(self.id, found[0])
        return value


def _event_of_this_loop() -> tuple[Any, Callable[[Callable[[], None]], object]]:
    """An event, and the way for another thread to have the loop call something."""
    if (trio := sys.modules.get("trio")) and trio.lowlevel.in_trio_task():
        return trio.Event(), trio.lowlevel.current_trio_token().run_sync_soon
    import asyncio

    return asyncio.Event(), asyncio.get_running_loop().call_soon_threadsafe


class Caller:
    """Submits calls that share these fields of a job. `Queue.options` makes it."""

    def __init__(self, queue: Owner, fields: Mapping[str, Any], connection: object = None) -> None:
        self._queue = queue
        self._connection = connection
        self._fields = fields_from_locale(dict(fields))
        for name in fields.keys() & _NOT_OPTIONS:
            raise BadInput(f"`{name}` is not an option of a call: give `call` what is to be called")
        parsed = checked_fields(self._fields, OF_JOB)
        # These may have been given as generators, which cannot be read again.
        for name in parsed.keys() & {"needs", "after"}:
            self._fields[name] = parsed[name]

    @overload
    def call(self, function: str, /, *args: object, **kwargs: object) -> Call[Any]: ...

    @overload
    def call(
        self, function: Callable[P, Any], /, *args: P.args, **kwargs: P.kwargs
    ) -> Call[Any]: ...

    def call(self, function: Function, /, *args: object, **kwargs: object) -> Call[Any]:
        """Store a call of a function, or of `"module:function"`. Returns once it is on disk."""
        check_alone(spec := self.specs_for(function)(args, kwargs))
        if self._connection is not None:
            return Call(self._queue, inbox.enqueue(self._queue._db, self._connection, spec))
        [job_id] = self._queue.submit_many([spec])
        return Call(self._queue, job_id)

    def specs_for(
        self, function: Function
    ) -> Callable[[Sequence[object], Mapping[str, object]], JobSpec]:
        """What makes a job of each set of arguments. All that they share is worked out once."""
        first_args: tuple[object, ...] = ()
        first_kwargs: dict[str, object] = {}
        if isinstance(function, partial):
            first_args, first_kwargs, function = function.args, function.keywords, function.func
        parsed = checked_fields(self._fields | {"call": function}, OF_JOB)
        [like] = map(with_this_interpreter, filter(None, build_jobs(parsed, defaults_here())))

        def spec_with(args: Sequence[object], kwargs: Mapping[str, object]) -> JobSpec:
            try:
                return calls.with_arguments(like, (*first_args, *args), {**first_kwargs, **kwargs})
            except BadInput as error:
                raise BadInput(f"an argument of {like.call}: {error}") from None

        return spec_with
