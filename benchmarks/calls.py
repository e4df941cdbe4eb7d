"""Tiny calls of a Python function, from submission to the last result, beside huey and PGQueuer."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import neg

from benchmarks import peers
from benchmarks.harness import WORKERS, Figure, interleaved, percentile, scratch, seconds
from benchmarks.rate import rate_of
from tests.postgres import Server, find_binaries
from tuirunner import Queue


@contextmanager
def warm_queue(url: str | None) -> Iterator[Queue]:
    with scratch(url) as store, store.serve(), store.connect() as queue:
        with queue.executor() as executor:
            list(executor.map(neg, range(WORKERS * 10)))
        yield queue


def mapped(count: int, url: str | None = None) -> float:
    with warm_queue(url) as queue, queue.executor() as executor:
        return seconds(lambda: list(executor.map(neg, range(count))))


def one_by_one(count: int, url: str | None = None) -> float:
    with warm_queue(url) as queue:
        return seconds(lambda: [c.result() for c in [queue.call(neg, n) for n in range(count)]])


def round_trips(count: int, where: str, url: str | None = None) -> Figure:
    samples = []
    with warm_queue(url) as queue:
        for _ in range(count):
            time.sleep(0.01)
            samples.append(1000 * seconds(lambda: queue.call(neg, 1).result()))
    name, note = f"round trip on {where}, 99th percentile", f"median {percentile(samples, 50):.1f}"
    return Figure(name, percentile(samples, 99), "ms", at_most=10, note=note)


def _rates(cases: dict[str, Callable[[int], float]], quick: bool) -> dict[str, float]:
    counts = {name: 100 if quick else 1000 if name == "one by one" else 5000 for name in cases}
    timed = {name: partial(rate_of, case, counts[name]) for name, case in cases.items()}
    return interleaved(timed, 1 if quick else 3)


def _figures(rates: dict[str, float], where: str, peer: str, target: float) -> Iterator[Figure]:
    theirs = max((rate for name, rate in rates.items() if name.startswith(peer)), default=None)
    for name, least in (("map", target), ("one by one", None)):
        yield Figure(f"calls on {where}, {name}", rates[name], "calls/s")
        if theirs:
            note = f"{theirs:,.0f} calls/s"
            yield Figure(f"to {peer}", rates[name] / theirs, "x", least, note=note)
    if not theirs:
        print(f"| not installed: {peer} | | | |")


def on_sqlite(quick: bool) -> Iterator[Figure]:
    cases: dict[str, Callable[[int], float]] = {"map": mapped, "one by one": one_by_one}
    for kind in ("thread", "process") if peers.has_module("huey") else ():
        cases[f"huey, {kind}"] = partial(peers.huey_calls, kind=kind)
    yield from _figures(_rates(cases, quick), "SQLite", "huey", 2)
    yield round_trips(10 if quick else 500, "SQLite")


def on_postgres(quick: bool) -> Iterator[Figure]:
    def in_new_database(case: Callable[[int, str], float], count: int) -> float:
        with server.database() as url:
            return case(count, url)

    cases: dict[str, Callable[[int, str], float]] = {"map": mapped, "one by one": one_by_one}
    if peers.has_module("pgqueuer, asyncpg, psycopg"):
        cases["PGQueuer"] = peers.pgqueuer
    with Server() as server:
        rates = _rates({name: partial(in_new_database, run) for name, run in cases.items()}, quick)
        yield from _figures(rates, "PostgreSQL", "PGQueuer", 1)
        with server.database() as url:
            yield round_trips(10 if quick else 500, "PostgreSQL", url)


def measure(quick: bool) -> Iterator[Figure]:
    yield from on_sqlite(quick)
    if find_binaries():
        yield from on_postgres(quick)
    else:
        print("| not installed: PostgreSQL | | | |")
