"""Dependencies, keys, `unique`, and what people do to stored jobs."""

import threading

import pytest

from tests.support import both_databases, until
from tuirunner import ALL, BadInput, NoSuchJob, Queue, QueueFull, Refused, Selection
from tuirunner.store.admin import retention
from tuirunner.store.dispatch.steps import Report
from tuirunner.store.jobs import operations
from tuirunner.store.jobs.ledger import CHUNK, Ledger
from tuirunner.store.query import reports, rows

pytestmark = both_databases


def outcomes(queue):
    return [(job.state, job.cause or job.reason) for job in queue.jobs()]


def test_a_failure_cancels_dependants_and_a_retry_brings_them_back(queue, paper):
    deploy, build, test, report = queue.submit_many(
        [
            {"command": "x", "name": "deploy", "needs": ["test"]},
            {"command": "x", "name": "build"},
            {"command": "x", "name": "test", "needs": ["build"]},
            {"command": "x", "after": ["build"]},
        ]
    )
    runner = paper()
    assert runner.step() == [build]
    assert queue.job(test).why == f"needs {build} (build)"
    assert runner.finish(build, "exit") == [report]
    runner.finish(report)
    assert queue.ids(Selection(causes=("dependency",))) == queue.ids([test, deploy])
    assert "retry that one" in queue.retry(deploy).refusals[0]
    queue.retry(build)
    assert (queue.job(test).reason, queue.job(deploy).reason) == ("needs", "needs")
    assert runner.run_all() == [build, test, deploy]


def test_a_discarded_failure_still_counts_as_one(queue, paper):
    a, b = queue.submit_many(["x", "x"])
    both = queue.submit("x", needs=[a, b])
    queue.cancel([a, b])
    queue.discard(a)
    queue.retry(b)
    assert paper().run_all() == [b]
    assert queue.job(both).cause == "dependency"


def test_a_long_chain_falls_and_rises_in_steps(queue, paper):
    chain = [
        {"command": "x", "name": f"n{n}", "needs": [f"n{n - 1}"] if n else []} for n in range(120)
    ]
    queue.submit_many(chain)
    runner = paper()
    runner.step()
    runner.finish(1, "exit")
    assert queue.status().counts["cancelled"] == 119
    queue.retry(1)
    assert queue.status().counts["blocked"] == 119


@pytest.mark.parametrize(
    ("needs", "message"), [([99], "no job 99"), (["nobody"], "nobody"), (["a"], "cycle")]
)
def test_a_bad_dependency_refuses_the_whole_list(queue, needs, message):
    with pytest.raises(BadInput, match=message):
        queue.submit_many(["x", {"command": "x", "name": "a", "needs": needs}])
    assert queue.count() == 0


def test_skip_and_supersede(queue, paper):
    queue.submit_many([{"command": "x", "key": "k"}] * 2)
    runner = paper()
    runner.step()
    queue.submit("x", key="k", on_conflict="skip")
    newest = queue.submit("x", key="k", on_conflict="supersede")
    assert (runner.step(), runner.orders.stops) == ([], {1: ("superseded", f"by job {newest}")})
    assert runner.finish(1, "superseded") == [newest]
    assert [cause for _, cause in outcomes(queue)] == ["superseded", "superseded", "skipped", None]
    runner.finish(newest)
    assert queue.job(queue.submit("x", key="k", on_conflict="skip")).state == "queued"


def test_a_supersede_of_many_goes_in_steps_and_lets_none_of_them_start(queue, paper, db):
    queue.submit_many([{"command": "x", "key": "k"}] * (3 * CHUNK))
    other = queue.submit("x")

    def killed(ids):
        raise KeyboardInterrupt

    superseder = {"command": "x", "key": "k", "on_conflict": "supersede"}
    with pytest.raises(KeyboardInterrupt):
        queue.submit_many([superseder] * 2, on_stored=killed)
    assert queue.status().counts["cancelled"] == CHUNK
    assert paper().run_all() == [other, other + 2]
    assert queue.count(Selection(causes=("superseded",))) == 3 * CHUNK + 1


