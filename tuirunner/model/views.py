"""What the store reports. Times are seconds since the epoch, on the store's clock."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from tuirunner.model.eligibility import Obstacle
from tuirunner.model.health import Concerns, Health
from tuirunner.model.ids import Ids
from tuirunner.model.runner import Runner as Runner
from tuirunner.model.spec import JobSpec, ScheduleSpec
from tuirunner.model.states import FINAL, Cause, Reason, Stage, State


class _Unread(tuple[int, ...]):
    """A class of its own, because Python has only one empty plain tuple."""


# Stands for a job's `needs` and `after` where they were not read, since they may be very many. It
# is empty, and an edit leaves a field that holds it as it is.
UNREAD = _Unread()


class Job(NamedTuple):
    id: int
    spec: JobSpec  # its `needs` and `after` are UNREAD, except in `details`
    state: State
    reason: Reason | None
    why: str  # in words, why it waits or how it ended; may hold text from the job
    cause: Cause | None
    message: str | None
    exit_code: int | None
    attempt: int  # starts so far
    runner: str | None
    slot: int | None
    submitted_at: float
    due_at: float | None
    started_at: float | None
    finished_at: float | None
    stopping: bool  # running, and asked to stop
    frozen: bool
    schedule: str | None
    stage: Stage
    obstacle: Obstacle | None = None  # what a waiting job waits for, which `why` puts into words
    gpus: tuple[str, ...] = ()  # the cards that it has, or had
    note: str | None = None  # what the runner or the store last said of an unfinished job
    last_line: str | None = None  # of its latest attempt's output, while that runs too
    result: Any = None  # a JSON value, which the attempt that ended the job left
    cancelled_by: str | None = None  # user@host, if a person cancelled it

    @property
    def name(self) -> str | None:
        return self.spec.name

    @property
    def project(self) -> str:
        return self.spec.project

    @property
    def group(self) -> str | None:
        return self.spec.group

    @property
    def priority(self) -> int:
        return self.spec.priority

    @property
    def params(self) -> dict[str, str]:
        return dict(self.spec.params)

    @property
    def suits_no_runner(self) -> bool:
        """No live runner would take it, however long it waited."""
        return bool(self.obstacle and self.obstacle.kind in ("no_runner", "too_big"))

    @property
    def final(self) -> bool:
        return self.state in FINAL

    @property
    def up_to_date(self) -> bool:
        """It has succeeded without being started."""
        return self.state == "succeeded" and self.started_at is None


class Attempt(NamedTuple):
    job_id: int
    number: int
    project: str
    runner: str
    slot: int
    started_at: float
    state: State = "running"  # or succeeded, failed or cancelled
    cause: Cause | None = None
    message: str | None = None
    exit_code: int | None = None
    finished_at: float | None = None
    cpu_time: float | None = None
    peak_memory: int | None = None  # bytes; None when too small to tell from the runner's own
    last_line: str | None = None  # of its output, once it has ended


class Verdict(NamedTuple):
    """What was found of a job with `inputs` or `outputs` when its turn came. Words may hold
    the names of its files."""

    kept_from: int | None = None  # if it was up to date, the job whose run it stands on
    why_ran: str | None = None
    doubt: str | None = None  # why no later job will be up to date with its run


class Details(NamedTuple):
    job: Job
    attempts: list[Attempt]
    waits_for: list[Job]  # the first of its `needs` and `after`
    needed_by: list[Job]  # the first of its dependants
    place: int | None  # in its project's line, from 1; counted up to MAX_PLACE
    verdict: Verdict = Verdict()


MAX_PLACE = 10_000


class Project(NamedTuple):
    name: str
    limit: int  # the effective one
    paused: bool
    counts: Mapping[State, int]  # has every state
    mean_run: float | None  # of its past attempts
    expected_run: float | None = None  # of jobs like those that it has running, if that is known

    @property
    def unfinished(self) -> int:
        return sum(count for state, count in self.counts.items() if state not in FINAL)


class Group(NamedTuple):
    name: str
    project: str  # of its first job
    counts: Mapping[State, int]  # has every state
    limit: int | None
    max_failures: int | None
    halted: bool  # so many of its jobs have failed
    mean_run: float | None  # of its own attempts that succeeded
    time_left: float | None  # known while it runs, once one of its jobs has succeeded
    first_job: int  # none of its jobs has a lower id
    loading: bool = False  # a submission is still adding to it
    cut_short: bool = False  # a submission to it stopped part way, so it cannot succeed

    @property
    def unfinished(self) -> int:
        return sum(count for state, count in self.counts.items() if state not in FINAL)


class Status(NamedTuple):
    now: float
    runners: list[Runner]  # the live ones
    max_workers: int  # of all live runners together; with none, what the next would have
    max_per_project: int | None
    paused: bool  # everything is
    projects: list[Project]  # by name
    counts: Mapping[State, int]  # of all projects
    concerns: Concerns
    migrated_to: str | None = None  # the database that `migrate` has copied this store to


class Key(NamedTuple):
    name: str
    limit: int
    running: int
    waiting: int


class Schedule(NamedTuple):
    spec: ScheduleSpec
    source: str | None  # the file that gave it
    paused: bool
    next_due: float  # infinite if it has ended, or fires only at a boot
    overdue: bool  # its time has passed and no runner has fired it
    last_job: Job | None
    ended: bool  # it will not fire again before its `until`
    health: Health
    trouble: str  # in words, why it is not ok
    last_success_at: float | None
    active: bool  # not paused, and with a run to come or under way

    @property
    def next_due_at(self) -> float | None:
        return None if self.paused or self.next_due == float("inf") else self.next_due


class Times(NamedTuple):
    mean: float
    longest: float

    @classmethod
    def of(cls, count: int, total: float, longest: float) -> "Times | None":
        return cls(total / count, longest) if count else None


ERRORS_SHOWN = 5


class Failure(NamedTuple):
    job: Job
    last_line: str | None


class Demand(NamedTuple):
    """What some ended jobs all asked for, and what they used."""

    asked: Mapping[str, float]
    jobs: int
    cpus: float | None  # their CPU time divided by their run time
    peak_memory: int | None  # the highest


class ProjectSummary(NamedTuple):
    name: str
    limit: int
    peak: int  # most jobs running at once
    counts: Mapping[State, int]
    causes: Mapping[Cause, int]
    wait: Times | None
    run: Times | None
    errors: list[Failure]  # the latest few
    demands: Sequence[Demand] = ()  # the commonest first


class Event(NamedTuple):
    """A job entered a state. Jobs that did so together share a `cursor`."""

    cursor: int
    at: float
    job_ids: Ids
    state: State  # never blocked by a limit or a pause, which are not stored
    cause: Cause | None
    runner: str | None  # the one that started the jobs, or on which their attempts ended


class Subject(NamedTuple):
    """A job of an event. Only its id is known once it has been deleted."""

    id: int
    name: str | None = None
    project: str | None = None
    schedule: str | None = None


class Changed(NamedTuple):
    """What an operation on many jobs did, or in a dry run would do."""

    ids: Ids
    refusals: list[str]  # in words, for the first few jobs that were named and left as they were


class Refusal(NamedTuple):
    """Why an operation left a job as it was. `present/reasons.py` puts it into words."""

    job_id: int
    kind: Literal[
        "state",
        "top_priority",
        "edited",
        "invalid",
        "needs_failed",
        "needs_discarded",
        "needs_cut_short",
        "unique",
    ]
    other: int | str = ""  # the job or the `@GROUP` that is in the way, the editor, or the fault
    stage: Stage = "queued"  # this and `frozen` are the job's, for the kind "state"
    frozen: int = 0


class Waited(NamedTuple):
    total: int
    unsuccessful: int
    examples: list[Job]  # the first few that did not succeed

    @property
    def ok(self) -> bool:
        return not self.unsuccessful


class Usage(NamedTuple):
    """A running job's process tree, just now."""

    cpu_percent: float | None  # None on the first sample
    memory: int
    processes: int
