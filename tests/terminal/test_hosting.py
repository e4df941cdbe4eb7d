"""Which console hosts the runner, and what is left when one cannot open."""

import os
import shutil
import sys

import pytest

import tuirunner
from tests.support import alive, both_databases, finished, until
from tests.terminal.checks import detached_runner, runner_process, running, takes_jobs
from tests.terminal.window import ENTER, OPEN
from tuirunner.config.bundled import bundled

GOOD = '[[job]]\nname = "greet"\ncommand = "echo hello-$((6 * 7))"\n'


def test_a_console_hosts_a_runner_for_its_files_and_takes_it_along(console, queue, tmp_path):
    (tmp_path / "a.toml").write_text(GOOD)
    (tmp_path / "b.jsonl").write_text('{"command": "echo hello-42"}\n')
    window = console("console", "-j", 3, tmp_path / "a.toml", tmp_path / "b.jsonl")
    runner = runner_process(queue)
    assert (runner.pid, queue.status().max_workers) == (window.process.pid, 3)
    window.wait_for(lambda text: "2 succeeded" in text and "hello-42" in text)
    window.type("q")
    assert window.exit_status() == 0
    assert window.is_restored()
    assert not [each for each in window.family() if alive(each.pid)]


@both_databases
def test_consoles_opened_together_share_one_runner(console, queue):
    windows = [console("--host", wait=False) for _ in range(3)]
    for window in windows:
        window.wait_for(OPEN)
    runners = {runner.pid for runner in queue.runners()}
    # Several may serve a shared store, if each saw none.
    assert len(runners) == 1 or queue.settings.database_url
    windows[0].type(f"secho from-the-first{ENTER}")
    for window in windows:
        window.wait_for("1 succeeded")

    late = console("--host")
    late.type("q")
    assert late.exit_status() == 0
    assert {runner.pid for runner in queue.runners()} == runners
    assert takes_jobs(queue)


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_on_a_cluster_a_console_hosts_nothing_unasked(console, queue):
    queue.submit("true", name="production")
    window = console()
    window.wait_for(lambda text: "production" in text and "NO RUNNER" in text)
    window.type("q")
    assert (window.exit_status(), queue.job(1).attempt) == (0, 0)


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_role_that_may_only_read_gets_a_read_only_console(console, queue, serve, monkeypatch):
    serve(runner_name="east")
    finished(queue, queue.submit("echo hello-$((6 * 7))"))
    queue._db.execute("CREATE ROLE onlooker LOGIN")
    queue._db.execute("GRANT USAGE ON SCHEMA tuirunner TO onlooker")
    queue._db.execute("GRANT SELECT ON ALL TABLES IN SCHEMA tuirunner TO onlooker")
    url = queue.settings.database_url.replace("admin@", "onlooker@")
    monkeypatch.setenv("TUIRUNNER_DATABASE_URL", url)
    window = console()
    window.wait_for(lambda text: "READ-ONLY" in text and "hello-42" in text)
    for key, shown in ("5", "east"), ("6", "no schedules"), ("8", "start"):
        window.type(key)
        window.wait_for(shown)
    window.type("q")
    assert window.exit_status() == 0


def test_a_console_that_loses_the_race_attaches(console, queue, serve):
    serve()
    too_early = """
from tuirunner.client.queue import Queue
def none_yet(queue):
    del Queue.runners
    return []
Queue.runners = none_yet"""
    window = console(fault=too_early)
    window.type("q")
    assert window.exit_status() == 0
    assert [runner.pid for runner in queue.runners()] == [os.getpid()]


def test_read_only_hosts_nothing_and_changes_nothing(console, queue):
    queue.submit("true", name="waiting")
    before = queue.changes()
    window = console("--read-only")
    window.wait_for(lambda text: "waiting" in text and "READ-ONLY" in text)
    assert "cancel" not in window.text
    window.type("cy+thpPsd")
    window.wait_for("read-only")
    window.type("q")
    assert window.exit_status() == 0
    assert (queue.changes(), queue.runners()) == (before, [])


