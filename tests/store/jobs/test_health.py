"""A schedule that did not run is noticed with nothing set, and one that is well raises no alarm."""

from contextlib import closing
from datetime import UTC, datetime
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.store.simulation import wipe
from tests.support import both_databases
from tuirunner.client.queue import Queue
from tuirunner.store.admin import retention
from tuirunner.store.admin.restore import restore
from tuirunner.store.query import alerts

MINUTE, HOUR, DAY = 60, 3600, 86400


@pytest.fixture
def start(paper):
    return lambda **settings: paper(on_alert="true", **settings)


@pytest.fixture
def health(queue):
    """Of the one schedule. `status` must say the same of it."""

    def look():
        [schedule], concerns = queue.schedules(), queue.status().concerns
        assert [each.health for each in concerns.troubles] in ([], [schedule.health])
        assert concerns.late == (schedule.health == "late")
        return schedule.health

    return look


@pytest.fixture
def told(db):
    return lambda: [alert.kind for alert in alerts.waiting(db, "on_alert") if alert.schedule]


@pytest.fixture
def daily(queue, start, clock):
    """A runner, just after the first success of a daily schedule."""

    def begin(**fields):
        queue.schedule("backup", "x", every="1d", **fields)
        runner = start()
        clock.advance(DAY + 1)
        assert runner.run_all() == [1]
        return runner

    return begin


# The four silent cases


@both_databases
def test_a_run_that_hangs(queue, daily, clock, health, told):
    runner = daily()
    succeeded_at = queue.job(1).finished_at
    clock.advance(DAY)
    [hung] = runner.step()
    clock.advance(DAY - HOUR)
    runner.step()
    assert (health(), told()) == ("ok", [])
    for _ in range(3):  # its turns are skipped meanwhile
        clock.advance(DAY / 2)
        runner.step()
        assert (health(), told()) == ("late", ["late"])
    [schedule] = queue.schedules()
    assert (schedule.last_success_at, schedule.trouble) == (
        succeeded_at,
        "job 2 has taken too long",
    )
    runner.finish(hung)
    assert (health(), told()) == ("ok", ["late", "recovered"])


def test_no_runner_has_its_label(queue, start, clock, health, told):
    queue.schedule("backup", "x", every="1d", runs_on=["tape"])
    runner = start()
    clock.advance(DAY + 1)
    assert (runner.step(), health()) == ([], "ok")
    clock.advance(HOUR + 1)
    assert health() == "late", "it must not take a runner to see that"
    runner.step()
    assert told() == ["late"]
    runner.close()
    runner = start(labels=["tape"])
    assert (runner.step(), health()) == ([1], "late")
    runner.finish(1)
    assert (health(), told()) == ("ok", ["late", "recovered"])


@pytest.mark.parametrize("shutdown", ["orderly", "power cut"])
def test_a_reboot_cuts_a_run_short(daily, start, clock, health, told, shutdown):
    runner = daily()
    clock.advance(DAY)
    [run] = runner.step()
    if shutdown == "orderly":
        runner.finish(run, "drain")
    runner.close()
    runner = start()
    assert (health(), told()) == ("failing", ["failed"])
    clock.advance(DAY)
    [run] = runner.step()
    assert health() == "failing", "it changed while a run was in progress"
    runner.finish(run)
    assert (health(), told()) == ("ok", ["failed", "recovered"])


@pytest.mark.parametrize("catch_up", ["none", "once"])
def test_it_falls_due_with_no_runner(queue, daily, start, clock, health, told, catch_up):
    daily(catch_up=catch_up).close()
    clock.advance(DAY - MINUTE)
    assert health() == "ok"
    clock.advance(DAY + HOUR)
    assert health() == "late"
    runner = start()
    assert len(runner.step()) == (catch_up == "once")
    assert (health(), told()) == ("late", ["late"])
    assert [each.target for each in queue.history() if each.action == "missed"] == ["backup"]
    clock.advance(DAY - HOUR + MINUTE)
    runner.run_all()
    assert (health(), told()) == ("ok", ["late", "recovered"])


