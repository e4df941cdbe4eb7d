"""Starting a process in its own session, with default signals and the streams it is given.

Most jobs are started by the C library's `posix_spawn`. `os.posix_spawn` cannot set the directory
and holds the GIL while the child starts, and `subprocess` costs three times the CPU. `subprocess`
starts the jobs that need what `posix_spawn` cannot give: a umask, a nice value or limits of their
own, a controlling terminal, a cgroup, or a directory where the C library is older than glibc 2.29.
"""

import ctypes
import errno
import fcntl
import os
import resource
import signal
import subprocess
import sys
import termios
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

from tuirunner.model.inheritance import from_bytes, to_bytes

# Only the call that waits gives up the GIL: winning it back costs more than the others take.
_libc, _posix_spawn = ctypes.PyDLL(None), ctypes.CDLL(None).posix_spawn
_add_chdir = getattr(_libc, "posix_spawn_file_actions_addchdir_np", None)
_Opaque = ctypes.c_long * 128  # larger than any platform's spawn structures and signal set

_SET_SIGNAL_DEFAULTS, _SET_SIGNAL_MASK = 0x04, 0x08
_SET_SESSION = 0x400 if sys.platform == "darwin" else 0x80


class Adjustments(NamedTuple):
    """How a child is to differ from this process. None is "the same"."""

    umask: int | None = None
    nice: int | None = None
    limits: tuple[tuple[int, tuple[int, int]], ...] = ()  # each as `setrlimit` takes it
    terminal: bool = False  # its output is a terminal, and becomes its controlling one


_NO_ADJUSTMENTS = Adjustments()


class Streams(NamedTuple):
    """The descriptors that become a child's first three."""

    stdin: int
    stdout: int
    stderr: int


class Environment:
    """Prepared once for the many jobs that share it, with room for the few variables that each
    adds. That is left to the first start, because it touches the directory."""

    _ROOM = 16

    def __init__(
        self, variables: Mapping[str, str], cwd: str, adjustments: Adjustments = _NO_ADJUSTMENTS
    ) -> None:
        self.cwd = cwd
        self.path = to_bytes(variables.get("PATH", os.defpath))
        self.adjustments = adjustments
        self._variables = variables
        self._prepared: tuple[list[bytes], ctypes.Array[ctypes.c_char_p]] | None = None

    def _prepare(self) -> "tuple[list[bytes], ctypes.Array[ctypes.c_char_p]]":
        variables = dict(self._variables)
        if _real_path(variables.get("PWD", "/")) != _real_path(self.cwd):
            variables["PWD"] = self.cwd
        entries = [to_bytes(f"{name}={value}") for name, value in variables.items()]
        prepared = entries, (ctypes.c_char_p * (len(entries) + self._ROOM))(*entries)
        # Two threads may both get here, and the array of the first may be in use by then.
        self._prepared = self._prepared or prepared
        return self._prepared

    def as_array(self, own: Sequence[bytes]) -> "ctypes.Array[ctypes.c_char_p]":
        entries, shared = self._prepared or self._prepare()
        array = type(shared).from_buffer_copy(shared)
        array[len(entries) : len(entries) + len(own)] = list(own)
        return array

    def as_mapping(self, own: Sequence[bytes]) -> dict[bytes, bytes]:
        entries, _ = self._prepared or self._prepare()
        return dict(entry.partition(b"=")[::2] for entry in (*entries, *own))


def _real_path(path: str) -> bytes:
    return os.path.realpath(to_bytes(path))


def find_program(name: bytes, path: bytes, cwd: bytes) -> bytes:
    """On the job's PATH, from the job's directory: neither is the keeper's."""
    if b"/" in name:
        return name
    problem = errno.ENOENT
    for folder in path.split(b":"):
        candidate = os.path.join(cwd, folder, name)
        if os.path.isfile(candidate):
            if os.access(candidate, os.X_OK):
                return candidate
            problem = errno.EACCES
    raise OSError(problem, os.strerror(problem), from_bytes(name))


def first_line(path: bytes) -> bytes:
    """Of a regular file that can be read, with its line end. Of anything else, nothing."""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return file.readline(256)
    return b""


