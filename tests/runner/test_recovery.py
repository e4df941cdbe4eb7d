"""Runners that are killed, and machines that run short."""

import os
import resource
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import tuirunner
from tests.runner.test_stopping import FAMILY
from tests.store.simulation import Clock
from tests.support import (
    SOAK,
    TUIRUNNER,
    alive,
    both_databases,
    finished,
    output,
    until,
    wait_for_output,
)
from tuirunner import Refused, StoreError
from tuirunner.client.doctor import examine
from tuirunner.model.errors import Interrupted
from tuirunner.model.spec import JobSpec
from tuirunner.store.admin import audit
from tuirunner.store.db import schema

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def keeper_of(pid):
    [keeper] = [child for child in psutil.Process(pid).children() if alive(child.pid)]
    return keeper


def logged(home):
    with open(f"{home}/runner.log") as file:
        return file.read()


def test_recovery_stops_what_a_dead_runner_and_keeper_left_and_spares_strangers(
    queue, serve_process, home
):
    process = serve_process()
    pids = [int(pid) for pid in wait_for_output(queue, queue.submit(FAMILY))]
    process.send_signal(signal.SIGSTOP)
    keeper_of(process.pid).kill()
    process.kill()
    process.wait()
    assert all(map(alive, pids))
    with subprocess.Popen(["sleep", "999"]) as stranger:
        with closing(sqlite3.connect(f"{home}/store.db")) as db, db:
            db.execute("UPDATE runners SET pid = ?", (stranger.pid,))
        serve_process("--kill-grace=0.2")
        assert not any(map(alive, pids))
        assert queue.job(1).cause == "lost"
        assert stranger.poll() is None
        stranger.kill()


def test_a_killed_keepers_jobs_are_stopped_and_lost_and_it_is_replaced(queue, serve_process):
    process = serve_process("--kill-grace=0.3")
    once = queue.submit(FAMILY)
    again = queue.submit("echo $$; exec env -i sleep 999", retries=1, backoff="1h")
    pids = [int(pid) for job_id in (once, again) for pid in wait_for_output(queue, job_id)]
    keeper_of(process.pid).kill()
    assert (finished(queue, once).cause, queue.job(once).message) == ("lost", "its keeper died")
    assert queue.job(again).state == "scheduled"
    assert not any(map(alive, pids))
    assert finished(queue, queue.submit("true")).state == "succeeded"


def test_of_two_runners_started_together_one_wins_and_the_other_says_so(home):
    both = [
        subprocess.Popen(
            [*TUIRUNNER, "serve"], stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
        )
        for _ in "ab"
    ]
    [loser] = until(lambda: [process for process in both if process.poll() is not None])
    [winner] = set(both) - {loser}
    winner.terminate()
    winner.communicate()
    assert f"pid {winner.pid}" in loser.communicate()[1]
    assert (loser.returncode, winner.returncode) == (1, 0)


def test_many_submitters_beside_a_busy_runner(queue, serve):
    count = 20 if SOAK else 6
    queue.submit_many(["true"] * 500)
    serve()
    script = (
        "import tuirunner; q = tuirunner.connect(); print(*[q.submit('true') for _ in range(15)])"
    )
    argv = [sys.executable, "-c", script]
    submitters = [subprocess.Popen(argv, stdout=subprocess.PIPE) for _ in range(count)]
    ids = [int(word) for submitter in submitters for word in submitter.communicate()[0].split()]
    assert sorted(ids) == list(range(501, 501 + 15 * count))
    assert queue.wait().ok


@pytest.fixture
def small_disk(home):
    """The home on a file system of its own, which takes root to mount."""
    os.mkdir(home)
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m,mode=0700", "tmpfs", home]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("cannot mount a small file system here")
    yield home
    subprocess.run(["umount", "--lazy", home], check=True)


def fill(folder):
    with open(f"{folder}/filler", "wb", buffering=0) as file, suppress(OSError):
        while True:
            file.write(b"x" * 4096)


