"""Being a container's first process, which inherits every orphan and must reap it."""

import os
import signal
import sys

_PASSED_ON = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
_SENT_BY_KERNEL = 0x80  # SI_KERNEL


def fork_under_reaper() -> None:
    """Returns in a child, which does the work. This process reaps and passes signals on, and
    ends with the child's status."""
    if sys.platform != "linux":
        return
    awaited = {signal.SIGCHLD, *_PASSED_ON}
    # The child must hear each signal once, since a second one cuts a drain short. So it gets a
    # group of its own, unless it needs the terminal, whose signals then reach it directly.
    on_terminal = any(map(os.isatty, (0, 1, 2)))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    if not (child := os.fork()):
        if not on_terminal:
            os.setpgid(0, 0)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return
    while True:
        heard = signal.sigwaitinfo(awaited)
        typed = heard.si_code == _SENT_BY_KERNEL and heard.si_signo != signal.SIGHUP
        if heard.si_signo in _PASSED_ON and not (typed and on_terminal):
            os.kill(child, heard.si_signo)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                code = os.waitstatus_to_exitcode(ended[1])
                os._exit(code if code >= 0 else 128 - code)