def test_a_supersede_of_many_needs_no_runner(queue):
    queue.submit_many([{"command": "x", "key": "k"}] * (2 * CHUNK + 1))
    queue.submit("x", key="k", on_conflict="supersede")
    assert queue.status().counts["cancelled"] == 2 * CHUNK + 1


def test_many_dependants_are_told_in_steps_and_hold_up_no_others(queue, paper):
    large, small = queue.submit_many(["x", "x"])
    queue.submit_many([{"command": "x", "needs": [large]}] * (3 * CHUNK))
    waiting = queue.submit("x", needs=[small])
    runner = paper()
    runner.step()
    runner.duty.step(Report([runner.result(large, "exit")]))
    assert queue.status().counts["cancelled"] == CHUNK
    [claim] = runner.duty.step(Report([runner.result(small)])).claims
    assert (claim.job_id, queue.status().counts["cancelled"] < 2 * CHUNK) == (waiting, True)
    runner.step()
    assert queue.status().counts["cancelled"] == 3 * CHUNK


@pytest.mark.parametrize("ending", ["succeeded", "cancelled"])
def test_dependants_retried_with_their_parent_wait_for_it(queue, paper, ending):
    parent = queue.submit("x")
    dependants = queue.submit_many([{"command": "x", "needs": [parent]}] * 3)
    runner = paper()
    if ending == "succeeded":
        runner.run_all()
    else:
        queue.cancel(ALL)
    with Ledger(queue._db) as ledger:  # as when too many others are ahead of them to be told
        operations.retry(hold=False, fresh_env=False).apply(
            ledger, rows.by_ids(ledger.db, [parent, *dependants])
        )
    assert outcomes(queue) == [("queued", None), *[("blocked", "needs")] * 3]


def test_the_count_of_finished_attempts_outlasts_their_project(queue, paper):
    queue.submit_many(["x", "x"])
    paper().run_all()
    queue.discard(ALL)
    assert (queue.status().projects, reports.finished_attempts(queue._db)) == ([], 2)


def test_a_runner_that_leaves_just_as_it_is_looked_at_has_drained(queue, paper, monkeypatch):
    runner = paper()
    draining = queue.drain()

    def leaves_meanwhile(tokens):
        runner.duty.step(Report(leaving=True))
        return ()

    monkeypatch.setattr(queue._db, "attending", leaves_meanwhile)
    assert queue.wait_drained(draining)


def test_unique_holds_while_unfinished_or_succeeded(queue, paper):
    first = queue.submit("x", unique="u")
    assert list(queue.submit_many([{"command": "y", "unique": "u"}] * 2)) == [first, first]
    queue.cancel(first)
    second = queue.submit("x", unique="u")
    assert queue.retry(first).refusals == [
        f"job {first} has the same `unique` value as job {second}"
    ]
    assert paper().run_all() == [second]
    assert queue.submit("x", unique="u") == second