def spawn(
    argv: Sequence[str],
    environment: Environment,
    own: Sequence[bytes],
    streams: Streams,
    cgroup: str | None = None,
) -> int:
    """`own` are more variables, as NAME=VALUE, and `cgroup` is the folder of one to start in. An
    OSError names the program or the directory."""
    words, folder = list(map(to_bytes, argv)), to_bytes(environment.cwd)
    program = find_program(words[0], environment.path, folder)
    plain = _add_chdir and environment.adjustments == _NO_ADJUSTMENTS and not cgroup
    start = _by_posix_spawn if plain else partial(_by_subprocess, cgroup=cgroup)
    try:
        try:
            return start(program, words, folder, environment, own, streams)
        except OSError as error:
            if error.errno != errno.ENOEXEC or b"\0" in first_line(os.path.join(folder, program)):
                raise
        # A text file with no `#!` line is a script for `sh`, as it is to `execvp` and to shells.
        words = [b"/bin/sh", program, *words[1:]]
        return start(words[0], words, folder, environment, own, streams)
    except OSError as error:
        culprit = program if os.access(os.path.join(folder, b"."), os.X_OK) else folder
        raise OSError(error.errno, error.strerror, from_bytes(culprit)) from None


def _check(status: int) -> None:
    if status:
        raise OSError(status, os.strerror(status))


@cache
def _spawn_attributes() -> "ctypes.Array[ctypes.c_long]":
    attributes, signals = _Opaque(), _Opaque()
    _check(_libc.posix_spawnattr_init(attributes))
    _libc.sigemptyset(signals)
    _check(_libc.posix_spawnattr_setsigmask(attributes, signals))
    _libc.sigfillset(signals)
    _check(_libc.posix_spawnattr_setsigdefault(attributes, signals))
    flags = _SET_SIGNAL_DEFAULTS | _SET_SIGNAL_MASK | _SET_SESSION
    _check(_libc.posix_spawnattr_setflags(attributes, ctypes.c_short(flags)))
    return attributes


def _by_posix_spawn(
    program: bytes,
    words: list[bytes],
    cwd: bytes,
    environment: Environment,
    own: Sequence[bytes],
    streams: Streams,
) -> int:
    assert _add_chdir
    argv = (ctypes.c_char_p * (len(words) + 1))(*words)
    actions, pid = _Opaque(), ctypes.c_int()
    _check(_libc.posix_spawn_file_actions_init(actions))
    try:
        for number, descriptor in enumerate(streams):
            if descriptor != number:
                _check(_libc.posix_spawn_file_actions_adddup2(actions, descriptor, number))
        _check(_add_chdir(actions, cwd))
        attributes, variables = _spawn_attributes(), environment.as_array(own)
        _check(_posix_spawn(ctypes.byref(pid), program, actions, attributes, argv, variables))
    finally:
        _libc.posix_spawn_file_actions_destroy(actions)
    return pid.value


def _by_subprocess(
    program: bytes,
    words: list[bytes],
    cwd: bytes,
    environment: Environment,
    own: Sequence[bytes],
    streams: Streams,
    cgroup: str | None,
) -> int:
    adjustments = environment.adjustments
    # Running Python in the child takes a full fork in place of a vfork, so it is done only at need.
    needs_python = cgroup or adjustments._replace(umask=None) != _NO_ADJUSTMENTS
    process = subprocess.Popen(
        words,
        executable=program,
        cwd=cwd,
        env=environment.as_mapping(own),
        stdin=streams.stdin,
        stdout=streams.stdout,
        stderr=streams.stderr,
        close_fds=False,  # none is inheritable, and looking for them may pass the child's limit
        start_new_session=True,
        umask=-1 if adjustments.umask is None else adjustments.umask,
        preexec_fn=partial(_adjust, adjustments, cgroup) if needs_python else None,
    )
    process.returncode = 0  # or `subprocess` would reap it, and its caller must
    return process.pid


def _adjust(adjustments: Adjustments, cgroup: str | None) -> None:
    """Runs between the fork and the exec. It makes only system calls, since any lock may be held
    by a thread that the child does not have."""
    if cgroup:
        with suppress(OSError):  # its limit is then left to sampling
            os.write(os.open(f"{cgroup}/cgroup.procs", os.O_WRONLY), b"0")
    if adjustments.terminal:
        with suppress(OSError):
            fcntl.ioctl(1, termios.TIOCSCTTY, 0)
        # A session's leader hangs its terminal up as it exits. In a shell the command is not the
        # leader, so its background work lives on, and here it must too.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    if adjustments.nice is not None:
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, 0, adjustments.nice)
    for number, limit in adjustments.limits:
        with suppress(ValueError, OSError):  # macOS refuses some values below the hard limit
            resource.setrlimit(number, limit)