def test_a_full_disk_loses_no_result_and_the_log_says_what_it_lost(
    small_disk, queue, serve_process, gate, tmp_path
):
    serve_process()
    chatty = queue.submit(f"echo $$; {gate.command}; seq 50000")
    slow = queue.submit("echo $$; sleep 999", timeout=1.5)
    pids = [int(wait_for_output(queue, job_id)[0]) for job_id in (chatty, slow)]
    fill(small_disk)
    with pytest.raises(StoreError, match="full"):
        queue.submit("x" * 100_000)
    gate.open()
    until(lambda: not any(map(alive, pids)))
    os.unlink(f"{small_disk}/filler")
    queue.wait()
    assert [job.cause for job in queue.jobs()] == [None, "timeout"]
    until(lambda: output(queue, chatty).endswith(b"bytes lost here: No space left on device]\n"))
    assert finished(queue, queue.submit("true")).state == "succeeded"


def test_a_read_only_home_is_refused_and_whole_afterwards(small_disk, cli):
    assert cli("add", "true").stdout == "1\n"
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    for verb in (["add", "true"], ["serve"]):
        refused = cli(*verb)
        assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (1, "", 1)
        assert "read-only" in refused.stderr.lower()
    subprocess.run(["mount", "-o", "remount,rw", small_disk], check=True)
    assert cli("add", "true").stdout == "2\n"


def test_a_deleted_home_lets_running_jobs_finish_and_says_why_it_stopped(
    queue, serve_process, home, gate, tmp_path
):
    process = serve_process("--max-workers=1", stderr=subprocess.PIPE, text=True)
    wait_for_output(queue, queue.submit(f"echo up; {gate.command}; touch {tmp_path}/done"))
    queue.submit(f"touch {tmp_path}/started")
    shutil.rmtree(home)
    until(lambda: "deleted" in process.stderr.readline())
    gate.open()
    assert process.wait(30) == 1
    assert ((tmp_path / "done").exists(), (tmp_path / "started").exists()) == (True, False)
    assert finished_anew() == "succeeded"


def finished_anew():
    with tuirunner.connect() as queue:
        job_id = queue.submit("true")
        subprocess.run([*TUIRUNNER, "serve", "--detach"], check=True, capture_output=True)
        state = finished(queue, job_id).state
        assert queue.wait_drained(queue.drain())
        return state


@linux_only
def test_with_no_descriptor_left_jobs_wait_and_running_ones_can_still_be_stopped(
    queue, serve_process, home
):
    runner = psutil.Process(serve_process().pid)
    both = runner, keeper_of(runner.pid)
    [pid] = wait_for_output(queue, queue.submit("echo $$; sleep 999"))
    limits = runner.rlimit(resource.RLIMIT_NOFILE)
    for process in both:
        process.rlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    job_id = queue.submit("echo ran")
    until(lambda: queue.job(job_id).why == "could not start yet: Too many open files")
    queue.cancel(1)
    until(lambda: not alive(int(pid)))
    for process in both:
        process.rlimit(resource.RLIMIT_NOFILE, limits)
    assert (finished(queue, job_id).attempt, output(queue, job_id)) == (1, b"ran\n")
    assert finished(queue, 1).cause == "user"
    assert "Too many open files" in logged(home)


@pytest.fixture
def process_limit():
    """A control group, since root is exempt from RLIMIT_NPROC."""
    for parent in ("/sys/fs/cgroup/pids", "/sys/fs/cgroup"):
        group = Path(parent, f"tuirunner-test-{os.getpid()}")
        with suppress(OSError):
            group.mkdir()
            if (group / "pids.max").exists():
                break
            group.rmdir()
    else:
        pytest.skip("cannot limit the number of processes here")
    yield group
    until(lambda: not (group / "cgroup.procs").read_text())
    group.rmdir()


def test_with_no_process_to_be_had_jobs_wait(process_limit, queue, serve_process):
    process = serve_process()
    finished(queue, queue.submit("true"))
    for pid in (process.pid, keeper_of(process.pid).pid):
        (process_limit / "cgroup.procs").write_text(str(pid))
    (process_limit / "pids.max").write_text("0")
    job_id = queue.submit("echo ran")
    until(lambda: queue.job(job_id).why.startswith("could not start yet"))
    (process_limit / "pids.max").write_text("max")
    assert (finished(queue, job_id).attempt, output(queue, job_id)) == (1, b"ran\n")


