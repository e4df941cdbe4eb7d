"""A cluster whose database is some way off. Round trips are in milliseconds.

Each measurement takes a few seconds, and can be run alone:

    python -m benchmarks.network busy_share 8 5
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from ast import literal_eval
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import cycle, repeat
from multiprocessing.synchronize import Event

from benchmarks import cluster, peers
from benchmarks.cluster import at_a_distance
from benchmarks.harness import TUIRUNNER, Figure, Store, background, run, scratch, until
from tests.postgres import Server, find_binaries
from tuirunner import Queue

JOB_SECONDS = 0.1
JOB = ["sleep", str(JOB_SECONDS)]
WORKERS = 4  # of each runner
ROUND_TRIPS = (0, 1, 5)
FAR = 80
PEERS = {"PGQueuer": "pgqueuer, asyncpg, psycopg, uvloop", "procrastinate": "procrastinate"}
_WARM_UP = 0.7
_LATE_JOBS = cycle(range(5000, 9000))  # which two runners do not reach in a minute


@contextmanager
def _empty_queue(server: Server) -> Iterator[tuple[Store, Queue]]:
    with server.database(migrated=True) as url, scratch(url) as store, store.connect() as queue:
        yield store, queue


@contextmanager
def _runners(count: int, url: str, *flags: str) -> Iterator[None]:
    """Each has a home of its own. They are started, and are not yet live."""
    argv = [TUIRUNNER, "serve", f"--max-workers={WORKERS}", "--grace=0", *flags]
    with ExitStack() as stack:
        homes = [stack.enter_context(scratch(url)) for _ in range(count)]
        processes = [stack.enter_context(background(argv, home.env)) for home in homes]
        for process in processes:  # so that they stop side by side
            stack.callback(process.terminate)
        yield


def _enough_jobs(runners: int, duration: float) -> int:
    return int(runners * WORKERS * (duration + 5) / JOB_SECONDS)


def _keep_busy(queue: Queue, runners: int, duration: float) -> None:
    """Once so many runners are live, give them work for longer than that."""
    until(lambda: len(queue.runners()) == runners, pause=0.1)
    queue.submit_many(repeat({"command": JOB}, _enough_jobs(runners, duration)))
    time.sleep(_WARM_UP)


def _rate(done: Callable[[], int], meanwhile: Callable[[], object]) -> float:
    before, start = done(), time.perf_counter()
    meanwhile()
    return (done() - before) / (time.perf_counter() - start)


def _share(done: Callable[[], int], runners: float, duration: float) -> float:
    return _rate(done, lambda: time.sleep(duration)) * JOB_SECONDS / (runners * WORKERS)


def busy_share(server: Server, runners: int, round_trip: float, duration: float = 3) -> float:
    """The jobs that were finished, as a share of what the workers could do with no pause at all."""
    with (
        _empty_queue(server) as (store, queue),
        at_a_distance(store.url, round_trip) as url,
        _runners(runners, url),
    ):
        _keep_busy(queue, runners, duration)
        return _share(queue.finished_attempts, runners, duration)


def peers_busy_share(
    server: Server, name: str, runners: int, round_trip: float, duration: float = 3
) -> float:
    """The same for one of `PEERS`."""
    with (
        server.database() as direct,
        at_a_distance(direct, round_trip) as url,
        ExitStack() as stack,
    ):
        run(peers.node(name, direct, "fill", _enough_jobs(runners, duration + 15), *JOB))
        tallies = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(runners)]
        for tally in tallies:
            argv = peers.node(name, url, "work", WORKERS)
            process = subprocess.Popen(argv, stdout=tally, stderr=subprocess.DEVNULL)
            stack.callback(stack.enter_context(process).kill)

        def done() -> list[int]:
            return [os.fstat(tally.fileno()).st_size for tally in tallies]

        until(lambda: all(done()), timeout=60, pause=0.1)
        time.sleep(_WARM_UP)
        return _share(lambda: sum(done()), runners, duration)


def claim_rate(server: Server, claimers: int, round_trip: float = 0, duration: float = 2) -> float:
    """Claims a second of one job each, with their results recorded and no process started."""
    with _empty_queue(server) as (store, queue), at_a_distance(store.url, round_trip) as url:
        queue.submit_many(repeat({"command": "true"}, int(10_000 * duration)))
        return cluster.claim_rate(store._replace(url=url), claimers, 1, duration)


@contextmanager
def _two_local_runners(server: Server, round_trip: float) -> Iterator[tuple[Queue, str]]:
    """They are busy. It also gives the URL for someone who is that far away."""
    with (
        _empty_queue(server) as (store, queue),
        at_a_distance(store.url, round_trip) as far,
        _runners(2, store.url),
    ):
        _keep_busy(queue, 2, 120)
        yield queue, far


def beside_far_runner(
    server: Server, round_trip: float = FAR, duration: float = 2
) -> dict[str, float]:
    """The whole cluster's jobs a second, as a third runner comes and goes."""
    with _two_local_runners(server, round_trip) as (queue, far):

        def rate(meanwhile: Callable[[], object] = lambda: time.sleep(duration)) -> float:
            return _rate(queue.finished_attempts, meanwhile)

        rates = {"before": rate()}
        with ExitStack() as third:
            third.enter_context(_runners(1, far))
            rates["joining"] = rate(lambda: until(lambda: len(queue.runners()) == 3, pause=0.1))
            rates["joined"] = rate()
            rates["leaving"] = rate(third.close)
        return rates


