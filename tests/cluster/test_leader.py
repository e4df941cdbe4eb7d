"""A leader, followers and offers, with no processes, so that every interleaving can be chosen."""

import threading
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.store.simulation import Clock, PaperFollower, scaled, wipe
from tests.support import output
from tuirunner import BadInput, Selection
from tuirunner.store.admin import audit
from tuirunner.store.db.connect import open_database
from tuirunner.store.db.postgres.connection import Postgres
from tuirunner.store.dispatch import log_shipping, offering
from tuirunner.store.dispatch.steps import Report
from tuirunner.store.jobs.ledger import Ledger


class Cluster:
    def __init__(self, stack, count, workers, **settings):
        self._stack, self._settings = stack, {"max_workers": workers, **settings}
        self.runners = [self.join() for _ in range(count)]
        self.leader = stack.enter_context(self.runners[0].leading())
        self.runners[0].step()  # in which it learns that it is not alone
        self.hear()

    def join(self):
        return self._stack.enter_context(closing(PaperFollower(**self._settings)))

    def hear(self):
        return [job_id for runner in self.runners for job_id in runner.step()]

    def settle(self):
        """Returns the jobs that start."""
        started = self.hear()
        self.lead()
        return started + self.hear()

    def lead(self):
        """A crash or a long silence ends a runner's term, so any of them may be the leader."""
        for token in self.leader.db.column("SELECT token FROM leader"):
            self.leader._token = token
            self.leader.step()

    def warm_up(self):
        """Once a job has succeeded, its lane has offers."""
        self.settle()
        self.runners[0].finish(min(self.runners[0].running))
        self.settle()


@pytest.fixture(autouse=True)
def _all_are_near(monkeypatch):
    """On a busy machine, one runner may seem nearer than another and take over from it."""
    monkeypatch.setattr(Postgres, "distance", lambda _: 0.0)


@pytest.fixture
def cluster(queue):
    with ExitStack() as stack:
        yield lambda count=2, workers=1, **settings: Cluster(stack, count, workers, **settings)


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def turn_over(runner):
    return runner.finish(min(runner.running))


def test_runners_go_on_while_another_holds_the_lock_and_no_limit_is_passed(queue, cluster):
    queue.set_limit(2, project="p")
    runners = (ours := cluster(3)).runners
    queue.submit_many([{"command": "x", "project": "p"}] * 20)
    ours.warm_up()
    busy = [runner for runner in runners if runner.running]
    with Ledger(queue._db):
        assert [turn_over(runner) for runner in busy * 2] == [[4], [5], [6], [7]]
    assert ours.settle() == []
    assert (queue.status().counts["succeeded"], queue.summary()[0].peak) == (5, 2)
    assert audit.miscounts(queue._db) == []


@pytest.mark.parametrize(
    "change",
    [
        lambda queue: queue.pause(),
        lambda queue: queue.set_limit(1, project="p"),
        lambda queue: queue.set_limit(1, group="g"),
        lambda queue: queue.submit("x", priority=1),
        lambda queue: queue.hold("@g"),
        lambda queue: queue.submit("x", cpus=2),
    ],
    ids=["pause", "project limit", "group limit", "urgent job", "hold", "resources"],
)
def test_no_offer_outlasts_a_change_that_it_goes_against(queue, cluster, change):
    ours = cluster()
    queue.submit_many([{"command": "x", "project": "p", "group": "g"}] * 9)
    ours.warm_up()
    change(queue)
    assert turn_over(ours.runners[0]) == []


def test_the_log_of_a_job_that_started_on_its_offer_is_not_taken_for_a_dead_runners(queue, cluster):
    runner = (ours := cluster()).runners[0]
    queue.submit_many(["x"] * 9)
    ours.warm_up()
    [job_id] = turn_over(runner)
    assert queue.job(job_id).attempt == 0
    (log := Path(runner.running[job_id].log_path)).parent.mkdir(exist_ok=True)
    log.write_text("so far")
    list(log_shipping.salvage(runner.db))
    assert log.exists()
    turn_over(runner)
    ours.settle()
    list(log_shipping.salvage(runner.db))
    assert (log.exists(), output(queue, job_id)) == (False, b"so far")


