"""One call of a Python function, from its start until its worker has answered or gone.

While it lasts, the worker is the call's process, and is timed, frozen and stopped as a command's
is. A worker that is not fit for another call ends with this one, also as a command does.
"""

import resource
import socket
from typing import NamedTuple

from tuirunner.keeper import sessions, worker_program
from tuirunner.keeper.child import Child, Services
from tuirunner.keeper.protocol import CallOrder, Exit, Message, Start
from tuirunner.keeper.spawning import Environment, Streams
from tuirunner.keeper.warm_workers import WarmWorkers, Worker
from tuirunner.model.calls import MAX_DEPTH, MAX_SIZE
from tuirunner.model.states import Cause
from tuirunner.model.variables import MARKER

MOST_GROWTH = 512 * 10**6  # bytes that a worker may add to what it took when it had imported
_FAILED = 1 << 8  # the status of a process that exited 1
_RUN_PROGRAM = f"import os; exec(os.environ['{worker_program.PROGRAM}'])"

# It is read now, since an upgrade may replace the file.
with open(worker_program.__file__, encoding="ascii") as _file:
    _PROGRAM = f"{worker_program.PROGRAM}={_file.read()}"


class _Answer(NamedTuple):
    result: str | None
    exception: str | None
    cpu_time: float
    peak_memory: int | None
    has_forked: bool
    is_last: bool


class Call(Child):
    def __init__(
        self, services: Services, order: Start, environment: Environment, warm: WarmWorkers
    ) -> None:
        super().__init__(services, order, environment)
        assert order.call
        self._call = call = CallOrder(*order.call)
        self._module = call.function.partition(":")[0]
        self._kind = (environment, self._module, *order.argv, *call.folders)
        self._variables = [*order.variables, f"{MARKER}={order.marker}"]
        self._stdin = "/dev/tty" if order.interactive else order.stdin
        self._alone = call.alone or bool(self._stdin) or environment.adjustments.terminal
        self._warm = warm
        self._worker: Worker | None = None
        self._socket: socket.socket | None = None  # to a worker that is being started
        self._answer: _Answer | None = None

    def _launch(self) -> None:
        if self._alone or not (worker := self._warm.lend(self._kind)):
            self._start_worker()
            return
        for pipe in worker.pipes:
            pipe.sink = self._write
        self._pipes = worker.pipes.copy()
        self._ask(worker)
        super()._spawned(worker.pid)

    def _start_worker(self) -> None:
        order = self._order
        self._order = order._replace(
            argv=(*order.argv, "-u", "-c", _RUN_PROGRAM, self._module),
            variables=(*order.variables, _PROGRAM),
            stdin=None,
        )
        super()._launch()

    def _streams(self, ends: list[int]) -> Streams:
        streams = super()._streams(ends)
        self._socket, theirs = socket.socketpair()
        ends.append(theirs.detach())
        return streams._replace(stdin=ends[-1])

    def _spawned(self, pid: int | Exception) -> None:
        if self._socket and isinstance(pid, int):
            worker = Worker(self._loop, self._socket, pid, self._pipes.copy(), self._kind)
            limits = MOST_GROWTH, MAX_SIZE, MAX_DEPTH
            worker.send("setup", self._call.folders, self._stdin, self._alone, *limits)
            self._ask(worker)
        elif self._socket:
            self._socket.close()
        super()._spawned(pid)

    def _ask(self, worker: Worker) -> None:
        self._worker, worker.on_message = worker, self._hear
        worker.send("call", self._variables, *self._call[:3])
        worker.flush()

    def _hear(self, message: Message) -> None:
        worker = self._worker
        if not worker or self._stopped_for:
            return
        if message[0] == "outdated":
            self._worker, self._pid, self._pipes = None, 0, []
            self._warm.retire(worker)
            self._start_worker()
            return
        self._answer = answer = _Answer(*message[1:])
        if self._is_last(answer):
            worker.close()  # so it exits
            return
        for pipe in self._pipes:
            pipe.read_what_is_there()
        self._pipes.clear()
        worker.cpu_time += answer.cpu_time
        self._warm.keep(worker)
        self._finish()

    def _is_last(self, answer: _Answer) -> bool:
        """What a call has left running must neither write in the next one's log nor be stopped
        with it. And the runner may be about to freeze the worker of a call that was paused."""
        if answer.is_last or self.state.was_paused or any(pipe.ended for pipe in self._pipes):
            return True
        return answer.has_forked and (bool(answer.exception) or sessions.has_followers(self._pid))

    def _exited(self, status: int, usage: resource.struct_rusage) -> None:
        assert self._worker
        self._warm.forget(self._worker)
        if self._answer:  # that decides, however the interpreter's shutdown went
            status = _FAILED if self._answer.exception else 0
        super()._exited(status, usage)

    def _ending(self, cause: Cause | None, message: str | None, code: int | None) -> Exit:
        ending, answer = super()._ending(cause, message, code), self._answer
        if answer and not self._stopped_for:
            return ending._replace(
                cause="exit" if answer.exception else None,
                message=answer.exception,
                exit_code=None if answer.exception else 0,
                cpu_time=answer.cpu_time,
                peak_memory=max(answer.peak_memory or 0, ending.peak_memory or 0) or None,
                result=answer.result,
            )
        if self._worker and ending.cpu_time:
            ending = ending._replace(cpu_time=max(0.0, ending.cpu_time - self._worker.cpu_time))
        if cause in (None, "exit"):
            message = "its worker exited before the function had returned"
            ending = ending._replace(cause="exit", message=message)
        return ending._replace(result=None)