def beside_idle_runners(server: Server, idle: int = 16, duration: float = 2) -> dict[str, float]:
    """Two local runners' jobs a second, beside so many that take only a project with no jobs."""
    with _two_local_runners(server, 0) as (queue, url):
        rates = {"before": _rate(queue.finished_attempts, lambda: time.sleep(duration))}
        with _runners(idle, url, "--project=none"):
            until(lambda: len(queue.runners()) == 2 + idle, pause=0.1)
            time.sleep(_WARM_UP)
            rates["idle"] = _rate(queue.finished_attempts, lambda: time.sleep(duration))
        return rates


def _submit(queue: Queue) -> None:
    queue.submit(JOB, priority="low")


def _watch(queue: Queue) -> None:
    queue.status()
    queue.page()


def _cancel(queue: Queue) -> None:
    queue.cancel(next(_LATE_JOBS))


def _again_and_again(act: Callable[[Queue], None], url: str, going: Event) -> None:
    with scratch(url) as store, store.connect() as queue:
        going.set()
        while going.is_set():
            act(queue)


def beside_far_client(
    server: Server, round_trip: float = FAR, duration: float = 3
) -> dict[str, float]:
    """Two local runners' jobs a second, while a far client does one thing without a pause."""
    processes = multiprocessing.get_context("fork")
    with _two_local_runners(server, round_trip) as (queue, far):
        rates = {"before": _rate(queue.finished_attempts, lambda: time.sleep(duration))}
        for name, act in ("submitting", _submit), ("listing", _watch), ("cancelling", _cancel):
            going = processes.Event()
            client = processes.Process(target=_again_and_again, args=(act, far, going))
            client.start()
            try:
                until(going.is_set, timeout=30)
                rates[name] = _rate(queue.finished_attempts, lambda: time.sleep(duration))
                if not client.is_alive():
                    raise RuntimeError(f"the client failed at {name}")
            finally:
                going.clear()
                client.join()
        return rates


def measure(quick: bool) -> Iterator[Figure]:
    if not find_binaries():
        print("| not installed: PostgreSQL | | | |")
        return
    runners, duration = (2, 0.3) if quick else (8, 4)
    installed = [name for name, modules in PEERS.items() if peers.has_module(modules)]
    for name in PEERS.keys() - installed:
        print(f"| not installed: {name} | | | |")
    with Server("max_connections=200") as server:
        for round_trip in ROUND_TRIPS:
            share = busy_share(server, runners, round_trip, duration)
            name = f"workers busy, {runners} runners, {round_trip} ms"
            yield Figure(name, share, at_least=0.8 if round_trip else 0.9)
            for peer in installed:
                share = peers_busy_share(server, peer, runners, round_trip, duration)
                yield Figure(f"the same for {peer}", share)
            for claimers in (2,) if quick else (8, 32):
                rate = claim_rate(server, claimers, round_trip, duration)
                target = 2000 if claimers == 32 and not round_trip else None
                yield Figure(f"{claimers} claimers, {round_trip} ms", rate, "claims/s", target)
        for far in beside_far_runner, beside_far_client:
            rates = far(server, 5 if quick else FAR, duration)
            before = rates.pop("before")
            for phase, rate in rates.items():
                yield Figure(f"rate with a far one {phase}", rate / before, "x", 0.95)
        rates = beside_idle_runners(server, 2 * runners, duration)
        name = f"rate beside {2 * runners} idle runners"
        yield Figure(name, rates["idle"] / rates["before"], "x", 0.95)


if __name__ == "__main__":
    with Server("max_connections=200") as throwaway:
        print(globals()[sys.argv[1]](throwaway, *map(literal_eval, sys.argv[2:])))
