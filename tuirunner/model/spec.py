"""What a person asks for: a job, or a schedule of jobs. Each field is declared here, once."""

import os
from typing import Annotated, Literal, NamedTuple

from tuirunner.model.fields import Field, declared_in

OnConflict = Literal["block", "skip", "supersede"]
Background = Literal["wait", "stop", "leave"]

AT_BOOT = "@reboot"  # a schedule's `cron`, if it fires once for each boot and at no time
DEFAULT_BACKOFF = 5.0
NO_TIMEOUT = float("inf")
MAX_RETRIES = 1_000_000
MAX_BATCH = 1_000_000
# A later job of a stream may wait for an earlier one by name. Only the latest names are remembered,
# so that a stream of any length loads in the same memory.
NAMES_KEPT = 100_000


class JobSpec(NamedTuple):
    """A job before it is stored, already checked and with its placeholders filled in.

    The first six fields differ from job to job in a batch; the store works out what follows
    from the rest once for each run of jobs that share them.
    """

    # fmt: off
    command: Annotated[str | tuple[str, ...], Field(
        "command", "A line for the shell, or a list of words run exactly as given", "COMMAND",
    )]
    args: Annotated[tuple[str, ...], Field(
        "list", "The positional parameters ($1, $2, ...) of a command given as one line", "VALUE",
        syntax="words",
    )] = ()
    name: Annotated[str | None, Field(
        "text", "What lists show in place of the command, and other jobs need it by", "NAME",
        placeholders=True, syntax="name",
    )] = None
    params: Annotated[tuple[tuple[str, str], ...], Field(
        "table", "Values to select and compare the job by; each, matrix and table add theirs",
        "NAME=VALUE", placeholders=True, syntax="parameters",
    )] = ()
    call_args: Annotated[str, Field(
        "json", "The call's positional arguments: a list, or in an option, JSON", "JSON",
        placeholders=True, syntax="arguments",
    )] = "[]"
    call_kwargs: Annotated[str, Field(
        "json", "The call's keyword arguments: a table, or in an option, JSON", "JSON",
        placeholders=True, syntax="keywords",
    )] = "{}"
    project: Annotated[str, Field(
        "text", "Whose limit and fair share the job counts against", "PROJECT",
        "the git work tree's name, else default", placeholders=True, short="p",
    )] = "default"
    priority: Annotated[int, Field(
        "priority", "low (-10), normal (0), high (10) or any whole number", "LEVEL", "normal",
    )] = 0
    needs: Annotated[tuple[int | str, ...], Field(
        "list", "Jobs that must succeed first: ids, @GROUP, or names in the same file", "ID",
        placeholders=True, syntax="jobs",
    )] = ()
    after: Annotated[tuple[int | str, ...], Field(
        "list", "Jobs that must end first, with any outcome", "ID",
        placeholders=True, syntax="jobs",
    )] = ()
    # None leaves it to the `timeout` setting, and NO_TIMEOUT does not.
    timeout: Annotated[float | None, Field(
        "duration", "Stop an attempt that has run this long; none sets no limit", "DURATION",
        "the timeout setting", syntax="time limit",
    )] = None
    retries: Annotated[int, Field(
        "integer", "How many more attempts a job that fails is given", "N", "0",
        bounds=(0, MAX_RETRIES),
    )] = 0
    backoff: Annotated[float, Field(
        "duration", "The wait before the first retry; it doubles, up to an hour", "DURATION", "5s",
    )] = DEFAULT_BACKOFF
    key: Annotated[str | None, Field(
        "text", "Jobs with the same key share its limit (1 unless set), across projects", "KEY",
        placeholders=True, short="k",
    )] = None
    on_conflict: Annotated[OnConflict, Field(
        "choice",
        "When the key is taken: block (wait), skip this job, or supersede the earlier ones",
    )] = "block"
    unique: Annotated[str | None, Field(
        "text", "While a job with this text is unfinished or has succeeded, get its id", "TEXT",
        placeholders=True, syntax="exact text",
    )] = None
    delay: Annotated[float | None, Field(
        "duration", "Start no sooner than this long after submission", "DURATION",
    )] = None
    # In seconds since the epoch.
    at: Annotated[float | None, Field(
        "time", "Start no sooner than this time, such as 18:30 or 2030-01-31T09:00", "TIME",
    )] = None
    cwd: Annotated[str, Field(
        "text", "The directory to run in", "DIR", "the current one; in a file, the file's",
        placeholders=True, syntax="path",
    )] = "/"
    # Only the variables that the job names, never those that it inherits.
    env: Annotated[tuple[tuple[str, str], ...], Field(
        "table", "Variables to set, on top of the submitter's", "NAME=VALUE",
        placeholders=True, short="e",
    )] = ()
    tags: Annotated[tuple[str, ...], Field(
        "list", "Words to select the job by", "TAG", placeholders=True,
    )] = ()
    hold: Annotated[bool, Field(
        "flag", "Store the job, but start it only once it is released", default="false",
    )] = False
    tty: Annotated[bool, Field(
        "flag", "Run on a pseudo-terminal, for colour and unbuffered output", default="false",
    )] = False
    shell: Annotated[str, Field(
        "text", "The shell that runs a command given as one line", "PATH",
        "$SHELL; in a file, /bin/sh", syntax="path",
    )] = "/bin/sh"
    runs_on: Annotated[tuple[str, ...], Field(
        "list", "Labels that a runner must carry to take the job", "LABEL", placeholders=True,
    )] = ()
    background: Annotated[Background, Field(
        "choice", "Processes left when the command exits 0: wait for them, stop them or leave them",
    )] = "wait"
    # A path from the job's directory, or the name of a stored input.
    stdin: Annotated[str | None, Field(
        "text", "A file for the job to read; the option takes - to store what is piped in", "FILE",
        "none", placeholders=True, syntax="input",
    )] = None
    interactive: Annotated[bool, Field(
        "flag", "Run on a terminal that `attach` and `send` can type into; implies tty",
        default="false",
    )] = False
    cpus: Annotated[float | None, Field(
        "amount", "The CPUs that the job needs; it may be a fraction", "N",
        "a worker's share, at most 1",
    )] = None
    # In bytes.
    memory: Annotated[int | None, Field(
        "size", "The memory that the job needs, such as 12GB; past it the job is stopped", "SIZE",
    )] = None
    gpus: Annotated[float | None, Field(
        "amount", "The GPUs that the job needs: whole cards, or a fraction of one", "N",
        syntax="gpus",
    )] = None
    resources: Annotated[tuple[tuple[str, float], ...], Field(
        "table", "How much it needs of each of a runner's total_resources", "NAME=N",
        syntax="resources",
    )] = ()
    call: Annotated[str | None, Field(
        "text", "A Python function to call, in place of a command", "MODULE:FUNCTION",
        syntax="function",
    )] = None
    python: Annotated[str | None, Field(
        "text", "The interpreter that makes the call", "PATH",
        "python3 on the job's PATH; in a Python program, its own", syntax="path",
    )] = None
    python_path: Annotated[tuple[str, ...], Field(
        "list", "Folders that the call imports from, ahead of the interpreter's own", "DIR",
        "the job's directory; in a Python program, its own", syntax="folders",
    )] = ()
    group: Annotated[str | None, Field(
        "text", "The name by which @NAME selects these jobs; one that exists is added to", "NAME",
        "the first id of the jobs submitted together", placeholders=True, syntax="group", short="g",
    )] = None
    # The store keeps it with the group. A stored job has it only where its `needs` are read too.
    group_limit: Annotated[int | None, Field(
        "integer", "Run at most this many of the job's group at once", "N", "no limit",
        bounds=(1, MAX_BATCH), short="j",
    )] = None
    inherit_env: Annotated[bool, Field(
        "flag", "If false, start from cron's few variables in place of the submitter's",
        default="true",
    )] = True
    inputs: Annotated[tuple[str, ...], Field(
        "list", "Files, folders or globs that it reads; it is skipped while it is up to date",
        "PATH", placeholders=True, syntax="globs",
    )] = ()
    outputs: Annotated[tuple[str, ...], Field(
        "list", "Files, folders or globs that it makes; it is skipped while it is up to date",
        "PATH", placeholders=True, syntax="globs",
    )] = ()
    force: Annotated[bool, Field(
        "flag", "Run it even if it is up to date", default="false",
    )] = False
    # fmt: on

    @property
    def has_files(self) -> bool:
        """Only such a job can be up to date."""
        return bool(self.inputs or self.outputs)

    def argv(self) -> tuple[str, ...]:
        if self.call:
            return (self.python or "python3",)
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
    # fmt: off
    cron: Annotated[str | None, Field(
        "text", "When to fire: five cron fields, a form such as @daily, or @reboot", "EXPR",
        syntax="cron",
    )] = None
    every: Annotated[float | None, Field(
        "duration", "Fire at this true spacing, in place of cron", "DURATION", syntax="period",
    )] = None
    timezone: Annotated[str | None, Field(
        "text", "The zone whose clock the cron expression follows: an IANA name or a POSIX rule",
        "ZONE", "that of whoever adds it", syntax="zone",
    )] = None
    catch_up: Annotated[Literal["once", "none"], Field(
        "choice", "After downtime, make up for missed times: once or none",
    )] = "once"
    overlap: Annotated[Literal["skip", "queue"], Field(
        "choice", "While the last job is unfinished: skip or queue",
    )] = "skip"
    expect: Annotated[float | None, Field(
        "duration", "It is late when no run has succeeded within this time", "DURATION",
        "going by its due times", syntax="period",
    )] = None
    # In seconds since the epoch.
    until: Annotated[float | None, Field(
        "time", "Fire no more after this time, such as 2030-01-31T09:00", "TIME",
    )] = None
    # fmt: on


