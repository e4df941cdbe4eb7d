"""Who goes next, on both databases and in the pool."""

from contextlib import closing
from dataclasses import dataclass

import trio
import trio.testing
from hypothesis import given
from hypothesis import strategies as st

import tuirunner
from tests.store.reference import Job, Rules
from tests.store.simulation import PaperRunner, scaled, wipe
from tests.support import both_databases
from tuirunner.store.admin import audit
from tuirunner.store.dispatch import lanes
from tuirunner.store.jobs import keys

LIMITS = {"a": 1, "b": 2}
submissions = st.tuples(st.sampled_from("abcd"), st.sampled_from([-10, 0, 0, 10, 10, 11]))
histories = st.lists(submissions | submissions | st.integers(0, 9), min_size=20, max_size=60)
shapes = {
    "history": histories,
    "workers": st.integers(2, 4),
    "fair_share": st.sampled_from([0, 1, 2, 3]),
}


def play(history, rules):
    """Yields each event, with the starts that must follow it. At the end every job finishes."""
    last_id = 0
    for event in [*history, *[0] * len(history)]:
        if isinstance(event, tuple):
            rules.add(job := Job(last_id := last_id + 1, *event))
            yield "submit", job, rules.fill()
        elif rules.running:
            yield "finish", rules.running.pop(event % len(rules.running)), rules.fill()


@both_databases
def test_the_store_starts_what_the_plain_rules_would(queue, db, monkeypatch):
    monkeypatch.setattr(lanes, "_FEW_LEVELS", 2)  # so that both ways of looking are taken

    @given(**shapes)
    def check(history, workers, fair_share):
        wipe(db)
        runner = PaperRunner(max_workers=workers, project_limits=LIMITS, fair_share=fair_share)
        try:
            for event, job, starts in play(history, Rules(workers, fair_share, LIMITS)):
                if event == "submit":
                    assert queue.submit("x", project=job.project, priority=job.priority) == job.id
                    assert runner.step() == starts
                else:
                    assert runner.finish(job.id) == starts
        finally:
            runner.close()

    scaled(db)(check)()


@dataclass
class LabelledJob(Job):
    runs_on: tuple = ()

    @property
    def lane(self):
        return *super().lane, self.runs_on


class RulesWithReach(Rules):
    labels, projects = ("gpu", "ssd"), ()

    def obstacle(self, job):
        served = job.project in (self.projects or [job.project])
        return super().obstacle(job) if served and {*job.runs_on} <= {*self.labels} else "no_runner"


gated_jobs = st.tuples(
    st.sampled_from("abc"),
    st.sampled_from([0, 1, 2, 3]),
    st.sampled_from([None, "k", "k", "l"]),
    st.sampled_from([(), (), ("gpu",), ("gpu", "ssd"), ("ssd",), ("gpu", "tpu"), ("gp",)]),
)
gated_events = st.tuples(
    st.sampled_from([*["submit"] * 6, "finish", "finish", "cancel", "limit", "key", "pause"]),
    gated_jobs,
    st.integers(1, 3),
)


@both_databases
def test_crowded_keys_and_labels_change_no_start_and_no_count(queue, db, monkeypatch):
    monkeypatch.setattr(keys, "_FEW_LANES", 1)
    monkeypatch.setattr(lanes, "_FEW_LEVELS", 2)

    def happen(rules, runner, action, fields, number):
        """Returns the results for the runner's next step."""
        job = LabelledJob(0, *fields)
        if action == "submit":
            options = {name: value for name, value in vars(job).items() if name != "id" and value}
            job.id = queue.submit("x", **options)
            rules.add(job)
        elif action == "finish" and rules.running:
            return [runner.result(rules.running.pop(number % len(rules.running)).id)]
        elif action == "cancel" and rules.queued:
            queue.cancel(rules.queued.pop(number % len(rules.queued)).id)
        elif action == "limit":
            queue.set_limit(number, project=job.project)
            rules.project_limits[job.project] = number
        elif action == "key":
            queue.set_limit(number, key="k")
            rules.key_limits["k"] = number
        elif action == "pause":
            (queue.resume if job.project in rules.paused else queue.pause)(job.project)
            rules.paused ^= {job.project}
        return []

    @given(st.lists(gated_events, min_size=30, max_size=50), st.sampled_from([(), (), ("a", "b")]))
    def check(history, projects):
        wipe(db)
        rules = RulesWithReach(3, 2)
        rules.projects = projects
        flags = {"max_workers": 3, "fair_share": 2, "labels": rules.labels}
        with closing(PaperRunner(**flags, projects=projects or None)) as runner:
            for event in history:
                assert runner.step(*happen(rules, runner, *event)) == rules.fill()
            blocked = [job.id for job in rules.queued if rules.obstacle(job)]
            assert queue.status().counts["blocked"] == len(blocked)
            assert [job.id for job in queue.jobs() if job.state == "blocked"] == blocked
            assert [
                job.id for job in queue.jobs(tuirunner.Selection(states=("blocked",)))
            ] == blocked
            assert audit.miscounts(db) == []
            while rules.running:
                assert runner.finish(rules.running.pop(0).id) == rules.fill()

    scaled(db)(check)()


