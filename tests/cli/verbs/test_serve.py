"""`serve` and `drain`, as real processes."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.support import alive, both_databases, until, wait_for_output

IGNORES_TERM = "trap '' TERM; touch ready; sleep 60"


@pytest.fixture
def served(start):
    def served(*options):
        process = start("serve", *options)
        assert "is ready" in process.stderr.readline()
        return process

    return served


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_drains_and_prints_the_summary(served, queue, gate, number):
    queue.submit_many([{"command": f"echo; {gate.command}", "project": "web"}] * 2)
    runner = served("-j", "1")
    wait_for_output(queue, 1)
    runner.send_signal(number)
    until(lambda: queue.runners()[0].state == "draining")
    gate.open()
    out, err = runner.communicate()
    assert runner.returncode == 0
    assert [job.state for job in queue.jobs()] == ["succeeded", "queued"]
    assert "running jobs have 30s" in err
    assert out.splitlines()[4].split()[:3] == ["web", "1", "1"]


def test_a_second_signal_skips_the_wait(served, queue, folder):
    queue.submit(IGNORES_TERM)
    runner = served("--grace", "1h", "--kill-grace", "10ms")
    until((folder / "ready").exists)
    runner.send_signal(signal.SIGINT)
    runner.stderr.readline()
    runner.send_signal(signal.SIGINT)
    assert runner.wait() == 0
    assert queue.job(1).cause == "drain"


def test_a_runner_outlives_its_terminal(served, queue):
    runner = served()
    runner.stdout.close()
    runner.stderr.close()
    runner.send_signal(signal.SIGHUP)
    assert queue.wait(queue.submit("true")).ok
    queue.drain()
    assert runner.wait() == 0


def test_of_two_runners_started_together_one_wins(start, queue):
    both = [start("serve"), start("serve")]
    lines = [process.stderr.readline() for process in both]
    assert sorted("is ready" in line for line in lines) == [False, True]
    (loser,) = (
        process for process, line in zip(both, lines, strict=True) if "already live" in line
    )
    assert loser.wait() == 1


def test_runner_flags_are_refused_when_one_is_live(cli, serve, queue, folder):
    serve()
    (folder / "jobs.toml").write_text('[[job]]\ncommand = "true"\n')
    for line in ("serve --detach -j 9", "run --grace 1s jobs.toml"):
        refused = cli(*line.split())
        assert refused.returncode == 2
        assert "cannot apply" in refused.stderr
    assert queue.count() == 0


@both_databases
def test_detach_returns_once_ready_and_holds_nothing_of_its_caller(start, call, queue, background):
    reader, writer = os.pipe()
    line = "serve --detach -j 3 --name box --label gpu --label ssd -p web"
    caller = start(*line.split(), pass_fds=[writer])
    os.close(writer)
    out, err = caller.communicate()
    (runner,) = queue.runners()
    assert (caller.returncode, out) == (0, "")
    assert f"Runner box (pid {runner.pid}) is ready with 3 workers" in err
    assert (runner.labels[:2], runner.projects) == (("gpu", "ssd"), ("web",))
    assert os.getsid(runner.pid) != os.getsid(0)
    assert psutil.Process(runner.pid).cwd() == "/"
    with open(reader) as pipe:
        assert pipe.read() == ""

    call("add", "--wait", "-p", "web", "--runs-on", "gpu", "true")
    assert call("drain").out.splitlines()[4].split()[:3] == ["web", "3", "1"]
    until(lambda: not alive(runner.pid))


def test_detach_shows_the_caller_a_broken_config(cli, home):
    os.makedirs(home, exist_ok=True)
    Path(home, "config.toml").write_text("\nmax_workers = = 3\n")
    result = cli("serve", "--detach")
    assert result.returncode == 2
    assert "config.toml, line 2" in result.stderr


def test_detach_shows_the_caller_a_damaged_store(cli, home):
    os.makedirs(home, exist_ok=True)
    Path(home, "store.db").write_text("not a store " * 1000)
    result = cli("serve", "--detach")
    assert result.returncode == 1
    assert "damaged" in result.stderr
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("kills", "only", "spared", "warned"),
    [
        ("true", "", "", True),
        ("false", "", "", False),
        ("true", "", '"me"', False),
        ("false", '"me"', "", True),
    ],
)
def test_detach_warns_where_a_logout_would_kill(
    cli, folder, background, kills, only, spared, warned
):
    answers = "\n".join(f'{{"data":{data}}}' for data in (kills, f"[{only}]", f"[{spared}]"))
    (folder / "busctl").write_text(f"#!/bin/sh\necho '{answers}'\n")
    (folder / "busctl").chmod(0o755)
    env = {"PATH": f"{folder}:{os.environ['PATH']}", "XDG_SESSION_ID": "7", "LOGNAME": "me"}
    told = cli("serve", "--detach", env=env).stderr
    assert ("ends your processes at logout" in told) == ("loginctl enable-linger" in told) == warned


def test_the_unit_keeps_the_settings_but_no_password_and_lets_a_drain_finish(
    call, monkeypatch, home
):
    monkeypatch.setenv("TUIRUNNER_KILL_GRACE", "10s")
    monkeypatch.setenv("TUIRUNNER_DATABASE_URL", "postgresql://me:s3cret@db.invalid/jobs")
    unit = call("serve", "--print-unit", "--grace", "10m", "--name", "100% $x").out.splitlines()
    (command,) = (line for line in unit if line.startswith("ExecStart="))
    assert command.endswith(' serve --grace=10m "--name=100%% $$x"')
    assert {"KillMode=process", "TimeoutStopSec=700", f"Environment=TUIRUNNER_HOME={home}"} <= set(
        unit
    )
    assert "s3cret" not in "".join(unit)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(call, folder):
    unit = call("serve", "--print-unit", "--home", 'a "b" 5%', "--label", "x\\y").out
    (folder / "tuirunner.service").write_text(unit)
    verify = ["systemd-analyze", "verify", f"{folder}/tuirunner.service"]
    verdict = subprocess.run(verify, capture_output=True, text=True)
    assert verdict.returncode == 0
    faults = [line for line in verdict.stderr.splitlines() if "tuirunner.service" in line]
    assert [line for line in faults if "DelegateSubgroup" not in line] == []  # new in systemd 254


def test_drain_waits_for_running_jobs_and_can_be_aborted(start, call, serve, queue, gate):
    serve()
    queue.submit(f"echo; {gate.command}")
    wait_for_output(queue, 1)
    draining = start("drain")
    assert "1 running job, with no deadline" in draining.stderr.readline()
    assert "No longer draining" in call("drain", "--abort").err
    assert "No drain is under way" in call("drain", "--abort").err
    assert draining.wait() == 1
    assert "aborted" in draining.stderr.read()
    call("drain", "--grace", "0")
    assert queue.job(1).cause == "drain"


def test_drain_with_no_runner_says_so(call):
    assert "no runner is live" in call("drain", status=1).err


def test_on_postgres_many_runners_start_and_one_can_be_drained(on_postgres, served, call, queue):
    first, _ = served("--name", "a", "-j", "1"), served("--name", "b", "-j", "2")
    assert "Drained runner a." in call("drain", "--runner", "a").err
    assert first.wait() == 0
    assert [(runner.name, runner.max_workers) for runner in queue.runners()] == [("b", 2)]
