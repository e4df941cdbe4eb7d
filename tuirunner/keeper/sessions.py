"""The processes that are still in a session once its leader has been reaped."""

import fcntl
import os
import sys
from contextlib import suppress
from functools import cache

from tuirunner.keeper.processes import Process, all_pids, list_processes


def may_have_members(session: int, descriptor: int) -> bool:
    """One system call where the kernel can tell, so that a short job costs no search.

    Linux keeps an id allocated for as long as any process has it as its group or its session, and
    F_SETOWN accepts exactly the ids that are allocated. `descriptor` is any of ours without
    O_ASYNC, on which an owner has no effect.
    """
    return not owner_check_works() or _is_allocated(session, descriptor)


def _is_allocated(pid: int, descriptor: int) -> bool:
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETOWN, pid)
    except ProcessLookupError:
        return False
    return True


@cache
def owner_check_works() -> bool:
    """Tried on a group whose leader is gone, since a sandbox's imitation of Linux may differ."""
    if sys.platform != "linux":
        return False
    with suppress(OSError), open(os.devnull, "rb") as file:
        leader = _start_in_group(0)
        try:
            member = _start_in_group(leader)
        finally:
            os.waitpid(leader, 0)
        try:
            return _is_allocated(leader, file.fileno())
        finally:
            os.waitpid(member, 0)
    return False


def _start_in_group(group: int) -> int:
    """A process that ends at once, and stays in its group until it is reaped."""
    return os.posix_spawn("/bin/sh", ["sh", "-c", ""], {}, setpgroup=group)


def members(session: int) -> list[Process]:
    """The oldest first."""
    # A member that forks and exits during a look hides its child from that look, but not the next.
    found = _look(session) or _look(session)
    if any(process.pid == session for process in found):  # the id is now another session's
        return []
    return sorted(found, key=lambda process: (process.born, process.pid))


def has_followers(leader: int) -> bool:
    """Whether a session whose leader is alive has any other process."""
    return any(pid != leader for pid in _pids_in(leader))


def _look(session: int) -> list[Process]:
    return list_processes(_pids_in(session))


def _pids_in(session: int) -> list[int]:
    pids = []
    for pid in all_pids():
        with suppress(ProcessLookupError, PermissionError):
            if os.getsid(pid) == session:
                pids.append(pid)
    return pids