@given(**shapes)
def test_the_pool_starts_what_the_plain_rules_would(history, workers, fair_share):
    async def main():
        gates, started = {}, []

        async def work(job_id):
            started.append(job_id)
            await gates[job_id].wait()

        async with tuirunner.open_pool(
            max_workers=workers, project_limits=LIMITS, fair_share=fair_share
        ) as pool:
            for event, job, starts in play(history, Rules(workers, fair_share, LIMITS)):
                if event == "submit":
                    gates[job.id] = trio.Event()
                    await pool.submit(work, job.id, project=job.project, priority=job.priority)
                else:
                    gates[job.id].set()
                await trio.testing.wait_all_tasks_blocked()
                assert sorted(started) == sorted(starts)
                started.clear()

    trio.run(main)


@both_databases
def test_the_tenth_start_goes_to_the_lane_served_longest_ago(queue, paper):
    low_a, low_a2, low_b = (queue.submit("x", project=name, priority="low") for name in "aab")
    high = list(queue.submit_many([{"command": "x", "project": "c", "priority": "high"}] * 30))
    order = paper(max_workers=1).run_all()
    assert order == [*high[:9], low_a, *high[9:18], low_b, *high[18:27], low_a2, *high[27:]]


@both_databases
def test_the_fair_share_goes_round_many_lanes_as_round_a_few(queue, paper):
    rules = Rules(1, 2)
    priorities = [7 * n % 20 for n in range(20)] * 2
    ids = queue.submit_many({"command": "x", "priority": each} for each in priorities)
    for job_id, priority in zip(ids, priorities, strict=True):
        rules.add(Job(job_id, "default", priority))
    expected = []
    while started := rules.fill():
        expected += started
        rules.running.clear()
    assert paper(max_workers=1, fair_share=2).run_all() == expected


def test_a_fair_share_of_zero_is_strict_priority(queue, paper):
    low = queue.submit("x", priority="low")
    high = queue.submit_many(["x"] * 25)
    assert paper(max_workers=1, fair_share=0).run_all() == [*high, low]


@both_databases
def test_a_full_project_or_key_holds_up_nobody_else(queue, paper):
    queue.submit_many([{"command": "x", "project": "noisy", "priority": "high"}] * 50)
    queue.submit_many([{"command": "x", "project": "ml", "key": "gpu", "priority": "high"}] * 50)
    plain = queue.submit("x", project="ml", priority="low")
    started = paper(max_workers=8, project_limits={"noisy": 2}).step()
    assert sorted(started) == [1, 2, 51, plain]
    assert (queue.job(3).reason, queue.job(3).why) == ("project_limit", "project limit 2/2")
    assert (queue.job(52).reason, queue.job(52).why) == ("key", "key gpu 1/1")
    counts = {project.name: project.counts for project in queue.status().projects}
    assert (counts["noisy"]["blocked"], counts["ml"]["blocked"], counts["ml"]["queued"]) == (
        48,
        49,
        0,
    )


def test_a_project_with_no_limit_waits_only_for_a_worker(queue, paper):
    queue.submit_many(["x"] * 3)
    paper(max_workers=2).step()
    assert queue.job(3).state == "queued"