def test_the_open_file_limit_is_raised_or_the_start_refused(queue, serve_process, cli):
    def limited(soft, hard):
        return ["sh", "-c", f'ulimit -Sn {soft}; ulimit -Hn {hard}; exec "$@"', "sh"]

    refused = serve_process(
        "--max-workers=100", wrap=limited(64, 128), stderr=subprocess.PIPE, text=True
    )
    assert "100 workers need 464 open files, but the limit is 128" in refused.stderr.read()
    serve_process("--max-workers=100", wrap=limited(64, 1024))
    queue.submit_many(["echo up; exec sleep 999"] * 100)
    until(lambda: all(queue.log(job_id).size() for job_id in range(1, 101)))


def test_everything_is_private_under_any_umask(home, cli, tmp_path):
    (tmp_path / "jobs.toml").write_text('[[job]]\ncommand = "seq 9999"\n')
    deep = f"{home}/a/b"
    env = {"TUIRUNNER_HOME": deep, "TUIRUNNER_MAX_LOG": "10KB"}
    assert cli("run", tmp_path / "jobs.toml", env=env, umask=0).returncode == 0
    paths = [Path(home), *Path(home).rglob("*")]
    assert any(path.suffix == ".cut" for path in paths)
    assert [path for path in paths if path.stat().st_mode & 0o077] == []
    os.chmod(deep, 0o777)
    tuirunner.connect(deep).close()
    assert stat.S_IMODE(os.stat(deep).st_mode) == 0o700


def test_a_folder_that_many_share_is_never_taken_as_a_home(tmp_path):
    tmp_path.chmod(0o1777)
    with pytest.raises(StoreError, match="folder of your own"):
        tuirunner.connect(tmp_path)
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o1777


def test_a_network_home_in_use_from_another_host_is_refused(home, monkeypatch):
    tuirunner.connect().close()
    Path(home, "host").write_text("elsewhere\n")
    with monkeypatch.context() as patch:
        mounts = [
            *psutil.disk_partitions(all=True),
            SimpleNamespace(mountpoint=home, fstype="nfs4"),
        ]
        patch.setattr(psutil, "disk_partitions", lambda **_: mounts)
        with pytest.raises(
            StoreError, match=r"in use from elsewhere.*TUIRUNNER_HOME.*database_url"
        ):
            tuirunner.connect()
    tuirunner.connect().close()  # on a local disk it is only a host that was renamed


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda path: path.write_bytes(b"not a database" * 999), "damaged"),
        (lambda path: os.truncate(path, 5000), "damaged"),
        (lambda path: run_sql(path, "PRAGMA user_version = 99"), "format 99, from a newer"),
        (lambda path: run_sql(path, "PRAGMA user_version = 0"), "not a tuirunner store"),
    ],
)
def test_a_store_that_cannot_be_used_is_left_as_it_was(home, cli, harm, message):
    tuirunner.connect().close()
    harm(path := Path(home, "store.db"))
    before = path.read_bytes()
    for verb in (["add", "true"], ["serve"]):
        refused = cli(*verb)
        assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
        assert message in refused.stderr
    assert path.read_bytes() == before


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)


def test_no_migration_runs_under_a_live_runner(queue, serve_process, gate, monkeypatch, tmp_path):
    process = serve_process()
    job_id = queue.submit(f"echo up; {gate.command}")
    wait_for_output(queue, job_id)
    following = schema.VERSION + 1
    (tmp_path / f"{following:04}.sql").write_text("ALTER TABLE jobs ADD COLUMN colour TEXT;")
    monkeypatch.setattr(schema, "_FOLDER", str(tmp_path))
    monkeypatch.setattr(schema, "VERSION", following)
    with pytest.raises(StoreError, match=f"older runner is still using it .pid {process.pid} "):
        tuirunner.connect()
    process.terminate()
    gate.open()
    assert process.wait(30) == 0
    with tuirunner.connect() as upgraded:
        assert (upgraded._db.version(), upgraded.job(job_id).state) == (following, "succeeded")


