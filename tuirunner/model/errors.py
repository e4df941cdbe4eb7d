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


class IncompleteOutput(TuirunnerError):
    """All that there is of a job's output has been read, and some of what it wrote is missing."""


class StoreError(TuirunnerError):
    """The store cannot be read or written just now."""


class StoreBusy(StoreError):
    """Another process has the store to itself for now."""


class Interrupted(StoreError):
    """A query was stopped by `Queue.interrupt`."""


class PoolClosed(Refused):
    """The pool has been drained, cancelled or left, and takes no more jobs."""


class JobStopped(TuirunnerError):
    """A job has no result, because it was cancelled, timed out or lost its process."""

    def __init__(self, job_id: int, cause: str, message: str | None) -> None:
        super().__init__(job_id, cause, message)
        self.job_id = job_id
        self.cause = cause
        self.message = message

    def __str__(self) -> str:
        detail = f": {self.message}" if self.message else ""
        return f"job {self.job_id} was stopped, with cause {self.cause}{detail}"


class CallFailed(TuirunnerError):
    """A durable call raised. Its traceback is in the job's log."""

    def __init__(self, job_id: int, kind: str, message: str) -> None:
        super().__init__(job_id, kind, message)
        self.job_id = job_id
        self.type = kind  # as a traceback names it, such as ValueError or tasks.TooLarge
        self.message = message

    def __str__(self) -> str:
        return f"job {self.job_id} raised {self.type}{self.message and ': '}{self.message}"


class GuessWarning(UserWarning):
    """Input could be read in two ways, and the usual one was taken."""
