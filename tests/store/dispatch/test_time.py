"""Delays, retries, schedules and clocks that jump."""

import shutil
from datetime import datetime
from pathlib import Path
from zoneinfo import TZPATH, ZoneInfo

import pytest

from tests.support import both_databases
from tuirunner import BadInput, Refused, Selection
from tuirunner.model.backoff import MAX_BACKOFF, backoff_delay
from tuirunner.store.jobs import schedules

pytestmark = both_databases
HOUR = 3600


def fired(queue):
    return [job.due_at for job in queue.jobs()]


def test_a_delayed_job_holds_nothing_until_it_is_due(queue, paper, clock):
    later, now = queue.submit("x", delay="1h", key="k"), queue.submit("x", key="k")
    runner = paper()
    assert runner.run_all() == [now]
    assert queue.job(later).state == "scheduled"
    assert queue.job(later).why.startswith("due at ")
    clock.advance(HOUR - 5)
    assert runner.step() == []
    clock.advance(5)
    assert runner.step() == [later]


def test_retries_double_their_wait_and_end_in_a_dead_letter(queue, paper, clock):
    job_id = queue.submit("x", retries=2, backoff="100s")
    runner = paper()
    runner.step()
    for wait in (100, 200):
        runner.finish(job_id, "exit")
        job = queue.job(job_id)
        assert (job.state, job.cause) == ("scheduled", None)
        assert wait - 5 <= job.due_at - clock.now() <= wait * 1.25
        clock.advance(wait * 1.25)
        assert runner.step() == [job_id]
    runner.finish(job_id, "timeout")
    details = queue.details(job_id)
    assert (details.job.state, details.job.cause) == ("failed", "timeout")
    assert [attempt.cause for attempt in details.attempts] == ["exit", "exit", "timeout"]
    queue.retry(job_id)
    runner.step()
    runner.finish(job_id, "exit")
    assert (queue.job(job_id).state, queue.job(job_id).attempt) == ("scheduled", 4)


def test_backoff_is_capped_and_still_jittered(database):
    delays = {backoff_delay(5, failures) for failures in (20, 500, 5000)}
    assert len(delays) == 3
    assert all(MAX_BACKOFF * 0.7 < delay <= MAX_BACKOFF for delay in delays)


def test_a_job_in_backoff_frees_its_key_and_can_be_cancelled(queue, paper, clock):
    first, second = queue.submit("x", key="k", retries=1, backoff="1h"), queue.submit("x", key="k")
    runner = paper()
    runner.step()
    assert runner.finish(first, "exit") == [second]
    runner.finish(second)
    queue.cancel(first, "enough")
    clock.advance(2 * HOUR)
    assert runner.step() == []
    assert (queue.job(first).cause, queue.job(first).message) == ("user", "enough")


@pytest.mark.parametrize("jump", [8 * HOUR, -HOUR])
def test_backoff_drain_and_running_jobs_survive_a_jump(queue, paper, clock, jump):
    flaky, long = queue.submit("x", retries=1, backoff="1000s"), queue.submit("x")
    runner = paper()
    runner.step()
    runner.finish(flaky, "exit")
    queue.drain(grace=600)
    runner.step()
    deadline = runner.orders.drain_deadline
    clock.jump(jump)
    runner.step()
    assert runner.orders.drain_deadline == pytest.approx(deadline, abs=1)
    assert queue.job(long).state == "running"
    queue.abort_drain()
    clock.advance(900)
    assert runner.step() == []
    clock.advance(400)
    assert runner.step() == [flaky]


@pytest.mark.parametrize(("catch_up", "jobs"), [("once", 1), ("none", 0)])
def test_missed_times_are_caught_up_at_most_once(queue, paper, clock, catch_up, jobs):
    queue.schedule("tick", "x", every="1h", catch_up=catch_up)
    first_due = queue.schedules()[0].next_due
    runner = paper()
    runner.step()
    clock.jump(8.5 * HOUR)
    assert queue.schedules()[0].overdue
    runner.run_all()
    assert fired(queue) == pytest.approx([first_due + 7 * HOUR] * jobs, abs=0.01)
    assert queue.schedules()[0].next_due == pytest.approx(first_due + 8 * HOUR, abs=0.01)


