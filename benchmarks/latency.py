"""How soon a job starts, and how soon it hears a cancel. The job itself reports the time."""

import random
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat

import psutil

from benchmarks.harness import (
    Figure,
    Store,
    background,
    interleaved,
    percentile,
    scratch,
    short_jobs_seconds,
    until,
)
from tests.support import output
from tuirunner import Queue

SAYS_THE_TIME = ["date", "+%s.%N"]
HEARS_TERM = """
import signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("ready", flush=True)
signal.sigwait([signal.SIGTERM])
print(time.time())"""


def _said(queue: Queue, job_id: int) -> float:
    time.sleep(0.02 + random.random() / 50)  # polling would compete with what is being timed
    queue.wait(job_id)
    return float(output(queue, job_id).split()[-1])


def _start_ms(queue: Queue) -> float:
    job_id = queue.submit(SAYS_THE_TIME)
    return 1000 * (_said(queue, job_id) - queue.job(job_id).submitted_at)


def _due_ms(queue: Queue) -> float:
    job_id = queue.submit(SAYS_THE_TIME, delay=0.01 + random.random() / 100)
    time.sleep(0.02)
    return 1000 * (_said(queue, job_id) - queue.job(job_id).due_at)


def _cancel_ms(queue: Queue) -> float:
    """From before the call, so with its wait for the lock and for the disk."""
    job_id = queue.submit([sys.executable, "-S", "-c", HEARS_TERM], priority="high", project="c")
    until(queue.log(job_id).size)
    time.sleep(0.03)
    asked = time.time()
    queue.cancel(job_id)
    return 1000 * (_said(queue, job_id) - asked)


def _figure(name: str, samples: list[float], at_most: float, percent: int = 99) -> Figure:
    worst = percentile(samples, percent) if percent < 100 else max(samples)
    note = f"median {percentile(samples, 50):.1f} ms of {len(samples)}"
    return Figure(name, worst, "ms", at_most=at_most, note=note)


@contextmanager
def _loading(store: Store) -> Iterator[None]:
    jobs = "itertools.repeat({'command': 'true', 'project': 'paused'})"
    script = f"import itertools, tuirunner; tuirunner.connect().submit_many({jobs})"
    with background([sys.executable, "-c", script], store.env):
        yield


def measure(quick: bool) -> Iterator[Figure]:
    samples, many, burst = (10, 10_000, 5000) if quick else (300, 1_000_000, 100_000)
    with scratch() as store, store.serve() as runner, store.connect() as queue:
        queue.pause("paused")
        yield _figure("submission to start, p99", [_start_ms(queue) for _ in range(samples)], 10)
        yield _figure("cancel to signal, p99", [_cancel_ms(queue) for _ in range(samples)], 10)

        queue.submit_many(repeat({"command": "true", "delay": "30d"}, many))
        name = f"due time to start with {many:,} scheduled, p99"
        yield _figure(name, [_due_ms(queue) for _ in range(samples)], 20)

        family = [psutil.Process(runner.pid), *psutil.Process(runner.pid).children()]
        idle, before = 2 if quick else 30, sum(sum(each.cpu_times()[:2]) for each in family)
        time.sleep(idle)
        used = sum(sum(each.cpu_times()[:2]) for each in family) - before
        yield Figure("idle runner", 100 * used / idle, "% of a core", at_most=0.2)

        due = time.time() + burst / 20_000
        spec = queue.job(1).spec._replace(project="paused", at=due)
        queue.submit_many(repeat(spec, burst))
        time.sleep(max(0, due - time.time() - 0.1))
        cancels = [_cancel_ms(queue), _cancel_ms(queue)]
        while queue.status().counts["scheduled"] > many:
            cancels.append(_cancel_ms(queue))
        yield _figure(f"cancel to signal while {burst:,} fall due, worst", cancels, 100, 100)

        with _loading(store):
            cancels = [_cancel_ms(queue) for _ in range(samples // 3)]
        yield _figure("cancel to signal during a bulk load, worst", cancels, 100, 100)

    def beside(blocked: int) -> float:
        with scratch() as store, store.serve(workers=9), store.connect() as queue:
            queue.submit_many(
                repeat({"command": "sleep 999", "key": "k", "priority": "high"}, blocked)
            )
            return short_jobs_seconds(store, samples * 5)

    times = interleaved(
        {"few": lambda: beside(1), "many": lambda: beside(burst)}, 1 if quick else 5
    )
    yield Figure(
        f"cost of other jobs with {burst:,} blocked on a key",
        times["many"] / times["few"],
        "x",
        at_most=1.1,
    )