def test_runner_options_are_refused_when_a_runner_is_live(console, queue, serve, tmp_path):
    serve()
    (tmp_path / "a.toml").write_text(GOOD)
    window = console("console", "-j", 2, tmp_path / "a.toml", wait=False)
    assert window.exit_status() == 2
    assert "--max-workers cannot apply" in window.farewell
    assert queue.count() == 0


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        ("bad.toml", '[[job]]\ncomand = "true"\n', "comand"),
        ("bad.toml", '[[job]]\ncommand = "true"\nneeds = [99]\n', "99"),
        ("bad.jsonl", '{"command": "true"}\n{"command": \n', "2"),
    ],
)
def test_a_bad_file_starts_and_stores_nothing(console, queue, tmp_path, name, text, named):
    waiting = queue.submit("true")
    (tmp_path / "good.toml").write_text(GOOD)
    (tmp_path / name).write_text(text)
    window = console("console", tmp_path / "good.toml", tmp_path / name, wait=False)
    assert window.exit_status() == 2
    assert named in window.farewell.rpartition(str(tmp_path))[2]
    assert (queue.count(), queue.job(waiting).attempt, queue.runners()) == (1, 0, [])


@pytest.mark.parametrize("broken", ["app.Console.compose", "widgets.footer.Footer.draw"])
def test_a_console_that_cannot_start_leaves_no_runner(console, queue, broken):
    fault = f"import tuirunner.console.app\ntuirunner.console.{broken} = lambda *_: 1 / 0"
    window = console(fault=fault, wait=False)
    assert window.exit_status() == 1
    assert "ZeroDivisionError" in window.farewell
    assert window.is_restored()
    assert queue.runners() == []


def test_a_console_needs_no_file_of_its_package_once_open(window, queue, tmp_path):
    """As when the package is upgraded, or removed, under it."""
    copy = shutil.copytree(tuirunner.__path__[0], tmp_path / "site" / "tuirunner")
    shutil.copytree(bundled("themes"), copy / "themes", dirs_exist_ok=True)
    (tmp_path / "a.toml").write_text(GOOD + 'at = "2001-01-01 10:00"\neach = ["a"]\n')
    opened = window(
        [sys.executable, "-m", "tuirunner"], {"PYTHONPATH": str(copy.parent), "PYTHONSAFEPATH": "1"}
    )
    opened.wait_for(OPEN)
    opened.type("2")
    opened.wait_for("Nothing has run")
    shutil.rmtree(copy)
    opened.type(f"345671secho up; exec sleep 600{ENTER}")
    opened.wait_for("CPU")
    opened.type(f"s\x10job file{ENTER}{tmp_path}/a.toml{ENTER}")
    opened.wait_for("1 succeeded")
    opened.type(f"/up{ENTER}i{ENTER}?qTqc")
    assert opened.exit_status() == 0


def test_quitting_spares_a_job_that_slipped_in(console, queue, gate):
    never_asks = """
from tuirunner.console.app import Console
Console.action_quit = lambda app: app.exit("quit")"""
    window = console("--grace", 0, fault=never_asks)
    job_id = running(queue, gate.command)
    window.type("q")
    assert window.exit_status() == 0
    assert "finishes what it has started" in window.farewell
    runner = detached_runner(queue)
    later = queue.submit("true")
    gate.open()
    assert finished(queue, job_id).state == "succeeded"
    until(lambda: not alive(runner.pid))
    assert queue.job(later).attempt == 0


def test_a_drain_by_verb_leaves_the_console_open_and_quitting_prints_the_summary(console, queue):
    window = console()
    assert takes_jobs(queue)
    queue.drain()
    window.wait_for("DRAINED")
    queue.abort_drain()
    job_id = running(queue, "sleep 600")
    window.type("q")
    window.wait_for("Quit?")
    window.type("c")
    assert window.exit_status() == 0
    assert (queue.job(job_id).cause, queue.runners()) == ("user", [])
    assert "SUCCEEDED" in window.farewell


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ([], "`tuirunner serve` runs jobs without one, and `tuirunner list` shows them"),
        (["--read-only", "-j", "2"], "do not go together"),
        (["console", "--read-only", "jobs.toml"], "submits no files"),
        (["console", "-"], "add --file -"),
    ],
)
def test_no_terminal_or_a_misuse_gets_a_line(cli, home, args, said):
    done = cli(*args)
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr
    assert not os.path.exists(home)