def test_nothing_fires_twice(queue, paper, clock):
    queue.schedule("hourly", "x", cron="0 * * * *", timezone="UTC")
    due = queue.schedules()[0].next_due
    clock.advance_to(due + 1)
    runner = paper()
    runner.run_all()
    runner.close()
    runner = paper()  # a restart within the due minute
    runner.run_all()
    clock.jump(-HOUR / 2)
    queue.remove_schedule("hourly")
    queue.schedule("hourly", "x", cron="0 * * * *", timezone="UTC")
    clock.advance_to(due + 1)
    runner.run_all()
    assert fired(queue) == [due]
    assert queue.schedules()[0].last_job.state == "succeeded"


@pytest.mark.parametrize("runner_was_live", [True, False])
def test_a_clock_that_was_years_ahead_silences_no_schedule(queue, paper, clock, runner_was_live):
    queue.schedule("rare", "x", every="1000d")
    rare = queue.schedules()[0].next_due
    clock.jump(900 * 24 * HOUR)
    queue.schedule("tick", "x", every="1h")
    if runner_was_live:
        (runner := paper()).step()
    clock.jump(-900 * 24 * HOUR)
    (runner if runner_was_live else paper()).step()
    due = [each.next_due for each in queue.schedules()]
    assert due == [rare, pytest.approx(clock.now() + HOUR, abs=60)]


def test_a_new_timing_holds_at_once_and_the_same_one_keeps_its_place(queue, clock):
    queue.schedule("tick", "x", every="1h")
    due = queue.schedules()[0].next_due
    clock.advance(600)
    queue.schedule("tick", "y", every="1h")
    assert queue.schedules()[0].next_due == due
    queue.schedule("tick", "y", every="1m")
    assert queue.schedules()[0].next_due == pytest.approx(clock.now() + 60, abs=5)


@pytest.mark.parametrize("day", ["2031-03-08", "2031-11-01"])
def test_daily_and_hourly_jobs_across_new_yorks_clock_changes(queue, paper, clock, day):
    zone = "America/New_York"
    clock.advance_to(
        datetime.fromisoformat(f"{day} 12:10").replace(tzinfo=ZoneInfo(zone)).timestamp()
    )
    for name, cron in {"a": "30 2 * * *", "b": "30 1 * * *", "c": "0 * * * *"}.items():
        queue.schedule(name, "x", cron=cron, timezone=zone)
    runner = paper()
    for _ in range(48):
        clock.advance(HOUR / 2)
        runner.run_all()
    assert [queue.count(Selection(match=name)) for name in "abc"] == [1, 1, 24]


def test_a_run_never_overlaps_the_one_before(queue, paper, clock):
    queue.schedule("skips", "x", every="1m")
    queue.schedule("queues", "x", every="1m", overlap="queue")
    runner = paper()
    clock.advance(61)
    skips, queues = runner.step()
    clock.advance(60)
    assert runner.step() == []
    assert [(job.state, job.cause) for job in queue.jobs([3, 4])] == [
        ("cancelled", "skipped"),
        ("blocked", None),
    ]
    assert runner.finish(skips) == []
    assert runner.finish(queues, "exit") == [4]


def test_pause_resume_and_run_now(queue, paper, clock):
    queue.schedule("tick", "x", every="1h")
    queue.pause_schedule("tick")
    runner = paper()
    clock.advance(5.5 * HOUR)
    assert runner.step() == []
    queue.resume_schedule("tick")
    assert runner.step() == []
    by_hand = queue.run_schedule("tick")
    assert runner.run_all() == [by_hand]
    clock.advance(HOUR / 2)
    assert len(runner.step()) == 1
    with pytest.raises(Refused, match="no schedule named tock"):
        queue.run_schedule("tock")


def test_a_files_schedules_replace_those_it_gave_before(queue, tmp_path):
    path, other = tmp_path / "a.toml", tmp_path / "b.toml"
    entry = '[[schedule]]\nname = "{}"\nevery = "1h"\ncommand = "x"\n'
    queue.schedule("mine", "x", every="1h")
    path.write_text(entry.format("one") + entry.format("two"))
    queue.submit_file(path)
    path.write_text(entry.format("two"))
    queue.submit_file(path)
    assert [schedule.spec.name for schedule in queue.schedules()] == ["mine", "two"]
    other.write_text(entry.format("two") + '[[job]]\ncommand = "x"\n')
    with pytest.raises(Refused, match=r"came from .*a\.toml"):
        queue.submit_file(other)
    assert queue.count() == 0


def test_queued_runs_stay_apart_when_one_between_them_is_cancelled(queue, paper):
    queue.schedule("queues", "x", every="1h", overlap="queue")
    first, second, third = (queue.run_schedule("queues") for _ in range(3))
    runner = paper()
    assert runner.step() == [first]
    queue.cancel(second)
    assert (runner.step(), runner.finish(first)) == ([], [third])


