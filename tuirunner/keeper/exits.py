"""Hearing that a child has exited, without a signal handler or a thread."""

import ctypes
import os
import select
import sys

# Not `os.pidfd_open`: a Python built against old kernel headers, as conda-forge's is, lacks it.
_PIDFD_OPEN = ctypes.c_long(434)
_syscall = ctypes.PyDLL(None).syscall


def exit_descriptor(pid: int) -> int | None:
    """A descriptor that becomes readable when the child has exited.

    None if no descriptor is left, or if the kernel is older than Linux 5.3.
    """
    if sys.platform == "linux":
        descriptor: int = _syscall(_PIDFD_OPEN, ctypes.c_long(pid), ctypes.c_long(0))
        return descriptor if descriptor >= 0 else None
    try:
        queue = select.kqueue()  # closed when it is dropped
        queue.control([select.kevent(pid, select.KQ_FILTER_PROC, fflags=select.KQ_NOTE_EXIT)], 0)
        return os.dup(queue.fileno())
    except OSError:  # also if it has exited already
        return None
