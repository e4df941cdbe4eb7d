"""A runner's side of the store: it registers, and then takes one *step* after another.

A step is a single transaction for all that is pending, so that it waits for the disk only once. It
records results, runs the timers, claims jobs and reads what people have asked of the runner.
"""

import os
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from itertools import count, islice
from math import inf
from typing import NamedTuple

from tuirunner.model import alerts, variables
from tuirunner.model.capacity import Capacity
from tuirunner.model.resources import Machine
from tuirunner.model.runner import HANDOVER_LEASE, RunnerState
from tuirunner.model.stored_input import is_stored
from tuirunner.model.version import __version__
from tuirunner.store.db.database import Database
from tuirunner.store.dispatch import (
    attempts,
    backfill,
    boots,
    channels,
    leases,
    mail,
    registry,
    timers,
)
from tuirunner.store.dispatch.attempts import CLAIMS_IN_ONE_STEP, Claimed, Ended, Result, Seat
from tuirunner.store.dispatch.lanes import Reach, ReachableLanes
from tuirunner.store.dispatch.steps import Claim, Orders, Pruned, Report, Step, Succession
from tuirunner.store.jobs import environments, history, inbox, limits, schedules
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import logs, rows, runners, stored_stdin
from tuirunner.store.query.rows import JobRow

_FULL_DISK_PAUSE = 1.0


class _Predecessor(NamedTuple):
    name: str
    max_workers: int
    state: RunnerState
    drain_started_at: float | None
    drain_deadline: float | None
    restart_asked: int
    reserved_job: int | None
    reserved_level: int | None
    paused: int


_INHERITED = ", ".join(_Predecessor._fields)
_OF_A_DRAIN = ("state", "drain_started_at", "drain_deadline")
NO_PREDECESSOR = Succession()
_OF_A_RESERVATION = ("reserved_job", "reserved_level")
_NO_SURROUNDINGS = False, frozenset[str]()
_NOTHING = Capacity(1, 0, (), {})