def test_a_job_that_has_just_started_on_its_offer_is_treated_as_running(queue, cluster):
    runner = (ours := cluster()).runners[1]
    queue.submit_many(["x"] * 9)
    ours.warm_up()
    [started] = turn_over(runner)
    assert queue.job(started).state == "queued"
    assert queue.hold(started).refusals == [f"job {started} is running"]
    queue.cancel([started, started + 1])
    runner.step()
    assert list(runner.orders.stops) == [started]
    assert turn_over(runner) == [started + 2]


def test_offers_starve_no_other_project_and_no_lower_priority(queue, cluster):
    ours = cluster(workers=2, fair_share=4)
    queue.submit_many([{"command": "x", "project": "a"}] * 99)
    low = queue.submit_many([{"command": "x", "project": "a", "priority": -1}] * 99)
    ours.warm_up()
    started = []
    for runner in ours.runners * 16:
        started += turn_over(runner) + ours.settle()
    assert 6 <= sum(job_id in low for job_id in started) <= 9

    queue.cancel(low)
    queue.submit_many([{"command": "x", "project": "b"}] * 99)
    for runner in ours.runners * 4:
        ours.settle()
        turn_over(runner)
    ours.settle()
    assert [project.counts["running"] for project in queue.status().projects] == [2, 2]


@pytest.mark.parametrize(
    ("limit", "urgent"),
    [
        ({}, {"runs_on": ["gpu"]}),
        ({"project": "p"}, {"runs_on": ["gpu"]}),
        ({"group": "g"}, {"group": "g"}),
    ],
    ids=["labels", "labels in a full project", "in a full group"],
)
def test_offers_starve_no_urgent_job_that_no_free_worker_has_seen(queue, cluster, limit, urgent):
    ours = cluster(workers=2 if limit else 1, labels=["gpu"])
    queue.submit_many([{"command": "x", "project": "p", "group": "g"}] * 9)
    if limit:
        queue.set_limit(2, **limit)
    ours.warm_up()
    job_id = queue.submit("x", project="p", priority=1, **urgent)
    ours.settle()
    busy = next(runner for runner in ours.runners if runner.running)
    assert turn_over(busy) + ours.settle() == [job_id]


def test_a_retried_job_is_not_stopped_for_the_cancel_before(queue, cluster):
    runner = (ours := cluster()).runners[0]
    job_id = queue.submit("x", runs_on=[runner.duty.name])
    ours.settle()
    queue.cancel(job_id)
    runner.step()
    runner.finish(job_id, "cancelled")
    ours.settle()
    queue.retry(job_id)
    assert (ours.settle(), runner.orders.stops) == ([job_id], {})


def test_a_result_that_is_posted_as_the_last_other_runner_leaves_is_recorded(queue, cluster):
    runner, other = (ours := cluster()).runners
    job_id = queue.submit("x")
    ours.settle()
    other.duty.leave()
    runner.finish(job_id)
    assert ours.leader.step() is None
    runner.step()
    assert queue.job(job_id).state == "succeeded"


def test_a_runner_that_the_leader_leaves_alone_closes_its_offers(queue, cluster):
    first, second = (ours := cluster()).runners
    queue.submit_many(["x"] * 9)
    ours.warm_up()
    queue.drain(runner=first.duty.name)
    turn_over(first)
    assert first.duty.leave()
    second.step()
    second.step()
    assert queue._db.query("SELECT offering, (SELECT count(*) FROM offers) FROM state") == [(0, 0)]


def test_a_drain_waits_for_the_hook_of_a_job_whose_end_the_leader_recorded(queue, cluster):
    runner = (ours := cluster(on_finish="true")).runners[0]
    job_id = queue.submit("x")
    ours.settle()
    queue.drain(runner=runner.duty.name)
    runner.finish(job_id)
    ours.leader.step()
    step = runner.duty.step(Report(leaving=True))
    assert ([each.row.id for each in step.ended], step.left) == ([job_id], False)
    assert runner.duty.step(Report(leaving=True)).left


