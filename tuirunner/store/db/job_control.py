"""Putting off Ctrl+Z while a process holds the write lock, since it would keep all others out."""

import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_STOP_SIGNALS = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)


@contextmanager
def stops_deferred() -> Iterator[None]:
    """A terminal's request to stop this process takes effect once no thread is inside this."""
    # A signal mask covers only its own thread, and any other thread can take the signal and stop
    # the whole process. So a process with threads needs the catcher too. A quick command has none,
    # and is spared the time that the catcher's ctypes takes to load.
    threading = sys.modules.get("threading")
    with ExitStack() as undo:
        # In the main thread, it also puts off a handler with which a program stops itself.
        if not threading or threading.current_thread() is threading.main_thread():
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
            undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        if threading:
            from tuirunner.store.db.stop_catcher import catcher

            undo.enter_context(catcher.catching())
        yield
