"""An operation changes only what it names."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support import both_databases
from tuirunner import ALL, BadInput, Refused, Selection
from tuirunner.client.submission import Receipt
from tuirunner.model.units import MAX_PRIORITY
from tuirunner.store.admin import retention
from tuirunner.store.jobs.ledger import CHUNK

pytestmark = both_databases


def test_a_retry_keeps_a_time_and_a_hold(queue, paper):
    build = queue.submit("x")
    timed = queue.submit("x", needs=[build], at="tomorrow 3:00")
    held = queue.submit("x", needs=[build], hold=True)
    due, runner = queue.job(timed).due_at, paper()
    runner.step()
    runner.finish(build, "exit")
    assert list(queue.retry(ALL).ids) == [build, timed, held]
    assert runner.run_all() == [build]
    assert (queue.job(timed).due_at, queue.job(held).reason) == (due, "held")


def test_a_time_given_to_a_failed_job_is_not_taken_for_its_backoff(queue, paper, clock):
    job_id, runner = queue.submit("x", retries=1, backoff=0), paper()
    runner.step()
    runner.finish(job_id, "exit")
    runner.step()
    runner.finish(job_id, "exit")
    queue.edit(job_id, queue.job(job_id).spec._replace(delay=3600))
    queue.retry(job_id)
    assert queue.job(job_id).state == "scheduled"


def test_a_large_retry_holds_and_counts_the_jobs_that_came_back_with_their_parent(queue):
    parent = queue.submit("x")
    queue.submit_many([{"command": "x", "needs": [parent]}] * (CHUNK + 5))
    queue.cancel(parent)
    assert len(queue.retry(ALL, hold=True).ids) == CHUNK + 6
    assert {job.reason for job in queue.jobs()} == {"held"}


def test_a_retry_takes_a_job_whose_need_comes_back_with_another_of_its_jobs(queue):
    build = queue.submit("x")
    deploy = queue.submit("x", needs=[queue.submit("x", needs=[build])])
    queue.cancel([build, deploy])
    assert queue.retry([build, deploy]) == (queue.ids([build, deploy]), [])


def test_a_large_cancel_is_not_undone_by_a_retry_of_its_first_job(queue):
    parent = queue.submit("x")
    queue.submit_many([{"command": "x", "needs": [parent], "hold": True}] * (CHUNK + 5))
    queue.cancel(ALL)
    queue.retry(parent)
    assert queue.count(Selection(causes=("user",))) == CHUNK + 5


def test_a_retry_says_that_the_job_it_needs_was_discarded(queue):
    parent, other = queue.submit_many(["x", "x"])
    child = queue.submit("x", needs=[parent])
    queue.cancel([parent, other])
    queue.discard(parent)
    changed = queue.retry([other, child])
    assert list(changed.ids) == [other]
    assert "was discarded" in changed.refusals[0]
    queue.edit(child, queue.job(child).spec._replace(needs=()))
    assert queue.retry(child).ids


def failed_runs(queue, runner, count):
    queue.schedule("tick", "x", every="90d")
    runs = []
    for _ in range(count):
        runs.append(queue.run_schedule("tick"))
        runner.step()
        runner.finish(runs[-1], "exit")
    return runs


def test_retried_runs_of_one_schedule_go_one_at_a_time(queue, paper):
    runner = paper()
    first, second, third = failed_runs(queue, runner, 3)
    queue.retry([second, third])
    assert runner.step() == [second]
    queue.retry(first)
    later = queue.run_schedule("tick")
    assert runner.step() == []
    assert queue.job(first).why == f"waits for job {second}, another run of its schedule"
    assert runner.finish(second) == [first]
    assert runner.finish(first, "exit") == [third]
    assert runner.finish(third) == [later]
    assert queue.details(first).job.spec.after == ()


@pytest.mark.parametrize("way", ["hold", "cancel", "draft"])
def test_a_run_that_leaves_the_line_gives_up_its_turn(queue, paper, way):
    runner = paper()
    first, second = failed_runs(queue, runner, 2)
    queue.retry(second)
    queue.retry(first)
    left = getattr(queue, way)(second)
    assert runner.step() == [first]
    if way == "draft":
        left.close()


def test_a_schedule_keeps_only_its_latest_failures_past_keep(queue, paper, db, clock):
    runner = paper()
    runs = failed_runs(queue, runner, 13)
    by_hand = queue.submit("x")
    runner.step()
    runner.finish(by_hand, "exit")
    list(retention.prune(db))
    assert queue.count() == 14
    clock.advance(31 * 86400)
    list(retention.prune(db))
    assert list(queue.ids()) == [*runs[3:], by_hand]


def test_an_edit_of_one_field_leaves_the_rest(queue):
    parent = queue.submit("x")
    job_id = queue.submit("x", needs=[parent], delay="1h", env={"A": "1"}, timeout="none")
    before = queue.details(job_id).job
    for read in (queue.job, lambda job_id: queue.page(job_id)[0]):
        queue.edit(job_id, read(job_id).spec._replace(priority=read(job_id).priority + 5))
    after = queue.details(job_id).job
    assert (after.spec, after.due_at) == (before.spec._replace(priority=10), before.due_at)


@pytest.mark.parametrize(
    "bad",
    [
        {"command": ""},
        {"retries": -4},
        {"priority": MAX_PRIORITY + 1},
        {"on_conflict": "skip"},
        {"needs": ("build",)},
        {"needs": (99,)},
        {"background": "maybe"},
    ],
    ids=str,
)
def test_an_edit_with_a_bad_value_is_refused(queue, bad):
    job_id = queue.submit("x")
    before = queue.details(job_id)
    with pytest.raises(BadInput, match=next(iter(bad))):
        queue.edit(job_id, before.job.spec._replace(**bad))
    assert queue.details(job_id) == before


def test_a_draft_keeps_a_job_back_and_what_others_changed_meanwhile_stands(queue, paper):
    job_id, runner = queue.submit("old"), paper()
    with queue.draft(job_id) as draft:
        assert runner.step() == []
        assert "being edited" in queue.release(job_id).refusals[0]
        queue.hold(job_id)
        queue.set_priority(job_id, 7)
        assert draft.save(draft.spec._replace(command="new"))
    job = queue.job(job_id)
    assert (job.spec.command, job.priority, job.why) == ("new", 7, "held")


def test_a_skip_job_that_has_reached_the_line_is_not_judged_again(queue):
    skip = queue.submit("x", key="k", on_conflict="skip")
    queue.submit("x", key="k")
    before = queue.job(skip)
    queue.draft(skip).close()
    assert queue.job(skip) == before
    queue.hold(skip)
    queue.release(skip)
    assert queue.job(skip) == before


EDITOR = """
import sys, tuirunner
queue = tuirunner.connect()
draft = queue.draft(1)
print(flush=True)
sys.stdin.read()
"""


def test_a_draft_outlasts_a_stopped_editor_but_not_a_killed_one(queue, paper, clock):
    job_id, runner = queue.submit("x"), paper()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", EDITOR], **pipes) as editor:
        try:
            editor.stdout.readline()
            os.kill(editor.pid, signal.SIGSTOP)
            clock.advance(1000)
            assert runner.step() == []
        finally:
            editor.kill()
    clock.advance(1000)
    assert runner.step() == [job_id]


def test_an_edit_is_refused_if_its_draft_expired_and_the_job_ran(queue, paper, db, clock):
    job_id, runner = queue.submit("old"), paper()
    with queue.draft(job_id) as draft:
        db.execute("UPDATE drafts SET host = 'elsewhere'")
        clock.advance(1000)
        assert runner.run_all() == [job_id]
        with pytest.raises(Refused, match="has run since"):
            draft.save(draft.spec._replace(command="new"))
    assert queue.job(job_id).spec.command == "old"


def test_a_job_that_will_never_run_supersedes_nothing(queue, paper):
    failed, holder = queue.submit("x"), queue.submit("x", key="d")
    runner = paper()
    runner.step()
    runner.finish(failed, "exit")
    doomed = queue.submit("x", key="d", needs=[failed], on_conflict="supersede")
    assert (queue.job(doomed).cause, queue.job(holder).stopping) == ("dependency", False)


def test_a_job_does_not_supersede_what_it_needs(queue, paper):
    build, stale = queue.submit("x", key="d"), queue.submit("x", key="d")
    test = queue.submit("x", needs=[build])
    deploy = queue.submit("x", key="d", needs=[test], on_conflict="supersede")
    assert paper().run_all() == [build, test, deploy]
    assert queue.job(stale).cause == "superseded"


def test_front_moves_jobs_together_and_keeps_within_the_priorities(queue, paper):
    ids = list(queue.submit_many(["x"] * 4))
    queue.front(ids[2:])
    assert [job.id for job in queue.page()] == [*ids[2:], *ids[:2]]
    queue.set_priority(ids[0], MAX_PRIORITY)
    changed = queue.front(ids[1])
    assert (bool(changed.ids), queue.job(ids[1]).priority) == (False, 0)
    assert "highest priority" in changed.refusals[0]


def test_max_failures_outlasts_a_hold_and_a_retry(queue, paper):
    receipt, runner = Receipt(), paper(max_workers=1)
    ids = queue.submit_many([{"command": "x", "hold": True}] * 5, max_failures=2, receipt=receipt)
    queue.release(ids)
    runner.step()
    assert runner.finish(1, "exit") == [2]
    queue.retry(1)
    assert runner.finish(2, "exit") == [1]
    assert not queue.halted(receipt)
    assert runner.finish(1, "exit") == []
    assert queue.halted(receipt)
    queue.draft(3).close()
    assert "--max-failures" in queue.job(3).why
    queue.cancel(ALL)
    queue.retry(3)  # nobody asked for the hold that it had
    assert runner.step() == [3]


def test_thaw_passes_over_running_jobs_that_are_not_frozen_unless_they_are_named(queue, paper):
    frozen, other = queue.submit_many(["x", "x"])
    paper().step()
    queue.freeze(frozen)
    assert queue.thaw(ALL) == (queue.ids(frozen), [])
    assert queue.thaw(other).refusals == [f"job {other} is not frozen"]


def test_a_queued_job_says_that_every_worker_is_busy(queue, paper):
    _, waiting = queue.submit_many(["x", "x"])
    paper(max_workers=1).step()
    assert queue.details(waiting).job.why == "every worker is busy (1/1)"