def test_the_queue_is_not_idle_between_a_job_and_its_dependant(queue, cluster):
    runner, other = (ours := cluster(on_idle="true")).runners
    queue.submit("x", needs=[job_id := queue.submit("x")])
    ours.settle()
    runner.finish(job_id)
    other.duty.step(Report(leaderless=True))
    assert not runner.duty.step(Report()).idle


def test_claims_that_a_frozen_runner_does_not_collect_go_to_another(queue, cluster, clock):
    frozen, other = (ours := cluster()).runners
    ours.settle()
    job_id = queue.submit("x")
    ours.leader.step()
    assert queue.job(job_id).runner == frozen.duty.name
    clock.advance(3)
    ours.leader._beat_at = 0
    ours.leader.step()
    assert (frozen.step(), other.step(), queue.job(job_id).attempt) == ([], [job_id], 1)


def test_a_message_that_arrives_after_its_runner_gave_up_on_it_starts_nothing(queue, cluster):
    runner = (ours := cluster()).runners[1]
    queue.submit_many(["x"] * 9)
    ours.warm_up()
    delayed, result = [], runner.result(min(runner.running))

    def lose(message):
        delayed.append(message)
        raise ConnectionError

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner.db, "exchange", lose)
        with pytest.raises(ConnectionError):
            runner.step(result)
    runner.step(result)
    runner.db.exchange(*delayed)
    ours.settle()
    running = {job_id for each in ours.runners for job_id in each.running}
    assert set(queue.ids(Selection(states=("running",)))) == running


def test_the_nearest_leads_and_another_takes_over_when_it_is_silent(queue, cluster):
    first, second = (ours := cluster()).runners
    ours.settle()
    assert (first.should_lead, second.should_lead) == (True, False)
    second.duty.distance = 0.08
    with second.leading() as successor:
        queue._db.execute("UPDATE leader SET led_at = led_at - 4")
        second.step()
        assert successor.step() is None
        queue._db.execute("UPDATE leader SET led_at = led_at - 4")
        second.step()
        assert (successor.step() is None, ours.leader.step() is None) == (False, True)
        first.step()
        assert (successor.step() is None, ours.leader.step() is None) == (True, False)


def test_a_runner_hears_of_its_jobs_ends_if_it_has_a_hook(queue, cluster):
    runner = (ours := cluster(on_finish="true")).runners[0]
    job_id = queue.submit("x", name="n")
    ours.settle()
    runner.finish(job_id, "exit")
    ours.leader.step()
    runner.step()
    [facts] = [ended.facts("r") for ended in runner.ended]
    assert (facts["JOB_NAME"], facts["STATE"], facts["EXIT_CODE"]) == ("n", "failed", 1)


