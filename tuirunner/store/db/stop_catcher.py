"""Catching a terminal's stop signals for a while, from any thread and for the whole process.

Python sets and runs signal handlers only in the main thread, which may be busy or belong to
someone else's program. So the handlers here are functions of the C library that take one integer.
`sigignore` makes its signal ignored, which is how we later learn that it came. `abs` does nothing.
"""

import ctypes
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_libc = ctypes.PyDLL(None)  # these calls never block, so they keep the interpreter's lock
_libc.signal.argtypes = (ctypes.c_int, ctypes.c_void_p)
_libc.signal.restype = ctypes.c_void_p
_Action = ctypes.c_size_t * 32  # room for a `struct sigaction`, whose first field is the handler
_NOTE, _DO_NOTHING = (
    ctypes.cast(function, ctypes.c_void_p).value for function in (_libc.sigignore, _libc.abs)
)
_HANDLERS = {
    signal.SIGTSTP: _NOTE,
    signal.SIGCONT: _NOTE,  # it withdraws a request to stop
    # These need no note, because the read or write that caused one is restarted and causes another.
    signal.SIGTTIN: _DO_NOTHING,
    signal.SIGTTOU: _DO_NOTHING,
}
_LONGEST_PAUSE = 1.0


def _handler(number: int) -> int:
    action = _Action()
    _libc.sigaction(number, None, action)
    return int(action[0])


def _take_note(number: int, new_handler: int | None) -> bool:
    """Whether the signal came. One call reads the note and replaces it, because a signal that came
    between two calls would be lost."""
    return bool(_libc.signal(number, new_handler) == signal.SIG_IGN)


class Catcher:
    """A signal that the program handles or ignores is left to the program."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._threads: dict[object, int] = {}  # the thread that began each use
        self._caught: list[signal.Signals] = []

    @contextmanager
    def catching(self) -> Iterator[None]:
        """It may be entered in one thread and left in another."""
        use, thread = object(), threading.get_ident()
        if thread not in self._threads.copy().values():
            # Otherwise threads whose writes overlap would put a stop off for ever.
            self.let_stop()
        try:
            with self._lock:
                if not self._threads:
                    self._catch()
                self._threads[use] = thread
            yield
        finally:
            with self._lock:
                self._threads.pop(use, None)
                if not self._threads:
                    self._release()

    def let_stop(self) -> None:
        """If a stop has been put off, wait for the threads that it waits for."""
        deadline = time.monotonic() + _LONGEST_PAUSE
        while self._threads and self._came(signal.SIGTSTP) and time.monotonic() < deadline:
            time.sleep(0.001)
        with self._lock:  # the last of them holds this until the process is continued
            pass

    def stop_between_writes(self) -> None:
        """For the main thread of a program that handles Ctrl+Z. Returns when it is continued."""
        while True:
            with self._lock:
                if not self._threads:
                    handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
                    signal.raise_signal(signal.SIGTSTP)
                    signal.signal(signal.SIGTSTP, handler)
                    return
            time.sleep(0.001)

    def _came(self, number: signal.Signals) -> bool:
        return (
            number in self._caught
            and _handler(number) == signal.SIG_IGN
            and signal.getsignal(number) == signal.SIG_DFL  # so the program did not ignore it
        )

    def _catch(self) -> None:
        self._caught = [n for n in _HANDLERS if _handler(n) == signal.SIG_DFL or self._came(n)]
        # A handler that was already running during the last release has left its note since.
        late = [number for number in self._caught if _take_note(number, _HANDLERS[number])]
        if signal.SIGTSTP in late:
            for number in late:
                _libc.signal(number, signal.SIG_IGN)

    def _release(self) -> None:
        came = self._restore_defaults()
        if signal.SIGTSTP in came and signal.SIGCONT not in came:
            mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP])
            signal.raise_signal(signal.SIGTSTP)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _restore_defaults(self) -> list[signal.Signals]:
        ours = [n for n in self._caught if _handler(n) == _HANDLERS[n] or self._came(n)]
        return [number for number in ours if _take_note(number, signal.SIG_DFL)]

    def forget_other_threads(self) -> None:
        """The child of a fork does not have them."""
        self._lock = threading.RLock()
        this = threading.get_ident()
        self._threads = {use: thread for use, thread in self._threads.items() if thread == this}
        if not self._threads:
            self._restore_defaults()


catcher = Catcher()
os.register_at_fork(after_in_child=catcher.forget_other_threads)
