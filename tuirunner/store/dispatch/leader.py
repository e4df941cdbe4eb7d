"""The runner of a cluster that takes the writers' lock on behalf of all.

Its step absorbs the runners' reports, runs the timers, claims jobs for every free worker and makes
offers. Two leaders at once would do no harm, since each step has the lock.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import chain, count, islice, zip_longest
from typing import NamedTuple

from tuirunner.model.runner import Runner
from tuirunner.store.db.database import Database
from tuirunner.store.dispatch import attempts, backfill, errands, leases, mail, timers
from tuirunner.store.dispatch.attempts import CLAIMS_IN_ONE_STEP, Claimed, Seat
from tuirunner.store.dispatch.elections import BEAT
from tuirunner.store.dispatch.lanes import Reach, ReachableLanes
from tuirunner.store.dispatch.offering import Offering
from tuirunner.store.jobs import inbox
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import runners

_POLL = 0.05  # while there are offers, since a runner that takes one wakes nobody
_VACUUM_AFTER = 5000  # results

_ANY_MAY_START = """
    EXISTS (SELECT 1 FROM fronts WHERE top IS NOT NULL AND running < max_running)
    OR EXISTS (SELECT 1 FROM backlogs WHERE dormant = 1)"""
_VACANT = f"""
    SELECT token, slots, EXISTS (SELECT 1 FROM backlogs WHERE strpos(runs_on, name) > 0),
        {", ".join(runners.COLUMNS)}
    FROM runners LEFT JOIN (
        SELECT runner, array_agg(slot) AS slots FROM jobs WHERE stage = 'running' GROUP BY 1
    ) AS busy ON runner = name
    WHERE ({_ANY_MAY_START}) AND state = 'running' AND paused = 0 AND claiming = 1
    AND expires_at > ? AND coalesce(cardinality(slots), 0) < max_workers
    ORDER BY coalesce(cardinality(slots), 0), name"""


class _Vacancy(NamedTuple):
    """A runner with a free worker."""

    runner: Runner
    token: str
    busy_slots: list[int]
    is_asked_for: bool  # some queued job may have the runner's name among its labels

    def seats(self) -> Iterator[Seat]:
        wanted = min(self.runner.max_workers - len(self.busy_slots), CLAIMS_IN_ONE_STEP)
        free = islice((slot for slot in count() if slot not in self.busy_slots), wanted)
        return (Seat(self.runner.name, slot) for slot in free)

    def reach(self) -> Reach:
        runner = self.runner
        labels = [each for each in runner.labels if self.is_asked_for or each != runner.name]
        return _reach(tuple(labels), runner.projects)


_reach = lru_cache(maxsize=256)(Reach)


class Leader:
    """It needs a connection of its own, so that its runner never waits for the lock."""

    def __init__(self, db: Database, token: str) -> None:
        self.db = db
        self._token = token
        self._offering = Offering()
        self._clock_offset: float | None = None
        self._beat_at = self._prune_at = 0.0
        self._unvacuumed = 0
        self._has_errands = True

    def step(self, heard: Collection[str] = ()) -> float | None:
        """Returns how long the next one can wait, or None if it does not lead."""
        if "errand" in heard or self._has_errands:
            self._has_errands = errands.run_some(self.db)
        with Ledger(self.db, wakes=False) as ledger:
            orders = ledger.state.orders
            if not self._leads(ledger):
                return None
            absorbed = mail.absorb(ledger)
            if is_beat := time.monotonic() >= self._beat_at:
                mail.recall_expired(ledger)
                errands.forget_old(ledger)
                self._prune(ledger)
            if is_beat or "orders" in heard or ledger.timers_due():
                inbox.admit(ledger)
            if ledger.timers_due():
                timers.run_due(ledger)
            if not ledger.state.paused:
                self._claim(ledger)
            self._offering.renew(ledger, absorbed.ended)
            mail.answer(ledger, absorbed)
            ledger.finish_reviews()
            ledger.wakes = ledger.state.orders != orders
        if is_beat:
            self._beat_at = time.monotonic() + BEAT
        self._vacuum(len(absorbed.ended))
        if self._has_errands:
            return 0
        return min(ledger.state.next_due - ledger.now, _POLL if ledger.state.offering else BEAT)

    def _leads(self, ledger: Ledger) -> bool:
        """A runner that is alone takes its own steps, and needs no leader."""
        found = self.db.query(
            "UPDATE leader SET led_at = ? WHERE token = ? RETURNING (SELECT count(*) FROM runners)",
            (ledger.now, self._token),
        )
        if found == [(1,)]:
            self.db.execute("DELETE FROM leader")
            mail.close_offers(ledger)
            return False
        return bool(found)

    def _prune(self, ledger: Ledger) -> None:
        """Every lease looks expired after a jump of the clock, until its runner renews it."""
        now, settings = time.monotonic(), ledger.settings
        before, self._clock_offset = self._clock_offset, ledger.now - now
        if before is not None and abs(self._clock_offset - before) > leases.CLOCK_JUMP:
            self._prune_at = now + settings.lease
        if now >= self._prune_at and (lost := leases.prune(ledger)) and settings.on_finish:
            [name] = self.db.column("SELECT name FROM runners WHERE token = ?", (self._token,)) or [
                ""
            ]
            mail.reply(ledger, name, self._token, mail.Reply(ended=lost))

    def _claim(self, ledger: Ledger) -> None:
        """Runners that differ only in name are served together, so a step costs the same with any
        number of them. Each gets one job before any gets a second."""
        vacancies = [
            _Vacancy(runners.from_row(row), token, slots or [], is_asked_for)
            for token, slots, is_asked_for, *row in ledger.db.query(_VACANT, (ledger.now,))
        ]
        alike, claimed = defaultdict(list), list[Claimed]()
        found_nothing = set()
        for vacancy in vacancies:
            if not (ledger.state.shaped or vacancy.runner.low_memory):
                alike[vacancy.reach()].append(vacancy.seats())
                continue
            kind = vacancy.reach(), repr((vacancy.runner.capacity, vacancy.runner.max_workers))
            if kind not in found_nothing:
                claimed += (its_own := self._claim_what_fits(ledger, vacancy))
                if not (its_own or vacancy.busy_slots or vacancy.runner.capacity.gpus):
                    found_nothing.add(kind)
        for reach, seats in alike.items():
            in_turn = filter(None, chain.from_iterable(zip_longest(*seats)))
            lanes = ReachableLanes(ledger.db, ledger.state, reach)
            claimed += attempts.claim(ledger, lanes, list(islice(in_turn, 8 * CLAIMS_IN_ONE_STEP)))
        by_runner = defaultdict(list)
        for each in claimed:
            by_runner[each.runner].append(each)
        for runner, token, *_ in vacancies:
            if its_own := by_runner[runner.name]:
                mail.reply(ledger, runner.name, token, mail.Reply(its_own))
        if len(claimed) >= CLAIMS_IN_ONE_STEP:
            ledger.due(0)

    def _claim_what_fits(self, ledger: Ledger, vacancy: _Vacancy) -> list[Claimed]:
        """Only a runner can see whether someone else has just begun to use one of its cards."""
        runner, db = vacancy.runner, ledger.db
        if runner.capacity.gpus and backfill.open_gpus(db, runner.name, runner.capacity):
            if not db.query("SELECT 1 FROM replies WHERE token = ?", (vacancy.token,)):
                mail.reply(ledger, runner.name, vacancy.token, mail.Reply(must_step=True))
            return []
        mail.close_offers(ledger)
        seats, machine = list(vacancy.seats()), runner.machine(())
        return backfill.claim(ledger, vacancy.reach(), seats, machine, runner.low_memory)

    def _vacuum(self, results: int) -> None:
        """Dead rows gather just where the runners look first, and autovacuum comes too seldom."""
        self._unvacuumed += results
        if self._unvacuumed >= _VACUUM_AFTER:
            self._unvacuumed = 0
            self.db.execute("VACUUM (SKIP_LOCKED, TRUNCATE false) leader, offers, reports, replies")