def test_a_schedule_that_a_runner_cannot_time_is_paused_and_says_so(queue, paper, db, clock):
    queue.schedule("far", "x", cron="* * * * *", timezone="Europe/Lisbon")
    db.execute("UPDATE schedules SET spec = replace(spec, 'Europe/Lisbon', 'Mars/Olympus')")
    other = queue.submit("x")
    clock.advance(120)
    assert paper().step() == [other]
    [schedule] = queue.schedules()
    assert (schedule.paused, "Mars/Olympus" in schedule.last_job.why) == (True, True)


def test_a_schedule_runs_on_when_jobs_that_met_its_wait_are_discarded(queue, paper, clock):
    needed, other = queue.submit_many(["x", "x"])
    queue.schedule("tick", "x", every="1h", needs=[needed], after=[other])
    queue.cancel(other)
    runner = paper()
    runner.run_all()
    queue.discard([needed, other])
    clock.advance(HOUR + 1)
    assert runner.run_all() == [3]


def test_a_schedule_skips_while_its_need_has_failed_and_pauses_once_that_is_discarded(
    queue, paper, clock
):
    needed = queue.submit("x")
    queue.schedule("tick", "x", every="1h", needs=[needed])
    queue.cancel(needed)
    runner = paper()

    def three_hours():
        started = []
        for _ in range(3):
            clock.advance(HOUR + 1)
            started += runner.run_all()
        return started

    assert three_hours() == []
    queue.retry(needed)
    assert runner.step() == [needed]
    assert runner.finish(needed) == [], "the runs that it missed came back all at once"
    assert len(three_hours()) == 3
    queue.retry(needed, hold=True)
    queue.cancel(needed)
    queue.discard(needed)
    assert three_hours() == []
    [schedule] = queue.schedules()
    assert (schedule.paused, queue.count()) == (True, 7)
    assert "there is no job 1 any more" in schedule.last_job.why


def test_a_jump_forward_costs_no_other_runner_its_lease(queue, paper, clock, db):
    job_id = queue.submit("x")
    busy = paper()
    others = [paper()] if db.shared else []
    busy.step()
    for runner in others:
        runner.step()
    clock.jump(8 * HOUR)
    for runner in (*others, *others, busy):
        runner.step()
    assert queue.job(job_id).state == "running"


@pytest.mark.parametrize("setting", ["Asia/Tokyo", ":Asia/Tokyo", "JST-9", "a copy of its file"])
def test_a_schedule_keeps_the_zone_that_it_was_added_in(
    queue, paper, clock, monkeypatch, tmp_path, setting
):
    if " " in setting:
        original = next(path for each in TZPATH if (path := Path(each, "Asia/Tokyo")).exists())
        setting = str(shutil.copy(original, tmp_path))
    monkeypatch.setenv("TZ", setting)
    queue.schedule("daily", "x", cron="0 9 * * *")
    monkeypatch.setenv("TZ", "UTC")
    runner = paper()
    for _ in range(3):
        clock.advance(24 * HOUR)
        runner.run_all()
        assert queue.schedules()[0].next_due % (24 * HOUR) == 0
    assert queue.count() == 3


@pytest.mark.parametrize("setting", ["Mars/Olympus", "CET-1CEST"])
def test_a_zone_that_cannot_be_followed_is_refused_by_name(queue, monkeypatch, setting):
    monkeypatch.setenv("TZ", setting)
    with pytest.raises(BadInput, match=f"TZ, which is '{setting}'"):
        queue.schedule("daily", "x", cron="0 9 * * *")
    queue.schedule("spaced", "x", every="1h")
    assert [each.spec.name for each in queue.schedules()] == ["spaced"]


def test_a_schedule_stored_with_no_zone_follows_its_runner_until_it_is_added_again(
    queue, paper, clock, monkeypatch
):
    monkeypatch.setenv("TZ", "UTC")
    with monkeypatch.context() as as_before:
        as_before.setattr(schedules, "with_zone", lambda spec: spec)
        queue.schedule("daily", "x", cron="0 9 * * *")
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    clock.advance(24 * HOUR)
    paper().run_all()
    (before,) = queue.schedules()
    assert (before.spec.timezone, before.next_due % (24 * HOUR)) == (None, 0)

    clock.advance(24 * HOUR)
    queue.schedule("daily", "x", cron="0 9 * * *")
    (after,) = queue.schedules()
    assert (after.spec.timezone, after.next_due) == ("Asia/Tokyo", before.next_due)
