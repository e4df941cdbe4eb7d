"""What is kept of how each schedule fares, and all else that should worry whoever runs a queue."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

Health = Literal["ok", "failing", "late"]
# Why a schedule is late, or will be: `expect` has passed, no runner has fired it, its run has not
# started or has not ended, or its turns are skipped.
Lateness = Literal["expected", "unfired", "waiting", "running", "skipped"]

LOST_FOR = 86400.0  # how long a runner that has died is still shown


class Record(NamedTuple):
    """The time at which a schedule turns late is worked out ahead, so that whoever reads this gets
    the right health though no runner is live."""

    name: str
    active_since: float | None = None  # None while it is paused, and once it has ended
    last_success_at: float | None = None
    longest_run: float | None = None  # of its recent successes
    failed_job: int | None = None  # the latest run, if that failed
    failure: str | None = None  # how, in words
    skipped_at: float | None = None  # the first turn that was skipped since a run last ended
    needless: int = 0  # 1 while another job has the `unique` value of its runs
    late_at: float | None = None
    lateness: Lateness | None = None
    late_job: int | None = None  # the run that `lateness` is about
    # The health of its latest alert. It is "lapsed" if it stopped being late without a success.
    told: Health | Literal["lapsed"] = "ok"

    def health(self, now: float) -> Health:
        if self.late_at is not None and self.late_at <= now:
            return "late"
        return "failing" if self.failed_job else "ok"


class Trouble(NamedTuple):
    """An active schedule that is late or failing."""

    schedule: str
    health: Health
    why: str


class Fault(NamedTuple):
    """A hook, or an address of `notify`, whose latest use failed."""

    name: str
    runner: str
    at: float
    problem: str


class LostRunner(NamedTuple):
    name: str
    host: str
    seen_at: float  # the last time that it is known to have been alive
    is_back: bool  # a runner of its name has started since


class Concerns(NamedTuple):
    late: int = 0  # active schedules
    failing: int = 0
    troubles: Sequence[Trouble] = ()  # the first few of those, the late ones first
    faults: Sequence[Fault] = ()
    lost_runners: Sequence[LostRunner] = ()  # in the last day, the latest first
