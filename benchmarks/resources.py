"""Filling a machine with jobs of many sizes, beside HyperQueue, and what many shapes cost."""

import json
import random
import statistics
import time
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from benchmarks import peers
from benchmarks.harness import SHORT_JOB, Figure, interleaved, scratch

CPUS, BIG = 16, 8
_SLACK = 0.25  # seconds from a job's true length to its timeout


class Job(NamedTuple):
    cpus: int
    seconds: float
    command: str  # it writes the time of its start and of its end in a file


class Packing(NamedTuple):
    use: float
    longest_wait: float  # of a big job, from submission
    longest_at_the_head: float  # of a big job, from the start of the last of those before it


def _jobs(count: int, seed: int, folder: str) -> list[Job]:
    chance, jobs = random.Random(seed), []
    for number in range(count):
        seconds, note = round(chance.uniform(0.3, 1.2), 2), f"date +%s.%N >>{folder}/{number}"
        jobs.append(Job(chance.randint(1, BIG), seconds, f"{note}; sleep {seconds}; {note}"))
    return jobs


def _ours(jobs: list[Job]) -> float:
    """Returns the time of submission, as its peer does."""
    with (
        scratch() as store,
        store.serve(f"--total-cpus={CPUS}", workers=CPUS),
        store.connect() as queue,
    ):
        submitted = time.time()
        ids = queue.submit_many(
            {"command": job.command, "cpus": job.cpus, "timeout": job.seconds + _SLACK}
            for job in jobs
        )
        assert queue.wait(ids).ok, "a job timed out: the machine is too busy to measure on"
        return submitted


def _hyperqueue(jobs: list[Job]) -> float:
    return peers.hyperqueue_packing(CPUS, json.dumps([(job.cpus, job.command) for job in jobs]))


_RUNNERS = {"tuirunner": _ours, "HyperQueue": _hyperqueue}


def _packing(runner: str, count: int, seed: int) -> Packing:
    with scratch() as notes:
        jobs = _jobs(count, seed, notes.home)
        submitted = _RUNNERS[runner](jobs)
        texts = (Path(notes.home, str(number)).read_text() for number in range(count))
        starts, ends = zip(*(map(float, text.split()) for text in texts), strict=True)
    at_the_head = accumulate(starts, max, initial=submitted)
    big = [
        (t, head)
        for job, t, head in zip(jobs, starts, at_the_head, strict=False)
        if job.cpus == BIG
    ]
    return Packing(
        sum(job.cpus * job.seconds for job in jobs) / CPUS / (max(ends) - submitted),
        max(start - submitted for start, _ in big),
        max(start - head for start, head in big),
    )


def packing(count: int, rounds: int) -> Iterator[Figure]:
    names = ["tuirunner", *(["HyperQueue"] if peers.has_hyperqueue() else [])]
    runs = [{name: _packing(name, count, seed) for name in names} for seed in range(rounds)]
    for name in names:
        uses, waits, at_the_head = zip(*(run[name] for run in runs), strict=True)
        use, target = statistics.median(uses), 0.87 if name == "tuirunner" else None
        yield Figure(f"{name}: use of {CPUS} CPUs", use, "", target, note=f"{count} jobs")
        yield Figure(f"{name}: longest wait of a big job", max(waits), "s")
        yield Figure(f"{name}: the same, once first in line", max(0, *at_the_head), "s")


def _seconds_to_start(count: int, shapes: int, fitting: bool) -> float:
    """Behind the timed jobs wait 3,000 more. Unless all are `fitting`, another 3,000 come first,
    which each need more memory than a long job has left."""
    with scratch() as store, store.serve("--total-memory=100GB"), store.connect() as queue:

        def needing(least: int, number: int) -> list[dict[str, object]]:
            return [{"command": SHORT_JOB, "memory": least + n % shapes} for n in range(number)]

        if not fitting:
            queue.submit("sleep 999", memory="50GB")
            queue.submit_many(needing(60 * 10**9, 3000))
        queue.pause()
        ids = queue.submit_many(needing(10**9, count + 3000))
        start = time.perf_counter()
        queue.resume()
        queue.wait(ids.runs[0][count])
        return time.perf_counter() - start


def shapes(count: int, rounds: int) -> Iterator[Figure]:
    for fitting, name in ((True, "that fit"), (False, "behind 1,000 that do not")):
        cases = {str(n): partial(_seconds_to_start, count, n, fitting) for n in (1, 1000)}
        times = interleaved(cases, rounds)
        ratio = times["1000"] / times["1"]
        note = f"{count / times['1']:,.0f} jobs/s with one shape"
        yield Figure(f"cost of a start with 1,000 shapes {name}", ratio, "x", None, 1.3, note)


def measure(quick: bool) -> Iterator[Figure]:
    yield from packing(20 if quick else 200, 1 if quick else 3)
    yield from shapes(100 if quick else 1000, 1 if quick else 3)
