"""Jobs' limits and peaks of memory, and kills by the kernel."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import alive, finished, keepers_of, until, wait_for_output
from tuirunner.keeper import cgroups, memory
from tuirunner.keeper.job_cgroups import SUBGROUP, JobCgroups
from tuirunner.keeper.processes import list_processes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
MB = 10**6


def python(code):
    return [sys.executable, "-I", "-S", "-c", f"import mmap, os, time\n{code}"]


def peak(queue, job_id):
    return queue.details(job_id).attempts[-1].peak_memory


def test_a_tree_is_stopped_when_its_processes_together_pass_the_limit(queue, serve):
    serve()
    hogs = "os.fork() or os.setsid(); os.fork(); held = b'x' * 20_000_000; time.sleep(999)"
    job = finished(queue, queue.submit(python(hogs), memory="60MB"))
    assert (job.state, job.cause) == ("failed", "memory")
    assert 60 * MB < (used := peak(queue, job.id)) < 120 * MB
    assert job.why == f"out of memory: used {round(used / MB)} MB, and its limit is 60 MB"


def test_shared_pages_count_once_and_mapped_files_not_at_all(queue, serve):
    serve()
    sharers = """
held = b'x' * 30_000_000
import tempfile
file = tempfile.TemporaryFile(dir='/var/tmp'); file.truncate(50_000_000)  # /tmp may be in memory
data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ); data.find(b'x')
first = os.getpid(); os.fork(); os.fork()
if os.getpid() == first: print('up', flush=True)
time.sleep(999)"""
    job_id = queue.submit(python(sharers), memory="70MB")
    assert wait_for_output(queue, job_id) == ["up"]
    until(lambda: queue.usage([job_id])[job_id].processes == 4)
    assert 30 * MB < queue.usage([job_id])[job_id].memory < 70 * MB
    # The first is due a sample by the time that these two have each been stopped by one.
    for _ in range(2):
        hog = python("time.sleep(0.25); held = b'x' * 20_000_000; time.sleep(999)")
        assert finished(queue, queue.submit(hog, memory="15MB")).cause == "memory"
    assert queue.job(job_id).state == "running"


def test_a_child_between_vfork_and_exec_adds_nothing(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    stuck = f"[(os.POSIX_SPAWN_OPEN, 0, '{fifo}', os.O_RDONLY, 0)]"
    code = (
        f"held = b'x' * 30_000_000; os.posix_spawn('/bin/sh', ['sh'], {{}}, file_actions={stuck})"
    )
    with subprocess.Popen(python(code)) as parent:

        def family():
            found = [each for each in list_processes() if parent.pid in (each.pid, each.parent)]
            return (
                len(found) == 2
                and all(each.activity == "asleep" for each in found if each.pid != parent.pid)
                and found
            )

        try:
            members = until(family)
            assert memory.at_most(members) > 60 * MB
            until(lambda: 30 * MB < memory.used_by(members) < 45 * MB, timeout=5)
        finally:
            fifo.write_text("")


def test_a_small_job_has_a_peak(queue, serve):
    serve()
    peaks = until(lambda: peak(queue, finished(queue, queue.submit("sleep 0.2")).id))
    assert peaks < 5 * MB


def test_the_limit_holds_with_no_runner(queue, serve_process, home, gate):
    runner = serve_process()
    grows = f"print(os.getpid(), flush=True); os.system({gate.command!r}); held = b'x' * 40_000_000"
    job_id = queue.submit(python(f"{grows}; time.sleep(999)"), memory="30MB")
    [pid] = wait_for_output(queue, job_id)
    assert keepers_of(home)[0].memory_info().rss < 20 * 2**20
    runner.kill()
    runner.wait()
    gate.open()
    until(lambda: not alive(int(pid)))
    assert finished(queue, job_id).cause == "memory"


@pytest.mark.parametrize("command", ["echo $$; exec sleep 999", "sleep 999 & echo $!; wait $!"])
def test_a_kill_is_the_kernels_only_if_it_counted_one(
    queue, serve, keeper_fault, tmp_path, command
):
    (tmp_path / "vmstat").write_text("oom_kill 7\n")
    keeper_fault(f"from tuirunner.keeper import cgroups; cgroups.PROC = '{tmp_path}'")
    serve()
    ids = [queue.submit(command) for _ in range(2)]
    pids = [int(wait_for_output(queue, job_id)[0]) for job_id in ids]
    assert finished(queue, queue.submit("sleep 999", memory="1MB", timeout=0.2)).cause == "timeout"
    (tmp_path / "vmstat").write_text("oom_kill 8\n")
    os.kill(pids[0], signal.SIGKILL)
    assert finished(queue, ids[0]).why.startswith("out of memory: killed by the kernel; it used")
    os.kill(pids[1], signal.SIGKILL)
    assert finished(queue, ids[1]).cause in ("signal", "exit")


@pytest.mark.parametrize(
    ("leaf", "mark", "is_used"),
    [(SUBGROUP, b"1", True), (SUBGROUP, None, False), ("x", b"1", False)],
)
def test_only_a_cgroup_that_was_delegated_to_us_is_used(tmp_path, monkeypatch, leaf, mark, is_used):
    def getxattr(path, name):
        if mark and (path, name) == (str(tmp_path), "user.delegate"):
            return mark
        raise OSError

    monkeypatch.setattr(cgroups, "folders", lambda _: [str(tmp_path / leaf), str(tmp_path)])
    monkeypatch.setattr(os, "getxattr", getxattr)
    assert bool(JobCgroups().make("a.1.1", MB)) == bool(list(tmp_path.iterdir())) == is_used


def test_the_kernel_keeps_the_limit_in_a_delegated_cgroup(queue, serve):
    if (probe := (delegated := JobCgroups()).make("probe", MB)) is None:
        pytest.skip(f"needs systemd-run -p Delegate=memory -p DelegateSubgroup={SUBGROUP}")
    delegated.release(probe)
    serve()
    small = finished(queue, queue.submit(["cat", "/proc/self/cgroup"], memory="50MB"))
    assert ("/job-" in small.last_line, 0 < peak(queue, small.id) < 50 * MB) == (True, True)
    # It is too quick for a sample, and its command would go on without its child.
    burst = "os.fork() or b'x' * 500_000_000; os.wait()"
    job = finished(queue, queue.submit(python(burst), memory="50MB"))
    assert job.why == "out of memory: killed by the kernel; it used 50 MB, and its limit is 50 MB"
    assert not list(Path(probe.folder).parent.glob("job-*"))
