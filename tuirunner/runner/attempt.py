"""One attempt at a job, from its claim to its result."""

import errno
import os
import resource
import signal
import sys
import time
from collections.abc import Mapping
from contextlib import suppress

from tuirunner.model import variables
from tuirunner.model.settings import Settings
from tuirunner.model.states import Cause
from tuirunner.runner.children import Child, Children
from tuirunner.runner.log_writer import LogWriter
from tuirunner.runner.stopper import Stopper
from tuirunner.store.attempts import Result
from tuirunner.store.steps import Claim
from tuirunner.system.spawning import Environment

# These say that the machine is short of something just now, not that the job is wrong.
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.ENOMEM, errno.ENOSPC, errno.EPIPE)
_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024
_ENVIRONMENTS_KEPT = 32


class Environments:
    """Jobs' environments, encoded once each."""

    def __init__(self) -> None:
        self._own = variables.runners(os.environ)
        # The inherited mapping is kept so that its `id` is not reused.
        self._known: dict[object, tuple[Mapping[str, str], Environment]] = {}

    def of(self, claim: Claim) -> Environment:
        spec = claim.spec
        inherited = self._own if claim.environment is None else claim.environment
        key = (id(inherited), spec.env, spec.cwd, spec.tty)
        if (known := self._known.get(key)) is None:
            if len(self._known) >= _ENVIRONMENTS_KEPT:
                self._known.clear()
            terminal = {"TERM": "xterm-256color"} if spec.tty else {}
            merged = {**inherited, **terminal, **dict(spec.env)}
            if os.path.realpath(merged.get("PWD", "/")) != os.path.realpath(spec.cwd):
                merged["PWD"] = spec.cwd
            known = self._known[key] = (inherited, Environment(variables.submitters(merged)))
        return known[1]


class Attempt:
    def __init__(self, claim: Claim, settings: Settings, children: Children) -> None:
        self.claim = claim
        self.stopper = Stopper(claim.spec.timeout or settings.timeout)
        self.log = LogWriter(claim.log_path, settings.max_log)
        self._children = children
        self._child: Child | None = None
        self._frozen = False
        self._began = time.monotonic()

    def unstarted(self, message: str | None = None) -> Result:
        return Result(self.claim.job_id, self.claim.attempt, message=message, started=False)

    async def run(self, environments: Environments, token: str) -> Result:
        """Returns only when the job's processes have gone, even if the runner is cancelled."""
        claim, spec = self.claim, self.claim.spec
        if claim.has_log_file:
            self.log.stop_holding()
        marker = variables.marker(token, claim.job_id, claim.attempt)
        try:
            child = self._child = await self._children.start(
                spec.argv(),
                spec.cwd,
                lambda: environments.of(claim),
                self._variables(),
                marker,
                self.log.write,
                tty=spec.tty,
            )
        except OSError as error:
            if error.errno in _SHORTAGES:
                return self.unstarted(f"could not start yet: {error.strerror}")
            return self._result("spawn", f"{error.filename}: {error.strerror}")
        except (ValueError, LookupError) as error:  # a spec that was built by hand
            return self._result("spawn", repr(error))
        self.stopper.start_clock()
        if self._frozen:  # while it was starting
            self._pass_on_freeze()
        try:
            code, stopped, usage = await self._children.attend(
                child, self.stopper.scope, self.log.stop_holding
            )
        finally:
            self._child = None
        if stopped:
            return self._result(*self.stopper.ending(), usage=usage)
        if code < 0:
            return self._result("signal", f"killed by {_signal_name(-code)}", usage=usage)
        return self._result("exit" if code else None, None, code, usage)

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
        )

    def freeze(self, frozen: bool) -> None:
        if frozen != self._frozen:
            self._frozen = frozen
            self._pass_on_freeze()

    def _pass_on_freeze(self) -> None:
        if self._child and not self.stopper.scope.cancel_called:
            self.stopper.pause_timeout(self._frozen)
            self._children.sweeper.freeze(self._child.tree, self._frozen)


def _peak_memory(usage: resource.struct_rusage) -> int | None:
    """Linux starts a child's peak at its parent's, so only a higher one is the job's own."""
    floor = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss if sys.platform == "linux" else 0
    return usage.ru_maxrss * _MAXRSS_UNIT if usage.ru_maxrss > floor else None


def _signal_name(number: int) -> str:
    with suppress(ValueError):
        return signal.Signals(number).name
    return f"signal {number}"
