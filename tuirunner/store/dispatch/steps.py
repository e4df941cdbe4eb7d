"""What passes between a runner and the store in one step."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tuirunner.model.errors import StoreError
from tuirunner.model.inheritance import Inheritance
from tuirunner.model.runner import Handover, RunnerState
from tuirunner.model.spec import JobSpec
from tuirunner.model.states import Cause
from tuirunner.store.dispatch.attempts import Ended, Note, Result
from tuirunner.store.dispatch.channels import Due


class Pruned(StoreError):
    """Another runner found this one's lease expired and took its jobs away."""


class Claim(NamedTuple):
    job_id: int
    attempt: int
    spec: JobSpec
    inheritance: Inheritance
    slot: int
    key_slot: int | None
    log_path: str
    has_log_file: bool
    gpus: tuple[str, ...] = ()


class Succession(NamedTuple):
    """What a new runner has found of the one whose token it has taken."""

    kept: Collection[str] = ()  # the markers of the processes and exits that its keepers hold
    all_found: bool = False  # no keeper died, so a claim that none of them has was never started
    handover: Handover | None = None
    keeps_drain: bool = False


class Orders(NamedTuple):
    """What people have asked of this runner."""

    state: RunnerState = "running"
    drain_deadline: float | None = None  # on the monotonic clock
    max_workers: int = 0
    stops: Mapping[int, tuple[Cause, str | None]] = {}
    frozen: frozenset[int] = frozenset()
    alone: bool = True  # no other runner is there to be woken by its steps
    restart: bool = False
    alerts: Mapping[str, Due] = {}  # by the name of each of its channels for which some wait
    timeouts: Mapping[int, float | None] = {}  # of its running jobs, which an edit may change
    paused: bool = False

    @property
    def takes_work(self) -> bool:
        return self.state == "running" and not self.paused


class Report(NamedTuple):
    """What the runner brings to a step."""

    results: Sequence[Result] = ()
    claiming: bool = True
    busy: bool = False  # with something besides jobs, which a drain waits for
    leaving: bool = False  # once drained
    summoned: bool = False  # it has heard an urgent wake-up
    drain_by: float | None = None  # a drain that a signal began: monotonic, or infinite
    notes: Sequence[Note] = ()
    restart_refusal: str | None = None
    leaderless: bool = False  # it should lead its cluster, and cannot
    low_memory: bool = False
    foreign_gpus: frozenset[str] = frozenset()  # that someone else's process is using
    # The cards for which that is known, if the runner looks. A step starts no job while another is
    # among its `open_gpus`.
    checked_gpus: frozenset[str] | None = None


class Step(NamedTuple):
    claims: list[Claim]
    ended: list[Ended]
    orders: Orders | None  # None when they have not changed
    next_step_in: float
    idle: bool  # the last job that was due has just ended
    renewed: float | None  # when the lease was renewed, on the monotonic clock
    left: bool  # it has drained, and is no longer registered
    # While a job waits for a card: those that have room, and whether a job holds a part of each.
    open_gpus: Mapping[str, bool] = {}
    should_lead: bool = False
