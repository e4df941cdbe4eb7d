"""Systems, kernels and builds of Python that lack something."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.runner.programs import program
from tests.runner.test_recovery import keeper_of
from tests.support import TUIRUNNER, alive, finished, until, wait_for_output
from tuirunner.cli.main import main
from tuirunner.client.usage import Sampler
from tuirunner.keeper import processes
from tuirunner.model.errors import Refused
from tuirunner.store.query import runners


def test_jobs_end_on_a_python_without_pidfd_open(queue, serve, keeper_fault):
    keeper_fault("import os; vars(os).pop('pidfd_open', None)")
    serve()
    assert finished(queue, queue.submit("sleep 0.05; exit 3")).exit_code == 3
    assert finished(queue, queue.submit("sleep 999", timeout=0.05)).cause == "timeout"


def test_another_system_is_refused_at_the_start(queue, serve, monkeypatch):
    job_id = queue.submit("true")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "freebsd14")
        with pytest.raises(SystemExit, match="Linux and macOS, and this system is freebsd14"):
            main()
        with pytest.raises(Refused, match="this system is freebsd14"):
            serve()
    assert queue.job(job_id).attempt == 0


@pytest.fixture
def container():
    """The words that make a command the first process of a PID namespace."""
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    wrap = [program("unshare"), "--pid", "--fork", "--kill-child"]
    if subprocess.run([*wrap, "--mount-proc", "true"], capture_output=True).returncode:
        pytest.skip("cannot make a PID namespace here")
    return wrap


def test_a_containers_first_process_reaps_orphans_and_passes_signals_on(queue, container, gate):
    serve = [*container, "--mount-proc", *TUIRUNNER, "serve"]
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(serve, **quiet) as outside:
        try:
            queue.wait(queue.submit_many(["sleep 0.01 & sleep 0.01 &"] * 3), timeout=60)
            [first] = psutil.Process(outside.pid).children()
            until(lambda: len(first.children()) == 1 and first.children()[0].status() != "zombie")
            wait_for_output(queue, last := queue.submit(f"echo up; {gate.command}"))
            first.send_signal(signal.SIGTERM)
            until(lambda: queue.runners()[0].state == "draining")
            gate.open()
            assert (outside.wait(30), queue.job(last).state) == (0, "succeeded")
        finally:
            outside.kill()


def test_a_proc_of_another_namespace_is_refused_before_any_claim(queue, container):
    job_id = queue.submit("true")
    refused = subprocess.run([*container, *TUIRUNNER, "serve"], capture_output=True, timeout=60)
    assert (refused.returncode, queue.job(job_id).attempt) == (1, 0)
    assert b"shows another PID namespace" in refused.stderr


def test_a_process_whose_variables_cannot_be_read_is_still_listed(monkeypatch):
    def refuse(_):
        raise OSError(22, "as macOS does")

    monkeypatch.setattr(psutil.Process, "environ", refuse)
    [found] = processes.from_psutil([os.getpid()])
    assert (found.session, found.marker) == (os.getsid(0), None)


def test_a_job_that_shows_no_marker_is_measured_and_swept_by_the_roster(
    queue, serve, serve_process, home
):
    """`env -i` stands in for macOS, which hides the variables of its own programs."""
    as_on_macos = (
        "from tuirunner.runner import keepers; keepers._PROGRAM = keepers._PROGRAM.replace("
        "'main(', 'from tuirunner.keeper import roster; roster.NEEDED = True; main('); "
        "from tuirunner.cli.main import execute; execute(['serve'])"
    )
    runner = serve_process(wrap=[sys.executable, "-c", as_on_macos])
    job_id = queue.submit("exec env -i /bin/sh -c 'echo $$; exec /bin/sleep 999'")
    [pid] = map(int, wait_for_output(queue, job_id))
    until(lambda: Sampler(home).sample(runners.markers(queue._db)))
    keeper = keeper_of(runner.pid)
    runner.send_signal(signal.SIGSTOP)
    keeper.kill()
    runner.kill()
    runner.wait()
    assert alive(pid)
    serve()
    assert not alive(pid)
