"""Jobs outlive the terminal and the console."""

import json
import shlex
import signal
from pathlib import Path

import pytest

from tests.support import TUIRUNNER, alive, finished, until
from tests.terminal.checks import (
    assert_goes_on_headless,
    detached_runner,
    runner_process,
    running,
    takes_jobs,
)
from tests.terminal.window import CTRL_Z, OPEN

# Only a session's leader is sent SIGHUP when its terminal closes, and this one keeps it to itself.
DEAF_LEADER = ["sh", "-c", f"trap : HUP; {shlex.join(TUIRUNNER)}; exit"]

CRASH_ON_HELP = """
import os
from tuirunner.console.app import Console
def do_help(app):
    environment, secret = dict(os.environ), os.environ["SECRET"]
    raise RuntimeError("a bug")
Console.action_help = do_help"""


@pytest.mark.parametrize("command", [TUIRUNNER, DEAF_LEADER], ids=["SIGHUP", "no SIGHUP"])
def test_the_terminal_closes(window, queue, gate, command):
    hosting = window(command)
    hosting.wait_for(OPEN)
    runner, job_id = runner_process(queue), running(queue, gate.command)
    attached = window(command)
    attached.wait_for("▶ running")

    attached.close()
    attached.exit_status()
    until(lambda: not any(alive(each.pid) for each in attached.family()))
    hosting.close()
    hosting.exit_status()
    assert_goes_on_headless(queue, runner, job_id, gate)


def test_sighup_alone_gives_the_terminal_back(console, queue, gate):
    window = console(controlling=False)
    runner, job_id = runner_process(queue), running(queue, gate.command)
    window.process.send_signal(signal.SIGHUP)
    assert window.exit_status() == 0
    assert window.is_restored()
    assert_goes_on_headless(queue, runner, job_id, gate)


def test_quit_to_the_background_and_attach_again(console, queue, gate):
    window = console()
    runner, job_id = runner_process(queue), running(queue, gate.command)
    window.type("q")
    window.wait_for("Background")
    window.type("b")
    assert window.exit_status() == 0
    assert window.is_restored()
    assert f"(pid {detached_runner(queue).pid}) goes on in the background" in window.farewell
    assert "systemd" not in window.farewell
    window.close()

    again = console()
    again.wait_for("▶ running")
    again.type("q")
    assert again.exit_status() == 0
    assert_goes_on_headless(queue, runner, job_id, gate)


def test_opening_and_detaching_warn_where_systemd_ends_processes_at_logout(
    console, queue, gate, tmp_path
):
    answers = "\n".join(json.dumps({"data": each}) for each in (True, [], ["another"]))
    busctl = tmp_path / "busctl"
    busctl.write_text(f"#!/bin/sh\necho '{answers}'\n")
    busctl.chmod(0o700)
    window = console(env={"XDG_SESSION_ID": "1", "PATH": f"{tmp_path}:/usr/bin:/bin"})
    job_id = running(queue, gate.command)
    window.wait_for("Jobs will not outlive this login")
    window.type("qb")
    assert window.exit_status() == 0
    assert "ends your processes at logout" in window.farewell
    assert "loginctl enable-linger" in window.farewell

    (runner := detached_runner(queue)).terminate()
    until(lambda: queue.runners()[0].state == "draining")
    gate.open()
    assert finished(queue, job_id).state == "succeeded"
    until(lambda: not alive(runner.pid))


def test_a_crash_costs_no_job_and_prints_no_environment(console, queue, gate):
    window = console(fault=CRASH_ON_HELP, env={"SECRET": "hunter2"})
    runner, job_id = runner_process(queue), running(queue, gate.command)
    window.type("?")
    assert window.exit_status() == 1
    assert window.is_restored()
    assert "RuntimeError: a bug" in window.farewell
    assert "goes on in the background" in window.farewell
    assert b"hunter2" not in window.raw
    assert_goes_on_headless(queue, runner, job_id, gate)


