"""The Python interface: the pool beside bare trio, and submission in bulk."""

from collections.abc import Iterator
from functools import partial

import trio

import tuirunner
from benchmarks.harness import WORKERS, Figure, interleaved, scratch, seconds


async def nothing() -> None:
    pass


async def bare(count: int) -> None:
    limiter = trio.CapacityLimiter(WORKERS)

    async def limited() -> None:
        async with limiter:
            await nothing()

    async with trio.open_nursery() as nursery:
        for _ in range(count):
            nursery.start_soon(limited)


async def pooled(count: int, projects: int) -> None:
    names = [f"p{n}" for n in range(projects)]
    async with tuirunner.open_pool(max_workers=WORKERS) as pool:
        for n in range(count):
            await pool.submit(nothing, project=names[n % projects])


def bulk_rate(count: int, url: str | None = None, projects: int = 1, **fields: object) -> float:
    with scratch(url) as store, store.connect() as queue:
        jobs = (
            {"command": f"echo {n}", "project": f"p{n % projects}", **fields} for n in range(count)
        )
        return count / seconds(lambda: queue.submit_many(jobs))


def measure(quick: bool) -> Iterator[Figure]:
    count, rounds = (5000, 1) if quick else (100_000, 5)
    spread = (1, 100, 10_000)
    cases = {n: partial(seconds, partial(trio.run, pooled, count, n)) for n in spread}
    times = interleaved({0: partial(seconds, partial(trio.run, bare, count)), **cases}, rounds)
    for n in spread:
        note = f"{count / times[n]:,.0f} against {count / times[0]:,.0f} jobs/s"
        yield Figure(
            f"pool with {n:,} projects, to a bare nursery", times[0] / times[n], "x", 0.5, note=note
        )
    shapes = {
        "one project": {},
        "100 projects": {"projects": 100},
        "a tag, a timeout and a variable": {"tags": ["t"], "timeout": "1m", "env": {"A": "1"}},
    }
    rates = interleaved(
        {name: partial(bulk_rate, 3 * count, **shape) for name, shape in shapes.items()},
        min(rounds, 3),
    )
    for name, rate in rates.items():
        yield Figure(f"`submit_many`, {name}", rate, "jobs/s", 50_000)
