"""Schedules that fire at a boot, that end, or that came from a crontab."""

from collections import Counter

import pytest

from tests.support import both_databases, until
from tuirunner.store.dispatch import boots

HOUR = 3600


@pytest.fixture
def boot(monkeypatch):
    return lambda name: monkeypatch.setattr(boots, "this_boot", lambda: name)


def stop(runner, db):
    runner.duty.leave()
    runner.close()
    until(lambda: not db.attending([runner.duty.token]))


def test_this_machines_boot_has_an_id():
    assert boots.this_boot.__wrapped__() == boots.this_boot() != ""


@both_databases
def test_a_schedule_fires_once_for_each_boot(queue, paper, db, boot):
    boot("first")
    queue.schedule("up", "x", cron="@reboot")
    queue.schedule("paused", "x", cron="@reboot")
    queue.schedule("over", "x", cron="@reboot", until="2020-01-01")
    queue.pause_schedule("paused")
    runner = paper()
    assert runner.run_all() == [1]
    queue.discard(1)
    queue.schedule("later", "x", cron="@reboot")
    runner.be_succeeded(handover="restart")
    assert runner.step() == []
    stop(runner, db)
    runner = paper()
    assert runner.step() == []
    stop(runner, db)
    boot("second")
    assert [job.schedule for job in queue.jobs(paper().run_all())] == ["later", "up"]


def test_each_machine_of_a_cluster_runs_its_own(on_postgres, queue, paper, boot):
    queue.schedule("server", "x", cron="@reboot")
    queue.schedule("warm up", "x", cron="@reboot", runs_on=["gpu"])
    boot("of a")
    first, second = paper(runner_name="a"), paper(runner_name="a-2", labels=("gpu",))
    boot("of b")
    other = paper(runner_name="b")
    started = [[job.schedule for job in queue.jobs(each.step())] for each in (other, second, first)]
    assert started == [["server"], ["warm up"], ["server"]]
    assert queue.count() == 3


@both_databases
def test_a_schedule_ends_at_its_until_and_goes_on_if_that_is_moved(queue, paper, clock):
    queue.schedule("tick", "x", every="1h", until=clock.now() + 2.5 * HOUR)
    runner, fired = paper(), []
    for _ in range(4):
        clock.advance(HOUR + 1)
        fired.append(len(runner.run_all()))
    (schedule,) = queue.schedules()
    assert (fired, schedule.ended, schedule.overdue) == ([1, 1, 0, 0], True, False)

    queue.schedule("tick", "x", every="1h", until=clock.now() + 2.5 * HOUR)
    assert not queue.schedules()[0].ended
    clock.advance(3 * HOUR)
    assert runner.run_all() == [], "it caught up after its end"
    assert queue.schedules()[0].ended


@pytest.mark.parametrize("days", ["sat-sun", "6-0", "Sat-Sun/1", "0-0,6"])
def test_a_range_may_end_on_sunday(queue, paper, clock, days):
    queue.schedule("weekend", "x", cron=f"0 12 * * {days}", timezone="UTC")
    runner, weekdays = paper(), set()
    for _ in range(3):
        clock.advance_to((due := queue.schedules()[0].next_due) + 1)
        runner.run_all()
        weekdays.add((due // (24 * HOUR) + 4) % 7)  # 1970 began on a Thursday
    assert weekdays == {6, 0}


def test_imported_lines_that_a_long_one_holds_up(queue, paper, clock, write):
    lines = "@reboot ./long", "*/5 * * * * ./plain", "*/5 * * * * flock -n /tmp/lock ./locks"
    queue.apply_schedules(write("\n".join(lines), "crontab"))
    runner = paper(max_workers=1)
    assert runner.step() == [1]
    for _ in range(4):
        clock.advance_to(queue.schedules("plain")[0].next_due + 1)
        assert runner.step() == []
    health = {each.spec.name: each.health for each in queue.schedules()}
    assert health == {"long": "ok", "plain": "late", "locks": "late"}
    started = Counter(job.schedule for job in queue.jobs(runner.run_all()))
    assert started == {"plain": 4, "locks": 1}
    assert {each.health for each in queue.schedules()} == {"ok"}
