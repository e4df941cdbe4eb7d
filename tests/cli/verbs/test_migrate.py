"""Moving up from SQLite, as a person does it."""

import os

import pytest

from tests.support import finished, stop_at_once, until
from tuirunner import Queue
from tuirunner.config.settings import load_settings
from tuirunner.store.admin import transfer

HOST = os.uname().nodename.partition(".")[0]


@pytest.fixture
def move_up(request, queue):
    """Points later commands at an empty database. `queue` stays the SQLite one."""
    return lambda: request.getfixturevalue("on_postgres")


def test_every_table_is_copied_or_left_on_purpose(queue):
    tables = queue._db.column("SELECT name FROM sqlite_master WHERE type = 'table'")
    assert sorted(tables) == sorted([*transfer.COPIED, *transfer.NOT_COPIED])


def test_logs_come_along_whole_and_a_dry_run_disturbs_no_runner(call, queue, serve, move_up, gate):
    runner = serve(max_log=100_000)
    call("add", "--wait", "seq 3000; echo oh >&2")
    call("add", "--wait", "seq 100000")  # which `max_log` cuts
    call("add", "--wait", "echo brief")
    views = [("1", "--stderr"), ("1", "--timestamps"), ("2",), ("3",)]
    before = [call("logs", *view, status=None) for view in views]
    running = queue.submit(gate.command)
    until(lambda: queue.job(running).state == "running")
    move_up()
    changes = queue.changes()
    assert "drain the SQLite store" in call("migrate", "--dry-run").err
    assert "has a runner" in call("migrate", status=1).err
    assert queue.changes() == changes
    gate.open()
    finished(queue, running)
    stop_at_once(runner)
    call("migrate")
    os.rename(f"{queue.settings.home}/logs", f"{queue.settings.home}/moved")
    assert [call("logs", *view, status=None) for view in views] == before


def test_a_crontab_stays_with_its_host_through_later_edits(call, queue, serve, move_up, write):
    call("schedule", "import", write("@daily true first\n", "crontab"))
    waiting = queue.run_schedule(queue.schedules()[0].spec.name)
    move_up()
    assert f"name or label {HOST}" in call("migrate").err
    assert call("schedule", "apply", write("@daily true first\n", "crontab")).out == ""
    call("schedule", "import", write("@hourly true first\n@daily echo second\n", "crontab"))
    call("schedule", "import", write("@daily date\n", "other"))
    with Queue(load_settings()) as new:
        labels = {each.spec.job.command: each.spec.job.runs_on for each in new.schedules()}
        assert labels == {"true first": (HOST,), "echo second": (HOST,), "date": ()}
        serve(runner_name="another")
        new.release(waiting)
        assert new.job(waiting).reason == "no_runner"
        serve()
        assert finished(new, waiting).runner == HOST


def test_the_old_store_says_where_its_jobs_went(call, queue, move_up, monkeypatch, write):
    queue.submit("true")
    database = move_up().partition("@/")[2].partition("?")[0]
    call("migrate")
    monkeypatch.delenv("TUIRUNNER_DATABASE_URL")
    news = f"was migrated to the PostgreSQL database {database}"
    for said in call("status").err, call("add", "true").err, call("doctor", status=1).out:
        assert (news in said, "resume" in said, "serve" in said) == (True, False, False)
    for words in ["resume"], ["run", write('[[job]]\ncommand = "true"')]:
        assert news in call(*words, status=1).err
    call("resume", "--force")
    assert (queue.status().paused, queue.migrated_to()) == (False, None)
