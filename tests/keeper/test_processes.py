"""What a job is started with, and what becomes of its output."""

import fcntl
import glob
import os
import re
import signal
import sys

import psutil
import pytest

from tests.runner.test_recovery import keeper_of
from tests.support import TUIRUNNER, both_databases, finished, output, until, wait_for_output
from tuirunner.keeper.processes import from_proc, from_psutil


@pytest.fixture
def run(queue, serve):
    serve(max_workers=2)

    def run_one(command, **fields):
        job = finished(queue, queue.submit(command, **fields))
        return job, output(queue, job.id)

    return run_one


@both_databases
@pytest.mark.parametrize(
    ("command", "ending", "printed"),
    [
        (
            "echo a; sleep 0.25; echo b >/dev/stderr; sleep 0.25; echo c",
            ("succeeded", None, 0),
            b"a\nb\nc\n",
        ),
        (
            "printf 'caf\\303'; sleep 0.01; printf '\\251\\377'; exit 3",
            ("failed", "exit", 3),
            b"caf\xc3\xa9\xff",
        ),
        ("kill -SEGV $$", ("failed", "signal", None), b""),
        ("yes | head -1", ("succeeded", None, 0), b"y\n"),
        ("cat; echo read", ("succeeded", None, 0), b"read\n"),
        (
            ["printf", "%s|", "a b", "$HOME", "-n", "\udcff"],
            ("succeeded", None, 0),
            b"a b|$HOME|-n|\xff|",
        ),
    ],
)
def test_endings_and_exact_output(run, command, ending, printed):
    job, log = run(command)
    assert ((job.state, job.cause, job.exit_code), log) == (ending, printed)


def test_a_job_that_cannot_start_names_the_path_and_frees_its_slot(run, tmp_path):
    (plain := tmp_path / "plain").write_text("echo hi")
    (gone := tmp_path / "gone").mkdir()
    assert run(["no-such-program"])[0].message == "no-such-program: No such file or directory"
    assert run([str(plain)])[0].message == f"{plain}: Permission denied"
    assert run(f"rmdir {gone}", cwd=str(gone))[0].state == "succeeded"
    job, _ = run(["plain"], env={"PATH": str(tmp_path)})
    assert (job.cause, job.message) == ("spawn", "plain: Permission denied")


def test_a_directory_that_has_gone_is_named(queue, serve, tmp_path):
    (folder := tmp_path / "gone").mkdir()
    job_id = queue.submit("true", cwd=str(folder))
    folder.rmdir()
    serve()
    assert finished(queue, job_id).message == f"{folder}: No such file or directory"


def test_a_job_has_its_submitters_directory_and_environment(
    queue, serve_process, monkeypatch, tmp_path
):
    serve_process(env={"A": "1"})
    monkeypatch.setenv("B", "2")
    monkeypatch.chdir(tmp_path)
    show = "echo ${A-unset} $B $C $(pwd -P) $TUIRUNNER_JOB_ID $TUIRUNNER_ATTEMPT $TUIRUNNER_PROJECT"
    show += " $TUIRUNNER_SLOT $TUIRUNNER_KEY_SLOT; exit 1"
    finished(
        queue, queue.submit(show, env={"C": "3"}, project="p", key="k", retries=1, backoff=0.01)
    )
    for attempt in (1, 2):
        assert output(queue, 1, attempt).decode() == f"unset 2 3 {tmp_path} 1 {attempt} p 0 0\n"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_job_gets_default_signals_and_no_descriptor_of_the_runners(queue, serve_process):
    ours, inherited = os.pipe()
    serve_process(wrap=["sh", "-c", 'trap "" HUP QUIT USR1; exec "$@"', "sh"], pass_fds=[inherited])
    finished(queue, queue.submit(["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"]))
    # The C library keeps two real-time signals for itself.
    assert [int(mask, 16) & 0x7FFFFFFF for mask in output(queue, 1).split()[1::2]] == [0, 0]
    finished(queue, queue.submit(["ls", "/proc/self/fd"]))
    assert output(queue, 2).split() == [b"0", b"1", b"2", b"3"]
    os.close(ours)
    os.close(inherited)


def test_a_job_submitted_by_a_job_outlives_its_cancel(queue, serve, gate):
    serve(max_workers=2)
    inner = f"echo $TUIRUNNER_JOB_ID ${{TUIRUNNER_KEY_SLOT-none}}; {gate.command}"
    outer = queue.submit(f"{' '.join(TUIRUNNER)} add '{inner}'; sleep 999", key="k")
    assert wait_for_output(queue, outer) == ["2"]
    assert wait_for_output(queue, 2) == ["2", "none"]
    queue.cancel(outer)
    finished(queue, outer)
    gate.open()
    assert finished(queue, 2).state == "succeeded"


def test_a_tty_job_has_a_terminal_of_its_own(run):
    job, log = run("test -t 1 && test -t 2 && ! test -t 0 && echo $TERM >/dev/tty", tty=True)
    assert (job.state, log) == ("succeeded", b"xterm-256color\n")
    assert run("seq 20000", tty=True)[1].split() == [b"%d" % n for n in range(1, 20001)]


