"""What passes over a keeper's socket. Each message is a line of JSON: its kind, then its values.

From a runner:

    adopt KILL_GRACE                    become the keeper's runner; it answers with `inventory`
    environment NUMBER VARIABLES CWD ADJUSTMENTS     for the starts that name this number
    start ...                           see `Start`
    pause MARKER PAUSED                 hold the timeout of a frozen job, or let it run
    forget MARKERS                      these exits are in the store
    lease TIME                          stop everything then, unless a later time is sent
    lease_at_most TIME                  the same, unless the lease ends sooner
    open_files LIMIT                    raise the soft limit
    retire                              let the idle workers of calls go
    tie                                 quit when this runner goes, however that comes about
    untie                               stay after all, for the runner's successor

From anyone:

    list                                it answers with `inventory`
    stop MARKER CAUSE MESSAGE
    timeout MARKER SECONDS              counted from its start, as the first one was
    quit                                stop whatever is left, and exit without leaving a file
    attach MARKER                       it answers with `accepted` or `refused`, then sends `output`
    type MARKER TEXT                    it answers with `accepted` or `refused`
    resize MARKER LINES COLUMNS

From the keeper:

    hello VERSION                       first on every connection
    inventory PID RUNNING EXITS
    running ...                         see `Running`
    exit ...                            see `Exit`
    workers ANY                         whether it has warm workers, each time that this changes
    warning TEXT
    output TEXT                         to one that has attached, and `ended` after the last

Times are on the monotonic clock, which all processes of a machine share. Bytes travel as Latin-1.

A keeper goes on through an upgrade, so a runner must understand the keepers of earlier versions. A
new value goes at the end of its message and has a default. Any other change raises `VERSION`.
"""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from tuirunner.model.spec import Background
from tuirunner.model.states import Cause

VERSION = 1
LEASE_LOST = "its runner could not renew its lease"

Message = list[Any]


class CallOrder(NamedTuple):
    function: str
    args: str  # JSON, as is `kwargs`
    kwargs: str
    folders: Sequence[str]  # to import from
    alone: bool  # it gets a new worker, which ends with it


class Start(NamedTuple):
    marker: str
    argv: Sequence[str]
    environment: int
    variables: Sequence[str]  # its own, as NAME=VALUE
    timeout: float | None = None
    background: Background = "wait"
    log_path: str | None = None  # a hook has none
    max_log: int = 0
    has_log_file: bool = False
    stdin: str | None = None  # a file, from the job's directory
    interactive: bool = False
    memory: int | None = None  # its limit, in bytes
    call: Sequence[Any] | None = None  # a `CallOrder`; `argv` is then its interpreter


class Running(NamedTuple):
    """A process that has not ended. It is sent once that has lasted a moment, and on any change."""

    marker: str
    pid: int | None = None  # None while it is being started
    note: str = ""  # what it waits for
    stopping: bool = False
    was_paused: bool = False  # so it may still be frozen


class Exit(NamedTuple):
    """After the marker, these are the values of the store's `Result`."""

    marker: str
    cause: Cause | None = None
    message: str | None = None
    exit_code: int | None = None
    ended: float | None = None
    run_time: float | None = None
    cpu_time: float | None = None
    peak_memory: int | None = None
    last_line: str | None = None
    output: str | None = None  # all of it, if it was so little that it has no file
    log_size: int | None = None
    started: bool = True
    result: str | None = None  # JSON

    def as_result(self) -> dict[str, Any]:
        values = self._asdict()
        del values["marker"]
        values["output"] = as_bytes(self.output) if self.output else None
        return values


M = TypeVar("M", Start, Running, Exit)


def read(kind: type[M], values: Sequence[Any]) -> M:
    """Values that a later version has added are left out."""
    return kind(*values[: len(kind._fields)])


class Inventory(NamedTuple):
    """All that a keeper holds."""

    pid: int
    running: list[Running]
    exits: list[Exit]

    @classmethod
    def from_values(cls, pid: int, running: list[Message], exits: list[Message]) -> "Inventory":
        states = [read(Running, each) for each in running]
        return cls(pid, states, [read(Exit, each) for each in exits])


def as_text(data: bytes) -> str:
    return data.decode("latin-1")


def as_bytes(text: str) -> bytes:
    return text.encode("latin-1")


_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_from_json = json.JSONDecoder().raw_decode


def encode(*message: object) -> bytes:
    return _to_json(message).encode() + b"\n"


class Decoder:
    """Turns the pieces that are read from a socket into whole messages."""

    def __init__(self) -> None:
        self._unread = bytearray()

    def feed(self, data: bytes) -> list[Message]:
        whole, newline, rest = data.rpartition(b"\n")
        if not newline:
            self._unread += data
            return []
        lines, self._unread = self._unread + whole, bytearray(rest)
        messages: list[Message] = _from_json("[" + lines.decode().replace("\n", ",") + "]")[0]
        return messages
