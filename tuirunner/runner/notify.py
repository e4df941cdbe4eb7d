"""The program that sends one message to one address of `notify`, through Apprise.

It is a process of its own so that a server which hangs is stopped like any hook, and the runner
never loads Apprise. What it prints is shown to people. Apprise's own words may quote the address,
so none of them is passed on.
"""

import logging
import os
import re
import sys

from tuirunner.model.alerts import NO_APPRISE, NOT_UNDERSTOOD

_TYPES = {"failed": "FAILURE", "late": "WARNING", "recovered": "SUCCESS", "runner_lost": "FAILURE"}
_CAUSES = {
    r"(?:error|status|code)\W{1,2}([45]\d\d)\b": "the server answered {}",
    r"authenticat": "the server refused the login",
    r"certificate|\bssl\b": "the secure connection failed",
    r"connection|timed out": "the server could not be reached",
}


class _Overheard(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.said: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING or "exception" in str(record.msg).lower():
            self.said.append(record.getMessage())

    def cause(self) -> str:
        for pattern, words in _CAUSES.items():
            if found := re.search(pattern, "\n".join(self.said), re.IGNORECASE):
                return words.format(*found.groups())
        return "the message was not accepted"


def send(address: str, kind: str, title: str, body: str) -> str | None:
    """Returns what went wrong."""
    try:
        import apprise
    except ImportError:
        return NO_APPRISE
    logger = logging.getLogger("apprise")
    logger.disabled = logger.propagate = False
    logger.setLevel(logging.DEBUG)
    logger.addHandler(overheard := _Overheard())
    if (service := apprise.Apprise.instantiate(address)) is None:
        return NOT_UNDERSTOOD
    sent = apprise.Apprise(service).notify(
        body, title, getattr(apprise.NotifyType, _TYPES[kind]), apprise.NotifyFormat.TEXT
    )
    return None if sent else overheard.cause()


def main() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # as for a traceback
    names = ("NOTIFY", "ALERT", "ALERT_TITLE", "ALERT_BODY")
    if problem := send(*(os.environ[f"TUIRUNNER_{name}"] for name in names)):
        print(problem)
        sys.exit(1)


if __name__ == "__main__":
    main()
