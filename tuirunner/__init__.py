"""A durable, fair job queue: `connect` to it, or `open_pool` in your own trio program."""

import os
from typing import TYPE_CHECKING

from tuirunner.model.errors import (
    BadInput,
    CallFailed,
    IncompleteOutput,
    JobStopped,
    NoSuchJob,
    PoolClosed,
    QueueFull,
    Refused,
    StoreError,
    TuirunnerError,
)
from tuirunner.model.version import __version__

if TYPE_CHECKING:
    from tuirunner.client.calls import Call
    from tuirunner.client.queue import Queue
    from tuirunner.model.selection import ALL, Selection
    from tuirunner.model.views import Job
    from tuirunner.pool.job import PoolJob
    from tuirunner.pool.pool import Pool, open_pool

__all__ = [
    "ALL",
    "BadInput",
    "Call",
    "CallFailed",
    "IncompleteOutput",
    "Job",
    "JobStopped",
    "NoSuchJob",
    "Pool",
    "PoolClosed",
    "PoolJob",
    "Queue",
    "QueueFull",
    "Refused",
    "Selection",
    "StoreError",
    "TuirunnerError",
    "__version__",
    "connect",
    "open_pool",
]

# Imported at first use: trio alone takes longer to import than `tuirunner add` takes to run.
_MODULE_OF = {
    "ALL": "model.selection",
    "Selection": "model.selection",
    "Job": "model.views",
    "Call": "client.calls",
    "Queue": "client.queue",
    "Pool": "pool.pool",
    "open_pool": "pool.pool",
    "PoolJob": "pool.job",
}


def connect(
    home: str | os.PathLike[str] | None = None, *, read_only: bool = False, **settings: object
) -> "Queue":
    """Open the queue that the command line would. Any setting may be given, as a flag would be."""
    from tuirunner.client.queue import Queue
    from tuirunner.config.settings import load_settings
    from tuirunner.preload import preload

    preload()
    flags = {"home": home and os.fspath(home), **settings}
    return Queue(load_settings(flags), read_only=read_only)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'tuirunner' has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f"tuirunner.{_MODULE_OF[name]}"), name)