def test_cpu_and_memory_are_sampled_and_kept(queue, serve, gate):
    serve()
    hog = "b = b'x' * 600_000_000; sum(range(3_000_000)); print(1, flush=True); import os; "
    job_id = queue.submit([sys.executable, "-c", f"{hog}os.system({gate.command!r})"])
    wait_for_output(queue, job_id)
    assert queue.usage([job_id])[job_id].memory > 600_000_000
    assert queue.usage([job_id])[job_id].cpu_percent is not None
    gate.open()
    finished(queue, job_id)
    [attempt] = queue.details(job_id).attempts
    assert (attempt.peak_memory > 600_000_000, attempt.cpu_time > 0.02) == (True, True)
    assert queue.usage([job_id]) == {}


@both_databases
def test_past_max_log_the_start_and_the_end_are_kept(queue, serve):
    serve(max_log=100_000)
    job_id = queue.submit("seq 400000; printf '\\033[0m'; exit 1")
    followed = b"".join(queue.follow(job_id))
    whole = b"".join(b"%d\n" % n for n in range(1, 400001)) + b"\x1b[0m"
    head, cut, tail = re.split(
        rb"\n\[tuirunner: ([\d,]+) bytes cut here by max_log\]\n", output(queue, 1)
    )
    assert (head, tail) == (whole[:50_000], whole[-len(tail) :])
    assert len(head) + int(cut.replace(b",", b"")) + len(tail) == len(whole)
    assert 25_000 <= len(tail) <= 50_000
    assert followed.startswith(head)
    assert followed.endswith(tail[-25_000:])
    assert queue.summary()[0].errors[0].last_line == "400000"


@both_databases
def test_output_can_be_followed_live_and_through_retries(queue, serve, gate):
    job_id = queue.submit(
        f"echo try $TUIRUNNER_ATTEMPT; {gate.command}; seq 90000; exit 1", retries=1, backoff=0.01
    )
    following = queue.follow(job_id)
    serve()
    assert next(following) == b"try 1\n"
    gate.open()
    numbers = b"".join(b"%d\n" % n for n in range(1, 90001))
    assert b"".join(following) == numbers + b"try 2\n" + numbers
    log = queue.log(job_id)
    assert log.read(log.tail_offset(2), 100) == b"89999\n90000\n"
    assert log.tail_offset(90000) == len("try 2\n")
    with open(log.path(), "rb") as file:
        assert file.read() == b"try 2\n" + numbers


def test_a_flood_of_output_takes_no_memory_and_holds_up_nobody(queue, serve_process):
    runner = serve_process(env={"TUIRUNNER_MAX_LOG": "20MB"})
    flood = queue.submit("cat /dev/zero")
    until(lambda: queue.log(flood).cut().shift > 300_000_000)
    assert finished(queue, queue.submit("true")).state == "succeeded"
    assert keeper_of(runner.pid).memory_info().rss < 25_000_000
    queue.cancel(flood)
    assert finished(queue, flood).cause == "user"


@both_databases
def test_discard_and_retention_remove_logs(queue, serve, home):
    serve(keep="1s")
    failed, old = queue.submit("echo no; exit 1"), queue.submit("echo yes")
    logs = [queue.log(failed), queue.log(old)]
    until(lambda: list(queue.ids()) == [failed] and queue.job(failed).final and not logs[1].size())
    assert logs[0].size() == 3
    queue.discard(failed)
    assert (logs[0].size(), glob.glob(f"{home}/*/**/*.log", recursive=True)) == (0, [])


@pytest.mark.skipif(sys.platform != "linux", reason="compares with /proc")
def test_both_ways_of_listing_processes_agree(queue, serve):
    serve()
    [pid] = wait_for_output(queue, queue.submit("echo $$; exec sleep 999"))
    until(lambda: psutil.Process(int(pid)).status() == "sleeping")
    [one], [other] = ([p for p in way() if p.pid == int(pid)] for way in (from_proc, from_psutil))
    assert one._replace(born=0) == other._replace(born=0)
    assert one.marker.endswith(".1.1")


@pytest.mark.skipif(sys.platform != "linux", reason="leases are Linux's")
def test_a_program_on_a_mount_that_hangs_holds_up_no_other_job(
    queue, serve, tmp_path, keeper_fault
):
    """A lease on the file stands in for the mount: opening it waits until the lease is given up."""
    keeper_fault("from tuirunner.keeper import mounts; mounts._MAY_HANG = ('proc',)")
    (program := tmp_path / "program").write_text("#!/bin/sh\necho ran\n")
    program.chmod(0o700)
    serve(max_workers=5)
    lease = os.open(program, os.O_RDONLY)
    fcntl.fcntl(lease, fcntl.F_SETSIG, signal.SIGURG)  # ignored, unlike SIGIO
    fcntl.fcntl(lease, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    *_, stuck = queue.submit_many([{"command": [str(program)]}] * 4)
    until(lambda: fcntl.fcntl(lease, fcntl.F_GETLEASE) != fcntl.F_WRLCK)
    other = queue.submit("sleep 999", timeout=0.01)
    queue.wait(other, timeout=20)
    assert (queue.job(other).cause, queue.job(stuck).state) == ("timeout", "running")
    fcntl.fcntl(lease, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    os.close(lease)
    assert (finished(queue, stuck).state, output(queue, stuck)) == ("succeeded", b"ran\n")
