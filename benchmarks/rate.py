"""Short jobs, from submission to the last result, beside the peers."""

from collections.abc import Callable, Iterator
from functools import partial

import psutil

from benchmarks.harness import Figure, interleaved, scratch, short_jobs_seconds, until
from benchmarks.peers import PEERS


def ours(count: int, url: str | None = None) -> float:
    with scratch(url) as store, store.serve():
        return short_jobs_seconds(store, count)


def rate_of(run: Callable[[int], float], count: int) -> float:
    return count / run(count)


def keepers_memory(count: int) -> Figure:
    with scratch() as store, store.serve(workers=count) as runner, store.connect() as queue:
        ids = queue.submit_many(["echo up; exec sleep 999"] * count)
        for job_id in ids:
            until(queue.log(job_id).size)
        [keeper] = psutil.Process(runner.pid).children()
        size = keeper.memory_info().rss / 1e6
    return Figure(f"the keeper, with {count:,} jobs running", size, "MB", at_most=20)


def measure(quick: bool) -> Iterator[Figure]:
    count = 100 if quick else 3000
    peers = [peer for peer in PEERS if peer.installed()]
    if missing := [peer.name for peer in PEERS if peer not in peers]:
        print(f"| not installed: {', '.join(missing)} | | | |")
    counts = {peer.name: min(count, peer.most_jobs or count) for peer in peers}
    cases = {peer.name: partial(rate_of, peer.run, counts[peer.name]) for peer in peers}
    rates = interleaved({"ours": partial(rate_of, ours, count), **cases}, 1 if quick else 5)
    yield Figure("tuirunner", rates["ours"], "jobs/s", note=f"{count:,} jobs")
    for peer in peers:
        note = f"{rates[peer.name]:,.0f} jobs/s" + (
            f", on {counts[peer.name]} jobs" if peer.most_jobs else ""
        )
        yield Figure(
            f"to {peer.name}", rates["ours"] / rates[peer.name], "x", peer.target, note=note
        )
    yield keepers_memory(20 if quick else 1000)