def test_a_runner_needs_no_file_of_its_package_once_started(queue, serve_process, tmp_path):
    """As when the package is upgraded, or removed, under it."""
    copy = shutil.copytree(os.path.dirname(tuirunner.__file__), tmp_path / "site" / "tuirunner")
    process = serve_process(cwd=copy.parent)
    for module in copy.rglob("*.py"):
        module.write_text("raise SystemExit('a module of the next version')")
    queue.schedule("tick", "true", cron="* * * * *")
    queue.run_schedule("tick")
    queue.submit("exit 1", retries=1, backoff=0.01)
    queue.wait()
    process.terminate()
    assert process.wait(30) == 0


def test_doctor_finds_wrong_counts_and_mends_them(queue, home, cli):
    queue.submit_many(["true"] * 3)
    queue.pause()
    run_sql(f"{home}/store.db", "UPDATE projects SET queued = 7")
    run_sql(f"{home}/store.db", "DELETE FROM line WHERE job = 2")
    [wrong] = [finding for finding in examine(queue.settings) if "counts 7" in finding.text]
    assert (wrong.ok, "--repair" in wrong.advice) == (False, True)
    assert "the kept counts equal the real ones" in [
        f.text for f in examine(queue.settings, repair=True)
    ]


def test_a_backup_is_consistent_private_and_replaces_nothing(queue, serve, tmp_path):
    queue.submit_many(["true"] * 400)
    serve()
    until(lambda: queue.status().counts["succeeded"])
    (tmp_path / "restored").mkdir()
    queue.backup(str(copy := tmp_path / "restored" / "store.db"))
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600
    with pytest.raises(Refused, match="never replaces"):
        queue.backup(str(copy))
    with tuirunner.connect(copy.parent) as restored:
        assert (restored.count(), audit.miscounts(restored._db)) == (400, [])


def test_a_runner_on_a_copy_leaves_the_originals_jobs_alone(queue, serve, tmp_path):
    serve()
    [pid] = wait_for_output(queue, queue.submit("echo $$; sleep 999"))
    (copy := tmp_path / "copy").mkdir()
    queue.backup(str(copy / "store.db"))
    runner = serve(home=str(copy), on_finish=f"echo $TUIRUNNER_CAUSE >{tmp_path}/told")
    runner.drain()
    runner.wait()
    assert (alive(int(pid)), (tmp_path / "told").read_text()) == (True, "lost\n")


def test_a_log_left_by_an_earlier_store_is_not_taken_for_a_new_jobs(queue, serve):
    job_id = queue.submit("echo new")
    Path(path := queue.log(job_id).path()).write_text("old output\n")
    following = queue.follow(job_id)
    serve()
    assert (b"".join(following), Path(path).read_text()) == (b"new\n", "new\n")


def test_no_one_job_or_inherited_signal_brings_the_runner_down(queue, serve_process):
    deaf = "import os, signal, sys; signal.signal(signal.SIGCHLD, signal.SIG_IGN); "
    serve_process(wrap=[sys.executable, "-c", deaf + "os.execv(sys.argv[1], sys.argv[1:])"])
    queue.submit_many([JobSpec(()), JobSpec("sleep 999", timeout=1e-6), JobSpec("exit 3")])
    queue.wait(timeout=30)
    assert [job.cause for job in queue.jobs()] == ["spawn", "timeout", "exit"]


def test_a_runner_whose_keeper_cannot_start_says_so(serve, keeper_fault):
    keeper_fault("import no_such_module")
    with pytest.raises(Refused, match=r"cannot start the keeper: .*no_such_module"):
        serve()


@both_databases
@pytest.mark.parametrize("jump", [8 * 3600, -3600])
def test_a_jump_of_the_clock_neither_times_out_nor_loses_a_running_job(
    queue, serve, gate, monkeypatch, jump
):
    clock = Clock(monkeypatch)
    serve(max_workers=2)
    wait_for_output(queue, long := queue.submit(f"echo up; {gate.command}", timeout="1h"))
    clock.jump(jump)
    assert finished(queue, queue.submit("true")).state == "succeeded"
    gate.open()
    assert (finished(queue, long).state, queue.job(long).attempt) == ("succeeded", 1)


def test_ctrl_c_is_not_one_of_doctors_findings(queue, monkeypatch):
    def press_ctrl_c(_):
        raise Interrupted("interrupted")

    monkeypatch.setattr(audit, "miscounts", press_ctrl_c)
    with pytest.raises(Interrupted):
        examine(queue.settings)
