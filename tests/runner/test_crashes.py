"""SIGKILL at any moment. The jobs' own side effects are the evidence."""

import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest

import tuirunner
from tests.support import SOAK, TUIRUNNER, alive, both_databases, keepers_of, output, until
from tuirunner.config.settings import load_settings
from tuirunner.runner.host import RunnerThread
from tuirunner.store.admin import audit

pytestmark = pytest.mark.skipif(not shutil.which("flock"), reason="needs flock(1)")

HANG_UP = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'runner'"

# An attempt holds its job's lock for as long as any of its processes lives.
JOB = """exec 9>>lock.$TUIRUNNER_JOB_ID; flock -n 9 || echo overlap >>starts
echo $TUIRUNNER_JOB_ID >>starts; seq $((TUIRUNNER_JOB_ID % 7 * 200))
case $TUIRUNNER_JOB_ID in *00) sleep 1;; *) sleep 0.0$((TUIRUNNER_JOB_ID % 3));; esac; echo end"""

# The same as a function. Its result shows whose answer each job was given.
CALL = """
import fcntl, os, time
def job():
    job_id = int(os.environ["TUIRUNNER_JOB_ID"])
    with open(f"lock.{job_id}", "a") as lock, open("starts", "a", buffering=1) as starts:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            starts.write("overlap\\n")
        starts.write(f"{job_id}\\n")
        print("".join(f"{n + 1}\\n" for n in range(job_id % 7 * 200)), end="")
        time.sleep(job_id % 3 / 100 if job_id % 100 else 1)
        print("end")
    return job_id
"""

SUBMITTER = f"""
import itertools, os, sys, time, tuirunner
queue = tuirunner.connect()
def submit(n):
    job = {{"command": {JOB!r}}} if n % 4 < 2 else {{"call": "storm:job"}}
    job |= {{"retries": n % 2 * 99, "backoff": 0.01}}
    jobs = [job | {{"key": None if n % 5 else "k"}}] * (n % 3 + 1)
    os.write(1, "".join(f"{{job_id}}\\n" for job_id in queue.submit_many(jobs)).encode())
"""

DIES_AT_A_COMMIT = f"""
import os, sys
from tuirunner.runner.host import RunnerThread
from tuirunner.store.db.sqlite.connection import SQLite
left, commit = int(sys.argv[1]), SQLite.commit
def boundary():
    global left
    if (left := left - 1) < 0:
        os.kill(os.getpid(), 9)
def deadly(self, wake_up=None):
    boundary(); commit(self, wake_up); boundary()
SQLite.commit = deadly
{SUBMITTER}
submit(1); submit(0)
(runner := RunnerThread(queue.settings._replace(max_workers=2))).start()
queue.wait(); queue.drain(); runner.wait()
"""


def how_many_kills(database, **ordinarily):
    by_database = {"sqlite": 1000, "postgres": 200} if SOAK else ordinarily
    return int(os.environ.get("KILLS", by_database[database]))


def works_in(folder, pid):
    try:
        return psutil.Process(pid).cwd() == str(folder) and alive(pid)
    except (psutil.Error, FileNotFoundError):  # psutil 6 raises that for a process that is ending
        return False


def recover_and_check(folder, printed):
    """Returns how many jobs there were, and how many attempts were lost."""
    with tuirunner.connect(folder / "home") as queue:
        (runner := RunnerThread(load_settings({"home": str(folder / "home")}))).start()
        queue.wait()
        runner.drain()
        runner.wait()
        jobs = {job.id: job for job in queue.jobs()}
        assert set(map(int, printed.split())) <= set(jobs), "a printed id was lost"
        assert (queue._db.damage(), audit.miscounts(queue._db)) == ([], [])
        for job in jobs.values():
            if job.state == "succeeded":
                numbers = "".join(f"{n + 1}\n" for n in range(job.id % 7 * 200))
                assert output(queue, job.id).decode() == f"{numbers}end\n", "output is missing"
                assert job.result == (job.id if job.spec.call else None)
    (folder / "starts").touch()
    starts = Counter((folder / "starts").read_text().split())
    assert "overlap" not in starts
    for job in jobs.values():
        assert starts[str(job.id)] <= job.attempt
        assert job.spec.retries or job.attempt == 1, "a job without retries started twice"
        may_be_lost = not job.spec.retries and job.state != "succeeded"
        assert job.cause in (("lost", "lease_lost") if may_be_lost else (None,))
        assert starts[str(job.id)] or job.cause
    assert [pid for pid in psutil.pids() if works_in(folder, pid)] == []
    return len(jobs), sum(job.attempt - (job.state == "succeeded") for job in jobs.values())