def test_a_success_that_is_recorded_late_does_not_hide_the_turn_missed_since(daily, clock, health):
    runner = daily(catch_up="none")
    clock.advance(DAY)
    [run] = runner.step()
    clock.advance(DAY + HOUR)
    assert (runner.finish(run), health()) == ([], "late")


# No false alarm


def test_a_weekend(queue, start, clock, health, told):
    clock.advance_to(datetime(2040, 1, 5, 8, 30, 1, tzinfo=UTC).timestamp())  # a Thursday
    queue.schedule("report", "x", cron="0 9 * * mon-fri", timezone="UTC")
    runner, runs = start(), []
    clock.advance(HOUR / 2)
    for _ in range(5 * 8):
        runs += runner.run_all()
        clock.advance(3 * HOUR)
        assert health() == "ok"
    assert (len(runs), told()) == (3, [])


def test_a_first_slow_run_and_later_ones_that_are_as_slow(queue, start, clock, health, told):
    queue.schedule("sync", "x", every="10m")
    runner = start()
    for _ in range(3):
        clock.advance(10 * MINUTE)
        [run] = runner.step()
        for _ in range(3):
            clock.advance(10 * MINUTE)
            assert (runner.step(), health()) == ([], "ok")
        runner.finish(run)
    assert told() == []


def test_a_first_run_that_hangs_is_noticed_all_the_same(queue, start, clock, health):
    queue.schedule("sync", "x", every="10m")
    runner = start()
    for _ in range(6):
        clock.advance(10 * MINUTE)
        runner.step()
    assert health() == "late"


def test_a_unique_schedule_whose_work_is_done(queue, daily, clock, health, told):
    runner = daily(unique="once")
    for _ in range(5):
        clock.advance(DAY)
        assert (runner.step(), health()) == ([], "ok")
    assert told() == []
    assert [each.target for each in queue.history() if each.action == "skipped"] == ["backup"]


@pytest.mark.parametrize("expect", [{}, {"expect": "26h"}], ids=["by due times", "expect"])
def test_a_schedule_that_has_ended(daily, clock, health, told, expect):
    runner = daily(until=clock.now() + DAY + HOUR, **expect)
    clock.advance(10 * DAY)
    assert health() == "ok"
    assert (runner.step(), health(), told()) == ([], "ok", [])


def test_a_server_that_is_started_at_boot(queue, start, clock, health, told):
    queue.schedule("tunnel", "x", cron="@reboot")
    runner = start()
    [run] = runner.step()
    clock.advance(100 * DAY)
    assert (runner.step(), health()) == ([], "ok")
    runner.finish(run, "drain")
    assert (health(), told()) == ("ok", [])


def test_a_laptop_that_sleeps_in_the_middle_of_a_run(daily, clock, health, told):
    runner = daily()
    clock.advance(DAY)
    runner.step()
    clock.jump(3 * DAY)
    assert (runner.step(), health(), told()) == ([], "ok", [])


def test_a_pause_and_a_cancel_are_meant(queue, daily, clock, health, told):
    runner = daily()
    queue.pause_schedule("backup")
    clock.advance(5.5 * DAY)
    assert health() == "ok"
    queue.resume_schedule("backup")
    clock.advance(DAY / 2)
    [run] = runner.step()
    queue.cancel(run)
    runner.finish(run, "user")
    clock.advance(DAY - HOUR)
    assert (runner.step(), health(), told()) == ([], "ok", [])


# The rest of the rules


def test_expect_replaces_the_due_times(queue, daily, clock, health, told):
    runner = daily(expect="50h")
    runner.close()
    clock.advance(49 * HOUR)
    assert health() == "ok"
    clock.advance(2 * HOUR)
    assert (health(), queue.schedules()[0].trouble) == ("late", "no run has succeeded for 2d3h")
    queue.schedule("backup", "x", every="1d", expect="60h")
    assert health() == "ok"


def test_runs_that_keep_failing_are_one_change_however_slow(daily, clock, health, told):
    runner = daily()
    for _ in range(3):
        clock.advance(DAY)
        runner.finish(*runner.step(), "exit")
    clock.advance(DAY)
    [slow] = runner.step()
    clock.advance(3 * DAY)
    runner.finish(slow, "timeout")
    assert (health(), told()) == ("failing", ["failed"])


