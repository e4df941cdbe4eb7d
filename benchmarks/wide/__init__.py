"""Every verb, screen and call, on stores of many sizes and shapes. It reports the slowest.

| Variable | Does |
|---|---|
| WIDE_DATABASES, WIDE_SIZES, WIDE_SHAPES | Narrow it, as lists with commas |
| WIDE_KEEP | A folder in which the largest stores are kept for the next run |
| WIDE_SERVER | The URL of a scratch PostgreSQL server, without which its stores are not kept |
| WIDE_DETAILS | Set it to get every time, and not only the slowest |
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import product

from benchmarks.harness import Figure, Store
from benchmarks.wide import calls, screens, verbs
from benchmarks.wide.scene import Scene, Stopwatch
from benchmarks.wide.stores import filled, server_of
from tests.postgres import find_binaries

SHAPES = (
    "finished,scheduled,one project,one key,a chain,a priority each,many projects,"
    "one group,many groups"
)
ROUNDS = 3
MOST_FOR_WHOLE_STORE_VERBS = 100_000


def measure(quick: bool) -> Iterator[Figure]:
    databases = _chosen("WIDE_DATABASES", "sqlite,postgres" if find_binaries() else "sqlite")
    sizes = [*map(int, _chosen("WIDE_SIZES", "100" if quick else "100,100000,10000000"))]
    shapes = _chosen("WIDE_SHAPES", "finished,many groups" if quick else SHAPES)
    for database in databases:
        with server_of(database) as server:
            for size, shape in product(sizes, shapes):
                with filled(server, shape, size) as store:
                    watches = _time(store, shape, size, 1 if quick else ROUNDS)
                yield from _figures(f"{database}, {size:,}, {shape}", watches)


def _chosen(variable: str, default: str) -> list[str]:
    return os.environ.get(variable, default).split(",")


def _time(store: Store, shape: str, size: int, rounds: int) -> dict[str, Stopwatch]:
    watches = {kind: Stopwatch() for kind in ("verb", "screen", "call", "runner", "long")}
    with Scene(store, size) as scene:
        for _ in range(rounds):
            calls.prompt(scene, watches["call"])
            verbs.prompt(scene, watches["verb"])
            screens.prompt(scene, watches["screen"])
        calls.far(scene, watches["long"])
        if shape == "finished":  # these cost much the same in every shape
            calls.long(scene, watches["long"])
            if size <= MOST_FOR_WHOLE_STORE_VERBS:
                verbs.long(scene, watches["long"])
        if shape == "one group" and size <= MOST_FOR_WHOLE_STORE_VERBS:
            calls.whole_group(scene, watches["long"])
    with ExitStack() as stack, store.connect() as queue:
        # It is a real runner, and takes only one project, so that the store keeps its shape.
        watches["runner"](
            "serve", stack.enter_context, store.serve("--project=mine", "--name=real")
        )
        calls.with_a_runner(queue, watches["runner"])
        verbs.with_a_runner(store, watches["runner"])
    if shape == "finished" and size <= MOST_FOR_WHOLE_STORE_VERBS:
        if not store.url:
            verbs.copies(store, watches["long"])
        timed = [name for watch in watches.values() for name in watch.medians()]
        if missing := calls.untimed(timed) | verbs.untimed(timed):
            raise LookupError(f"the suite does not time: {', '.join(sorted(missing))}")
    return watches


def _figures(store: str, watches: dict[str, Stopwatch]) -> Iterator[Figure]:
    if os.environ.get("WIDE_DETAILS"):
        for kind, watch in watches.items():
            for name, took in watch.medians().items():
                yield Figure(f"{store}: {kind} {name}", took, "ms")
        return
    slowest = {
        kind: max((took, name) for name, took in watch.medians().items())
        for kind, watch in watches.items()
    }
    note = "; ".join(f"{kind}: {name} {took:,.0f}" for kind, (took, name) in slowest.items())
    yield Figure(
        store, max(slowest[kind][0] for kind in ("verb", "screen", "call")), "ms", note=note
    )
