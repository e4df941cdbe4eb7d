"""A runner's side of a store that it shares with other runners.

Its usual step is one message, which holds nothing that others need while it is on the network. In
it the runner takes a successor for each job that has succeeded, posts its results for the leader,
and collects the leader's replies. What is rare, such as the end of a drain, takes the lock.
"""

import time
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from tuirunner.model.capacity import Capacity
from tuirunner.store.db.database import Database, Statement
from tuirunner.store.dispatch import leases, mail
from tuirunner.store.dispatch.attempts import Claimed, Result
from tuirunner.store.dispatch.dispatcher import NO_PREDECESSOR, Dispatcher
from tuirunner.store.dispatch.elections import BEAT, Term, take_over
from tuirunner.store.dispatch.steps import Claim, Report, Step, Succession
from tuirunner.store.jobs.lanes import lane_name, offer_name
from tuirunner.store.query.rows import JobRow

# The runner's row is locked to the end of the message. So whoever gives it another epoch is sure
# to see all that it did in the one before.
_IS_CURRENT = "FROM runners WHERE token = ? AND epoch = ?"
_TAKE = f"""
    WITH taken AS (
        UPDATE offers SET runner = ?, slot = ?, taken_at = {{now}} WHERE job = (
            SELECT job FROM offers WHERE lane = ? AND runner IS NULL
            ORDER BY job LIMIT 1 FOR UPDATE SKIP LOCKED)
        AND EXISTS (SELECT 1 {_IS_CURRENT} AND state = 'running' AND paused = 0
                    AND max_workers >= ? AND expires_at > {{now}} FOR SHARE SKIP LOCKED)
        RETURNING job)
    SELECT {", ".join(f"j.{column}" for column in JobRow._fields)},
        CASE WHEN j.id IS NULL THEN {{wake_leader}} END
    FROM (SELECT 1) AS one LEFT JOIN jobs j ON j.id = (SELECT job FROM taken)"""
_POST = f"""
    INSERT INTO reports (runner, token, at, body) SELECT name, token, {{now}}, ? {_IS_CURRENT}"""
_COLLECT = f"""
    WITH collected AS (
        DELETE FROM replies WHERE id = ANY (ARRAY(
            SELECT id FROM replies WHERE token = ? FOR UPDATE SKIP LOCKED))
        AND EXISTS (SELECT 1 {_IS_CURRENT} FOR SHARE SKIP LOCKED)
        RETURNING id, body)
    SELECT {{now}}, orders, (SELECT claiming {_IS_CURRENT}),
        (SELECT array_agg(body ORDER BY id) FROM collected),
        (SELECT count(*) FROM replies WHERE token = ?), passes_over, token, distance, led_at
    FROM state LEFT JOIN leader ON true"""
_TRY_AGAIN = 0.02


@lru_cache(maxsize=16)
def _filled_in(sql: str, now: str, wake_leader: str) -> str:
    return sql.format(now=now, wake_leader=wake_leader)


