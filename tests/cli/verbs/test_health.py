"""Health, faults, lost runners and the history, as the command line shows them."""

import json

import pytest

from tests.cli.verbs.test_monitoring import samples
from tests.store.simulation import Clock, PaperRunner

SECRET = "hunter2"


@pytest.fixture
def a_bad_night(queue, monkeypatch):
    """One schedule has failed, and another has fallen due since the runner died."""
    clock = Clock(monkeypatch)
    queue.schedule("report", "x", every="1w")
    queue.schedule("backup", "x", every="1d")
    queue.schedule("weekly", "x", every="1w")
    runner = PaperRunner(runner_name="db1")
    runs = [queue.run_schedule(name) for name in ("report", "backup")]
    runner.step()
    runner.step(runner.result(runs[0], "exit"), runner.result(runs[1]))
    runner.close()
    clock.advance(25 * 3600)


def test_every_view_shows_it_with_no_runner_live(call, a_bad_night):
    backup, report, weekly = call("schedule", "list", "--json").json
    assert [each["health"] for each in (backup, report, weekly)] == ["late", "failing", "ok"]
    assert backup["last_success_at"] == backup["last_job"]["finished_at"]
    assert report["last_success_at"] is None
    assert "late" in call("schedule", "list").out

    for shown in call("status").out, call("doctor", status=1).out:
        assert "schedule backup is late: it fell due while no runner" in shown
        assert "schedule report is failing: job 1: exit 1" in shown
        assert "weekly" not in shown
    assert "runner db1 was lost" in call("status").out
    [lost] = call("status", "--json").json["lost_runners"]
    assert (lost["name"], bool(lost["seen_at"])) == ("db1", True)

    found = samples(call("metrics").out)
    assert (found["tuirunner_schedules_late",], found["tuirunner_schedules_failing",]) == (1, 1)
    assert [found["tuirunner_schedule_late", name] for name in ("backup", "weekly")] == [1, 0]
    assert found["tuirunner_schedule_last_success_timestamp_seconds", "backup"] > 0
    assert found["tuirunner_runners_lost",] == 1


def test_doctor_minds_only_active_schedules(call, a_bad_night):
    call("schedule", "pause", "backup", "report")
    runner = PaperRunner(runner_name="db1")
    assert "runner db1 was lost, and has been started again" in call("doctor").out
    runner.close()


def test_history_and_show_say_who_did_it(call, queue):
    assert call("history", "--json").json == []
    call("cancel", queue.submit("x"), "-m", "no\x1b[2J")
    [entry] = call("history", "--since", "12h", "--json").json
    assert (entry["action"], entry["target"], entry["count"]) == ("cancel", "1", 1)
    row = call("history").out.splitlines()[1]
    assert row.split()[2:] == [entry["by"], "cancel", "1", "message:", "no\\x1b[2J"]
    assert f"by {entry['by']}" in call("show", 1).out
    assert call("show", 1, "--json").json["cancelled_by"] == entry["by"]
    assert "--since" in call("history", "--since", "yesterday", status=2).err


def test_events_name_the_job_its_schedule_and_its_runner(call, a_bad_night, queue):
    queue.discard(2)
    events = [json.loads(line) for line in call("events").out.splitlines()]
    fields = ("state", "name", "schedule", "runner")
    assert [[each[name] for name in fields] for each in events if each["id"] == 1] == [
        ["queued", "report", "report", None],
        ["running", "report", "report", "db1"],
        ["failed", "report", "report", "db1"],
    ]
    assert (events[0]["project"], events[1]["project"]) == (queue.job(1).project, None)


@pytest.mark.parametrize(
    "value", [f"me:{SECRET}@example.com", f"nosuch://{SECRET}", f"json://h/\x01{SECRET}"]
)
def test_a_bad_address_is_named_by_its_place(call, monkeypatch, value):
    monkeypatch.setenv("TUIRUNNER_NOTIFY", value)
    said = call("check", status=2).err + "".join(call("doctor", status=None)[1:])
    assert ("notify" in said.lower(), SECRET in said) == (True, False)


def test_the_systemd_unit_holds_no_address(call, monkeypatch):
    monkeypatch.setenv("TUIRUNNER_NOTIFY", f"json://127.0.0.1/{SECRET}")
    unit = call("serve", "--print-unit").out
    assert ("notify.env" in unit, SECRET in unit) == (True, False)
