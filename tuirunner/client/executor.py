"""The queue as an executor of `concurrent.futures`."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import suppress
from math import inf
from typing import Any

from tuirunner.client.calls import Caller, Function, Owner, value_of
from tuirunner.client.collector import Ending
from tuirunner.client.submission import Receipt
from tuirunner.model.errors import BadInput, NoSuchJob, TuirunnerError
from tuirunner.model.ids import Ids
from tuirunner.model.selection import Selection
from tuirunner.model.spec import JobSpec
from tuirunner.model.states import State

_BUFFER = 2000
_LARGEST_CHUNK = 500
_TIME_TO_GATHER = 0.02  # a slow input's calls are stored as they come
_WAITING: tuple[State, ...] = ("scheduled", "queued", "blocked")
_WITHDRAWN = "its future was cancelled"


def _withdraw(queue: Owner, ids: Iterable[int]) -> Ids:
    """Cancel those that are not running, and return them."""
    with suppress(NoSuchJob):
        return queue.cancel(Selection(ids=Ids(sorted(ids)), states=_WAITING), _WITHDRAWN).ids
    return Ids()


class CallFuture(futures.Future[Any]):
    """Its `id` is its job's."""

    def __init__(self, queue: Owner, job_id: int) -> None:
        super().__init__()
        self.id = job_id
        self._queue = queue
        self._settled = threading.Lock()  # taken for good by whoever gives it its outcome

    def __index__(self) -> int:
        return self.id

    def running(self) -> bool:
        return not self.done() and self._queue.job(self.id).state == "running"

    def cancel(self) -> bool:
        if not self.done() and _withdraw(self._queue, [self.id]):
            self._mark_cancelled()
            futures.wait([self])  # the collector may be the one that is marking it
        return self.cancelled()

    def _mark_cancelled(self) -> None:
        if self._settled.acquire(blocking=False):
            super().cancel()
            self.set_running_or_notify_cancel()

    def _settle(self, ending: Ending) -> None:
        if not isinstance(ending, Exception) and ending[:2] == ("user", _WITHDRAWN):
            self._mark_cancelled()
        elif self._settled.acquire(blocking=False):
            try:
                value = value_of(self.id, ending)
            except Exception as error:  # noqa: BLE001 - it is the future's outcome
                self.set_exception(error)
            else:
                self.set_result(value)


class Executor(futures.Executor):
    """`Queue.executor` makes it. Its calls are stored, so they go on if this process ends."""

    def __init__(self, queue: Owner, fields: Mapping[str, object]) -> None:
        for name in fields.keys() & {"unique", "connection"}:
            raise BadInput(f"`{name}` is for one call, which `options` makes, not for an executor")
        self._queue = queue
        self._caller = Caller(queue, fields)
        self._unfinished: set[CallFuture] = set()
        self._unread: dict[_Map, None] = {}
        self._first_job: int | None = None  # which names the group of all its calls
        self._is_shut_down = False

    def submit(self, fn: Function, /, *args: Any, **kwargs: Any) -> CallFuture:
        """Returns once the call is on disk."""
        self._check_is_open()
        return self._store([self._caller.specs_for(fn)(args, kwargs)], Receipt(several=True))[0]

    def _check_is_open(self) -> None:
        if self._is_shut_down:
            raise RuntimeError("cannot schedule new futures after shutdown")

    def _store(self, specs: list[JobSpec], receipt: Receipt) -> list[CallFuture]:
        receipt.first_job = self._first_job
        ids = self._queue.submit_many(specs, receipt=receipt)
        self._first_job = self._first_job or receipt.first_job
        stored = [CallFuture(self._queue, job_id) for job_id in ids]
        self._unfinished.update(stored)
        for future in stored:
            future.add_done_callback(self._unfinished.discard)
        self._queue._collector().listen((future.id, future._settle) for future in stored)
        return stored

    def map(
        self,
        fn: Function,
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[Any]:
        """The results in order. The input is read at most `buffersize` calls ahead of them, so it
        may be endless. Each call is a job of its own, whatever `chunksize` says."""
        self._check_is_open()
        if buffersize is not None and buffersize < 1:
            raise BadInput("buffersize must be at least 1")
        spec_with, receipt = self._caller.specs_for(fn), Receipt(several=True)
        specs = (spec_with(args, {}) for args in zip(*iterables, strict=False))
        stream = _Map(specs, lambda chunk: self._store(chunk, receipt), buffersize or _BUFFER)
        if not stream.read_ahead() and stream.error:
            raise stream.error
        self._unread[stream] = None
        return self._results(stream, inf if timeout is None else time.monotonic() + timeout)

    def _results(self, stream: "_Map", deadline: float) -> Iterator[Any]:
        self._unread.pop(stream, None)
        try:
            while stream.read_ahead():
                left = None if deadline == inf else deadline - time.monotonic()
                value = stream.pending[0].result(left)
                stream.pending.popleft()
                yield value
        finally:
            with suppress(TuirunnerError):  # the queue may have been closed by now
                self._cancel(stream.pending)
        if stream.error:
            raise stream.error

    def _cancel(self, unwanted: Iterable[CallFuture]) -> None:
        if by_id := {future.id: future for future in unwanted if not future.done()}:
            for job_id in _withdraw(self._queue, by_id):
                by_id[job_id]._mark_cancelled()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """A map whose results nobody has begun to read is submitted whole."""
        self._is_shut_down = True
        unread, self._unread = self._unread, {}
        for stream in () if cancel_futures else unread:
            stream.read_all()
        if cancel_futures:
            self._cancel(self._unfinished.copy())
        if wait:
            futures.wait(self._unfinished.copy())
        for stream in unread:
            if stream.error:
                raise stream.error


class _Map:
    """The calls of one `map`, which are stored a chunk at a time as their results are taken."""

    def __init__(
        self,
        specs: Iterator[JobSpec],
        store: Callable[[list[JobSpec]], Sequence[CallFuture]],
        buffersize: int,
    ) -> None:
        self.pending: deque[CallFuture] = deque()
        self.error: Exception | None = None  # of the input, for after the results that precede it
        self._specs: Iterator[JobSpec] | None = specs
        self._store = store
        self._buffersize = buffersize
        self._chunk_size = 1  # it doubles, so that the first calls start at once
        self._is_slow = False

    def read_ahead(self) -> bool:
        """False when no result is left to come."""
        while self._specs and len(self.pending) + self._chunk_size <= self._buffersize:
            if self._is_slow and self.pending and self.pending[0].done():
                break
            self._store_chunk(self._specs)
        return bool(self.pending)

    def read_all(self) -> None:
        while self._specs:
            self._store_chunk(self._specs)

    def _store_chunk(self, specs: Iterator[JobSpec]) -> None:
        chunk: list[JobSpec] = []
        give_up_at, self._is_slow = time.monotonic() + _TIME_TO_GATHER, False
        try:
            while len(chunk) < self._chunk_size and not self._is_slow:
                chunk.append(next(specs))
                self._is_slow = time.monotonic() > give_up_at
        except StopIteration:
            self._specs = None
        except Exception as error:  # noqa: BLE001 - whoever reads the results gets it
            self._specs, self.error = None, error
        if chunk:
            self.pending += self._store(chunk)
            most = max(1, min(_LARGEST_CHUNK, self._buffersize // 4))
            self._chunk_size = min(2 * len(chunk), most)
