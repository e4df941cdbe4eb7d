"""What very many schedules cost a runner that has nothing to do, and a look at their health."""

import time
from collections.abc import Iterator

import psutil

from benchmarks.harness import Figure, Store, interleaved, scratch, seconds
from tuirunner import ALL
from tuirunner.jobspec.jobs import defaults_here, read_schedule


def _fill(store: Store, count: int) -> None:
    """Each has had a run, since retention goes through those that have."""
    hour = (time.gmtime().tm_hour + 12) % 24
    fields = {"name": "s", "command": "true", "cron": f"0 {hour} * * *", "timezone": "UTC"}
    spec = read_schedule(fields, defaults_here())
    with store.connect() as queue:
        queue.add_schedules(spec._replace(name=f"s{number}") for number in range(count))
        for number in range(count):
            queue.run_schedule(f"s{number}")
        queue.cancel(ALL)


def measure(quick: bool) -> Iterator[Figure]:
    # Retention makes a pass each minute, so the idle time is a whole number of those.
    count, idle = (200, 2) if quick else (10_000, 120)
    with scratch() as store, scratch() as small:
        _fill(store, count)
        _fill(small, 1)
        with store.serve() as runner:
            time.sleep(idle / 10)
            family = [psutil.Process(runner.pid), *psutil.Process(runner.pid).children()]
            before = sum(sum(each.cpu_times()[:2]) for each in family)
            time.sleep(idle)
            used = sum(sum(each.cpu_times()[:2]) for each in family) - before
        name = f"idle runner with {count:,} schedules"
        yield Figure(name, 100 * used / idle, "% of a core", at_most=0.2)
        times = interleaved(
            {
                "many": lambda: seconds(lambda: store.run("status")),
                "one": lambda: seconds(lambda: small.run("status")),
            },
            1 if quick else 9,
        )
        name = f"status with {count:,} schedules, against one"
        yield Figure(name, times["many"] / times["one"], "x", at_most=1.1)
