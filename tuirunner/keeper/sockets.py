"""The private sockets in a runner's directory."""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_LONGEST_ADDRESS = 100  # a socket's path must fit in 104 bytes on macOS, and in 108 on Linux


def listen(path: str) -> socket.socket:
    with ExitStack() as on_error, _short(path) as address:
        listener = on_error.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(address)
        os.chmod(address, 0o600)
        listener.listen()
        on_error.pop_all()
    return listener


def connect(path: str, timeout: float | None) -> socket.socket:
    with ExitStack() as on_error, _short(path) as address:
        peer = on_error.enter_context(socket.socket(socket.AF_UNIX))
        peer.settimeout(timeout)
        peer.connect(address)
        on_error.pop_all()
    return peer


def has_listener(path: str) -> bool:
    try:
        connect(path, 1).close()
    except (ConnectionError, FileNotFoundError):
        return False
    except (BlockingIOError, TimeoutError):  # it is there, with many connections yet to accept
        pass
    return True


@contextmanager
def _short(path: str) -> Iterator[str]:
    """Another path to the same place, if this one is too long for an address."""
    folder, name = os.path.split(path)
    if len(os.fsencode(path)) <= _LONGEST_ADDRESS:
        yield path
    elif sys.platform == "linux":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{descriptor}/{name}"
        finally:
            os.close(descriptor)
    else:
        from tempfile import TemporaryDirectory

        with TemporaryDirectory(dir="/tmp") as private:
            os.symlink(folder, f"{private}/link")
            yield f"{private}/link/{name}"
