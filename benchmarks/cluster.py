"""PostgreSQL: beside procrastinate, with many rows, and with many claimers."""

import multiprocessing
import select
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import repeat
from threading import Barrier

from benchmarks import peers, python, rate
from benchmarks.harness import WORKERS, Figure, Store, interleaved, scratch, seconds
from benchmarks.relay import Relay
from tests.postgres import Server, find_binaries
from tests.store.shapes import fill
from tests.store.simulation import PaperFollower, PaperRunner
from tuirunner.store.dispatch.steps import Report

_ELECTION = 1.0  # seconds that claimers run before they are counted, while they find a leader


def measure(quick: bool) -> Iterator[Figure]:
    if not find_binaries():
        print("| not installed: PostgreSQL | | | |")
        return
    with Server("max_wal_size=8GB") as server:
        for round_trip in (0, 1, 5):
            yield from beside_procrastinate(server, round_trip, quick)
        with (
            server.database() as few,
            server.database() as many,
            scratch(few) as small,
            scratch(many) as large,
        ):
            count = 20_000 if quick else 10_000_000
            with large.connect() as queue:
                fill(queue, "one project", count)
                # Or autovacuum would be doing this, and a checkpoint, while the claims are timed.
                queue._db.execute("VACUUM ANALYZE")
                queue._db.execute("CHECKPOINT")
            cases = {
                "small": partial(_claim_seconds, small),
                "large": partial(_claim_seconds, large),
            }
            times = interleaved(cases, 1 if quick else 7)
            note = f"{times['large']:.2f} against {times['small']:.2f} ms a job"
            yield Figure(
                f"cost of a claim, {count:,} rows to 1,000",
                times["large"] / times["small"],
                "x",
                at_most=1.3,
                note=note,
            )
            for claimers in (1, 2) if quick else (1, 2, 4, 8, 16, 32):
                for workers in (1, WORKERS):
                    found = claim_rate(large, claimers, workers, 0.3 if quick else 3)
                    yield Figure(f"{claimers} claimers, {workers} jobs a step", found, "claims/s")


@contextmanager
def at_a_distance(url: str, round_trip: float) -> Iterator[str]:
    """With no distance there is no relay, whose CPU would be taken from what is measured."""
    with ExitStack() as stack:
        yield stack.enter_context(Relay(url, round_trip / 1000)).url if round_trip else url


def beside_procrastinate(server: Server, round_trip: float, quick: bool) -> Iterator[Figure]:
    """One runner and its submitter, so many milliseconds from the database."""

    def fresh(case: Callable[[str], float]) -> float:
        with server.database() as direct, at_a_distance(direct, round_trip) as url:
            return case(url)

    count, bulk = (100, 2000) if quick else (1000, 30_000)
    cases = {
        "runs": lambda url: count / rate.ours(count, url),
        "submits": lambda url: python.bulk_rate(bulk, url),
    }
    if not round_trip:
        cases["on SQLite"] = lambda url: python.bulk_rate(bulk)
    if peers.has_module("procrastinate"):
        cases["it runs"] = lambda url: count / peers.procrastinate(count, url)
        cases["it submits"] = lambda url: bulk / peers.procrastinate(bulk, url, "submit-only")
    else:
        print("| not installed: procrastinate | | | |")
    rates = interleaved(
        {name: partial(fresh, case) for name, case in cases.items()}, 1 if quick else 3
    )
    yield Figure(f"short jobs at {round_trip} ms", rates["runs"], "jobs/s")
    yield Figure(f"`submit_many` at {round_trip} ms", rates["submits"], "jobs/s")
    for name, ours, theirs, target in (
        ("short jobs", "runs", "it runs", 2),
        ("`submit_many`", "submits", "it submits", None),
        ("`submit_many` on SQLite", "on SQLite", "it submits", 5),
    ):
        if ours in rates and theirs in rates:
            yield Figure(
                f"{name}, to procrastinate",
                rates[ours] / rates[theirs],
                "x",
                target,
                note=f"{rates[theirs]:,.0f} jobs/s",
            )


def _fill(store: Store, count: int) -> None:
    with store.connect() as queue:
        queue.submit_many(repeat({"command": "true", "project": "default"}, count))


def _paper(store: Store, workers: int) -> PaperRunner:
    return PaperRunner(home=store.home, database_url=store.url, max_workers=workers)


def _turn_over(runner: PaperRunner) -> int:
    return len(runner.step(*[runner.result(job_id) for job_id in list(runner.running)]))


def _leave(runner: PaperRunner) -> None:
    runner.duty.step(
        Report([runner.result(job_id) for job_id in list(runner.running)], claiming=False)
    )
    runner.duty.leave()


def _claim_seconds(store: Store) -> float:
    """For a thousand jobs, each claimed and finished with no process started."""
    _fill(store, 1000)
    with closing(_paper(store, WORKERS)) as runner:
        took = seconds(lambda: [_turn_over(runner) for _ in range(1000 // WORKERS)])
        _leave(runner)
        return took


def _claim_for(store: Store, workers: int, all_joined: Barrier, duration: float) -> int:
    """As a runner does, it waits for a wake-up whenever it has nothing to report."""
    flags = {"home": store.home, "database_url": store.url, "max_workers": workers}
    with closing(PaperFollower(**flags)) as runner, ThreadPoolExecutor(1) as thread:
        all_joined.wait(120)
        start = time.time() + _ELECTION
        claimed, leading = 0, None
        while (left := start + duration - time.time()) > 0:
            claimed += _turn_over(runner) * (left <= duration)
            if runner.should_lead and not (leading and leading.running()):
                leading = thread.submit(_lead, runner, start + duration)
            if not runner.running and select.select([runner._listener], [], [], min(left, 1))[0]:
                runner._listener.heard()
        runner.duty.step(Report([*map(runner.result, list(runner.running))], claiming=False))
        runner.duty.leave()
        return claimed


def _lead(runner: PaperFollower, until: float) -> None:
    with runner.leading() as leader:
        while time.time() < until and (pause := leader.step()) is not None:
            time.sleep(max(0, min(pause, 0.05)))


def claim_rate(store: Store, claimers: int, workers: int, duration: float) -> float:
    processes = multiprocessing.get_context("fork")
    with processes.Manager() as manager, processes.Pool(claimers) as pool:
        work = (store, workers, manager.Barrier(claimers), duration)
        return sum(pool.starmap(_claim_for, [work] * claimers, chunksize=1)) / duration
