"""A runner's side of the store: it registers, then repeats one step until it leaves.

A step is one transaction, and so one wait for the disk, for all that is pending: it records
results, does what has fallen due, claims jobs and reads what is asked of the runner.
"""

import os
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from itertools import count, islice
from typing import Any, NamedTuple

from tuirunner.model.errors import StoreError
from tuirunner.model.spec import JobSpec
from tuirunner.model.states import Cause
from tuirunner.model.version import __version__
from tuirunner.model.views import RunnerState
from tuirunner.store import (
    attempts,
    chores,
    environments,
    inbox,
    leases,
    limits,
    rows,
    runners,
)
from tuirunner.store.attempts import Ended, Result
from tuirunner.store.database import Database
from tuirunner.store.lanes import Reach
from tuirunner.store.ledger import Ledger

CLOCK_JUMP = 2.0  # a wall clock that leaves the monotonic one by more has jumped
_CLAIMS_IN_ONE_STEP = 64  # starting them keeps the runner from its other jobs


class Pruned(StoreError):
    """Another runner found this one's lease expired and took its jobs away."""


class Claim(NamedTuple):
    job_id: int
    attempt: int
    spec: JobSpec
    environment: Mapping[str, str] | None  # the submitter's; None on a shared store
    slot: int
    key_slot: int | None


class Orders(NamedTuple):
    """What people have asked of this runner."""

    state: RunnerState = "running"
    drain_deadline: float | None = None  # on the monotonic clock
    max_workers: int = 0
    stops: Mapping[int, tuple[Cause, str | None]] = {}
    frozen: frozenset[int] = frozenset()
    alone: bool = True  # no other runner is there to be woken by its steps


class Report(NamedTuple):
    """What the runner brings to a step."""

    results: Sequence[Result] = ()
    claiming: bool = True
    busy: bool = False  # with something besides jobs, which a drain waits for
    leaving: bool = False  # once drained
    summoned: bool = False  # it has heard an urgent wake-up
    drain_by: float | None = None  # a drain that a signal began: monotonic, or infinite


class Step(NamedTuple):
    claims: list[Claim]
    ended: list[Ended]
    orders: Orders | None  # None when they have not changed
    next_step_in: float
    idle: bool  # the last job that was due has just ended
    renewed: float | None  # when the lease was renewed, on the monotonic clock
    left: bool


