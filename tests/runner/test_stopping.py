"""Cancels, timeouts, freezing and drains, against real processes."""

import fcntl
import itertools
import json
import signal
import sys
import threading

import psutil
import pytest

from tests.support import alive, both_databases, finished, output, until, wait_for_output
from tuirunner import Queue
from tuirunner.client.doctor import examine
from tuirunner.model.views import Key

# It prints its own id and those of a background child, a child in another session with no
# environment, an orphan in another session, and a child that ignores TERM.
FAMILY = [
    sys.executable,
    "-c",
    """
import os, subprocess as s, time
stubborn = s.Popen(["sh", "-c", "trap '' TERM; echo; exec sleep 999"], stdout=s.PIPE)
stubborn.stdout.readline()
orphan = s.check_output(["sh", "-c", "sleep 999 >/dev/null & echo $!"], start_new_session=True)
hidden = s.Popen(["/bin/sleep", "999"], start_new_session=True, env={})
print(os.getpid(), s.Popen(["sleep", "999"]).pid, hidden.pid, int(orphan), stubborn.pid, flush=True)
time.sleep(999)
""",
]


@both_databases
def test_a_cancel_ends_the_whole_tree_before_the_slot_is_reused(queue, serve):
    serve(max_workers=1, kill_grace=0.3)
    job_id = queue.submit(FAMILY)
    pids = wait_for_output(queue, job_id)
    after = queue.submit(["ps", "-o", "stat=", "-p", ",".join(pids)])
    queue.cancel(job_id, "wrong branch")
    finished(queue, after)
    job = queue.job(job_id)
    assert (job.state, job.cause, job.message, job.exit_code) == (
        "cancelled",
        "user",
        "wrong branch",
        None,
    )
    assert [state for state in output(queue, after).split() if not state.startswith(b"Z")] == []


def test_a_job_may_clean_up_after_term(queue, serve):
    serve(kill_grace=60)
    job_id = queue.submit(
        "trap 'sleep 0.2 && echo cleaned; exit 0' TERM; echo ready; while :; do sleep 0.01; done"
    )
    wait_for_output(queue, job_id)
    queue.cancel(job_id)
    assert finished(queue, job_id).state == "cancelled"
    assert output(queue, job_id).endswith(b"cleaned\n")


def test_a_timeout_is_never_reported_as_what_came_after_it(queue, serve, gate):
    serve(kill_grace=60)
    job_id = queue.submit(
        f"trap 'echo term' TERM; exec 2>/dev/null; {gate.command}", timeout=1, retries=2
    )
    wait_for_output(queue, job_id)
    queue.cancel(job_id)
    queue.drain(0)
    gate.open()
    job = finished(queue, job_id)
    assert (job.state, job.cause, job.attempt) == ("failed", "timeout", 1)


@both_databases
def test_one_worker_is_strictly_sequential_whatever_the_ending(queue, serve):
    endings = ["true", "exit 1", "kill -KILL $$", "sleep 999"] * 2
    ids = queue.submit_many(
        [{"command": ending, "timeout": 0.1 if "sleep" in ending else None} for ending in endings]
    )
    serve(max_workers=1)
    queue.wait(ids)
    jobs = list(queue.jobs())
    assert [job.cause for job in jobs] == [None, "exit", "signal", "timeout"] * 2
    assert all(a.finished_at <= b.started_at for a, b in itertools.pairwise(jobs))
    assert queue.summary()[0].peak == 1


def test_cancel_exit_timeout_and_drain_racing_give_one_outcome(queue, serve):
    serve(stay=True, max_workers=4, key_limits={"k": 3})
    for pause in range(12):
        racer = {"command": f"sleep 0.0{pause % 4}", "timeout": 0.02, "key": "k"}
        ids = queue.submit_many([racer] * 3)
        until(lambda ids=ids: all(job.attempt for job in queue.jobs(ids)))
        runners = queue.drain(pause / 1000)
        queue.cancel(list(ids)[pause % 2 :: 2])
        assert queue.wait_drained(runners)
        queue.abort_drain()
        for job_id in ids:
            details = queue.details(job_id)
            assert [attempt.cause for attempt in details.attempts] in ([details.job.cause], [])
    queue.wait()
    assert queue.keys() == [Key("k", limit=3, running=0, waiting=0)]
    assert examine(queue.settings)[2] == (True, "the kept counts equal the real ones", None)


def test_a_frozen_job_keeps_its_slot_and_its_timeout_waits(queue, serve):
    serve(max_workers=2)
    job_id = queue.submit("echo $$; exec sleep 999", timeout=1.5)
    process = psutil.Process(int(wait_for_output(queue, job_id)[0]))
    queue.freeze(job_id)
    until(lambda: process.status() == "stopped")
    assert finished(queue, queue.submit("sleep 999", timeout=1.6)).cause == "timeout"
    assert (queue.job(job_id).state, queue.job(job_id).why) == ("running", "frozen")
    queue.thaw(job_id)
    until(lambda: process.status() != "stopped")
    assert finished(queue, job_id).cause == "timeout"


