import json
import os
import signal

import pytest

from tests.cli.terminal import Terminal
from tests.support import TUIRUNNER, alive, both_databases, until
from tuirunner.cli.verbs import run


@pytest.fixture
def job_file(folder, background):
    def job_file(*jobs, name="jobs.jsonl"):
        (folder / name).write_text("".join(json.dumps(job) + "\n" for job in jobs))
        return name

    return job_file


def running(queue):
    return queue.status().counts["running"]


@both_databases
def test_it_hosts_a_runner_reports_each_job_and_leaves_nothing(call, queue, job_file):
    queue.cancel(queue.submit("true", project="unrelated"))
    path = job_file(
        {"command": "true", "project": "web", "name": "lint"},
        {"command": r"seq 30; printf '\033]0;title\007boom\n'; exit 3", "name": "test"},
        {"command": "true", "name": "deploy", "needs": ["test"]},
    )
    result = call("run", "--host", "-j", 1, path, status=1)
    assert "✓ web: lint (job 2" in result.err
    assert "failed: exit 3\n    | 22\n" in result.err
    assert "    | 30\n    | boom\n" in result.err
    assert "[3/3]" in result.err
    assert result.err.splitlines()[-1].startswith("1 of 3 jobs succeeded")
    assert "\x1b" not in result.err + result.out
    assert "web" in result.out
    assert "unrelated" not in result.out
    assert queue.runners() == []


def test_it_uses_a_live_runner_and_leaves_it(call, serve, queue, job_file):
    serve()
    call("run", job_file("true"), job_file("true", name="more.jsonl"))
    assert [job.state for job in queue.jobs()] == ["succeeded"] * 2
    assert [runner.state for runner in queue.runners()] == ["running"]


def test_its_runner_stays_for_other_jobs(call, queue, job_file, gate):
    queue.submit(gate.command)
    assert "stays in the background" in call("run", job_file("true")).err
    gate.open()
    assert queue.wait(1).ok


def test_one_bad_toml_file_stops_all_before_a_runner_starts(call, queue, job_file, folder):
    (folder / "bad.toml").write_text("[[job]]\n")
    assert "bad.toml" in call("run", job_file("true"), "bad.toml", status=2).err
    assert (queue.count(), queue.runners()) == (0, [])


def test_a_bad_json_line_cancels_what_came_before(call, serve, queue, job_file):
    serve()
    assert "line 2" in call("run", job_file({"command": "true", "delay": "1h"}, 5), status=2).err
    assert queue.job(1).state == "cancelled"


def test_a_dry_run(call, queue, job_file):
    assert call("run", "-n", job_file("make")).out == "make\n"
    assert (queue.count(), queue.runners()) == (0, [])


def test_max_failures_counts_over_all_files(call, serve, queue, job_file):
    serve()
    later = job_file({"command": "true", "delay": "1h"}, name="later.jsonl")
    result = call("run", "--max-failures", 1, job_file("false"), later, status=1)
    assert "holds the other 1" in result.err
    assert queue.job(2).reason == "held"


def test_ctrl_c_cancels_waiting_jobs_and_lets_running_ones_finish(start, queue, job_file, gate):
    process = start("run", "-j", "1", job_file(gate.command, "true"), start_new_session=True)
    until(lambda: running(queue))
    others = queue.submit("true", delay="1h")
    os.killpg(process.pid, signal.SIGINT)
    until(lambda: queue.job(2).state == "cancelled")
    gate.open()
    assert process.wait() == 130
    assert (queue.job(1).state, queue.job(others).state) == ("succeeded", "scheduled")
    assert queue.runners() == []


@pytest.mark.parametrize(("grace", "signals"), [(0.05, 1), (3600, 2)])
def test_running_jobs_end_at_the_deadline_or_a_second_signal(
    start, serve, queue, job_file, grace, signals
):
    serve(grace=grace)
    process = start("run", job_file("sleep 60"))
    until(lambda: running(queue))
    for _ in range(signals):
        process.send_signal(signal.SIGTERM)
        process.stderr.readline()
    assert process.wait() == 130
    assert queue.job(1).state == "cancelled"


def test_the_first_of_two_runs_does_not_take_the_seconds_runner_away(start, queue, job_file, gate):
    first = start("run", job_file(gate.command))
    until(lambda: running(queue))
    second = start("run", job_file({"command": "true", "hold": True}, name="second.jsonl"))
    until(lambda: queue.count() == 2)
    gate.open()
    assert first.wait() == 0
    assert "stays in the background" in first.stderr.read()
    queue.release(2)
    assert second.wait() == 0


@both_databases
def test_runs_started_together_all_finish(start, job_file):
    path = job_file("true", "true")
    processes = [start("run", "--host", path) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]


def test_ctrl_c_while_it_waits_for_room_leaves_nothing(start, queue, job_file, gate, monkeypatch):
    monkeypatch.setenv("TUIRUNNER_MAX_QUEUED", "2")
    process = start("run", "-j", "1", "--grace", "0", job_file(*[gate.command] * 9))
    assert "Waiting for room" in process.stderr.readline()
    until(lambda: running(queue) and queue.count() == 3)
    (runner,) = queue.runners()
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert [(job.state, job.attempt) for job in queue.jobs()] == [
        ("cancelled", n) for n in (1, 0, 0)
    ]
    until(lambda: not alive(runner.pid))


@pytest.mark.parametrize(
    "ending", ["tuirunner drain --grace 0", "kill -KILL $(ps -o ppid= -p $PPID)"]
)
def test_it_gives_up_when_its_runner_goes_away(call, queue, job_file, monkeypatch, ending):
    monkeypatch.setattr(run, "PATIENCE", 0.1)
    path = job_file(ending.replace("tuirunner", " ".join(TUIRUNNER)), "true")
    assert "No runner takes them" in call("run", "-j", 1, path, status=1).err
    assert queue.job(2).state == "queued"


def test_it_gives_up_on_a_job_that_the_runner_cannot_take(call, serve, job_file, monkeypatch):
    monkeypatch.setattr(run, "PATIENCE", 0.1)
    serve()
    path = job_file({"command": "true", "runs_on": "gpu"}, "true")
    assert "so 1 job did not finish" in call("run", path, status=1).err


def test_a_terminal_gets_a_bar_for_each_project_with_the_time_left(serve, queue, job_file, gate):
    serve(max_workers=1)
    path = job_file(
        {"command": "echo '[red]boom'; false", "project": "[/api]", "priority": 2},
        {"command": "true", "project": "web", "priority": 1},
        {"command": gate.command, "project": "web", "name": "slow"},
    )
    with Terminal([*TUIRUNNER, "run", path], lines=40) as terminal:
        terminal.wait_for("1/2")
        terminal.wait_for("slow")
        (bar,) = (line for line in terminal.text.splitlines() if line.startswith("web "))
        assert "━" in bar
        assert "left" in bar
        gate.open()
        screen = terminal.finish()
    assert "| [red]boom" in screen
    assert "2/2" in screen
    assert "[/api]  ━" in screen
    assert terminal.process.returncode == 1
    assert not terminal.screen.cursor.hidden