class Duty:
    """One thread uses it at a time. A step that raises changes nothing here and may be repeated."""

    def __init__(self, db: Database, token: str) -> None:
        self.db = db
        self.token = token
        self.name = ""
        self._reach = Reach(db.settings.labels, db.settings.projects)
        self._environment = lru_cache(maxsize=16)(partial(environments.read, db))
        self._slots: dict[int, int] = {}  # of the jobs it holds
        self._orders = Orders()
        self._orders_seen = -1
        self._clock_offset: float | None = None
        self._renew_at = self._prune_after = 0.0
        self._in_doubt = False
        self._recovered: list[Ended] = []  # for the next step to report

    def register(self) -> None:
        """On SQLite the caller holds the home's lock and has stopped what a dead runner left."""
        db, settings = self.db, self.db.settings
        self._slots.clear()
        with Ledger(db) as ledger:
            # A first try may have been committed though its answer was lost.
            db.execute("DELETE FROM runners WHERE token = ?", (self.token,))
            recovered = leases.prune(ledger)
            # One that comes back after being pruned must not undo the limits set since its start.
            workers = self._orders.max_workers or limits.adopt_settings(ledger).value("max_workers")
            self.name = runners.free_name(db, settings.runner_name)
            runner = {
                "name": self.name,
                "token": self.token,
                "host": os.uname().nodename,
                "pid": os.getpid(),
                "state": "running",
                "max_workers": workers,
                "labels": rows.to_json(settings.labels),
                "projects": rows.to_json(settings.projects),
                "grace": settings.grace,
                "started_at": ledger.now,
                "seen_at": ledger.now,
                "expires_at": leases.expiry(ledger),
                "version": __version__,
            }
            db.insert("runners", list(runner), [list(runner.values())])
            ledger.order()
        self._recovered += recovered

    def leave(self) -> None:
        """A runner that still has jobs in its name stays registered, so that they are recovered."""
        with Ledger(self.db) as ledger:
            if not runners.jobs_of(self.db, self.name):
                ledger.write("DELETE FROM runners WHERE token = ?", (self.token,))

    def step(self, report: Report) -> Step:
        began = time.monotonic()
        in_doubt, self._in_doubt = self._in_doubt, True
        slots = self._slots.copy()
        for result in report.results:
            slots.pop(result.job_id, None)
        with Ledger(self.db) as ledger:
            clock_offset = self._follow_clock(ledger)
            renewing = self.db.shared and (in_doubt or began >= self._renew_at)
            if report.drain_by is not None:
                self._record_drain(ledger, report.drain_by, clock_offset)
            ordered = in_doubt or ledger.state.orders != self._orders_seen
            orders = self._read_orders(clock_offset) if ordered else self._orders
            ledger.wakes = not orders.alone
            ended = self._recovered[:]
            if renewing:
                leases.renew(ledger, self.token)
                if began >= self._prune_after:
                    ended += leases.prune(ledger)
            if report.results:
                ended += attempts.finish(ledger, self.name, report.results)
            if in_doubt:
                self._give_back_unheard_claims(ledger, slots)
            if self.db.shared and (renewing or report.summoned or ledger.chores_due()):
                inbox.admit(ledger)
            if ledger.chores_due():
                chores.do_chores(ledger)
            claims = []
            if orders.state == "running" and report.claiming and not ledger.state.paused:
                claims = self._claim(ledger, slots, orders.max_workers)
            elif orders.state == "draining" and not (slots or report.results or report.busy):
                ledger.write("UPDATE runners SET state = 'drained' WHERE token = ?", (self.token,))
                ledger.order()
            if ledger.state.orders != self._orders_seen or in_doubt:
                orders = self._read_orders(clock_offset, ledger)
            if left := report.leaving and orders.state == "drained":
                # In the same commit, so that no abort is accepted by a runner that is going.
                ledger.write("DELETE FROM runners WHERE token = ?", (self.token,))
            idle = bool(ended) and not slots and self._nothing_is_due(ledger)
        changed = orders if orders is not self._orders else None
        self._slots, self._orders, self._orders_seen = slots, orders, ledger.state.orders
        self._clock_offset, self._in_doubt, self._recovered = clock_offset, False, []
        next_step_in = ledger.state.next_due - clock_offset - time.monotonic()
        if orders.state == "draining" and report.results:
            next_step_in = 0
        if renewing:
            self._renew_at = began + leases.heartbeat(self.db.settings)
        if self.db.shared:
            next_step_in = min(next_step_in, self._renew_at - time.monotonic())
        return Step(claims, ended, changed, next_step_in, idle, began if renewing else None, left)

    def _follow_clock(self, ledger: Ledger) -> float:
        offset = ledger.now - time.monotonic()
        jump = offset - (self._clock_offset or offset)
        if abs(jump) > CLOCK_JUMP:
            # Every lease looks expired after a jump forward, until its runner renews it.
            self._renew_at, self._prune_after = 0, time.monotonic() + self.db.settings.lease
            # The time is read again in case this process was only stopped for a while.
            offset = self.db.now() - time.monotonic()
            jump = offset - (self._clock_offset or offset)
            first = self.db.value("SELECT token FROM runners ORDER BY name LIMIT 1")
            if abs(jump) > CLOCK_JUMP and first == self.token:
                chores.follow_clock(ledger, jump)
        return offset

    def _record_drain(self, ledger: Ledger, deadline: float, clock_offset: float) -> None:
        grace = None if deadline == float("inf") else deadline + clock_offset - ledger.now
        runners.drain(ledger, self.name, grace)

    def _read_orders(self, clock_offset: float, ledger: Ledger | None = None) -> Orders:
        """What is asked of each job is read only given the ledger, once the step's work is done."""
        mine = self.db.query(
            """SELECT state, drain_deadline, max_workers, (SELECT count(*) FROM runners)
               FROM runners WHERE token = ?""",
            (self.token,),
        )
        if not mine:
            raise Pruned(f"{self.name} missed its lease, and its jobs have been recovered")
        [(state, deadline, max_workers, registered)] = mine
        asked: list[Any] = []
        if ledger:
            asked = ledger.db.query(
                """SELECT id, cause, message, frozen FROM jobs WHERE stage = 'running'
                   AND runner = ? AND (cause IS NOT NULL OR frozen = 1)""",
                (self.name,),
            )
        return Orders(
            state,
            None if deadline is None else deadline - clock_offset,
            max_workers,
            {job_id: (cause, message) for job_id, cause, message, _ in asked if cause},
            frozenset(job_id for job_id, *_, frozen in asked if frozen),
            registered == 1,
        )

    def _give_back_unheard_claims(self, ledger: Ledger, slots: Mapping[int, int]) -> None:
        """A commit can succeed though its answer is lost. Such claims were never started."""
        unheard = [
            Result(row.id, row.attempt, started=False)
            for row in runners.jobs_of(ledger.db, self.name)
            if row.id not in slots
        ]
        attempts.finish(ledger, self.name, unheard)

    def _claim(self, ledger: Ledger, slots: dict[int, int], max_workers: int) -> list[Claim]:
        held = set(slots.values())
        wanted = max(0, min(max_workers - len(held), _CLAIMS_IN_ONE_STEP))
        free = list(islice((slot for slot in count() if slot not in held), wanted))
        claims = []
        for row, slot, key_slot in attempts.claim(ledger, self.name, self._reach, free):
            slots[row.id] = slot
            environment = None if row.environment is None else self._environment(row.environment)
            spec = rows.spec_of(row)
            claims.append(Claim(row.id, row.attempt + 1, spec, environment, slot, key_slot))
        if len(claims) == _CLAIMS_IN_ONE_STEP:
            ledger.due(0)
        return claims

    @staticmethod
    def _nothing_is_due(ledger: Ledger) -> bool:
        return not ledger.db.query(
            "SELECT 1 FROM jobs WHERE stage IN ('running', 'queued', 'backoff') LIMIT 1"
        )
