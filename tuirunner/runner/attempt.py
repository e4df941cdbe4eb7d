"""One attempt at a job, from its claim to its result."""

import errno
import resource
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from tuirunner.keeper import diagnosis
from tuirunner.keeper.children import Child, Children
from tuirunner.keeper.log_writer import LogWriter
from tuirunner.model import variables
from tuirunner.model.settings import Settings
from tuirunner.model.states import Cause
from tuirunner.runner.environments import Environments
from tuirunner.runner.freezer import Freezer
from tuirunner.runner.stopper import Stopper
from tuirunner.store.dispatch.attempts import Result
from tuirunner.store.dispatch.steps import Claim

# These say that the machine is short of something just now, not that the job is wrong.
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.ENOMEM, errno.ENOSPC, errno.EPIPE)
_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Attempt:
    def __init__(
        self, claim: Claim, settings: Settings, children: Children, freezer: Freezer
    ) -> None:
        self.claim = claim
        self.stopper = Stopper(claim.spec.timeout or settings.timeout)
        self.log = LogWriter(claim.log_path, settings.max_log)
        self._children = children
        self._freezer = freezer
        self._child: Child | None = None
        self._frozen = False
        self._began = time.monotonic()

    def unstarted(self, message: str | None = None) -> Result:
        return Result(self.claim.job_id, self.claim.attempt, message=message, started=False)

    async def run(
        self, environments: Environments, token: str, on_waiting: Callable[[str], None]
    ) -> Result:
        """Returns only when the job's processes have gone, even if the runner is cancelled.
        `on_waiting` is told which background processes it waits for."""
        claim, spec = self.claim, self.claim.spec
        if claim.has_log_file:
            self.log.stop_holding()
        marker = variables.marker(token, claim.job_id, claim.attempt)
        try:
            child = self._child = await self._children.start(
                spec.argv(),
                spec.cwd,
                lambda: environments.of_job(spec, claim.inheritance),
                self._variables(),
                marker,
                self.log.write,
                tty=spec.tty,
            )
        except OSError as error:
            if error.errno in _SHORTAGES:
                return self.unstarted(f"could not start yet: {error.strerror}")
            message = None
            if error.errno == errno.ENOENT:
                explain = partial(diagnosis.of_missing_program, spec.cwd, error.filename or "")
                message = await self._children.mounts.touch(explain)
            return self._result("spawn", message or f"{error.filename}: {error.strerror}")
        except (ValueError, LookupError) as error:  # a spec that was built by hand
            return self._result("spawn", repr(error))
        self.stopper.start_clock()
        if self._frozen:  # while it was starting
            self._pass_on_freeze()
        try:
            code, stopped, usage = await self._children.attend(
                child, self.stopper.scope, spec.background, self.log.stop_holding, on_waiting
            )
        finally:
            self._child = None
            if self._frozen:  # what it leaves behind must not stay so
                self._freezer.ask(child.tree, False)
        if stopped:
            return self._result(*self.stopper.ending(), usage=usage)
        if code < 0:
            return self._result("signal", f"killed by {_signal_name(-code)}", usage=usage)
        message = None
        if code in diagnosis.SHELL_ERRORS:
            message = await self._children.mounts.touch(lambda: diagnosis.of_exit(spec, code))
        return self._result("exit" if code else None, message, code, usage)

    def _variables(self) -> list[bytes]:
        claim = self.claim
        entries = [
            b"TUIRUNNER_JOB_ID=%d" % claim.job_id,
            b"TUIRUNNER_ATTEMPT=%d" % claim.attempt,
            b"TUIRUNNER_SLOT=%d" % claim.slot,
            b"TUIRUNNER_PROJECT=" + claim.spec.project.encode(),
        ]
        if claim.key_slot is not None:
            entries.append(b"TUIRUNNER_KEY_SLOT=%d" % claim.key_slot)
        return entries

    def _result(
        self,
        cause: Cause | None,
        message: str | None,
        exit_code: int | None = None,
        usage: resource.struct_rusage | None = None,
    ) -> Result:
        ended = time.monotonic()
        return Result(
            *(self.claim.job_id, self.claim.attempt, cause, message, exit_code),
            *(ended, ended - self._began),
            usage.ru_utime + usage.ru_stime if usage else None,
            _peak_memory(usage) if usage else None,
            self.log.last_line() if cause else None,
            self.log.held or None,
            self.log.size,
        )

    def freeze(self, frozen: bool) -> None:
        if frozen != self._frozen:
            self._frozen = frozen
            self._pass_on_freeze()

    def _pass_on_freeze(self) -> None:
        if self._child and not self.stopper.scope.cancel_called:
            self.stopper.pause_timeout(self._frozen)
            self._freezer.ask(self._child.tree, self._frozen)
        elif self._child:
            self._freezer.ask(self._child.tree, False)


def _peak_memory(usage: resource.struct_rusage) -> int | None:
    """Linux starts a child's peak at its parent's, so only a higher one is the job's own."""
    floor = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss if sys.platform == "linux" else 0
    return usage.ru_maxrss * _MAXRSS_UNIT if usage.ru_maxrss > floor else None


def _signal_name(number: int) -> str:
    with suppress(ValueError):
        return signal.Signals(number).name
    return f"signal {number}"