def test_a_frozen_job_hears_its_cancel(queue, serve):
    serve(kill_grace=600)
    job_id = queue.submit("echo $$; exec sleep 999")
    process = psutil.Process(int(wait_for_output(queue, job_id)[0]))
    queue.freeze(job_id)
    until(lambda: process.status() == "stopped")
    queue.cancel(job_id)
    assert finished(queue, job_id).cause == "user"


@both_databases
def test_a_drain_lets_jobs_finish_starts_none_and_can_be_aborted(queue, serve, gate):
    runner = serve(max_workers=1)
    first, second = queue.submit(f"echo up; {gate.command}"), queue.submit("true")
    wait_for_output(queue, first)
    draining = queue.drain(grace=600)
    queue.abort_drain()
    assert not queue.wait_drained(draining)
    queue.drain()
    assert queue.runners()[0].drain_deadline is None
    gate.open()
    assert queue.wait_drained(draining)
    assert runner.wait(30)
    assert [job.state for job in queue.jobs()] == ["succeeded", "queued"]
    assert queue.runners() == []
    serve()
    assert finished(queue, second).state == "succeeded"


@both_databases
def test_at_its_deadline_a_drain_cancels_or_puts_back(queue, serve):
    serve(stay=True)
    ids = [queue.submit("echo up; sleep 999", retries=retries) for retries in (0, 1)]
    for job_id in ids:
        wait_for_output(queue, job_id)
    queue.drain(grace=600)
    assert queue.wait_drained(queue.drain(grace=0.1))
    assert [(job.state, job.cause) for job in queue.jobs()] == [
        ("cancelled", "drain"),
        ("queued", None),
    ]
    assert queue.runners()[0].state == "drained"
    queue.abort_drain()
    until(lambda: queue.job(2).attempt == 2)


def test_a_submission_that_races_a_drain_is_never_lost(settings, queue, serve, tmp_path):
    runner, ids = serve(), []

    def submit():
        with Queue(settings) as own:
            while not runner.wait(0):
                ids.append(own.submit(f"touch {tmp_path}/ran.$TUIRUNNER_JOB_ID"))

    (thread := threading.Thread(target=submit)).start()
    until(lambda: len(ids) > 30)
    runner.interrupt()
    thread.join()
    jobs = list(queue.jobs())
    assert [job.id for job in jobs] == ids
    assert {job.state for job in jobs} <= {"succeeded", "queued"}
    assert all((job.state == "succeeded") == (tmp_path / f"ran.{job.id}").exists() for job in jobs)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_drains_and_a_second_skips_the_wait(queue, serve_process, number):
    process = serve_process("--grace=10m", "--max-workers=1")
    [pid] = wait_for_output(queue, queue.submit("echo $$; sleep 999"))
    queue.submit("true")
    process.send_signal(number)
    until(lambda: queue.runners()[0].state == "draining")
    assert alive(int(pid))
    process.send_signal(number)
    assert process.wait(30) == 0
    assert not alive(int(pid))
    assert [(job.state, job.cause) for job in queue.jobs()] == [
        ("cancelled", "drain"),
        ("queued", None),
    ]


def test_a_locked_store_stalls_neither_timeouts_nor_a_signal(queue, serve, home):
    runner = serve(grace=0.1)
    jobs = [queue.submit("echo $$; sleep 999", timeout=timeout) for timeout in (1, None)]
    timed, endless = (int(wait_for_output(queue, job_id)[0]) for job_id in jobs)
    with open(f"{home}/write.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        until(lambda: not alive(timed))
        runner.interrupt()
        until(lambda: not alive(endless))
    assert runner.wait(30)
    assert [job.cause for job in queue.jobs()] == ["timeout", "drain"]


def test_hooks_get_the_facts_and_can_never_stall_the_runner(queue, serve, home, tmp_path):
    facts = "$TUIRUNNER_JOB_NAME $TUIRUNNER_STATE $TUIRUNNER_CAUSE $TUIRUNNER_EXIT_CODE"
    ids = queue.submit_many([{"command": "exit 3", "name": "$(boom)"}, *["true"] * 8])
    serve(
        on_finish=f'echo "{facts}" >>{tmp_path}/finished; sleep 999',
        on_idle=f"echo idle >>{tmp_path}/idle",
        hook_timeout=0.7,
    )
    queue.wait(ids)
    until((tmp_path / "idle").exists)
    until(lambda: len((tmp_path / "finished").read_text().splitlines()) == 9)
    assert "$(boom) failed exit 3" in (tmp_path / "finished").read_text()
    with open(f"{home}/runner.log") as file:
        messages = [json.loads(line)["message"] for line in file]
    assert messages[0] == "started"
    assert "on_finish timed out and was stopped" in messages
