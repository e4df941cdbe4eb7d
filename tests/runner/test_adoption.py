"""Jobs outlive their runner, and the next one adopts them."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import (
    TUIRUNNER,
    Gate,
    alive,
    both_databases,
    finished,
    keepers_of,
    output,
    until,
    wait_for_output,
)
from tuirunner import Queue
from tuirunner.client import doctor, waiting
from tuirunner.config.settings import load_settings
from tuirunner.model.errors import Refused, StoreError
from tuirunner.store.dispatch.dispatcher import Dispatcher

NUMBERS = b"".join(b"%d\n" % n for n in range(1, 30001))


def kill(process):
    process.kill()
    process.wait()


@pytest.fixture
def onlooker(queue):
    """A client that records nothing for a runner that has gone."""
    with Queue(queue.settings, read_only=True) as opened:
        yield opened


@both_databases
def test_a_killed_runners_jobs_keep_their_output_status_slots_and_keys(
    queue, serve_process, gate, home
):
    first = serve_process("-j3")
    line = f"echo $TUIRUNNER_SLOT; {gate.command}; seq 30000; exit 3"
    kept, _ = queue.submit_many([{"command": line, "key": "k"}, {"command": "true", "key": "k"}])
    assert wait_for_output(queue, kept) == ["0"]
    [old_keeper] = keepers_of(home)
    kill(first)
    second = serve_process("-j3")
    other = queue.submit("echo $TUIRUNNER_SLOT $PPID")
    finished(queue, other)
    assert output(queue, other).split() == [b"1", b"%d" % keepers_of(home)[1].pid]
    assert [job.state for job in queue.jobs()] == ["running", "blocked", "succeeded"]
    gate.open()
    job = finished(queue, kept)
    assert (job.exit_code, job.attempt, output(queue, kept)) == (3, 1, b"0\n" + NUMBERS)
    until(lambda: not alive(old_keeper.pid))
    [new_keeper] = keepers_of(home)
    queue.drain()
    assert second.wait(30) == 0
    assert (alive(new_keeper.pid), os.listdir(f"{home}/keepers")) == (False, [])


@both_databases
def test_with_no_runner_timeouts_hold_and_exits_wait_in_a_file(
    queue, onlooker, serve_process, serve, gate, home, tmp_path
):
    runner = serve_process()
    queue.submit(f"echo up; {gate.command}; seq 30000")
    queue.submit(f"echo up; {gate.command}; sleep 999", timeout=2.5)
    for job_id in (1, 2):
        wait_for_output(queue, job_id)
    [keeper] = keepers_of(home)
    kill(runner)
    gate.open()
    until(lambda: not alive(keeper.pid))
    assert [job.state for job in onlooker.jobs()] == ["running", "running"]
    serve(on_finish=f"echo $TUIRUNNER_JOB_ID $TUIRUNNER_STATE >>{tmp_path}/told")
    onlooker.wait()
    assert [job.cause for job in queue.jobs()] == [None, "timeout"]
    assert output(queue, 1) == b"up\n" + NUMBERS
    assert queue.job(1).finished_at < queue.job(2).finished_at < queue.runners()[0].started_at
    until(lambda: (tmp_path / "told").exists() and len((tmp_path / "told").read_text()) == 21)
    assert not list(Path(home).glob("keepers/*/*.exits"))


@both_databases
def test_status_cancel_and_follow_work_with_no_runner_and_say_so(
    queue, serve_process, serve, gate, cli, tmp_path
):
    runner = serve_process()
    [pid] = wait_for_output(queue, queue.submit("echo $$; exec sleep 999"))
    wait_for_output(queue, queue.submit(f"echo up; {gate.command}; seq 30000"))
    kill(runner)
    until(lambda: not queue.runners())
    assert "No runner is live" in (said := cli("status").stderr)
    assert "Running jobs go on" in said
    assert "No runner is live" in cli("cancel", 1).stderr
    until(lambda: not alive(int(pid)))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*TUIRUNNER, "logs", "--follow", "2"], **pipes) as follower:
        assert follower.stdout.readline() == b"up\n"
        gate.open()
        assert (follower.stdout.read(), follower.wait()) == (NUMBERS, 0)
        assert b"No runner is live" in follower.stderr.read()
    assert [(job.state, job.cause) for job in queue.jobs()] == [
        ("cancelled", "user"),
        ("succeeded", None),
    ]
    runner = serve(on_finish=f"echo $TUIRUNNER_STATE >>{tmp_path}/told")
    runner.drain()
    runner.wait()
    assert sorted((tmp_path / "told").read_text().split()) == ["cancelled", "succeeded"]


@both_databases
def test_a_drain_with_no_runner_starts_nothing_and_leaves_nothing(queue, serve_process, cli, home):
    runner = serve_process("-j1")
    [pid] = wait_for_output(queue, queue.submit("echo $$; exec sleep 999"))
    queue.submit("true")
    [keeper] = keepers_of(home)
    kill(runner)
    until(lambda: not queue.runners())
    drained = cli("drain", "--grace", "0")
    assert (drained.returncode, "adopts the jobs" in drained.stderr) == (0, True)
    assert [(job.state, job.cause) for job in queue.jobs()] == [
        ("cancelled", "drain"),
        ("queued", None),
    ]
    assert (alive(int(pid)), alive(keeper.pid), os.listdir(f"{home}/keepers")) == (False, False, [])


def test_such_a_drain_goes_on_after_ctrl_c(queue, serve_process, gate):
    runner = serve_process()
    wait_for_output(queue, queue.submit(f"echo up; {gate.command}"))
    kill(runner)
    with subprocess.Popen([*TUIRUNNER, "drain"], stderr=subprocess.PIPE, text=True) as drain:
        until(lambda: "echo up" in drain.stderr.readline())
        drain.send_signal(signal.SIGINT)
        assert drain.wait(30) == 130
    assert [each.state for each in queue.runners()] == ["draining"]
    gate.open()
    until(lambda: not queue.runners())
    assert queue.job(1).state == "succeeded"


@pytest.mark.parametrize("thawed_meanwhile", [False, True])
def test_a_frozen_job_is_adopted_frozen(queue, serve_process, serve, thawed_meanwhile):
    runner = serve_process()
    job = psutil.Process(int(wait_for_output(queue, queue.submit("echo $$; exec sleep 999"))[0]))
    queue.freeze(1)
    until(lambda: job.status() == "stopped")
    kill(runner)
    if thawed_meanwhile:
        queue.thaw(1)
    serve()
    if not thawed_meanwhile:
        assert (finished(queue, queue.submit("true")).state, job.status()) == (
            "succeeded",
            "stopped",
        )
        queue.thaw(1)
    until(lambda: job.status() != "stopped")


DIES_BEFORE_A_START = """
import os
from tuirunner.cli.main import execute
from tuirunner.runner.workers import Workers
Workers.start = lambda *_: os.kill(os.getpid(), 9)
execute(["serve"])
"""


@pytest.mark.parametrize("file_is_deleted", [False, True])
def test_a_claim_that_no_keeper_heard_of_is_given_back_only_if_that_is_certain(
    queue, onlooker, serve, home, file_is_deleted
):
    queue.submit("true")
    assert subprocess.run([sys.executable, "-c", DIES_BEFORE_A_START]).returncode == -9
    [left] = until(lambda: list(Path(home).glob("keepers/*/*.exits")))
    until(lambda: not keepers_of(home))
    if file_is_deleted:
        left.unlink()
    assert onlooker.job(1).state == "running"
    serve()
    job = finished(queue, 1)
    assert (job.attempt, job.cause) == (1, "lost" if file_is_deleted else None)


def test_a_run_that_a_power_cut_ended_is_noticed_with_no_runner(queue, serve_process, home):
    runner = serve_process()
    queue.schedule("backup", "echo $$; exec sleep 999", every="1d")
    [pid] = map(int, wait_for_output(queue, job_id := queue.run_schedule("backup")))
    [keeper] = keepers_of(home)
    keeper.suspend()
    kill(runner)
    keeper.kill()
    until(lambda: not alive(keeper.pid))
    assert queue.job(job_id).state == "running", "only a runner stops what is left of it"
    os.kill(pid, signal.SIGKILL)
    until(lambda: not alive(pid))
    assert (queue.schedules()[0].health, queue.job(job_id).cause) == ("failing", "lost")


def test_a_drain_and_the_doctor_tell_of_a_runner_whose_steps_fail(queue, serve, monkeypatch):
    def fail(*_):
        raise StoreError("no such column")

    with monkeypatch.context() as patch:
        patch.setattr(Dispatcher, "step", fail)
        patch.setattr(waiting, "_TIME_TO_RECOVER", 0)
        serve()  # only now, or a real step that was under way could finish the drain
        draining = queue.drain(0)
        with pytest.raises(Refused, match="cannot finish its drain: no such column"):
            queue.wait_drained(draining)
        [fault] = [each.text for each in doctor.examine(queue.settings) if not each.ok]
        assert fault.endswith("cannot use the store: no such column")
    until(lambda: not queue.runners())


def test_a_drain_waits_for_the_hooks_that_an_earlier_runner_began_or_left(
    queue, serve, gate, tmp_path
):
    on_finish = f"echo >>{tmp_path}/begun; {gate.command}; echo $TUIRUNNER_JOB_ID >>{tmp_path}/told"
    runner = serve(on_finish=on_finish)
    queue.wait(queue.submit_many(["true"] * 6))
    until(lambda: (tmp_path / "begun").exists() and (tmp_path / "begun").stat().st_size == 4)
    runner.hand_over("move")
    runner.wait()
    (runner := serve(on_finish=on_finish)).drain()
    gate.open()
    runner.wait()
    assert sorted((tmp_path / "told").read_text().split()) == list("123456")


def test_a_home_too_deep_for_a_sockets_address(serve, tmp_path):
    home, gate = str(tmp_path / ("deep" * 50)), Gate(tmp_path)
    with Queue(load_settings({"home": home})) as queue:
        runner = serve(home=home)
        wait_for_output(queue, queue.submit(f"echo up; {gate.command}"))
        runner.hand_over("move")
        runner.wait()
        runner = serve(home=home)
        gate.open()
        assert finished(queue, 1).state == "succeeded"
        runner.drain()
        runner.wait()


def test_a_keeper_imports_no_event_loop_and_no_store():
    script = "import sys, tuirunner.keeper.server; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = ("trio", "asyncio", "textual", "sqlite3", "tuirunner.store")
    assert [name for name in loaded if name.startswith(heavy)] == []


def test_a_successor_that_dies_at_once_does_not_leave_the_long_lease_of_a_handover(
    on_postgres, queue, serve
):
    runner = serve()
    [pid] = wait_for_output(queue, queue.submit("echo $$; exec sleep 999"))
    runner.hand_over("restart")
    runner.wait()
    script = DIES_BEFORE_A_START.replace("Workers.start", "Workers.__init__")
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"TUIRUNNER_LEASE": "1s"})
    until(lambda: not alive(int(pid)))
