"""What a person asks for: a job, or a schedule of jobs."""

import os
from typing import Literal, NamedTuple

OnConflict = Literal["block", "skip", "supersede"]
Background = Literal["wait", "stop", "leave"]

DEFAULT_BACKOFF = 5.0
NO_TIMEOUT = float("inf")
NAMES_KEPT = 100_000  # for later jobs of a stream to wait for; its memory must stay flat


class JobSpec(NamedTuple):
    """A job before it is stored, already checked and with its placeholders filled in.

    The first three fields differ from job to job in a batch; the store works out what follows
    from the rest once for each run of jobs that share them.
    """

    command: str | tuple[str, ...]  # a line for `shell`, or an exact argv
    args: tuple[str, ...] = ()  # the line's positional parameters
    name: str | None = None
    project: str = "default"
    priority: int = 0
    needs: tuple[int | str, ...] = ()  # ids, or names in the same submission
    after: tuple[int | str, ...] = ()
    timeout: float | None = None  # None leaves it to the `timeout` setting; NO_TIMEOUT does not
    retries: int = 0
    backoff: float = DEFAULT_BACKOFF
    key: str | None = None
    on_conflict: OnConflict = "block"
    unique: str | None = None
    delay: float | None = None
    at: float | None = None  # seconds since the epoch
    cwd: str = "/"
    env: tuple[tuple[str, str], ...] = ()  # only what the job names, never what it inherits
    tags: tuple[str, ...] = ()
    hold: bool = False
    tty: bool = False
    shell: str = "/bin/sh"
    runs_on: tuple[str, ...] = ()
    background: Background = "wait"

    def argv(self) -> tuple[str, ...]:
        if not isinstance(self.command, str):
            return self.command[_count_assignments(self.command) :]
        if not self.args:
            return (self.shell, "-c", self.command)
        # A POSIX shell takes the first word after the line as $0; fish has no such word, but
        # would read a value that starts with a dash as an option.
        first = "--" if os.path.basename(self.shell) == "fish" else self.shell
        return (self.shell, "-c", self.command, first, *self.args)

    def variables(self) -> tuple[tuple[str, str], ...]:
        """`env`, and then the `NAME=VALUE` words that an argv starts with, as in a shell."""
        if isinstance(self.command, str) or not (count := _count_assignments(self.command)):
            return self.env
        parts = (word.partition("=") for word in self.command[:count])
        return (*self.env, *((name, value) for name, _, value in parts))


def _count_assignments(argv: tuple[str, ...]) -> int:
    """The last word is the program, whatever it looks like."""
    for count, word in enumerate(argv):
        name, equals, _ = word.partition("=")
        if not (equals and name.isascii() and name.isidentifier()) or count == len(argv) - 1:
            return count
    return 0


class ScheduleSpec(NamedTuple):
    """A recurring job. Exactly one of `cron` and `every` is set."""

    name: str
    job: JobSpec
    cron: str | None = None
    every: float | None = None
    timezone: str | None = None  # an IANA name; None is the zone of the machine that fires it
    catch_up: Literal["once", "none"] = "once"
    overlap: Literal["skip", "queue"] = "skip"