class Follower(Dispatcher):
    def __init__(self, db: Database, token: str, capacity: Capacity) -> None:
        super().__init__(db, token, capacity)
        self.distance = db.distance()
        self._lanes: dict[int, str] = {}  # of the running jobs
        self._claiming = 0  # as it is stored, or has been posted
        self._must_lock = False
        self._streak = 0  # its successors that have passed over work of lower priority
        self._given_back: list[Result] = []

    def register(self, succession: Succession = NO_PREDECESSOR) -> dict[str, tuple[int, int]]:
        adopted = super().register(succession)
        self._claiming, self._given_back, self.distance = -1, [], self.db.distance()
        self._orders = self._orders._replace(alone=self._registered_alone)
        return adopted

    def step(self, report: Report) -> Step:
        if self._given_back:
            report = report._replace(results=[*report.results, *self._given_back])
        if self._needs_the_lock(report) or not (step := self._exchange(report)):
            step = super().step(report)
            self._given_back, self._must_lock = [], bool(step.open_gpus)
            if not (self._orders.alone or self._claiming == report.claiming or self._must_lock):
                step = step._replace(next_step_in=min(step.next_step_in, _TRY_AGAIN))
        for result in report.results:
            if result.job_id not in self._slots:
                self._lanes.pop(result.job_id, None)
        return step

    def _needs_the_lock(self, report: Report) -> bool:
        state, has_jobs = self._orders.state, len(self._slots) > len(report.results)
        return (
            self._orders.alone
            or self._in_doubt
            or self._must_lock
            or report.leaderless
            or report.drain_by is not None
            or report.restart_refusal is not None
            or (state == "draining" and not has_jobs and not report.busy)
            or (state == "drained" and report.leaving)
        )

    def _claim_of(self, claimed: Claimed) -> Claim:
        self._lanes[claimed.row.id] = offer_name(lane_name(claimed.row))
        return super()._claim_of(claimed)

    def _exchange(self, report: Report) -> Step | None:
        """None if it must take the lock after all."""
        began = time.monotonic()
        if (renewing := began >= self._renew_at) and not leases.renew_unlocked(self.db, self.token):
            return None
        self._in_doubt = True
        places = self._places_to_pass_on(report)
        *takes, [(now, orders_now, claiming, bodies, waiting, passes_over, *leader)] = (
            self.db.exchange(self._message(report, places))
        )
        if claiming is None:  # it has been fenced, so nothing in the message counted
            return None
        replies = [*map(mail.Reply.decode, bodies or ())]
        # They are gone from the store, so their hooks must outlast a failure of what follows.
        self._recovered += [each for reply in replies for each in reply.ended]
        claimed = [each for reply in replies for each in reply.claimed]
        for (_, slot), [(*row, _)] in zip(places, takes, strict=False):
            if row[0] is not None:
                claimed.append(Claimed(JobRow(*row), self.name, slot))
        # A place that was not passed on goes to the leader, which gives it to a lower priority.
        streak = self._streak + len(claimed) - sum(len(reply.claimed) for reply in replies)
        gave_up = len(self._places(report)) - len(places)
        self._streak = max(0, streak - gave_up * (self.db.settings.fair_share - 1)) * (
            passes_over or 0
        )
        slots = self._slots.copy()
        for result in report.results:
            slots.pop(result.job_id, None)
        claims, given_back = self._prepare(claimed, slots)
        offset, orders = now - time.monotonic(), self._orders
        # Orders that were read earlier may be about a job that it has only now heard of, or else
        # about an earlier attempt at that job.
        if orders_now != self._orders_seen or any(job.job_id in orders.timeouts for job in claims):
            with self.db.snapshot():
                orders = self._read_orders(offset)
        is_news = orders is not self._orders

        term = Term(*leader)
        should_lead, term_ends_in = term.token == self.token, term.ends_for(self.distance) - now
        if term_ends_in <= 0 and not (should_lead or orders.alone):
            should_lead = take_over(self.db, term, self.token, self.distance)
        has_jumped = abs(offset - (self._clock_offset or offset)) > leases.CLOCK_JUMP
        self._must_lock = has_jumped or any(reply.must_step for reply in replies)
        self._clock_offset = self._clock_offset if has_jumped else offset
        self._slots, self._orders, self._orders_seen = slots, orders, orders_now
        self._surroundings = report.low_memory, report.foreign_gpus
        self._claiming = report.claiming if self._claiming != report.claiming else claiming
        ended, self._recovered = self._recovered, []
        self._in_doubt, self._given_back = False, given_back
        if renewing:
            self._renew_at = began + leases.heartbeat(self.db.settings)

        pause = min(self._renew_at - time.monotonic(), max(term_ends_in, BEAT))
        if given_back or waiting > len(replies) or self._claiming != report.claiming:
            pause = min(pause, BEAT if given_back else _TRY_AGAIN)
        if self._needs_the_lock(report._replace(results=())):
            pause = 0
        idle = any(reply.idle for reply in replies)
        step = Step(claims, ended, orders if is_news else None, pause, idle, None, False)
        return step._replace(renewed=began if renewing else None, should_lead=should_lead)

    def _places_to_pass_on(self, report: Report) -> list[tuple[str, int]]:
        places, fair_share = self._places(report), self.db.settings.fair_share
        owed = (self._streak + len(places)) // fair_share if fair_share and self._streak else 0
        return places[owed:]

    def _places(self, report: Report) -> list[tuple[str, int]]:
        """The lane and the slot of each job that has succeeded."""
        if not report.claiming or report.low_memory or not self._orders.takes_work:
            return []
        succeeded = {each.job_id for each in report.results if each.started and not each.cause}
        return [
            (self._lanes[job_id], self._slots[job_id])
            for job_id in succeeded
            if job_id in self._lanes and job_id in self._slots
        ]

    def _message(self, report: Report, places: Sequence[tuple[str, int]]) -> list[Statement]:
        """The report comes first, so that no job seems to start before its predecessor ended."""
        words = self.db.now_sql(), self.db.wake_leader_sql()
        me, now, settings = (self.token, self._epoch), time.monotonic(), self.db.settings
        surroundings = report.low_memory, report.foreign_gpus
        letter = mail.Letter(
            [each._replace(ended=min(0, (each.ended or now) - now)) for each in report.results],
            report.notes,
            bool(settings.on_finish or settings.on_idle),
            None if self._claiming == report.claiming else report.claiming,
            None
            if surroundings == self._surroundings
            else (report.low_memory, [*report.foreign_gpus]),
        )
        has_other_news = letter.notes or letter.claiming is not None or letter.surroundings
        message: list[tuple[str, Sequence[Any]]] = []
        if letter.results or has_other_news:
            message.append((_POST, (letter.encode(), *me)))
        for lane, slot in places:
            message.append((_TAKE, (self.name, slot, lane, *me, len(self._slots))))
        if has_other_news or len(letter.results) > len(places):
            message.append(("SELECT {wake_leader}", ()))
        message.append((_COLLECT, (self.token, *me, *me, self.token)))
        return [(_filled_in(sql, *words), params) for sql, params in message]
