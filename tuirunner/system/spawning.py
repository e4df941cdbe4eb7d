"""Starting a process in its own session, with default signals and its output on a descriptor.

This calls the C library's `posix_spawn`. `os.posix_spawn` cannot set the directory and holds the
GIL while the child starts; `subprocess` costs three times the CPU and resets only two signals.
"""

import ctypes
import errno
import os
import select
import sys
from collections.abc import Mapping, Sequence

# Only the call that waits gives up the GIL: winning it back costs more than the others take.
_libc, _posix_spawn = ctypes.PyDLL(None), ctypes.CDLL(None).posix_spawn
_Opaque = ctypes.c_long * 128  # larger than any platform's spawn structures and signal set

_SET_SIGNAL_DEFAULTS, _SET_SIGNAL_MASK = 0x04, 0x08
_SET_SESSION = 0x400 if sys.platform == "darwin" else 0x80


def encode(text: str) -> bytes:
    """As UTF-8 whatever the runner's locale; bytes that were not UTF-8 come back as they were."""
    return text.encode("utf-8", "surrogateescape")


def _check(status: int, path: str | None = None) -> None:
    if status:
        raise OSError(status, os.strerror(status), path)


def _make_attributes() -> "ctypes.Array[ctypes.c_long]":
    attributes, signals = _Opaque(), _Opaque()
    _check(_libc.posix_spawnattr_init(attributes))
    _libc.sigemptyset(signals)
    _check(_libc.posix_spawnattr_setsigmask(attributes, signals))
    _libc.sigfillset(signals)
    _check(_libc.posix_spawnattr_setsigdefault(attributes, signals))
    flags = _SET_SIGNAL_DEFAULTS | _SET_SIGNAL_MASK | _SET_SESSION
    _check(_libc.posix_spawnattr_setflags(attributes, ctypes.c_short(flags)))
    return attributes


_ATTRIBUTES = _make_attributes()


class Environment:
    """Encoded once for the many jobs that share it, with room for the few that each adds."""

    _ROOM = 16

    def __init__(self, variables: Mapping[str, str]) -> None:
        self.path = variables.get("PATH", os.defpath)
        entries = [encode(f"{name}={value}") for name, value in variables.items()]
        self._shared = len(entries)
        self._array = (ctypes.c_char_p * (len(entries) + self._ROOM))(*entries)

    def including(self, entries: Sequence[bytes]) -> "ctypes.Array[ctypes.c_char_p]":
        array = type(self._array).from_buffer_copy(self._array)  # threads may spawn at once
        array[self._shared : self._shared + len(entries)] = list(entries)
        return array


def _find_program(name: str, path: str, cwd: str) -> str:
    """On the job's PATH, from the job's directory: neither is the runner's."""
    if "/" in name:
        return name
    problem = errno.ENOENT
    for folder in path.split(":"):
        candidate = os.path.join(cwd, folder, name)
        if os.path.isfile(candidate):
            if os.access(candidate, os.X_OK):
                return candidate
            problem = errno.EACCES
    raise OSError(problem, os.strerror(problem), name)


def spawn(
    argv: Sequence[str], cwd: str, environment: Environment, own: Sequence[bytes], output: int | str
) -> int:
    """`output` is a descriptor, or the path of a terminal, which becomes the controlling one."""
    program = _find_program(argv[0], environment.path, cwd)
    words = (ctypes.c_char_p * (len(argv) + 1))(*map(encode, argv))
    actions, pid = _Opaque(), ctypes.c_int()
    _check(_libc.posix_spawn_file_actions_init(actions))
    try:
        if isinstance(output, str):
            _check(
                _libc.posix_spawn_file_actions_addopen(actions, 1, output.encode(), os.O_RDWR, 0)
            )
        else:
            _check(_libc.posix_spawn_file_actions_adddup2(actions, output, 1))
        _check(_libc.posix_spawn_file_actions_adddup2(actions, 1, 2))
        _check(_libc.posix_spawn_file_actions_addopen(actions, 0, b"/dev/null", os.O_RDONLY, 0))
        _check(_libc.posix_spawn_file_actions_addchdir_np(actions, encode(cwd)))
        variables = environment.including(own)
        status = _posix_spawn(
            ctypes.byref(pid), encode(program), actions, _ATTRIBUTES, words, variables
        )
    finally:
        _libc.posix_spawn_file_actions_destroy(actions)
    if status:
        _check(status, program if os.access(os.path.join(cwd, "."), os.X_OK) else cwd)
    return pid.value


def exit_descriptor(pid: int) -> int:
    """A descriptor that becomes readable when the child has exited."""
    if sys.platform == "linux":
        return os.pidfd_open(pid)
    queue = select.kqueue()
    try:
        queue.control([select.kevent(pid, select.KQ_FILTER_PROC, fflags=select.KQ_NOTE_EXIT)], 0)
    except ProcessLookupError:  # it has exited already; a timer that is due says so
        queue.control([select.kevent(1, select.KQ_FILTER_TIMER)], 0)
    descriptor = os.dup(queue.fileno())
    queue.close()
    return descriptor


def keep_descriptors_from_children() -> None:
    """Python's own are never inherited, but those that it was started with would be."""
    for name in os.listdir("/dev/fd"):
        if int(name) > 2:
            try:
                os.set_inheritable(int(name), False)
            except OSError:  # the listing's own
                continue