class Dispatcher:
    """One thread may use it at a time. A step that raises leaves it as it was, so the same step may
    be tried again."""

    def __init__(self, db: Database, token: str, capacity: Capacity = _NOTHING) -> None:
        self.db = db
        self.token = token
        self.name = ""
        self._reach = Reach(db.settings.labels, db.settings.projects)
        self._inheritance = lru_cache(maxsize=16)(partial(environments.read, db))
        self._channels = alerts.channels(db.settings).keys()
        self._slots: dict[int, int] = {}  # the slot of each job that the runner has
        self.capacity = capacity
        self._surroundings: tuple[bool, frozenset[str]] = _NO_SURROUNDINGS  # as they are stored
        self._orders = Orders()
        self._orders_seen = -1
        self._clock_offset: float | None = None
        self._renew_at = 0.0 if db.lease else inf
        self._prune_after = 0.0
        self._in_doubt = False
        self._epoch = 0  # of its messages to a cluster's leader
        self._registered_alone = True
        self._no_mail_under = -1  # the orders under which it last read its mail, if it was alone
        self._recovered: list[Ended] = []  # for the next step to report

    def register(self, succession: Succession = NO_PREDECESSOR) -> dict[str, tuple[int, int]]:
        """Returns the job and the attempt for each marker that it has adopted.

        On SQLite the caller holds the home's lock. It has stopped what no keeper has.
        """
        db, settings = self.db, self.db.settings
        with Ledger(db) as ledger:
            # It is a predecessor's, or that of a first try whose answer was lost.
            found = db.query(f"SELECT {_INHERITED} FROM runners WHERE token = ?", (self.token,))
            before = _Predecessor(*found[0]) if found else None
            channels.open_those_of(ledger, self._channels)
            if before and not (succession.handover or self.name):
                registry.note_death(ledger, self.token)
            elif before and succession.handover == "restart" and not before.restart_asked:
                history.record(ledger, "restart", before.name)
            unheard = mail.fence(ledger, self.token) if before else []
            registry.remove(ledger, self.token)
            recovered, kept = self._recover(ledger, before.name, succession) if before else ([], [])
            recovered += [each for reply in unheard for each in reply.ended] + leases.prune(ledger)
            if before and succession.handover == "move":
                workers = before.max_workers
            else:
                # One that comes back after being pruned must not undo the limits set meanwhile.
                workers = self._orders.max_workers
                workers = workers or limits.adopt_settings(ledger).value("max_workers") or 0
            same_name = before.name if before and succession.handover else None
            self.name = runners.free_name(db, settings.runner_name or same_name)
            # On a cluster its name is a label too, which ties an `@reboot` run to its machine.
            labels = dict.fromkeys([*settings.labels, *[self.name] * db.shared])
            self._reach = Reach(labels, settings.projects)
            runner = {
                "name": self.name,
                "token": self.token,
                "host": os.uname().nodename,
                "pid": os.getpid(),
                "state": "running",
                "paused": before.paused if before else int(self._orders.paused),
                "max_workers": workers,
                "labels": rows.to_json([*labels]),
                "projects": rows.to_json(settings.projects),
                "grace": settings.grace,
                "started_at": ledger.now,
                "seen_at": ledger.now,
                "expires_at": leases.expiry(ledger),
                "version": __version__,
                "epoch": (epoch := ledger.state.next_turn()),
                "capacity": rows.to_json(
                    self.capacity._replace(resources={**self.capacity.resources})
                ),
            }
            if before and succession.keeps_drain:
                runner |= {name: getattr(before, name) for name in _OF_A_DRAIN}
            if before:
                runner |= {name: getattr(before, name) for name in _OF_A_RESERVATION}
            db.insert("runners", list(runner), [list(runner.values())])
            channels.declare(ledger, self.name, self._channels, succession.kept)
            registry.note_start(ledger, self.name)
            for row in kept:
                if row.runner != self.name:
                    ledger.update(row, runner=self.name)
            schedules.bring_back(ledger)
            boots.fire_unfired(ledger, self.name)
            ledger.order()
            self._registered_alone = len(runners.tokens(db)) == 1
        self._epoch = epoch
        self._slots = {row.id: row.slot or 0 for row in kept}
        self._recovered += recovered
        self._surroundings = _NO_SURROUNDINGS
        return {self._marker(row): (row.id, row.attempt) for row in kept}

    def _marker(self, row: JobRow) -> str:
        return variables.marker(self.token, row.id, row.attempt)

    def _recover(
        self, ledger: Ledger, name: str, succession: Succession
    ) -> tuple[list[Ended], list[JobRow]]:
        """End the predecessor's attempts that no keeper has, and return the others too."""
        jobs = runners.jobs_of(self.db, name)
        fate = attempts.lost_with_its_keeper(name)
        if succession.all_found:
            fate = Result(0, 0, started=False)
        results = [
            fate._replace(job_id=row.id, attempt=row.attempt)
            for row in jobs
            if self._marker(row) not in succession.kept
        ]
        kept = [row for row in jobs if self._marker(row) in succession.kept]
        return attempts.finish(ledger, name, results), kept

    def await_successor(self) -> float | None:
        """Lengthen the lease, if there is one. Returns its end, on the monotonic clock."""
        if not self.db.lease:
            return None
        began = time.monotonic()
        with Ledger(self.db) as ledger:
            if self.token not in runners.tokens(self.db).values():
                return None
            leases.renew(ledger, self.token, HANDOVER_LEASE)
            mail.dismiss(ledger, self.token)
        return began + HANDOVER_LEASE

    def leave(self) -> bool:
        """False if it still has jobs in its name. It then stays registered, to be succeeded."""
        with Ledger(self.db) as ledger:
            mail.fence(ledger, self.token)
            if has_no_jobs := not runners.jobs_of(self.db, self.name):
                registry.leave(ledger, self.name, self.token)
        return has_no_jobs

    def step(self, report: Report) -> Step:
        began = time.monotonic()
        # After a failed step, nothing is known of what its transaction did.
        in_doubt, self._in_doubt = self._in_doubt, True
        slots = self._slots.copy()
        for result in report.results:
            slots.pop(result.job_id, None)

        with Ledger(self.db) as ledger:
            clock_offset = self._follow_clock(ledger)
            if report.drain_by is not None:
                self._record_drain(ledger, report.drain_by, clock_offset)
            if report.restart_refusal:
                registry.refuse_restart(ledger, self.name, rows.storable(report.restart_refusal))
            orders = self._orders_now(ledger, clock_offset)
            renewing = began >= self._renew_at or (in_doubt and bool(self.db.lease))
            ended = [*self._recovered, *(self._renew(ledger) if renewing else ())]
            if orders.alone:  # the leader that made them may have left
                mail.close_offers(ledger)
            replies, epoch = self._read_mail(ledger, in_doubt=in_doubt)
            ended += [each for reply in replies for each in reply.ended]
            if report.notes:
                attempts.annotate(ledger, self.name, report.notes)
            if report.results:
                ended += attempts.finish(ledger, self.name, report.results)
            if in_doubt:
                self._give_back_unheard_claims(ledger, slots)
            if renewing or report.summoned or ledger.timers_due():
                inbox.admit(ledger)
            if ledger.timers_due():
                timers.run_due(ledger)
            surroundings = report.low_memory, report.foreign_gpus
            if surroundings != self._surroundings or in_doubt:
                registry.note_surroundings(ledger, self.name, *surroundings)
            claims, open_gpus = [], {}
            # A drain waits for hooks and alerts, so the runner must hear of them before it ends.
            has_news = report.results or ended or (orders is not self._orders and orders.alerts)
            if orders.takes_work and report.claiming and not ledger.state.paused:
                open_gpus = self._open_gpus(ledger, report)
                if not open_gpus.keys() - (report.checked_gpus or ()):
                    claims = self._claim(ledger, slots, orders.max_workers, report)
                if open_gpus and any(claim.gpus for claim in claims):
                    open_gpus = self._open_gpus(ledger, report)
            elif orders.state == "draining" and not (slots or has_news or report.busy):
                registry.drained(ledger, self.name)
            ledger.finish_reviews()
            orders = self._orders_now(ledger, clock_offset)
            if left := report.leaving and orders.state == "drained":
                # It leaves in this same commit, so nobody can abort the drain of a runner that is
                # going.
                registry.leave(ledger, self.name, self.token)
            idle = bool(ended) and not slots and attempts.nothing_is_due(ledger)
            ledger.wakes = not orders.alone

        changed = orders if orders is not self._orders else None
        self._slots, self._orders, self._orders_seen = slots, orders, ledger.state.orders
        self._clock_offset, self._in_doubt, self._recovered = clock_offset, False, []
        self._surroundings, self._epoch = surroundings, epoch
        self._no_mail_under = self._orders_seen if orders.alone else -1
        if renewing:
            self._renew_at = began + leases.heartbeat(self.db.settings)
        next_step = min(ledger.state.next_due - clock_offset, self._renew_at)
        if orders.state == "draining" and has_news:
            next_step = began
        renewed = began if renewing else None
        next_step_in = next_step - time.monotonic()
        return Step(claims, ended, changed, next_step_in, idle, renewed, left, open_gpus)

    def _open_gpus(self, ledger: Ledger, report: Report) -> dict[str, bool]:
        if report.checked_gpus is None or not ledger.state.shaped:
            return {}
        return backfill.open_gpus(ledger.db, self.name, self.capacity)

    def _read_mail(self, ledger: Ledger, *, in_doubt: bool) -> tuple[list[mail.Reply], int]:
        """Its replies, and its epoch from now on."""
        if self.db.shared and in_doubt:
            replies = mail.fence(ledger, self.token)
            return replies, self.db.value(
                "SELECT epoch FROM runners WHERE token = ?", (self.token,)
            )
        # Whoever joins or leaves changes the orders, and may have left mail that nobody will read.
        if self.db.shared and (ledger.state.offering or ledger.state.orders != self._no_mail_under):
            return mail.settle_up(ledger, self.token), self._epoch
        return [], self._epoch

    def _renew(self, ledger: Ledger) -> list[Ended]:
        leases.renew(ledger, self.token)
        return leases.prune(ledger) if time.monotonic() >= self._prune_after else []

    def _follow_clock(self, ledger: Ledger) -> float:
        """Allow for any jump of the wall clock, and return its offset from the monotonic clock."""
        offset = ledger.now - time.monotonic()
        jump = offset - (self._clock_offset or offset)
        if abs(jump) > leases.CLOCK_JUMP:
            # Every lease looks expired after a jump forward, until its runner renews it.
            if self.db.lease:
                self._renew_at, self._prune_after = 0, time.monotonic() + self.db.lease
            # The time is read again in case this process was only stopped for a while.
            offset = self.db.now() - time.monotonic()
            jump = offset - (self._clock_offset or offset)
            first = self.db.value("SELECT token FROM runners ORDER BY name LIMIT 1")
            if abs(jump) > leases.CLOCK_JUMP and first == self.token:
                timers.follow_clock(ledger, jump)
        return offset

    def _record_drain(self, ledger: Ledger, deadline: float, clock_offset: float) -> None:
        grace = None if deadline == inf else deadline + clock_offset - ledger.now
        history.record(ledger, "drain", self.name, "begun by a signal, or by its host")
        registry.drain(ledger, self.name, grace)

    def _orders_now(self, ledger: Ledger, clock_offset: float) -> Orders:
        if ledger.state.orders == self._orders_seen:
            return self._orders
        ledger.flush()
        return self._read_orders(clock_offset)

    def _read_orders(self, clock_offset: float) -> Orders:
        mine = self.db.query(
            """SELECT state, drain_deadline, max_workers, restart_asked, paused,
               (SELECT count(*) FROM runners) FROM runners WHERE token = ?""",
            (self.token,),
        )
        if not mine:
            raise Pruned(f"{self.name} missed its lease, and its jobs have been recovered")
        [(state, deadline, max_workers, restart, paused, registered)] = mine
        asked = self.db.query(
            """SELECT id, cause, message, options, frozen FROM jobs WHERE stage = 'running'
               AND runner = ?""",
            (self.name,),
        )
        return Orders(
            state,
            None if deadline is None else deadline - clock_offset,
            max_workers,
            {job_id: (cause, message) for job_id, cause, message, *_ in asked if cause},
            frozenset(job_id for job_id, *_, frozen in asked if frozen),
            registered == 1,
            bool(restart),
            channels.due(self.db, self.token, self._channels, clock_offset),
            timeouts={job_id: rows.options_of(options).timeout for job_id, *_, options, _ in asked},
            paused=bool(paused),
        )

    def _give_back_unheard_claims(self, ledger: Ledger, slots: Mapping[int, int]) -> None:
        """A commit can succeed though its answer is lost. The runner never heard of the claims in
        it, so their jobs go back to the queue."""
        unheard = [
            Result(row.id, row.attempt, started=False)
            for row in runners.jobs_of(ledger.db, self.name)
            if row.id not in slots
        ]
        attempts.finish(ledger, self.name, unheard)

    def _claim(
        self, ledger: Ledger, slots: dict[int, int], max_workers: int, report: Report
    ) -> list[Claim]:
        held = set(slots.values())
        wanted = max(0, min(max_workers - len(held), CLAIMS_IN_ONE_STEP))
        free = islice((slot for slot in count() if slot not in held), wanted)
        seats = [Seat(self.name, slot) for slot in free]
        if seats and (ledger.state.shaped or report.low_memory):
            mail.close_offers(ledger)
            machine = Machine(self.capacity, max_workers, (), report.foreign_gpus)
            claimed = backfill.claim(ledger, self._reach, seats, machine, report.low_memory)
        else:
            lanes = ReachableLanes(ledger.db, ledger.state, self._reach)
            claimed = attempts.claim(ledger, lanes, seats)
        claims, given_back = self._prepare(claimed, slots)
        if given_back:
            attempts.finish(ledger, self.name, given_back)
            ledger.due(ledger.now + _FULL_DISK_PAUSE)
        if len(claims) == CLAIMS_IN_ONE_STEP:
            ledger.due(0)
        return claims

    def _prepare(
        self, claimed: Sequence[Claimed], slots: dict[int, int]
    ) -> tuple[list[Claim], list[Result]]:
        """The claims that can be started, which are given their `slots`, and the others."""
        claims, given_back = [], []
        for each in claimed:
            try:
                claims.append(self._claim_of(each))
                slots[each.row.id] = each.slot
            except OSError as error:
                why = f"could not start yet: {error.strerror}"
                given_back.append(
                    Result(each.row.id, each.row.attempt + 1, message=why, started=False)
                )
        return claims, given_back

    def _claim_of(self, claimed: Claimed) -> Claim:
        row, _, slot, key_slot, cards = claimed
        spec, attempt = rows.spec_of(row), row.attempt + 1
        if is_stored(spec.stdin):
            spec = spec._replace(stdin=stored_stdin.file_of(self.db, spec.stdin))
        inheritance = self._inheritance(row.environment)
        log = logs.log_path(self.db, row.id, attempt)
        # An old file at this path is emptied now. After the commit, readers would take what it
        # holds for this attempt's output.
        has_file = logs.empty_if_there(log)
        return Claim(row.id, attempt, spec, inheritance, slot, key_slot, log, has_file, cards)
