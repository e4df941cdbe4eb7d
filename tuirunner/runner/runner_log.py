"""The runner's own log: JSON Lines in the home, rotated."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler

from tuirunner.keeper.private_files import open_private

MAX_BYTES = 5_000_000
OLD_FILES = 3


class _Handler(RotatingFileHandler):
    def _open(self) -> TextIOWrapper:
        return open(self.baseFilename, "a", encoding="utf-8", opener=open_private)

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "pid": record.process,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["traceback"] = logging.Formatter().formatException(record.exc_info)
        return json.dumps(entry | getattr(record, "facts", {}))

    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is not worth a traceback across the console."""


@contextmanager
def own_log(home: str) -> Iterator[None]:
    logger = logging.getLogger("tuirunner.runner")
    handler = _Handler(os.path.join(home, "runner.log"), "a", MAX_BYTES, OLD_FILES, delay=True)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        with suppress(OSError):
            handler.close()
