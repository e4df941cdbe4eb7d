"""Three runners under load, while the leader, the others, the network and the database fail.

The jobs' own side effects are the evidence, as in `tests/runner/test_crashes.py`.
"""

import os
import random
import shutil
import signal
import subprocess
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

import tuirunner
from benchmarks.relay import Relay
from tests.runner.test_crashes import CALL, JOB, recover_and_check
from tests.support import SOAK, TUIRUNNER, keepers_of, until

pytestmark = pytest.mark.skipif(not shutil.which("flock"), reason="needs flock(1)")

NAMES = ("a", "b", "c")
BACKLOG = 200 if SOAK else 60


def within_limit(name, limit):
    """A job that holds one of so many locks. Their holders change, so it goes round a few times."""
    places = " ".join(map(str, [*range(limit)] * 3))
    take = f"exec 8>>{name}.$n; flock -n 8 && ok=1 && break"
    return f'for n in {places}; do {take}; done; [ "$ok" ] || echo {name} >>over; {JOB}'


KINDS = (
    *({"command": JOB, "project": "wide"},) * 6,
    {"call": "storm:job", "project": "calls"},
    {"command": within_limit("project", 2), "project": "narrow"},
    {"command": within_limit("key", 1), "project": "keyed", "key": "k"},
)


class Cluster:
    """Each runner has a home and a relay of its own. Each fault lasts for a `with` block."""

    def __init__(self, stack, server, queue, folder):
        self.server, self.queue, self.folder = server, queue, folder
        self.relays = {name: stack.enter_context(Relay(server.url(), 0.001)) for name in NAMES}
        self.processes = {}
        self.accepted = []
        stack.callback(self.kill_all)
        for name in NAMES:
            self.start(name)

    def start(self, name):
        own = {"HOME": str(self.folder / name), "DATABASE_URL": self.relays[name].url}
        env = os.environ | {f"TUIRUNNER_{key}": value for key, value in own.items()}
        argv, quiet = [*TUIRUNNER, "serve", "-j3", f"--name={name}"], subprocess.DEVNULL
        self.processes[name] = subprocess.Popen(argv, env=env, stdout=quiet, stderr=quiet)

    def kill_all(self):
        for process in self.processes.values():
            process.kill()
            process.wait()

    def is_whole(self):
        assert [name for name in NAMES if self.processes[name].poll() is not None] == []
        pids = {process.pid for process in self.processes.values()}
        return pids == {runner.pid for runner in self.queue.runners()} and self.leader()

    def leader(self):
        return self.queue._db.value("SELECT name FROM leader JOIN runners USING (token)")

    def top_up(self):
        """Jobs that wait for a limit go slowly, so they get no more company once they are many."""
        counts = self.queue.status().counts
        wanted = range(BACKLOG - counts["queued"])
        kinds = KINDS if counts["blocked"] < BACKLOG else KINDS[:-2]
        common = {"cwd": str(self.folder), "backoff": 0.01}
        jobs = [kinds[n % len(kinds)] | common | {"retries": n % 2 * 99} for n in wanted]
        self.accepted += self.queue.submit_many(jobs)

    def seconds_to_start_a_new_job(self):
        """It is in a lane of its own, so only a leader can start it."""
        began = time.monotonic()
        # It tries again and again, since a job may go to the runner that is out of action.
        ids = []
        while not any(self.queue.job(job_id).state == "succeeded" for job_id in ids[-20:]):
            assert time.monotonic() - began < 60
            ids.append(self.queue.submit(JOB, cwd=str(self.folder), priority="high"))
            time.sleep(0.2)
        self.accepted += ids
        return time.monotonic() - began

    @contextmanager
    def killed(self, name):
        self.processes[name].kill()
        self.processes[name].wait()
        yield
        self.start(name)

    @contextmanager
    def killed_with_a_keeper(self, name):
        """Nothing stops such jobs until a runner starts on their host, so one does at once."""
        keepers = keepers_of(self.folder / name)
        with self.killed(name), suppress(psutil.NoSuchProcess, IndexError):
            keepers[-1].kill()
        yield

    @contextmanager
    def frozen(self, name):
        self.processes[name].send_signal(signal.SIGSTOP)
        yield
        self.processes[name].send_signal(signal.SIGCONT)

    @contextmanager
    def frozen_with_the_lock(self, name):
        """At a random moment it seldom has the lock, so this tries until it does."""
        while True:
            self.top_up()
            with self.frozen(name):
                writer = self.queue._db.stuck_writer(0.05)
                if writer and f"pid {self.processes[name].pid} " in writer.who:
                    yield
                    return
            time.sleep(0.02)

    def cut_off(self, name):
        return self.relays[name].stalled()

    @contextmanager
    def database_killed(self, _):
        self.server.stop("immediate")
        self.server.start()
        yield