def test_a_crash_on_either_side_of_every_commit(tmp_path, monkeypatch):
    lost = 0
    for boundary in itertools.count():
        (folder := tmp_path / str(boundary)).mkdir()
        monkeypatch.setenv("TUIRUNNER_HOME", str(folder / "home"))
        done = subprocess.run(
            [sys.executable, "-c", DIES_AT_A_COMMIT, str(boundary)],
            cwd=folder,
            stdout=subprocess.PIPE,
        )
        lost += recover_and_check(folder, done.stdout)[1]
        if done.returncode == 0:
            break
        assert done.returncode == -signal.SIGKILL
    assert (boundary > 12, lost) == (True, 0)


def kill_at_random(folder, kills, victims):
    """Under load. Returns how many jobs there were, and how many attempts were lost."""
    chance, home = random.Random(8), folder / "home"
    (folder / "storm.py").write_text(CALL)
    loop = SUBMITTER + "for n in itertools.count(): submit(n); time.sleep(0.06)"
    commands = {"runner": [*TUIRUNNER, "serve", "-j8"]}
    commands |= {name: [sys.executable, "-c", loop] for name in ("submitter", "another submitter")}
    with open(folder / "printed", "ab") as printed, tuirunner.connect() as queue:

        def start(name):
            stdout, env = printed, os.environ | {"TUIRUNNER_LEASE": "2m"}
            if name == "runner":
                stdout, env = subprocess.DEVNULL, os.environ | {"PGAPPNAME": "runner"}
            return subprocess.Popen(
                commands[name], cwd=folder, env=env, stdout=stdout, stderr=subprocess.DEVNULL
            )

        processes = {name: start(name) for name in commands}
        try:
            for kill in range(kills):
                victim = victims[kill % len(victims)]
                if chance.random() < 0.75:  # the rest of the time it may still be starting
                    until(lambda: processes["runner"].pid in [r.pid for r in queue.runners()])
                    if queue._db.shared:  # at another random moment, it loses its connections
                        time.sleep(chance.uniform(0, 0.1))
                        queue._db.query(HANG_UP)
                        time.sleep(chance.uniform(0, 0.5))
                time.sleep(chance.uniform(0, 0.25))  # the random moment
                if "keeper" in victim:
                    keepers = keepers_of(home)
                    with suppress(psutil.NoSuchProcess, IndexError):
                        chance.choice(keepers).kill()
                for name in set(victim) & set(processes):
                    assert processes[name].poll() is None, "it died by itself"
                    processes[name].kill()
                    processes[name].wait()
                    processes[name] = start(name)
                if chance.random() < 0.3:
                    queue.status()  # with no runner live, a command records the exits
        finally:
            for process in processes.values():
                process.kill()
                process.wait()
    jobs, lost = recover_and_check(folder, (folder / "printed").read_bytes())
    print(f"{kills} kills, {jobs} jobs, {lost} attempts lost and recovered by the rules")
    assert os.listdir(home / "keepers") == []
    return jobs, lost


@both_databases
@pytest.mark.timeout(7200 if SOAK else 120)
def test_killing_the_runner_alone_loses_no_job_and_no_output(tmp_path, home, database):
    kills = how_many_kills(database, sqlite=6, postgres=3)
    jobs, lost = kill_at_random(tmp_path, kills, [["runner"]])
    assert (jobs > kills, lost) == (True, 0)


@both_databases
@pytest.mark.timeout(7200 if SOAK else 120)
def test_runners_keepers_and_submitters_killed_at_random(tmp_path, home, database, monkeypatch):
    monkeypatch.setenv("TUIRUNNER_LEASE", "2s")
    monkeypatch.setenv("TUIRUNNER_KILL_GRACE", "0.2s")
    victims = [["keeper"], ["runner", "keeper"], ["runner", "submitter"]]
    victims += [["runner", "keeper", "another submitter"]]
    kills = how_many_kills(database, sqlite=12, postgres=4)
    _, lost = kill_at_random(tmp_path, kills, victims)
    assert lost or kills < 10  # or the kills have tested nothing