@both_databases
def test_limits_change_while_running_and_lowering_stops_nothing(queue, paper):
    queue.submit_many([{"command": "x", "project": "p"}] * 9)
    runner = paper(max_workers=2)
    assert runner.step() == [1, 2]
    queue.set_limit(4)
    assert runner.step() == [3, 4]
    queue.set_limit(1, project="p")
    assert (runner.step(), runner.orders.stops) == ([], {})
    assert [runner.finish(job_id) for job_id in (1, 2, 3, 4)] == [[], [], [], [5]]
    queue.set_limit(None, project="p")
    assert runner.step() == [6, 7, 8]


@both_databases
def test_a_limit_above_max_workers_holds_once_there_are_more_workers(queue, paper):
    queue.submit_many([{"command": "x", "project": "p"}] * 9 + [{"command": "x", "key": "k"}] * 9)
    runner = paper(max_workers=2, key_limits={"k": 3})
    queue.set_limit(4, project="p")
    assert len(runner.step()) == 2
    queue.set_limit(20)
    runner.step()
    assert sorted(runner.running) == [1, 2, 3, 4, 10, 11, 12]


@both_databases
def test_project_limits_reach_jobs_that_are_queued_already(queue, paper):
    queue.submit_many({"command": "x", "project": name} for name in "aaabbb")
    runner = paper(max_workers=8, max_per_project=1, project_limits={"b": 2})
    assert sorted(runner.step()) == [1, 4, 5]
    queue.set_limit(3, per_project=True)
    assert runner.step() == [2, 3]


@both_databases
def test_front_goes_before_every_other_project_and_priority(queue, paper):
    queue.submit_many([{"command": "x", "project": "a", "priority": "high"}] * 3)
    late = queue.submit("x", project="b", priority="low")
    queue.front(late)
    assert queue.details(late).place == 1
    assert paper(max_workers=1).run_all() == [late, 1, 2, 3]


@both_databases
def test_slots_are_the_lowest_that_are_free(queue, paper):
    queue.submit("x")
    queue.submit_many([{"command": "x", "key": "gpu"}] * 3)
    runner = paper(max_workers=4, key_limits={"gpu": 2})
    runner.step()
    runner.finish(2)
    slots = {claim.job_id: (claim.slot, claim.key_slot) for claim in runner.running.values()}
    assert slots == {1: (0, None), 3: (2, 1), 4: (1, 0)}


@both_databases
def test_a_key_limit_of_five_is_always_five(queue, paper):
    keyed = {"command": "x", "key": "db"}
    queue.submit_many([keyed | {"project": f"p{n % 7}"} for n in range(100)])
    runner = paper(max_workers=8, key_limits={"db": 5})
    runner.step()
    for done in range(195):
        assert sorted(claim.key_slot for claim in runner.running.values()) == [0, 1, 2, 3, 4]
        if done < 100:
            queue.submit_many([keyed])
        runner.finish(min(runner.running), [None, "exit", "timeout", "signal"][done % 4])


@both_databases
def test_pause_and_resume(queue, paper):
    a, b, c = (queue.submit("x", project=name) for name in "abc")
    queue.pause()
    runner = paper()
    assert (runner.step(), queue.job(a).reason) == ([], "paused")
    queue.resume("b")
    assert runner.step() == [b]
    assert [project.paused for project in queue.status().projects] == [True, False, True]
    queue.resume()
    assert runner.step() == [a, c]


@both_databases
def test_a_runner_takes_only_its_projects_and_labels(queue, paper):
    needs_both = queue.submit("x", project="ml", runs_on=["gpu", "ssd"], priority="high")
    other_project = queue.submit("x", project="web")
    needs_gpu, plain = (
        queue.submit("x", project="ml", runs_on=["gpu"]),
        queue.submit("x", project="ml"),
    )
    assert paper(labels=["gpu"], projects=["ml"]).step() == [needs_gpu, plain]
    assert queue.job(needs_both).why == "no live runner takes ml with gpu and ssd"
    assert queue.job(other_project).reason == "no_runner"
    assert queue.status().counts["blocked"] == 2