def test_a_killed_console_leaves_its_jobs_and_a_usable_shell(shell, queue, gate, serve):
    shell.type("tuirunner\n")
    shell.wait_for(OPEN)
    job_id = running(queue, gate.command)
    shell.family()
    runner_process(queue).kill()
    until(shell.is_restored)
    serve()
    gate.open()
    assert finished(queue, job_id).state == "succeeded"


def test_an_attached_console_takes_over_from_a_runner_that_died(
    console, queue, gate, serve_process
):
    runner = serve_process()
    window, job_id = console(), running(queue, gate.command)
    runner.kill()
    until(lambda: [each.pid for each in queue.runners()] == [window.process.pid])
    gate.open()
    assert finished(queue, job_id).state == "succeeded"
    assert takes_jobs(queue)


@pytest.mark.parametrize("ending", ["drain", "restart"])
def test_an_attached_console_takes_over_from_no_other(console, queue, serve, ending):
    counts_looks = """
import os
from tuirunner.cli.hosting.console_host import ConsoleHost as Host
def look(host, look=Host._a_runner_has_died):
    with open(os.environ["TUIRUNNER_HOME"] + "/looks", "a") as file:
        file.write(".")
    return look(host)
Host._a_runner_has_died = look"""
    runner, looks = serve(), Path(queue.settings.home, "looks")
    console(fault=counts_looks)
    runner.drain() if ending == "drain" else runner.hand_over("restart")
    runner.wait()
    looks.write_text("")
    until(lambda: len(looks.read_text()) > 1)
    assert queue.runners() == []


def test_a_restart_moves_a_hosted_runner_out_and_the_console_stays(console, queue, gate, cli):
    window = console("-j", 3)
    job_id = running(queue, gate.command)
    assert cli("restart").returncode == 0
    runner = detached_runner(queue)
    window.adopt(runner)
    assert queue.runners()[0].max_workers == 3
    gate.open()
    assert finished(queue, job_id).state == "succeeded"
    window.wait_for("1 succeeded")
    window.type("q")
    assert (window.exit_status(), alive(runner.pid)) == (0, True)


def test_a_runner_that_moves_keeps_its_limits_and_settings(console, queue, gate, home):
    window = console("-j", 3)
    runner, job_id = runner_process(queue), running(queue, gate.command)
    queue.set_limit(2)
    Path(home, "config.toml").write_text("half an edit")
    window.close()
    detached_runner(queue)
    assert queue.runners()[0].max_workers == 2
    assert_goes_on_headless(queue, runner, job_id, gate)


@pytest.mark.parametrize("trap", ["trap - HUP", "trap '' HUP"])
def test_the_terminal_closes_while_the_console_is_suspended(shell, queue, gate, trap):
    """Bash sends its stopped jobs SIGHUP, or SIGTERM if it sees the end of input first."""
    shell.type(f"{trap}; tuirunner\n")
    shell.wait_for(OPEN)
    runner, job_id = runner_process(queue), running(queue, gate.command)
    shell.type(CTRL_Z)
    shell.wait_for("Stopped")
    assert takes_jobs(queue)
    shell.close()
    assert_goes_on_headless(queue, runner, job_id, gate)


def test_the_shell_exits_while_the_console_is_suspended(shell, queue, gate):
    """Bash warns once, and then sends SIGTERM. This one is nested, so the terminal stays."""
    shell.type(f"PS1='inner$ ' bash --norc --noediting\n{shlex.join(TUIRUNNER)}\n")
    shell.wait_for(OPEN)
    shell.family()
    runner, job_id = runner_process(queue), running(queue, gate.command)
    shell.type(CTRL_Z)
    shell.wait_for("Stopped")
    shell.type("unset HISTFILE; exit\nexit\n")
    assert_goes_on_headless(queue, runner, job_id, gate)