def test_a_failure_counts_only_once_no_retry_is_left(daily, clock, health):
    runner = daily(retries=1, backoff="10m")
    clock.advance(DAY)
    runner.finish(*runner.step(), "exit")
    clock.advance(HOUR)
    [again] = runner.step()
    assert health() == "ok"
    runner.finish(again, "exit")
    assert health() == "failing"


def test_a_key_may_skip_a_turn_but_not_every_turn(queue, start, clock, health):
    queue.schedule("sync", "x", every="1h", key="lock", on_conflict="skip")
    runner = start()
    clock.advance(HOUR + 1)
    runner.run_all()
    queue.submit("x", key="lock")
    runner.step()
    seen = []
    for _ in range(4):
        clock.advance(HOUR)
        seen += [*runner.step(), health()]
    assert seen == ["ok", "ok", "ok", "late"]


def test_a_schedule_that_pauses_itself_says_so(queue, start, clock, told):
    needed = queue.submit("x", hold=True)
    queue.schedule("sync", "x", every="1h", needs=[needed])
    queue.discard(queue.cancel(needed).ids)
    runner = start()
    clock.advance(HOUR + 1)
    runner.step()
    assert (queue.schedules()[0].paused, told()) == (True, ["failed"])


def test_health_outlasts_its_runs_and_a_change_but_not_a_removal(queue, daily, db, clock, health):
    runner = daily()
    clock.advance(DAY)
    runner.finish(*runner.step(), "exit")
    queue.discard([1, 2])
    list(retention.prune(db))
    queue.schedule("backup", "y", every="2d")
    assert (health(), bool(queue.schedules()[0].last_success_at)) == ("failing", True)
    queue.remove_schedule("backup")
    queue.schedule("backup", "y", every="2d")
    assert (health(), queue.schedules()[0].last_success_at) == ("ok", None)


def test_an_old_backup_brings_back_no_lateness_and_no_alert(queue, daily, clock, tmp_path):
    runner = daily()
    queue.submit("x")
    runner.finish(*runner.step(), "exit")
    queue.backup(backup := str(tmp_path / "backup.db"))
    clock.advance(7.5 * DAY)
    restore(elsewhere := queue.settings._replace(home=str(tmp_path / "other")), backup)
    with Queue(elsewhere) as restored:
        assert (restored.schedules()[0].health, alerts.waiting(restored._db, "on_alert")) == (
            "ok",
            [],
        )


@given(steps=st.lists(st.sampled_from([*"+-~cp", MINUTE, HOUR, HOUR, 5 * HOUR]), max_size=25))
def _any_history(queue, start, db, clock, steps):
    """`+`, `-` and `~` end a run well, badly or in a drain. `c` cancels, and `p` pauses."""
    wipe(db)
    queue.schedule("s", "x", every="1h")
    with closing(start()) as runner:
        was = "ok"
        for step in steps:
            ended = step in ("+", "-", "~") and bool(runner.running)
            if ended:
                runner.finish(*runner.running, {"+": None, "-": "exit", "~": "drain"}[step])
            elif step == "c" and runner.running:
                queue.cancel(list(runner.running))
                runner.finish(*runner.running, "user")
            elif step == "p":
                queue.pause_schedule("s")
                queue.resume_schedule("s")
            elif isinstance(step, int):
                clock.advance(step)
            unattended = queue.schedules()[0].health
            runner.step()
            now_is = queue.schedules()[0].health
            assert now_is == unattended, "a runner's step changed what a reader saw"
            if ended:
                assert now_is == ("ok" if step == "+" else "failing")
            elif step != "p":
                assert now_is == was or (was, now_is) == ("ok", "late")
            told = [alert.kind for alert in alerts.waiting(db, "on_alert")]
            if now_is != "ok" or ended:
                kind = {"ok": "recovered", "failing": "failed"}.get(now_is, now_is)
                assert ["recovered", *told][-1] == kind
            assert all(one != other or one == "late" for one, other in pairwise(told))
            was = now_is


def test_in_any_history_only_an_ending_or_a_deadline_changes_health(queue, start, db, clock):
    _any_history(queue, start, db, clock)