def test_racing_submitters_agree_on_unique_jobs(settings, queue):
    barrier, given = threading.Barrier(6), []

    def submit():
        with Queue(settings) as own:
            barrier.wait()
            given.append([own.submit("x", unique=f"u{n}") for n in range(10)])

    threads = [threading.Thread(target=submit) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert given == [list(queue.ids())] * 6


@pytest.mark.parametrize(
    ("reported", "recorded"), [(None, "user"), ("exit", "user"), ("timeout", "timeout")]
)
def test_the_first_cause_wins_and_a_cancelled_job_is_not_retried(queue, paper, reported, recorded):
    job_id, waiting = queue.submit("x", key="k", retries=3), queue.submit("x", key="k")
    runner = paper()
    runner.step()
    queue.cancel(job_id, "first")
    queue.cancel(job_id, "second")
    result = runner.result(job_id, reported)
    assert runner.step(result) == [waiting]
    assert runner.step(result._replace(cause="drain")) == []
    [attempt] = queue.details(job_id).attempts
    assert (queue.job(job_id).cause, attempt.cause) == (recorded, recorded)
    assert queue.job(job_id).message == ("first" if recorded == "user" else None)


def test_only_a_job_with_retries_runs_again(queue, paper, clock):
    queue.submit_many(["x", "x", *[{"command": "x", "retries": 1}] * 2])
    runner = paper(max_workers=4)
    runner.step()
    queue.drain()
    runner.step(runner.result(1, "drain"), runner.result(3, "drain"))
    runner.close()
    until(lambda: not queue.runners())
    clock.advance(1000)
    assert paper().step() == [3]
    assert outcomes(queue) == [
        ("cancelled", "drain"),
        ("failed", "lost"),
        ("running", None),
        ("scheduled", None),
    ]
    assert queue.job(4).why.startswith("retry 1 of 1")


def test_changes_say_why_a_named_job_was_left(queue, paper):
    done, running, waiting = queue.submit_many(["x"] * 3)
    runner = paper(max_workers=1)
    runner.step()
    runner.finish(done)
    changed = queue.hold([done, running, waiting])
    assert list(changed.ids) == [waiting]
    assert changed.refusals == ["job 1 has already succeeded", "job 2 is running"]
    assert list(queue.cancel(ALL, dry_run=True).ids) == [running, waiting]
    assert not queue.job(running).stopping
    assert not queue.cancel([]).ids
    with pytest.raises(NoSuchJob, match="no job 77"):
        queue.cancel([waiting, 77])
    assert outcomes(queue)[2] == ("blocked", "held")


def test_retrying_everything_leaves_out_what_succeeded(queue, paper):
    queue.submit_many(["x"] * 2)
    runner = paper()
    runner.step()
    runner.step(runner.result(1), runner.result(2, "exit"))
    assert list(queue.retry(ALL, hold=True).ids) == [2]
    assert list(queue.retry(1).ids) == [1]
    assert outcomes(queue) == [("queued", None), ("blocked", "held")]


def test_edit_moves_a_job_and_refuses_a_cycle(queue, paper):
    first = queue.submit("x", project="old", tags=["a"], delay="1h")
    second = queue.submit("x", needs=[first])
    spec = queue.details(first).job.spec
    with pytest.raises(BadInput, match="which waits for it"):
        queue.edit(first, spec._replace(needs=(second,)))
    edited = spec._replace(command=("y", "z"), project="new", tags=("b",), delay=None, key="k")
    queue.edit(first, edited)
    assert queue.details(first).job.spec == edited
    assert [queue.count(Selection(tags=(tag,))) for tag in "ab"] == [0, 1]
    assert "old" not in [project.name for project in queue.status().projects]
    assert paper().step() == [first]
    with pytest.raises(Refused, match="running"):
        queue.edit(first, spec)


def test_ids_are_never_reused(queue):
    first = queue.submit("x")
    queue.cancel(first)
    queue.discard(first)
    assert queue.submit("x") > first


def test_max_failures_holds_the_rest_of_its_submission_only(queue, paper):
    ours = queue.submit_many(["x"] * 1200, max_failures=2)
    other = queue.submit("x")
    runner = paper(max_workers=1)
    runner.step()
    assert runner.finish(1, "exit") == [2]
    assert runner.finish(2, "exit") + runner.step() == [other]
    assert queue.status().counts["blocked"] == 1198
    assert "--max-failures" in queue.job(3).why
    queue.release(ours)
    assert runner.finish(other) == [3]


def test_a_cancel_gets_in_between_the_steps_of_a_bulk_load(settings, queue):
    def cancel_them(ids):
        with Queue(settings) as other:
            cancelled.append(len(other.cancel(ids).ids))

    cancelled = []
    queue.submit_many(iter(["x"] * 4500), on_stored=cancel_them)
    assert cancelled == [2000, 2000, 500]


def test_a_full_queue_makes_producers_wait_or_refuses_them(settings, paper):
    class StopError(Exception):
        pass

    def stop():
        raise StopError

    with Queue(settings._replace(max_queued=3)) as queue:
        queue.submit_many(["x"] * 2)
        with pytest.raises(QueueFull, match="max_queued is 3"):
            queue.submit_many(["x"] * 2, if_full="refuse")
        with pytest.raises(StopError):
            queue.submit_many(["x"] * 2, on_full=stop)
        assert queue.count() == 2
        runner = paper(max_workers=2)
        assert len(queue.submit_many(iter(["x"] * 10), on_full=runner.run_all)) == 10


def test_retention_keeps_dead_letters_and_what_others_need(queue, paper, db, clock):
    old, failed, needed, cancelled = queue.submit_many(["x"] * 4)
    dependant, waiting = (
        queue.submit("x", needs=[failed]),
        queue.submit("x", needs=[needed], hold=True),
    )
    queue.cancel(cancelled)
    runner = paper()
    runner.step()
    runner.step(runner.result(old), runner.result(failed, "exit"), runner.result(needed))
    clock.advance(29 * 86400)
    queue.schedule("later", "x", every="90d", after=[cancelled])
    recent = queue.submit("x")
    runner.run_all()
    list(retention.prune(db))
    assert queue.count() == 7
    clock.advance(2 * 86400)
    list(retention.prune(db))
    assert list(queue.ids()) == [failed, needed, cancelled, dependant, waiting, recent]


def test_an_environment_is_stored_once_and_goes_with_its_last_user(queue, paper, db, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    ids = [queue.submit("x") for _ in range(3)]
    queue.schedule("tick", "x", every="1h")
    assert len(db.query("SELECT 1 FROM environments")) == 1
    assert ("hunter2" in repr(db.query("SELECT * FROM environments"))) != db.shared
    assert "hunter2" not in repr([queue.details(1), queue.schedules(), list(queue.specs())])
    queue.cancel(ids)
    queue.discard(ids)
    assert len(db.query("SELECT 1 FROM environments")) == 1
    queue.remove_schedule("tick")
    assert not db.query("SELECT 1 FROM environments")


def test_a_read_only_queue_changes_nothing(settings, queue):
    job_id = queue.submit("x")
    with Queue(settings, read_only=True) as reader, pytest.raises(Refused, match="read-only"):
        reader.cancel(job_id)
    assert queue.job(job_id).state == "queued"


def test_a_wait_knows_of_a_failure_that_was_discarded_meanwhile(queue, paper):
    good, bad = queue.submit_many(["x", "x"])
    runner = paper()
    runner.step()

    def end_and_discard():
        runner.step(runner.result(good), runner.result(bad, "exit"))
        queue.discard(ALL)

    assert queue.wait([good, bad], on_poll=end_and_discard) == (2, 1, [])


def test_a_large_cancel_lets_none_of_its_jobs_start(queue, paper):
    queue.submit_many(["x"] * 1200)
    queue.submit_many([{"command": "x", "after": [3], "priority": "high"}] * 1200)
    runner, started = paper(max_workers=2), []
    runner.step()
    queue.set_limit(3)
    queue.hold(range(3, 1201))

    def obey(*_):
        started.extend(runner.step())
        stopping = set(runner.orders.stops) & set(runner.running)
        started.extend(runner.step(*[runner.result(job_id, "user") for job_id in stopping]))

    assert len(queue.cancel(ALL, progress=obey).ids) == 2400
    assert (started, queue.status().counts["cancelled"]) == ([], 2400)


def test_a_retry_does_not_bring_back_a_dependant_that_has_since_been_done(queue, paper):
    build = queue.submit("x")
    deploy = queue.submit("x", needs=[build], unique="v1")
    queue.cancel(build)
    again = queue.submit("x", unique="v1")
    queue.retry(build)
    assert paper().run_all() == [build, again]
    assert queue.job(deploy).cause == "dependency"


def test_a_skipped_job_that_is_retried_waits_for_its_key(queue):
    queue.submit("x", key="k")
    skipped = queue.submit("x", key="k", on_conflict="skip")
    queue.retry(skipped)
    assert queue.job(skipped).state == "queued"


def test_what_no_index_could_hold_is_refused_at_once(queue):
    labels = [f"{n}" + "é" * 150 for n in range(9)]
    with pytest.raises(BadInput, match="limit of 2,000 bytes"):
        queue.submit("x", runs_on=labels, delay="1h")
    with pytest.raises(NoSuchJob):
        queue.job(2**70)
