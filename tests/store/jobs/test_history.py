"""Who did what."""

import getpass
import os

import pytest

from tests.support import both_databases
from tuirunner import ALL, Refused
from tuirunner.client import operations
from tuirunner.store.admin import retention
from tuirunner.store.query import history

ME = f"{getpass.getuser()}@{os.uname().nodename}"


def said(queue, since=None):
    return [(entry.action, entry.target) for entry in queue.history(since)]


@both_databases
def test_each_change_keeps_who_made_it_and_when(queue, paper, clock):
    queue.submit_many([{"command": "x", "hold": True}] * 3)
    runner = paper(runner_name="r")
    clock.advance(7200)
    runner.step()
    queue.cancel([1, 2], "wrong branch")
    queue.retry(1)
    queue.discard(2)
    queue.set_priority(3, "high")
    queue.edit(3, queue.job(3).spec._replace(command="y", env=(("TOKEN", "hunter2"),)))
    queue.pause("web", "api")
    queue.resume()
    queue.set_limit(2, project="web")
    queue.schedule("backup", "x", every="1h")
    queue.pause_schedule("backup")
    queue.resume_schedule("backup")
    queue.run_schedule("backup")
    queue.remove_schedule("backup")
    queue.drain("1m")
    queue.abort_drain()
    runner.be_succeeded(handover="restart")
    assert said(queue, "1h") == [
        *(("cancel", "1-2"), ("retry", "1"), ("discard", "2"), ("priority", "3"), ("edit", "3")),
        *(("pause", "web, api"), ("resume", "all"), ("limit", "project web")),
        *((f"schedule {verb}", "backup") for verb in ("add", "pause", "resume", "run", "remove")),
        *(("drain", "r"), ("drain", "r"), ("restart", "r"), ("start", "r")),
    ]
    entries = queue.history()
    assert (entries[0].action, entries[1].detail) == ("start", "message: wrong branch")
    assert {entry.by for entry in entries} == {ME}
    assert abs(entries[-1].at - clock.now()) < 60
    assert "hunter2" not in repr(entries)


def test_what_changed_nothing_is_not_there(queue):
    queue.cancel(queue.submit("x"), dry_run=True)
    queue.retry(1)
    queue.edit(1, queue.job(1).spec)
    with pytest.raises(Refused):
        queue.drain()
    assert said(queue) == []


def test_a_bulk_action_is_one_entry_that_is_true_if_it_is_cut_short(queue, monkeypatch):
    def stop(done, total):
        if done > 10:
            raise KeyboardInterrupt

    monkeypatch.setattr(operations, "CHUNK", 4)
    queue.submit_many(["x"] * 600)
    with pytest.raises(KeyboardInterrupt):
        queue.hold(ALL, progress=stop)
    queue.cancel(range(1, 601, 2))
    held, cancelled = queue.history()
    assert (held.target, held.targets, cancelled.targets) == ("1-12", 12, 300)
    assert cancelled.target.endswith(" ...")
    assert len(cancelled.target) < 600


def test_a_burst_of_dead_letters_is_one_entry(queue, paper):
    queue.submit_many(["x"] * 5)
    runner = paper(max_workers=1)
    runner.step()
    for job_id in range(1, 6):
        runner.finish(job_id, None if job_id == 3 else "exit")
    assert said(queue)[1:] == [("failed", "1-2 4-5")]


def test_a_job_says_who_cancelled_it_until_it_is_retried(queue, paper):
    queue.submit_many(["x", {"command": "x", "hold": True}])
    runner = paper()
    runner.step()
    queue.cancel(ALL)
    runner.finish(1, "user")
    assert [job.cancelled_by for job in queue.jobs()] == [ME, ME]
    queue.retry(ALL)
    assert [job.cancelled_by for job in queue.jobs()] == [None, None]


def test_only_the_latest_entries_are_kept(queue, db, monkeypatch):
    monkeypatch.setattr(history, "KEPT", 2)
    for limit in range(1, 8):
        queue.set_limit(limit)
    list(retention.prune(db))
    assert db.column("SELECT detail FROM history ORDER BY id") == ["5", "6", "7"]
