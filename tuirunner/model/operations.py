"""What people can do to stored jobs, each declared once.

The verb and its help, its completion, the console's key, the refusal and the `Queue` method all
come from a declaration here. Its logic is the store's function of the same name.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from tuirunner.model.states import FINAL, STAGES, STATE_OF, UNFINISHED, WAITING, Stage, State


class StoredJob(Protocol):
    """A job as the store has it, or as people see it."""

    @property
    def stage(self) -> Stage: ...
    @property
    def frozen(self) -> int: ...


class Parameter(NamedTuple):
    """A keyword of the `Queue` method, and an option of the verb."""

    name: str
    value: str | None  # what the usage calls it; None for a switch
    help: str = ""
    short: str = ""
    required: bool = False  # then it is the verb's first word, and no option


class Operation(NamedTuple):
    name: str
    stages: tuple[Stage, ...]
    # Its words, each of which is followed by the jobs: "cancel", "Cancelling", "Cancelled".
    # A parameter's name in braces stands for its value.
    do: str
    doing: str
    did: str
    summary: str
    description: str
    examples: tuple[str, ...]  # what follows `tuirunner NAME`
    key: str = ""  # in the console, where it also does the operation that `undoes` this one
    undoes: str = ""
    parameters: tuple[Parameter, ...] = ()
    only_if: Callable[[StoredJob], object] = lambda job: True
    otherwise: str = ""  # says why it does not apply to a job, if the job's state does not
    warning: str = ""  # with one, the console asks first even for one job
    deletes: bool = False  # then the verb asks first too, on a terminal
    starts_jobs: bool = False
    method: str = ""  # of `Queue`, if not its name

    def applies_to(self, job: StoredJob) -> bool:
        return job.stage in self.stages and bool(self.only_if(job))

    @property
    def states(self) -> tuple[State, ...]:
        """Those of the jobs that it may apply to."""
        behind_something: list[State] = ["blocked"] if "queued" in self.stages else []
        return tuple(dict.fromkeys([*map(STATE_OF.__getitem__, self.stages), *behind_something]))

    def refusal(self, job: StoredJob) -> str:
        """Why it does not apply, in words that follow "job 3"."""
        state = STATE_OF[job.stage]
        usual = f"has already {state}" if state in ("succeeded", "failed") else f"is {state}"
        return self.otherwise or usual


# fmt: off
OPERATIONS = {operation.name: operation for operation in (
    Operation(
        "cancel", UNFINISHED, "cancel", "Cancelling", "Cancelled",
        "Cancel waiting or running jobs",
        """Cancel jobs. A running job's whole process tree gets TERM, and KILL after `kill_grace`.
        Jobs that need a cancelled job are cancelled too.""",
        ("4 5-6", '--project web --message "wrong branch"', "--all --dry-run"),
        key="c",
        parameters=(Parameter("message", "TEXT", "The reason, which is kept with each job", "m"),),
        warning="What is running is stopped.",
    ),
    Operation(
        "retry", FINAL, "retry", "Retrying", "Retrying",
        "Run final jobs again",
        """Queue final jobs again. Each keeps its id, its earlier attempts, its start time and its
        hold, and the jobs that were cancelled for its failure wait for it again. A job that
        succeeded, or was skipped or superseded, is retried only if it is selected by its state or
        cause, or named singly: not by a group, nor by `last` or a name that stands for several. A
        retried job runs even if it is up to date.""",
        ("2", "--state failed --cause timeout", "1 --downstream --fresh-env"),
        key="r",
        parameters=(
            Parameter("hold", None, "Bring the jobs back held, to edit or release later"),
            Parameter("downstream", None, "Also every job that waits for these, directly or not"),
            Parameter("fresh_env", None, "With this environment, in place of the submitter's"),
        ),
        starts_jobs=True,
    ),
    Operation(
        "discard", FINAL, "discard", "Discarding", "Discarded",
        "Delete final jobs and their logs",
        """Delete final jobs and their logs, for good. Unfinished jobs are left as they are.

        On a terminal it asks first, unless each job is named by its id. In a pipe it does not
        ask.""",
        ("2", "--state succeeded --yes"),
        key="x",
        warning="Logs are deleted too.",
        deletes=True,
    ),
    Operation(
        "priority", WAITING,
        "give priority {priority} to", "Reprioritising", "Gave priority {priority} to",
        "Set the priority of waiting jobs",
        """Set the priority of waiting jobs. LEVEL is `low` (-10), `normal` or `medium` (0), `high`
        (10) or any integer. The highest goes first.""",
        ("high 4", "-5 --project web"),
        parameters=(Parameter("priority", "LEVEL", required=True),),
        method="set_priority",
    ),
    Operation(
        "front", WAITING, "give first place to", "Moving", "Gave first place to",
        "Put waiting jobs first in line",
        """Raise waiting jobs' priority just above that of every other queued job. They keep their
        order among themselves.""",
        ("last", "--project web"),
        key="t",
    ),
    Operation(
        "hold", WAITING, "hold", "Holding", "Held",
        "Keep waiting jobs from starting",
        "Keep waiting jobs from starting until `release`. They keep their place in line.",
        ("5", "--tag nightly"),
        key="h",
    ),
    Operation(
        "release", ("held",), "release", "Releasing", "Released",
        "Let held jobs start",
        "Let held jobs start.",
        ("4", "--all"),
        undoes="hold",
        otherwise="is not held",
        starts_jobs=True,
    ),
    Operation(
        "freeze", ("running",), "freeze", "Freezing", "Froze",
        "Stop running jobs' processes for now",
        """Stop running jobs' processes until `thaw`. A frozen job keeps its slot, and its timeout
        waits.""",
        ("--all    # I need the machine for a minute",),
        key="z",
    ),
    Operation(
        "thaw", ("running",), "thaw", "Thawing", "Thawed",
        "Continue frozen jobs",
        "Continue the processes of frozen jobs.",
        ("--all",),
        undoes="freeze",
        only_if=lambda job: job.frozen,
        otherwise="is not frozen",
    ),
)}
# It has a verb and a method of its own making, since one job can also be edited in an editor.
EDIT = Operation("edit", STAGES, "change", "Changing", "Changed", "", "", (), otherwise=(
    "is running, so only its timeout can change, by `edit --set timeout=DURATION`; for the rest, "
    "cancel it first"
))
# fmt: on
