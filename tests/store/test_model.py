"""Random histories against a plain model of the whole queue."""

from collections import Counter
from dataclasses import dataclass

from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.store import reference
from tests.store.simulation import PaperRunner, scaled, wipe
from tests.support import both_databases, until
from tuirunner.model.selection import Selection
from tuirunner.model.states import STATES
from tuirunner.store import auditing

DELAY, LONG = 1000, 10_000  # LONG outlasts any backoff and any lease
projects = st.sampled_from("abc")
priorities = st.sampled_from([-1, 0, 1])
picks = st.integers(0, 11)


@dataclass(eq=False)
class Job(reference.Job):
    retries: int = 0
    needs: "Job | None" = None
    due: float | None = None
    held: bool = False
    backing_off: bool = False
    has_fallen_due: bool = False
    stopping: bool = False
    failures: int = 0
    starts: int = 0
    end: str | None = None
    cause: str | None = None

    __eq__ = object.__eq__


class Machine(RuleBasedStateMachine):
    def __init__(self, queue, db, clock):
        super().__init__()
        wipe(db)
        self.queue, self.db, self.clock = queue, db, clock
        self.jobs, self.results, self.draining = [], [], False
        self.rules = reference.Rules(max_workers=3, fair_share=2)
        self.start_runner()

    def start_runner(self):
        self.runner = PaperRunner(max_workers=3, fair_share=2)
        self.rules.max_workers, self.draining = 3, False

    def teardown(self):
        self.runner.close()

    def pick(self, index):
        return self.jobs[-1 - index % len(self.jobs)]

    def waits(self, job):
        return not job.end and job not in self.rules.running

    def expected(self, job):
        if job.end:
            return job.end, job.cause
        if job in self.rules.running:
            return "running", None
        if job.held:
            return "blocked", "held"
        if job.backing_off or job.due is not None:
            return "scheduled", None
        if job.needs and job.needs.end != "succeeded":
            return "blocked", "needs"
        return "queued", None

    def settle(self):
        """Jobs are in an order in which each comes after what it needs."""
        for job in self.jobs:
            if job.due is not None and job.due <= self.clock.wall:
                job.due, job.has_fallen_due = None, True
            broken = job.needs and job.needs.end in ("failed", "cancelled")
            if broken and self.waits(job):
                job.end, job.cause = "cancelled", "dependency"
            elif not broken and job.cause == "dependency":
                job.end = job.cause = None
            if (self.expected(job)[0] == "queued") != (job in self.rules.queued):
                (self.rules.queued.remove if job in self.rules.queued else self.rules.add)(job)

    def end_attempt(self, job, cause):
        self.rules.running.remove(job)
        if job.stopping:
            job.end, job.cause, job.stopping = "cancelled", "user", False
        elif cause and job.failures < job.retries:
            job.failures, job.backing_off = job.failures + 1, True
        else:
            job.end, job.cause = "failed" if cause else "succeeded", cause

    @rule(
        project=projects,
        priority=priorities,
        key=st.sampled_from([None, None, "k"]),
        retries=st.integers(0, 1),
        needs=st.none() | picks,
        waits=st.sampled_from([{}, {}, {}, {"hold": True}, {"delay": DELAY}]),
        copies=st.integers(1, 4),
    )
    def submit(self, project, priority, key, retries, needs, waits, copies):
        parent = self.pick(needs) if needs is not None and self.jobs else None
        fields = {"project": project, "priority": priority, "key": key, "retries": retries}
        wanted = fields | waits | {"command": "x", "backoff": 500, "needs": parent and [parent.id]}
        due = self.clock.wall + DELAY if "delay" in waits else None
        for job_id in self.queue.submit_many([wanted] * copies):
            self.jobs.append(Job(job_id, **fields, needs=parent, due=due, held="hold" in waits))

    @precondition(lambda self: self.rules.running)
    @rule(causes=st.lists(st.sampled_from([None, None, "exit"]), min_size=1, max_size=3))
    def finish(self, causes):
        for job, cause in zip(self.rules.running[:], causes, strict=False):
            # Twice, as after a commit whose answer was lost: the second must change nothing.
            self.results += [self.runner.result(job.id, cause)] * 2
            self.end_attempt(job, cause)

    @precondition(lambda self: self.jobs)
    @rule(index=picks)
    def cancel(self, index):
        job = self.pick(index)
        assert bool(self.queue.cancel(job.id).ids) == (not job.end)
        if self.waits(job):
            job.end, job.cause = "cancelled", "user"
        job.stopping = job in self.rules.running

    @precondition(lambda self: self.jobs)
    @rule(index=picks, priority=priorities)
    def reprioritise(self, index, priority):
        job = self.pick(index)
        self.queue.set_priority(job.id, priority)
        if self.waits(job):
            if job in self.rules.queued:
                self.rules.queued.remove(job)
            job.priority = priority

    @precondition(lambda self: self.jobs)
    @rule(index=picks, held=st.booleans())
    def hold(self, index, held):
        job = self.pick(index)
        (self.queue.hold if held else self.queue.release)(job.id)
        if self.waits(job):
            job.held = held

    @precondition(lambda self: self.jobs)
    @rule(index=picks)
    def retry(self, index):
        job = self.pick(index)
        may = bool(job.end) and not (job.needs and job.needs.end in ("failed", "cancelled"))
        assert bool(self.queue.retry(job.id).ids) == may
        if may:
            job.end = job.cause = job.due = None
            job.failures, job.held, job.backing_off = 0, False, False

    @rule(scope=st.sampled_from(["workers", "key", *"abc"]), limit=st.integers(1, 3))
    def limit(self, scope, limit):
        if scope == "workers":
            self.queue.set_limit(limit)
            self.rules.max_workers = limit
        elif scope == "key":
            self.queue.set_limit(limit, key="k")
            self.rules.key_limits["k"] = limit
        elif limit <= self.rules.max_workers:
            self.queue.set_limit(limit, project=scope)
            self.rules.project_limits[scope] = limit

    @rule(project=projects)
    def pause_or_resume(self, project):
        (self.queue.resume if project in self.rules.paused else self.queue.pause)(project)
        self.rules.paused ^= {project}

    @rule()
    def drain_or_abort(self):
        (self.queue.abort_drain if self.draining else self.queue.drain)()
        self.draining = not self.draining

    @rule(seconds=st.sampled_from([-8 * 3600, 8 * 3600]))
    def clock_jumps(self, seconds):
        # A job that has fallen due and is then placed anew looks at the clock again.
        if seconds > 0 or not any(job.has_fallen_due for job in self.jobs):
            self.clock.jump(seconds)

    @rule()
    def time_passes(self):
        self.clock.advance(LONG)
        for job in self.jobs:
            job.has_fallen_due |= job.backing_off
            job.backing_off = False

    @rule()
    def crash(self):
        self.runner.close()
        self.time_passes()
        for job in self.rules.running[:]:
            self.end_attempt(job, "lost")
        if self.db.shared:
            until(lambda: not self.db.attending([self.runner.duty.token]))
        self.start_runner()

    @invariant()
    def the_store_agrees(self):
        self.settle()
        started, self.results = self.runner.step(*self.results), []
        assert not (started and self.draining)
        for job_id in started:
            [job] = [job for job in self.rules.candidates() if job.id == job_id]
            self.rules.start(job)
            job.starts += 1
        assert self.draining or not self.rules.candidates(), "a worker idles beside eligible work"

        expected = {job.id: self.expected(job) for job in self.jobs}
        for job in self.rules.queued:
            if reason := self.rules.obstacle(job):
                expected[job.id] = ("blocked", reason)
        page = self.queue.page(limit=1000)
        assert {job.id: (job.state, job.cause or job.reason) for job in page} == expected
        states = Counter(state for state, _ in expected.values())
        assert +Counter(self.queue.status().counts) == states
        state = STATES[len(self.jobs) % len(STATES)]
        assert len(self.queue.ids(Selection(states=(state,)))) == states[state]
        assert set(self.runner.orders.stops) & set(self.runner.running) == {
            job.id for job in self.jobs if job.stopping
        }
        assert auditing.miscounts(self.db) == []
        ended = Counter({job.id: job.starts - (job in self.rules.running) for job in self.jobs})
        assert dict(self.db.query("SELECT job, count(*) FROM attempts GROUP BY job")) == +ended


@both_databases
def test_any_history_leaves_the_store_as_the_model(queue, db, clock):
    settings = scaled(db, stateful_step_count=50)
    run_state_machine_as_test(lambda: Machine(queue, db, clock), settings=settings)
