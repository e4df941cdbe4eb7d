"""Putting off Ctrl+Z while a process has the turn to write, or it would lock everyone out."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_STOP_SIGNALS = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)


@contextmanager
def stops_deferred() -> Iterator[None]:
    """A terminal's request to stop this process takes effect once no thread is inside this."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        # A mask covers only its own thread, and any other can take the signal and stop them all.
        # A brief command has no other, and is spared the time that ctypes takes to load.
        if "threading" in sys.modules:
            from tuirunner.store.stop_catcher import catcher

            with catcher.catching():
                yield
        else:
            yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
