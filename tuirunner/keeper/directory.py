"""A runner's directory in the home, through which its keepers are found.

    keepers/TOKEN/runner        a `Record`; whoever has its lock may act for the runner
    keepers/TOKEN/runner.sock   where the live runner takes requests to hand over
    keepers/TOKEN/runner.hooks  the hooks that are left for the next runner
    keepers/TOKEN/runner.ID.N   how the inputs of job ID stood when its attempt N began
    keepers/TOKEN/NAME.sock     a keeper's socket
    keepers/TOKEN/NAME.exits    what that keeper left when it exited

A runner that succeeds another takes over its token, and with it this directory.
"""

import fcntl
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from tuirunner.keeper.private_files import open_private
from tuirunner.model.runner import Handover

RUNNER = "runner"

Hook = tuple[str, Mapping[str, object]]  # its setting's name, and its facts


class Record(NamedTuple):
    store: str = ""  # tells apart the stores, and the hosts, that use one home
    name: str = ""
    pid: int = 0
    began: float = 0.0  # tells a runner from its successor in the same process
    # Every keeper that may have been told to start a job whose end is not stored, oldest first.
    keepers: Sequence[str] = ()
    settings: Mapping[str, int] = {}  # their checksums
    handover: Handover | None = None  # why the runner left, if it expects a successor
    problem: str | None = None  # why its steps fail, which it cannot say through the store


class Directory:
    def __init__(self, home: str, token: str) -> None:
        self.token = token
        self.path = os.path.join(home, "keepers", token)
        self.record_path = os.path.join(self.path, RUNNER)
        self._hooks_path = f"{self.record_path}.hooks"
        self._lock: int | None = None

    @classmethod
    def all_in(cls, home: str) -> list["Directory"]:
        try:
            return [cls(home, token) for token in sorted(os.listdir(os.path.join(home, "keepers")))]
        except OSError:
            return []

    def socket_path(self, name: str) -> str:
        return os.path.join(self.path, f"{name}.sock")

    def exits_path(self, keeper: str) -> str:
        return os.path.join(self.path, f"{keeper}.exits")

    def baseline_path(self, job_id: int, attempt: int) -> str:
        return f"{self.record_path}.{job_id}.{attempt}"

    def create(self, record: Record) -> None:
        """It is locked before it has a record, so nobody takes it for a dead runner's."""
        self._lock = open_private(self.record_path, os.O_RDWR)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        self.write(record, durably=False)

    def serves(self, store: str, identity: str) -> bool:
        """A copy of a store has the original's runners in it, but another identity."""
        record = self.read()
        return bool(record and record.store == store and self.token.startswith(identity))

    def exists(self) -> bool:
        return os.path.exists(self.record_path)

    def try_lock(self) -> bool:
        """False if another has it, or if it cannot be written to."""
        try:
            self._lock = os.open(self.record_path, os.O_RDWR)
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            self.unlock()
        if not self.exists():  # its runner has just drained
            self.unlock()
        return self._lock is not None

    def unlock(self) -> None:
        lock, self._lock = self._lock, None
        if lock is not None:
            fcntl.flock(lock, fcntl.LOCK_UN)  # the child of a fork may have a copy
            os.close(lock)

    def read(self) -> Record | None:
        try:
            with open(self.record_path, "rb") as file:
                values = json.loads(file.readline())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        return Record(**{name: values[name] for name in Record._fields if name in values})

    def write(self, record: Record, *, durably: bool = True) -> None:
        """In place, since the lock is on the file. Only its first line counts."""
        assert self._lock is not None
        os.pwrite(self._lock, json.dumps(record._asdict()).encode() + b"\n", 0)
        if durably:
            os.fsync(self._lock)

    def leave_hooks(self, hooks: Iterable[Hook]) -> None:
        if lines := "".join(json.dumps(hook) + "\n" for hook in hooks):
            with suppress(OSError), open(self._hooks_path, "a", opener=open_private) as file:
                file.write(lines)

    def take_hooks(self) -> list[Hook]:
        hooks: list[Hook] = []
        with suppress(OSError, ValueError), open(self._hooks_path) as file:
            os.unlink(self._hooks_path)
            hooks.extend(map(json.loads, file))
        return hooks

    def remove_files_but(self, names: Sequence[str]) -> None:
        """Keep only the files of these keepers, or of `RUNNER`."""
        with suppress(OSError):
            for name in os.listdir(self.path):
                if name.partition(".")[0] not in names:
                    os.unlink(os.path.join(self.path, name))

    def remove(self) -> None:
        self.remove_files_but(())
        with suppress(OSError):
            os.rmdir(self.path)
        self.unlock()
