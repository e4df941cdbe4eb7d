"""Signals, job control and a terminal that stops reading, against the real process."""

import os
import signal

import psutil
import pytest

from tests.support import TUIRUNNER, alive, finished, until, wait_for_output
from tests.terminal.checks import detached_runner, runner_process, running, takes_jobs
from tests.terminal.window import CTRL_C, CTRL_L, CTRL_Z, ENTER, OPEN


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGTERM), (os.killpg, signal.SIGINT)],
    ids=["TERM", "TERM to the group", "INT to the group"],
)
def test_one_signal_drains(console, queue, gate, send, number):
    window = console("-j", 1, "--grace", "1h")
    job_id, waiting = running(queue, gate.command), queue.submit("true")
    send(window.process.pid, number)
    window.wait_for("DRAINING")
    gate.open()
    assert window.exit_status() == 0
    assert window.is_restored()
    assert "Drained." in window.farewell
    assert (queue.job(job_id).state, queue.job(waiting).attempt) == ("succeeded", 0)


def test_a_second_signal_forces(console, queue):
    window = console("--grace", "1h")
    job_id = running(queue, "sleep 600")
    window.process.terminate()
    window.wait_for("DRAINING")
    window.process.send_signal(signal.SIGINT)
    assert window.exit_status() == 0
    assert window.is_restored()
    assert queue.job(job_id).cause == "drain"


def test_a_signal_only_closes_an_attached_console(console, queue, serve):
    serve()
    window = console()
    window.process.terminate()
    assert window.exit_status() == 0
    assert window.is_restored()
    assert takes_jobs(queue)


def test_the_terminal_is_restored_and_jobs_go_on_after_sigkill(console, queue):
    window = console(controlling=False)
    [pid] = wait_for_output(queue, running(queue, "exec sleep 600"))
    assert not window.is_restored()
    runner_process(queue).kill()
    assert window.exit_status() == -signal.SIGKILL
    until(window.is_restored)
    assert alive(int(pid))


def test_ctrl_z_freezes_no_runner(shell, queue):
    shell.type("tuirunner\n")
    shell.wait_for(OPEN)
    console = runner_process(queue)
    shell.type(CTRL_Z)
    shell.wait_for("Stopped")
    assert shell.is_restored()
    assert takes_jobs(queue)

    shell.type("bg; wait; echo again-$((6 * 7))\n")  # in the background it stops again
    shell.wait_for("again-42")
    assert console.status() == psutil.STATUS_STOPPED
    assert shell.is_restored()
    assert takes_jobs(queue)

    shell.type("fg; echo status-$?\n")
    shell.wait_for("2 succeeded")
    assert runner_process(queue) == console
    shell.type("q")
    shell.wait_for("status-0")
    assert queue.runners() == []


def test_ctrl_z_in_a_pager_freezes_no_runner(shell, queue):
    shell.type("""PAGER="sh -c 'echo paging-\\$((6 * 7)); exec sleep 600'" tuirunner\n""")
    shell.wait_for(OPEN)
    console = runner_process(queue)
    finished(queue, queue.submit("echo something"))
    shell.wait_for("1 succeeded")
    shell.type(f"{ENTER}v")
    until(lambda: "paging-42" in shell.farewell)
    shell.type(CTRL_Z)
    until(lambda: console.status() == psutil.STATUS_STOPPED)
    assert takes_jobs(queue)
    shell.type("fg\n")
    until(lambda: [runner.pid for runner in queue.runners()] == [console.pid])


def test_killing_a_suspended_console_drains_it(shell, queue, gate):
    shell.type("tuirunner\n")
    shell.wait_for(OPEN)
    console, job_id = runner_process(queue), running(queue, gate.command)
    shell.type(CTRL_Z)
    shell.wait_for("Stopped")
    runner = detached_runner(queue)
    shell.type("kill %1\n")
    until(lambda: not alive(console.pid))
    gate.open()
    assert finished(queue, job_id).state == "succeeded"
    until(lambda: not alive(runner.pid))
    assert shell.is_restored()


def test_ctrl_z_with_no_shell_to_go_back_to(console):
    window = console()
    window.type(CTRL_Z)
    until(lambda: window.raw.count(b"\x1b[?2004h") == 2)
    window.type("q")
    assert window.exit_status() == 0


def assert_keeps_time(queue, window):
    """Dispatch, a timeout and a signal's drain with its deadline all go ahead."""
    assert takes_jobs(queue)
    assert finished(queue, queue.submit("sleep 600", timeout=0.1)).cause == "timeout"
    job_id = running(queue, "sleep 600")
    window.process.terminate()
    assert finished(queue, job_id).cause == "drain"
    until(lambda: not queue.runners())


# The console stops reading keys once its queue of writes is full. This tells when it has.
TELL_OF_A_STALL = """
import os, queue
from textual.drivers._writer_thread import WriterThread
def write(writer, text):
    try:
        writer._queue.put_nowait(text)
    except queue.Full:
        open(os.environ["STALLED"], "w").close()
        writer._queue.put(text)
WriterThread.write = write"""


@pytest.mark.parametrize("link", ["thaws", "drops"])
def test_stalled_output_holds_up_no_job(console, queue, tmp_path, link):
    stalled = tmp_path / "stalled"
    window = console("--grace", 0.1, fault=TELL_OF_A_STALL, env={"STALLED": str(stalled)})
    window.stall()
    until(lambda: stalled.exists() or window.type(CTRL_L))
    assert_keeps_time(queue, window)
    if link == "thaws":
        window.stall(False)
        assert window.exit_status() == 0
        assert window.is_restored()
    else:
        window.close()
        until(lambda: not any(alive(each.pid) for each in window.family()))


def test_an_open_pager_holds_up_no_job_and_ctrl_c_is_its_own(console, queue):
    pager = "sh -c 'echo paging-$((6 * 7)); exec sleep 600'"
    window = console("--grace", 0.1, env={"PAGER": pager})
    finished(queue, queue.submit("echo something"))
    window.wait_for("1 succeeded")
    window.type(f"{ENTER}v")
    until(lambda: "paging-42" in window.farewell)
    window.type(CTRL_C)
    until(lambda: window.raw.count(b"\x1b[?2004h") == 2)
    assert takes_jobs(queue)

    window.type("v")
    until(lambda: window.raw.count(b"paging-42") == 2)
    assert_keeps_time(queue, window)
    window.type(CTRL_C)
    assert window.exit_status() == 0
    assert window.is_restored()


def test_an_open_editor_holds_up_no_job(console, window, queue):
    hosting = console("--grace", 0.1)
    held = queue.submit("true", hold=True)
    editor = "sh -c 'echo editing-$((6 * 7)); exec sleep 600'"
    editing = window([*TUIRUNNER, "edit", str(held)], {"EDITOR": editor, "VISUAL": ""})
    editing.wait_for("editing-42")
    assert_keeps_time(queue, hosting)
