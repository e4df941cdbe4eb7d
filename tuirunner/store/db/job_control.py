"""Putting off Ctrl+Z while a process has the turn to write, or it would lock everyone out."""

import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_STOP_SIGNALS = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)


@contextmanager
def stops_deferred() -> Iterator[None]:
    """A terminal's request to stop this process takes effect once no thread is inside this."""
    # A mask covers only its own thread, and any other can take the signal and stop them all.
    # A brief command has no other, and is spared the time that ctypes takes to load.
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
