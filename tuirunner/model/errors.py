"""What can go wrong, named for the caller's situation. Each message is fit to show as it is."""


class TuirunnerError(Exception):
    """The base of every error that tuirunner raises on purpose."""


class BadInput(TuirunnerError, ValueError):
    """A value, option, file or setting is wrong. Nothing was changed."""


class Refused(TuirunnerError):
    """The request makes sense, but the state of things does not allow it."""


class NoSuchJob(Refused, LookupError):
    """An id names no stored job."""


class QueueFull(Refused):
    """`max_queued` jobs are waiting and the caller would not wait for room."""


class RunnerLive(Refused):
    """Another runner already serves this home, or has this name."""


class StoreError(TuirunnerError):
    """The store cannot be read or written just now."""


class Interrupted(StoreError):
    """A query was stopped by `Queue.interrupt`."""
