import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from tests.cli.terminal import Terminal
from tests.support import TUIRUNNER, stop_at_once, until


def first_message(process):
    """After any ids, which `add --follow` prints on standard error."""
    return next(line for line in process.stderr if not line.strip().isdigit())


def test_logs_are_the_exact_bytes(call, serve):
    serve()
    call("add", "--wait", r"printf 'a\377\033[2J\r\nb\nc'")
    assert os.fsencode(call("logs", "last").out) == b"a\xff\x1b[2J\r\nb\nc"
    assert call("logs", 1, "--tail", 2).out == "b\nc"
    assert call("logs", 1, "--tail", 0).out == ""
    assert Path(call("logs", 1, "--path").out.strip()).read_bytes().endswith(b"\nb\nc")


def test_several_jobs_each_get_a_heading(call, serve):
    serve()
    call("add", "--wait", "--matrix", "word=a,b", "printf", "{word}")
    expected = "==> 1 printf a <==\na\n\n==> 2 printf b <==\nb"
    assert call("logs", "--all").out == call("logs", "1-2", "--follow").out == expected


def test_each_attempt_keeps_its_log(call, serve):
    serve()
    call("add", "-w", "--retries", 1, "--backoff", 0, "echo $TUIRUNNER_ATTEMPT; false", status=1)
    assert (call("logs", 1).out, call("logs", 1, "--attempt", 1).out) == ("2\n", "1\n")
    call("add", "-w", "true")
    assert call("logs", "--all", "--attempt", 2).out.endswith(" <==\n2\n")
    assert "no attempt 3" in call("logs", 1, "--attempt", 3, status=1).err


def test_a_job_that_has_not_started_says_so(call):
    call("add", "true")
    assert call("logs", 1) == (0, "", "Job 1 has not started: it is queued.\n")


def test_follow_waits_for_the_start_and_gives_the_jobs_code(start, serve, queue):
    queue.submit("echo one; echo two; exit 3")
    following = start("logs", "1", "--follow")
    assert "No runner is live" in following.stderr.readline()
    serve()
    assert (following.stdout.read(), following.wait()) == ("one\ntwo\n", 3)


def test_wait_names_those_that_did_not_succeed(call, serve, queue):
    serve()
    queue.submit_many(["true", "exit 5", {"command": "sleep 60", "timeout": 0.01}])
    assert call("wait", 1) == (0, "", "")
    assert call("wait", 2, status=5).err == "Job 2 (exit 5) failed: exit 5\n"
    call("wait", 3, status=1)
    told = call("wait", status=1).err.splitlines()
    assert [line.split()[1] for line in told[:2]] == ["2", "3"]
    assert told[2] == "2 of 3 jobs did not succeed."


def test_a_cancelled_job_is_never_a_zero_even_if_it_exits_with_one(call, serve, queue, folder):
    serve()
    call("add", "trap 'exit 0' TERM; touch ready; sleep 60 & wait")
    until((folder / "ready").exists)
    call("cancel", 1, "-m", "wrong branch")
    assert "wrong branch" in call("wait", 1, status=1).err


def test_wait_times_out_with_124(call):
    call("add", "true")
    assert "No runner is live" in call("wait", "--timeout", "10ms", status=124).err


@pytest.mark.parametrize("line", ["wait", "logs -f 1", "add --wait true", "add --follow true"])
def test_a_wait_that_would_never_end_says_why(start, serve, queue, line):
    queue.pause()
    queue.submit("true")
    serve()
    waiting = start(*line.split(), stdin=subprocess.DEVNULL)
    assert "which is blocked" in first_message(waiting)
    queue.resume()
    assert waiting.wait() == 0


@pytest.mark.parametrize("line", ["wait", "add --wait true"])
def test_ctrl_c_stops_the_waiting_and_not_the_job(start, queue, line):
    queue.submit("true")
    waiting = start(*line.split(), stdin=subprocess.DEVNULL)
    waiting.stderr.readline()
    waiting.send_signal(signal.SIGINT)
    assert waiting.wait() == 130
    assert waiting.stderr.read().endswith("tuirunner: interrupted\n")
    assert {job.state for job in queue.jobs()} == {"queued"}


@pytest.mark.parametrize(
    "line", ["wait", "logs -f 1", "run -", "add -w --file -", "add -f --file -"]
)
def test_a_wait_names_the_background_process_that_holds_it_up(start, serve, queue, folder, line):
    serve()
    if line in ("wait", "logs -f 1"):
        queue.submit("sleep 999 &")
    (folder / "jobs").write_text('"sleep 999 &"\n')
    with open(folder / "jobs") as jobs:
        waiting = start(*line.split(), stdin=jobs)
    told = first_message(waiting)
    named = re.search(r"Job 1's command has exited, .* background process (\d+) \(sleep\)", told)
    os.kill(int(named[1]), signal.SIGTERM)
    assert waiting.wait() == 0


def test_a_deleted_log_is_told_from_an_empty_one(call, serve):
    serve()
    call("add", "--wait", "seq 1000")
    call("add", "--wait", "true")
    os.unlink(path := call("logs", 1, "--path").out.strip())
    gone = f"The log of job 1 is gone: {path} was deleted or emptied.\n"
    assert call("logs", 1, status=1) == call("logs", 1, "--path", status=1) == (1, "", gone)
    assert call("logs", 1, "-f", status=1).err == call("logs", "--all", status=1).err == gone
    assert call("logs", 1, "--tail", 0, status=1).err == gone
    assert call("logs", 2) == (0, "", "")


def test_a_log_that_an_old_migrate_left_behind_says_where(
    call, serve, request, tmp_path, monkeypatch
):
    monkeypatch.setattr("tuirunner.store.admin.transfer._logs", lambda _: ())
    runner = serve()
    call("add", "--wait", "seq 1000")
    path = call("logs", 1, "--path").out.strip()
    stop_at_once(runner)
    request.getfixturevalue("on_postgres")
    call("migrate")
    assert f"`migrate` left it behind, in {path}." in call("logs", 1, status=1).err
    assert "never reached" in call("logs", 1, "--home", tmp_path / "other", status=1).err


def test_a_silent_running_job_is_explained_on_a_terminal_only(call, serve, queue, gate):
    serve()
    queue.submit(gate.command)
    until(lambda: queue.job(1).state == "running")
    assert call("logs", 1) == (0, "", "")
    with Terminal([*TUIRUNNER, "logs", "1"], columns=200) as terminal:
        assert "`add --tty` stops that" in terminal.finish()
