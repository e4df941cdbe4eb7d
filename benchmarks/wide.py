"""Every call behind the verbs and screens, on stores of many shapes. It reports the slowest.

WIDE_SIZES, WIDE_SHAPES and WIDE_DATABASES narrow it, as lists with commas.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import product

from benchmarks.harness import Figure, Store, scratch, seconds
from tests.postgres import Server, find_binaries
from tests.store.shapes import fill
from tests.store.simulation import PaperRunner
from tuirunner import Queue, Selection

SHAPES = "finished,scheduled,one project,one key,a chain,a priority each,many projects"

Calls = dict[str, Callable[[], object]]


def _prompt_calls(queue: Queue, runner: PaperRunner, mine: list[int], size: int) -> Calls:
    """Those that must not follow the number of jobs."""
    one, middle = mine[-1], size // 2
    filters = {
        "project": Selection(projects=("mine",)),
        "state": Selection(states=("queued",)),
        "blocked": Selection(states=("blocked",)),
        "dead letters": Selection(states=("failed",)),
        "cause": Selection(causes=("timeout",)),
        "tag": Selection(tags=("mine",)),
    }
    return {
        "ten starts": lambda: [runner.finish(max(runner.running)) for _ in range(10)],
        "add": partial(queue.submit, "true", needs=[one], unique="u"),
        "status": queue.status,
        "summary": queue.summary,
        "keys": queue.keys,
        "schedules": queue.schedules,
        "timeline": partial(queue.timeline, 300),
        "history": queue.history,
        "events": lambda: queue.events(queue.event_cursor() - 5),
        "show": partial(queue.details, middle),
        "logs": lambda: queue.log(middle).size(),
        "export": lambda: list(queue.specs(mine)),
        "list --json --limit": lambda: list(queue.jobs(limit=20)),
        "first page": queue.page,
        "last page": lambda: queue.page(offset=queue.count() - 50),
        "position": partial(queue.position, one),
        **{
            f"by {order}": partial(queue.page, order=order)
            for order in ("newest", "oldest", "project")
        },
        **{f"filter by {name}": partial(queue.page, where) for name, where in filters.items()},
        **{f"count by {name}": partial(queue.count, where) for name, where in filters.items()},
        "priority": partial(queue.set_priority, one, 3),
        "front": partial(queue.front, one),
        "hold": partial(queue.hold, one),
        "release": partial(queue.release, one),
        "edit": lambda: queue.edit(one, queue.job(one).spec),
        "cancel": partial(queue.cancel, one),
        "wait": partial(queue.wait, one),
        "retry": partial(queue.retry, one),
        "pause": partial(queue.pause, "default"),
        "resume": queue.resume,
        "limit": partial(queue.set_limit, 2, key="gpu"),
        "freeze": lambda: queue.freeze(list(runner.running)),
        "drain": queue.drain,
        "cancel a project": partial(queue.cancel, filters["project"]),
        "discard a project": partial(queue.discard, filters["project"]),
    }


def _searches(queue: Queue) -> Calls:
    """Those that read every job, and can be interrupted."""
    return {
        "search": partial(queue.count, Selection(match="no such text")),
        "since": partial(queue.count, Selection(since=1)),
        **{f"by {order}": partial(queue.page, order=order) for order in ("priority", "time")},
    }


def _slowest(name: str, calls: Calls, at_most: float | None) -> Figure:
    times = sorted(((1000 * seconds(call), what) for what, call in calls.items()), reverse=True)
    note = ", ".join(f"{what} {took:,.0f}" for took, what in times[:4])
    return Figure(name, times[0][0], "ms", at_most=at_most, note=note)


def _one_store(store: Store, shape: str, size: int) -> Iterator[Figure]:
    with store.connect() as queue:
        fill(queue, shape, size)
        mine = list(
            queue.submit_many([{"command": "true", "project": "mine", "tags": ["mine"]}] * 60)
        )
        flags = {"home": store.home, "database_url": store.url, "project_limits": {"full": 1}}
        with closing(PaperRunner(max_workers=4, lease="1d", **flags)) as runner:
            runner.step()
            name = f"{'PostgreSQL' if store.url else 'SQLite'}, {size:,}, {shape}"
            yield _slowest(name, _prompt_calls(queue, runner, mine, size), 100)
            if shape == "one project":
                yield _slowest(f"{name}: searches", _searches(queue), None)


def _chosen(variable: str, default: str) -> list[str]:
    return os.environ.get(variable, default).split(",")


def measure(quick: bool) -> Iterator[Figure]:
    sizes = map(int, _chosen("WIDE_SIZES", "100" if quick else "100,100000,10000000"))
    shapes = _chosen("WIDE_SHAPES", SHAPES)
    databases = _chosen("WIDE_DATABASES", "sqlite,postgres" if find_binaries() else "sqlite")
    for size, database, shape in product(sizes, databases, shapes):
        with ExitStack() as stack:
            url = (
                stack.enter_context(Server("max_wal_size=8GB")).url()
                if database == "postgres"
                else None
            )
            yield from _one_store(stack.enter_context(scratch(url)), shape, size)
