"""The kernel's locks in a home. None of them relies on a file that a cleaner might delete."""

import fcntl
import os
import time
from contextlib import ExitStack, suppress

# A waiter polls at least five times in this long, so one that is silent for it has been stopped.
_SILENCE = 0.1
_SLOWEST_POLL = 0.02


class Lock:
    """A lock on whatever file or folder has this path at the moment that it is taken."""

    def __init__(self, path: str, flags: int = os.O_RDWR | os.O_CREAT) -> None:
        self.path = path
        self._flags = flags
        self._descriptor: int | None = None

    def fileno(self) -> int:
        if self._descriptor is None:
            self._descriptor = os.open(self.path, self._flags, 0o600)
        return self._descriptor

    def try_take(self, kind: int = fcntl.LOCK_EX) -> bool:
        is_stale = self._descriptor is not None and not is_at(self._descriptor, self.path)
        # With the whole home deleted, a runner must still finish on the files that it has open.
        if is_stale and os.path.isdir(os.path.dirname(self.path)):
            self.close()
        try:
            fcntl.flock(self, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def release(self) -> None:
        if self._descriptor is not None:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)


def is_at(descriptor: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except FileNotFoundError:
        return False


class WriteLock:
    """Makes writers go one by one, because SQLite's own busy handler is neither fair nor prompt.

    A writer first takes the gate, and holds it while it waits for the lock itself. Whoever holds
    the gate therefore writes next, and a bulk load cannot write twice in a row while a cancel
    waits. If either file is deleted, SQLite's own lock still keeps writers apart.
    """

    def __init__(self, home: str) -> None:
        self._gate = Lock(os.path.join(home, "gate.lock"))
        self._write = Lock(os.path.join(home, "write.lock"))
        self._held = ExitStack()
        self.was_taken = False

    def take(self, patience: float) -> bool:
        """False if the lock did not come within `patience` seconds."""
        start = time.monotonic()
        last_sign, silent_since = 0, start
        try:
            while not (at_gate := self._gate.try_take()) or not self._try_write_lock():
                now = time.monotonic()
                if now - start > patience:
                    return False
                if at_gate:
                    os.utime(self._gate.fileno())  # a sign of life, for those behind
                elif (sign := os.fstat(self._gate.fileno()).st_mtime_ns) != last_sign:
                    last_sign, silent_since = sign, now
                elif now - silent_since > _SILENCE:
                    # Its holder has been stopped, so everyone moves to a new gate.
                    with suppress(FileNotFoundError):
                        os.unlink(self._gate.path)
                time.sleep(min(0.0003 + (now - start) / 20, _SLOWEST_POLL))  # flock has no timeout
            return True
        finally:
            self._gate.release()

    def _try_write_lock(self) -> bool:
        from tuirunner.store.db.job_control import stops_deferred  # a reader never loads it

        self._held.enter_context(stops_deferred())
        self._held.callback(self._write.release)
        if not self._write.try_take():
            self.end()
            return False
        self.was_taken = True
        if self.holder() != os.getpid():
            with suppress(OSError):  # a full disk must not keep out the writer that would free it
                os.pwrite(self._write.fileno(), b"%10d\n" % os.getpid(), 0)
        return True

    def holder(self) -> int | None:
        """The pid of the process that took it last."""
        written = os.pread(self._write.fileno(), 10, 0).strip()
        return int(written) if written.isdigit() else None

    def end(self) -> None:
        self._held.close()

    def close(self) -> None:
        self.end()
        self._gate.close()
        self._write.close()


class RunnerLock:
    """Held by a home's one runner.

    It is on the home folder itself, which cannot be deleted or replaced while the store is in it.
    Runners of store formats 1 and 2 lock only the file, and a migration must notice them too.
    """

    def __init__(self, home: str) -> None:
        self._locks = Lock(home, os.O_RDONLY), Lock(os.path.join(home, "runner.lock"))

    def try_take(self, kind: int = fcntl.LOCK_EX) -> bool:
        if not (taken := all(lock.try_take(kind) for lock in self._locks)):
            self.close()
        return taken

    def close(self) -> None:
        for lock in self._locks:
            lock.close()


def runner_lock_is_held(home: str) -> bool:
    probe = RunnerLock(home)
    try:
        return not probe.try_take(fcntl.LOCK_SH)
    finally:
        probe.close()
