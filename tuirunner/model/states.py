"""The life of a job, as one table.

The store keeps a job's *stage*. People see its *state*, which also takes in the limits and pauses
of the moment, so that reaching a limit rewrites no job's row.
"""

from typing import Literal, get_args

State = Literal["scheduled", "queued", "blocked", "running", "succeeded", "failed", "cancelled"]
Stage = Literal[
    "running", "queued", "needs", "held", "backoff", "scheduled", "failed", "cancelled", "succeeded"
]
Reason = Literal[
    "project_limit", "key", "group_limit", "resources", "needs", "paused", "held", "no_runner"
]
FailCause = Literal["exit", "signal", "spawn", "timeout", "memory", "lost", "lease_lost"]
CancelCause = Literal["user", "drain", "dependency", "skipped", "superseded"]
Cause = FailCause | CancelCause

STATES: tuple[State, ...] = get_args(State)
STAGES: tuple[Stage, ...] = get_args(Stage)
FAIL_CAUSES: tuple[Cause, ...] = get_args(FailCause)
CANCEL_CAUSES: tuple[Cause, ...] = get_args(CancelCause)
CAUSES = FAIL_CAUSES + CANCEL_CAUSES

BY_PRIORITY: tuple[Stage, ...] = ("queued", "needs", "held")  # their `sort_key` is -priority
DUE_LATER: tuple[Stage, ...] = ("backoff", "scheduled")
WAITING = BY_PRIORITY + DUE_LATER
UNFINISHED: tuple[Stage, ...] = ("running", *WAITING)
FINAL: tuple[Stage, ...] = ("failed", "cancelled", "succeeded")
# The order "line". Stages that stand together are merged.
LINE: tuple[tuple[Stage, ...], ...] = (
    ("running",),
    ("queued",),
    ("needs",),
    ("held",),
    DUE_LATER,
    FINAL,
)

# (what happens, from which stages, to which stages)
TRANSITIONS: tuple[tuple[str, tuple[Stage, ...], tuple[Stage, ...]], ...] = (
    ("what it waits for changes", WAITING, WAITING),
    ("claimed", ("queued",), ("running",)),
    ("exit 0", ("running",), ("succeeded",)),
    ("up to date", ("queued", "running"), ("succeeded",)),
    ("fails with no retry left", ("running",), ("failed",)),
    ("fails with a retry left", ("running",), ("backoff",)),
    ("put back by a drain", ("running",), ("queued",)),
    ("cancelled", UNFINISHED, ("cancelled",)),
    ("retried", FINAL, WAITING),
)
_LEGAL = {(old, new) for _, olds, news in TRANSITIONS for old in olds for new in news}

STATE_OF: dict[Stage, State] = {
    "running": "running",
    "queued": "queued",
    "needs": "blocked",
    "held": "blocked",
    "backoff": "scheduled",
    "scheduled": "scheduled",
    "failed": "failed",
    "cancelled": "cancelled",
    "succeeded": "succeeded",
}


def check_move(old: Stage, new: Stage) -> None:
    if (old, new) not in _LEGAL:
        raise AssertionError(f"a job cannot go from {old} to {new}")


def final_state(cause: Cause | None) -> Literal["succeeded", "failed", "cancelled"]:
    """The state that an attempt which ended for this cause has."""
    if cause is None:
        return "succeeded"
    return "failed" if cause in FAIL_CAUSES else "cancelled"


def stage_after(cause: Cause | None, retries: int, failures: int) -> Stage:
    """Where a job goes when an attempt ends, given its earlier failures.

    Running twice is the user's choice: without `retries`, nothing brings a job back.
    """
    if cause == "drain" and retries:
        return "queued"
    if cause in FAIL_CAUSES and failures < retries:
        return "backoff"
    return final_state(cause)
