"""Processes that a command leaves behind when it exits."""

import re
import shlex
import sys

import psutil
import pytest

from tests.runner.test_recovery import keeper_of
from tests.support import alive, both_databases, finished, output, until, wait_for_output
from tuirunner.keeper import sessions

# It is in another process group of the session, has no marker, and has closed the job's output.
HIDDEN = "env -i /bin/bash -mc '/bin/sleep 999 >/dev/null 2>&1 & echo $!' 2>/dev/null"


def daemon(line):
    """A command that starts the line in a session of its own, and prints its pid."""
    start = f"import subprocess as s; print(s.Popen({line!r}, shell=1, start_new_session=1).pid)"
    return shlex.join([sys.executable, "-Ic", start])


def waiting(queue, **fields):
    """A job whose command has exited, and the process that it waits for."""
    job_id = queue.submit(HIDDEN, **fields)
    [pid] = wait_for_output(queue, job_id)
    until(lambda: queue.job(job_id).why == f"waiting for background process {pid} (sleep)")
    return job_id, psutil.Process(int(pid))


@both_databases
def test_a_job_runs_until_its_background_work_ends_and_names_it(queue, serve):
    serve(max_workers=1)
    job_id, process = waiting(queue)
    following = queue.submit("true")
    assert [job.state for job in queue.jobs()] == ["running", "queued"]
    process.kill()
    finished(queue, following)
    job = queue.job(job_id)
    assert (job.state, job.exit_code, job.why, job.message) == ("succeeded", 0, "", None)


def test_it_is_found_where_the_kernel_gives_no_hint(queue, serve, keeper_fault):
    keeper_fault("from tuirunner.keeper import sessions; sessions.owner_check_works = bool")
    serve()
    job_id, process = waiting(queue)
    process.kill()
    assert finished(queue, job_id).state == "succeeded"


@pytest.mark.parametrize("tty", [False, True])
def test_background_work_is_heard_and_measured(queue, serve, gate, tty):
    serve()
    job_id = queue.submit(f"echo first; ({gate.command}; seq 30000) &", tty=tty)
    until(lambda: queue.job(job_id).why)
    assert output(queue, job_id) == b"first\n"
    assert queue.usage([job_id])[job_id].memory > 0
    gate.open()
    assert finished(queue, job_id).state == "succeeded"
    assert output(queue, job_id).split()[1:] == [b"%d" % n for n in range(1, 30001)]


@pytest.mark.parametrize("cause", ["user", "timeout", "drain"])
def test_the_wait_can_be_cut_short(queue, serve, cause):
    serve(stay=True)
    job_id = queue.submit(HIDDEN, timeout=1.5 if cause == "timeout" else None)
    [pid] = wait_for_output(queue, job_id)
    if cause != "timeout":
        until(lambda: queue.job(job_id).why)
        queue.cancel(job_id) if cause == "user" else queue.drain(0)
    job = finished(queue, job_id)
    assert (job.cause, alive(int(pid)), "waiting" in job.why) == (cause, False, False)


def test_a_job_that_a_drain_puts_back_no_longer_says_that_it_waits(queue, serve):
    serve(stay=True)
    job_id, _ = waiting(queue, retries=1)
    queue.wait_drained(queue.drain(0))
    assert "background" not in queue.job(job_id).why


def test_background_work_is_frozen_and_thawed(queue, serve):
    serve()
    job_id, process = waiting(queue)
    queue.freeze(job_id)
    until(lambda: process.status() == "stopped")
    queue.thaw(job_id)
    until(lambda: process.status() != "stopped")


def test_a_keepers_death_ends_what_is_waited_for_but_not_what_was_left(
    queue, serve_process, gate, tmp_path
):
    runner = serve_process()
    line = f"({gate.command}; seq 30000 && touch {tmp_path}/survived) &"
    assert finished(queue, queue.submit(line, background="leave")).state == "succeeded"
    job_id, process = waiting(queue)
    until(lambda: "cat" in [child.name() for child in keeper_of(runner.pid).children()])
    keeper_of(runner.pid).kill()
    assert (finished(queue, job_id).cause, alive(process.pid)) == ("lost", False)
    gate.open()
    until((tmp_path / "survived").exists)


@pytest.mark.parametrize("tty", [False, True])
def test_what_is_left_outlives_a_drain_and_can_still_write(queue, serve, gate, tmp_path, tty):
    runner = serve()
    line = f"({gate.command}; seq 30000 && touch {tmp_path}/survived) &"
    assert finished(queue, queue.submit(line, background="leave", tty=tty)).state == "succeeded"
    queue.drain(0)
    assert runner.wait(30)
    gate.open()
    until((tmp_path / "survived").exists)


@pytest.mark.parametrize("background", ["stop", "wait"])
def test_a_daemon_is_neither_stopped_nor_waited_for(queue, serve, gate, tmp_path, background):
    serve()
    line = daemon(f"{gate.command}; echo still heard && touch {tmp_path}/survived")
    assert finished(queue, queue.submit(line, background=background)).state == "succeeded"
    gate.open()
    until((tmp_path / "survived").exists)


def test_stop_ends_the_whole_session(queue, serve):
    serve()
    assert finished(queue, queue.submit(HIDDEN, background="stop")).state == "succeeded"
    assert not alive(int(output(queue, 1)))


@pytest.mark.parametrize(
    "start",
    [HIDDEN, daemon("exec sleep 999"), "setsid sh -c 'sleep 999 >/dev/null & echo $!'"],
    ids=["in its session", "a daemon", "a daemon, at once"],
)
def test_a_failed_attempts_whole_tree_is_gone_before_the_next(queue, serve, tmp_path, start):
    serve()
    line = f"touch pids; for p in $(cat pids); do ps -o stat= -p $p; done; {start} >>pids; exit 1"
    job_id = queue.submit(line, cwd=tmp_path, retries=1, backoff=0, background="leave")
    assert finished(queue, job_id).exit_code == 1
    assert not re.search(rb"^[^Z]", output(queue, job_id, 2))
    assert [alive(int(pid)) for pid in (tmp_path / "pids").read_text().split()] == [False, False]


@pytest.mark.skipif(not sessions.owner_check_works(), reason="needs Linux's F_SETOWN")
def test_a_job_that_leaves_nothing_costs_no_search(queue, serve, keeper_fault, gate, tmp_path):
    keeper_fault(f"""
from tuirunner.keeper import sessions, sweeper
def search(*_):
    open("{tmp_path}/searched", "w").close()
    return []
sessions.members = sweeper.list_processes = search""")
    serve()
    queue.wait(queue.submit_many(["true", "true | cat", "sleep 0.03"] * 5))
    assert not (tmp_path / "searched").exists()
    queue.submit(f"{gate.command} &")
    until((tmp_path / "searched").exists)


def test_a_hooks_background_work_has_until_its_timeout(queue, serve, tmp_path):
    serve(on_finish=f"(sleep 0.1; touch {tmp_path}/sent) &")
    queue.submit("true")
    until((tmp_path / "sent").exists)