@contextmanager
def running_errands(leader):
    done = threading.Event()

    def lead():
        while not done.wait(0.005):
            leader.step(["errand"])

    (thread := threading.Thread(target=lead)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_a_far_client_has_the_leader_write_for_it(queue, cluster, monkeypatch):
    (ours := cluster()).settle()
    queue.pause()
    monkeypatch.setattr(Postgres, "distance", lambda _: 0.08)
    writers, begin = set(), Postgres.begin
    monkeypatch.setattr(Postgres, "begin", lambda db: (writers.add(db), begin(db))[1])
    with running_errands(ours.leader):
        first = queue.submit("x", stdin=b"\xff", unique="u")
        jobs = [{"command": "x", "name": "a"}, {"command": "x", "needs": ["a", first]}]
        a, b = queue.submit_many(jobs)
        assert queue.submit("x", unique="u") == first
        assert queue.details(b).job.spec.needs == (first, a)
        assert list(queue.cancel(a, "why").ids) == [a]
        assert queue.retry(b).refusals == [
            f"job {b} needs job {a}, which did not succeed: retry that one"
        ]
        assert list(queue.ids("@2")) == [a, b]
        assert writers == {ours.leader.db}
        with pytest.raises(BadInput, match="no group 77"):
            queue.submit("x", group="77")
    assert (queue.count(), queue.job(a).message, audit.miscounts(queue._db)) == (3, "why", [])


acts = st.sampled_from(
    ["succeed"] * 8
    + ["lead"] * 4
    + ["submit"] * 2
    + ["hear", "fail", "cancel", "hold", "release", "limit", "group", "retry", "doubt", "crash"]
)


def test_no_interleaving_starts_a_job_twice_or_passes_a_limit(queue, settings, clock, monkeypatch):
    """What really runs is what the runners were told, whatever the store shows at the time."""
    monkeypatch.setattr(offering, "_MOST_OFFERS", 4)
    seen = Counter()

    @scaled(queue._db)
    @given(st.lists(st.tuples(acts, st.integers(0, 59)), min_size=60, max_size=90))
    def check(history):
        with closing(open_database(settings)) as db:
            wipe(db)
        with ExitStack() as stack:
            History(queue, Cluster(stack, 3, 2), clock, seen).play(history)

    check()
    assert seen["successors"] > 10


class History:
    def __init__(self, queue, cluster, clock, seen):
        self.queue, self.cluster, self.clock, self.seen = queue, cluster, clock, seen
        self.limits, self.starts, self.barred = {}, Counter(), set()
        self.submit(0)

    def running(self):
        return [claim for runner in self.cluster.runners for claim in runner.running.values()]

    def note(self, started):
        """A lowered limit stops nothing, so only a start that was decided after it is checked."""
        claims = {claim.job_id: claim for claim in self.running()}
        assert len(claims) == len(self.running()), "a job runs on two runners"
        for job_id in started:
            claim = claims[job_id]
            self.starts[job_id, claim.attempt] += 1
            assert self.starts[job_id, claim.attempt] == 1
            assert job_id not in self.barred, "a job started after it was held or cancelled"
            for field in ("project", "group"):
                name = getattr(claim.spec, field)
                count = sum(getattr(each.spec, field) == name for each in claims.values())
                assert count <= self.limits.get((field, name), 99)
        for runner in self.cluster.runners:
            assert (
                len({claim.slot for claim in runner.running.values()}) == len(runner.running) <= 2
            )

    def submit(self, number):
        fields = {"project": "ab"[number % 5 == 4], "priority": -(number % 7 == 6), "group": "g"}
        self.queue.submit_many([{"command": "x", "retries": 1, "backoff": 0, **fields}] * 12)

    def act(self, act, number):
        queue, cluster = self.queue, self.cluster
        runner = cluster.runners[number % 3]
        waiting = list(queue.ids(Selection(states=("queued", "blocked"))))
        chosen = waiting[number % 3 :][:2]
        if act in ("succeed", "fail") and runner.running:
            started = runner.finish(min(runner.running), None if act == "succeed" else "exit")
            self.seen["successors"] += len(started)
            self.note(started)
        elif act == "submit":
            self.submit(number)
        elif act == "hear":
            self.note(runner.step())
        elif act in ("cancel", "hold"):
            changed = getattr(queue, act)(chosen).ids
            self.barred |= {job.id for job in queue.jobs(changed) if job.state != "running"}
        elif act in ("release", "retry"):
            self.barred -= set(getattr(queue, act)(Selection()).ids)
        elif act in ("limit", "group"):
            self.note(cluster.hear())
            field, name = ("project", "a") if act == "limit" else ("group", "g")
            queue.set_limit(2 + number % 4, **{field: name})
            self.limits[field, name] = 2 + number % 4
        elif act == "doubt":
            runner.duty._in_doubt = True
            self.note(runner.step())
        elif act == "crash":
            adopted = runner.be_succeeded(all_found=True)
            assert adopted == set(runner.running)
        else:
            self.cluster.lead()

    def play(self, history):
        self.note(self.cluster.settle())
        for act, number in history:
            self.act(act, number)
        self.queue.release(Selection())
        self.barred.clear()
        assert any(self.wind_down() for _ in range(300))
        assert audit.miscounts(self.queue._db) == []
        attempts = self.queue._db.query("SELECT job, number FROM attempts")
        assert sorted(attempts) == sorted(self.starts)

    def wind_down(self):
        for runner in self.cluster.runners:
            self.note(runner.step(*map(runner.result, list(runner.running))))
        self.cluster.lead()
        return not any(project.unfinished for project in self.queue.status().projects)