CALL_FIELDS = ("call", "call_args", "call_kwargs", "python", "python_path")
# A call's fields are listed together, and after them two that few people give by hand.
_LISTED_LAST = {name: place for place, name in enumerate((*CALL_FIELDS, "args", "params"), 1)}
STORED_FIELDS = tuple(
    sorted(declared_in(JobSpec), key=lambda field: _LISTED_LAST.get(field.name, 0))
)
# These make many jobs of one, so no stored job has them.
# fmt: off
EXPANSION_FIELDS = (
    Field("list", "Make a job for each of these values, filled in at {}", "FILE",
          syntax="values", name="each"),
    Field("integer", "Give each job up to this many of the values", "N", "1",
          bounds=(1, MAX_BATCH), name="batch"),
    Field("table", "Make a job for each combination of values, filled in at {NAME}", "NAME=A,B",
          syntax="matrix", name="matrix"),
    Field("text", "Make a job for each row of this CSV or TSV file, filled in at {COLUMN} or {1}",
          "FILE", syntax="file or list", name="table"),
    Field("flag", "The table's first row is a job too, and not the names of its columns",
          default="false", name="no_header"),
    Field("text", "What parts the table's cells: one character, or tab", "CHAR",
          "a tab, semicolon or comma, going by the file", syntax="separator", name="separator"),
    Field("text", "Make a job for each line of this file, which is run as a shell line", "FILE",
          syntax="file or list", name="commands"),
)
# fmt: on
EXPANDS = ("each", "matrix", "table", "commands")  # the others only say how
JOB_FIELDS = STORED_FIELDS + EXPANSION_FIELDS
SCHEDULE_FIELDS = declared_in(ScheduleSpec)  # those that it has besides its job's

# The job fields that a schedule lacks, and why.
NOT_FOR_SCHEDULES = {
    **dict.fromkeys(("delay", "at"), "`cron` or `every` says when its jobs start"),
    "force": "for runs that are never skipped, leave out `inputs` and `outputs`",
    **dict.fromkeys(
        (field.name for field in EXPANSION_FIELDS),
        "it makes one job each time; to make many, schedule a `tuirunner add`",
    ),
}

OF_JOB = {field.name: field for field in JOB_FIELDS}
OF_SCHEDULE = {
    field.name: field
    for field in JOB_FIELDS + SCHEDULE_FIELDS
    if field.name not in NOT_FOR_SCHEDULES
}