def storm(server, folder, monkeypatch, faults, rounds, longest=0):
    """Returns how many attempts were lost. Each fault lasts until the others have shown that they
    go on without its victim, and then for up to `longest` seconds."""
    monkeypatch.setenv("TUIRUNNER_DATABASE_URL", server.url())
    (folder / "storm.py").write_text(CALL)
    chance, pauses = random.Random(os.environ.get("SEED", 18)), defaultdict(list)
    with tuirunner.connect() as queue, ExitStack() as stack:
        queue.set_limit(2, project="narrow")
        cluster = Cluster(stack, server, queue, folder)
        for fault, victim in faults * int(os.environ.get("ROUNDS", rounds)):
            leader = until(cluster.is_whole, timeout=60)
            cluster.top_up()
            time.sleep(chance.uniform(0.05, 0.3))  # the random moment
            others = [name for name in NAMES if name != leader]
            with getattr(cluster, fault)(leader if victim == "leader" else chance.choice(others)):
                pauses[victim, fault].append(cluster.seconds_to_start_a_new_job())
                time.sleep(chance.uniform(0, longest))
        until(cluster.is_whole, timeout=60)
        queue.wait(timeout=100)
        assert queue.wait_drained(queue.drain(all_runners=True))
        assert [process.wait(30) for process in cluster.processes.values()] == [0, 0, 0]
    assert not (folder / "over").exists(), "a limit was passed"
    jobs, lost = recover_and_check(folder, " ".join(map(str, cluster.accepted)))
    print(f"{sum(map(len, pauses.values()))} faults, {jobs} jobs, {lost} attempts lost")
    for (victim, fault), seconds in pauses.items():
        print(f"{victim} {fault}: new work ran after", *(f"{each:.1f}" for each in sorted(seconds)))
    return lost


OF_A_RUNNER = ("killed", "frozen", "cut_off")
ALL_FAULTS = [(fault, victim) for victim in ("leader", "follower") for fault in OF_A_RUNNER]
ALL_FAULTS += [("frozen_with_the_lock", "leader"), ("database_killed", "server")]


@pytest.mark.timeout(7200 if SOAK else 120)
def test_faults_within_the_lease_cost_no_attempt(own_server, home, tmp_path, monkeypatch):
    brief = [("killed", "leader"), ("cut_off", "follower"), ("database_killed", "server")]
    faults, rounds = (ALL_FAULTS, 30) if SOAK else (brief, 1)
    assert storm(own_server, tmp_path, monkeypatch, faults, rounds) == 0


@pytest.mark.skipif(not SOAK, reason="each fault must outlast a lease")
@pytest.mark.timeout(7200)
def test_faults_past_the_lease_start_no_job_twice(own_server, home, tmp_path, monkeypatch):
    monkeypatch.setenv("TUIRUNNER_LEASE", "2s")
    monkeypatch.setenv("TUIRUNNER_KILL_GRACE", "0.2s")
    faults = [*ALL_FAULTS, ("killed_with_a_keeper", "leader")]
    assert storm(own_server, tmp_path, monkeypatch, faults, rounds=15, longest=3)
