"""A runner without processes, and clocks that a test moves."""

import os
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace

import hypothesis

from tuirunner.config.settings import load_settings
from tuirunner.keeper.directory import Directory
from tuirunner.model.capacity import Capacity
from tuirunner.model.variables import marker
from tuirunner.store.db import home
from tuirunner.store.db.connect import open_database
from tuirunner.store.db.postgres import connection as postgres
from tuirunner.store.db.sqlite import connection as sqlite
from tuirunner.store.dispatch import dispatcher
from tuirunner.store.dispatch.attempts import Result
from tuirunner.store.dispatch.dispatcher import Dispatcher
from tuirunner.store.dispatch.follower import Follower
from tuirunner.store.dispatch.leader import Leader
from tuirunner.store.dispatch.steps import Report, Succession
from tuirunner.store.jobs.verdicts import Remembered

SMALL_MACHINE = Capacity(4, 8_000_000_000, ("0", "1"), {"licence": 2})
_POSTGRES_NOW = postgres._NOW


class Clock:
    def __init__(self, monkeypatch):
        self._monkeypatch = monkeypatch
        self.wall = self.monotonic = 0
        self.jump(0)
        wall = SimpleNamespace(time=self.now, monotonic=time.monotonic, sleep=time.sleep)
        monkeypatch.setattr(sqlite, "time", wall)
        steady = SimpleNamespace(monotonic=lambda: time.monotonic() + self.monotonic)
        monkeypatch.setattr(dispatcher, "time", steady)

    def now(self):
        return time.time() + self.wall

    def jump(self, seconds):
        """Only the wall clock moves."""
        self.wall += seconds
        self._monkeypatch.setattr(postgres, "_NOW", f"({_POSTGRES_NOW} + {self.wall})")

    def advance(self, seconds):
        self.monotonic += seconds
        self.jump(seconds)

    def advance_to(self, moment):
        self.advance(moment - self.now())


class PaperRunner:
    kind = Dispatcher

    def __init__(self, capacity=SMALL_MACHINE, **overrides):
        self.capacity, self.surroundings = capacity, {}
        self.db = open_database(load_settings(overrides))
        self.duty = self.kind(self.db, os.urandom(8).hex(), capacity)
        if self.db.shared:  # by which a client knows it for this home's
            home.prepare(self.db.settings.home)
            os.makedirs(Directory(self.db.settings.home, self.duty.token).path)
        self.db.attend(self.duty.token)
        self.duty.register()
        self._listener = self.db.listen()
        self.running = {}
        self.orders = None

    def step(self, *results):
        """Until nothing more is due. Returns the ids that it started, in order."""
        started = []
        while True:
            step = self.duty.step(Report(results, summoned=True, **self.surroundings))
            self.orders = step.orders or self.orders
            self.running |= {claim.job_id: claim for claim in step.claims}
            started += [claim.job_id for claim in step.claims]
            results = ()
            if step.next_step_in > 0:
                return started

    def be_succeeded(self, **found):
        """By a runner whose keepers have the jobs in `running`. Returns those that it adopted."""
        token = self.duty.token
        kept = [marker(token, claim.job_id, claim.attempt) for claim in self.running.values()]
        self.duty = self.kind(self.db, token, self.capacity)
        return {job_id for job_id, _ in self.duty.register(Succession(kept, **found)).values()}

    def result(self, job_id, cause=None):
        claim = self.running.pop(job_id)
        code = {None: 0, "exit": 1}.get(cause)
        result = Result(job_id, claim.attempt, cause, exit_code=code, result=str(claim.attempt))
        return result._replace(remembered=None if cause else Remembered("{}", None))

    def finish(self, job_id, cause=None):
        return self.step(self.result(job_id, cause))

    def run_all(self):
        """Finish jobs, oldest start first, until none starts. Returns the order of the starts."""
        order = self.step()
        while self.running:
            order += self.finish(next(iter(self.running)))
        return order

    def close(self):
        if self._listener:
            self._listener.close()
            self._listener = None
            self.db.close()


class PaperFollower(PaperRunner):
    """One of several on a shared store. It gets jobs only from offers and from a leader."""

    kind = Follower

    def step(self, *results):
        step = self.duty.step(Report(results, **self.surroundings))
        self.orders, self.should_lead = step.orders or self.orders, step.should_lead
        self.ended = step.ended
        self.running |= {claim.job_id: claim for claim in step.claims}
        return [claim.job_id for claim in step.claims]

    @contextmanager
    def leading(self):
        with closing(open_database(self.db.settings)) as db:
            yield Leader(db, self.duty.token)


def wipe(db):
    """Make the store new again, far more quickly than a new one is made."""
    db.begin()
    tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'tuirunner'"
    for table in db.column(
        tables if db.shared else "SELECT name FROM sqlite_master WHERE type = 'table'"
    ):
        if table != "version":
            db.execute(f"DELETE FROM {table}")
    db.execute("INSERT INTO state (changes) VALUES (0)")
    if db.shared:
        db.execute("ALTER SEQUENCE job_ids RESTART")
    db.commit()


def scaled(db, **more):
    """Hypothesis settings with fewer examples for PostgreSQL, where each costs more."""
    examples = hypothesis.settings().max_examples
    if not os.environ.get("SOAK"):  # shrinking a history takes minutes
        more |= {"phases": [hypothesis.Phase.generate]}
    return hypothesis.settings(max_examples=examples // 8 if db.shared else examples, **more)
