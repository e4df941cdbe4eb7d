"""A group of a million jobs, beside a group of ten."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.harness import Figure, interleaved, scratch, seconds
from tuirunner.client.queue import Queue

WORK: dict[str, Callable[[Queue], object]] = {
    "its counts": lambda queue: queue.group("sweep"),
    "its first ten jobs": lambda queue: queue.page("@sweep", limit=10),
    "adding a job that needs it": lambda queue: queue.submit("true", needs="@sweep"),
}


def measure(quick: bool) -> Iterator[Figure]:
    count = 20_000 if quick else 1_000_000
    with scratch() as one, scratch() as other, one.connect() as small, other.connect() as large:
        for queue, size in ((small, 10), (large, count)):
            job = {"command": "true", "group": "sweep", "group_limit": 2}
            queue.submit_many(job for _ in range(size))
        for name, work in WORK.items():
            cases = {
                "small": partial(seconds, partial(work, small)),
                "large": partial(seconds, partial(work, large)),
            }
            times = interleaved(cases, 3 if quick else 201)
            yield Figure(
                f"a group of {count:,} to one of ten: {name}",
                times["large"] / times["small"],
                "x",
                at_most=1.3,
                note=f"{1000 * times['large']:.2f} against {1000 * times['small']:.2f} ms",
            )
