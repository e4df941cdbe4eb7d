"""What the leader and the database have to do for a large cluster.

The runners are the real store's side of one, but share a process and a connection, and start
nothing. They take turns with the leader, so each figure is the cost of one thing alone.
"""

import random
import statistics
from collections.abc import Iterator
from contextlib import closing

from benchmarks.harness import Figure, scratch, seconds, until
from tests.postgres import Server, find_binaries
from tuirunner.config.settings import load_settings
from tuirunner.model.capacity import Capacity
from tuirunner.store.db.connect import open_database
from tuirunner.store.dispatch.attempts import Result
from tuirunner.store.dispatch.follower import Follower
from tuirunner.store.dispatch.leader import Leader
from tuirunner.store.dispatch.steps import Report

WORKERS = 32
PROJECTS = 100  # so many that few lanes have offers, and the leader makes most of the starts
BATCH = 200
_ROUNDS = 7


class _Machine(Follower):
    def join(self) -> None:
        self.running: list[Result] = []
        self.register()

    def report(self, ended: int = 0) -> None:
        results, self.running = self.running[:ended], self.running[ended:]
        claims = self.step(Report(results)).claims
        self.running += [Result(each.job_id, each.attempt, exit_code=0) for each in claims]


def costs(server: Server, count: int) -> dict[str, float]:
    """In milliseconds, with every worker of so many runners busy and more jobs queued."""
    with server.database(migrated=True) as url, scratch(url) as store, store.connect() as queue:
        flags = {"home": store.home, "database_url": url, "max_workers": WORKERS, "lease": "1h"}
        with closing(open_database(load_settings(flags))) as db:
            machines = [
                _Machine(db, f"token{n}", Capacity(WORKERS, 0, (), {})) for n in range(count)
            ]
            for machine in machines:
                machine.join()
            for machine in machines[0], *machines:  # the first believes that it is alone
                machine.report()
            leaders = {machine.token: Leader(db, machine.token) for machine in machines}
            jobs = range(count * WORKERS + 2 * _ROUNDS * BATCH + 5000)
            queue.submit_many({"command": "true", "project": f"p{n % PROJECTS}"} for n in jobs)

            def collect() -> None:
                called = set(db.column("SELECT token FROM replies"))
                for machine in machines:
                    if machine.token in called:
                        machine.report()

            def step_after(results: int) -> float:
                for machine in random.choices(machines, k=results):
                    machine.report(1)
                took = seconds(leaders[db.value("SELECT token FROM leader")].step)
                collect()
                return took

            def fill_up() -> bool:
                step_after(0)
                return all(len(machine.running) == WORKERS for machine in machines)

            until(fill_up, timeout=90)
            db.execute("VACUUM ANALYZE")
            cases = {
                "a leader's step with one result": lambda: step_after(1),
                f"a leader's step with {BATCH} results": lambda: step_after(BATCH),
                "a runner's message with no news": lambda: seconds(machines[-1].report),
                "a runner's message with a result": lambda: seconds(lambda: machines[0].report(1)),
                "a job submitted by itself": lambda: seconds(lambda: queue.submit("true")),
            }
            return {
                name: 1000 * statistics.median(case() for _ in range(_ROUNDS))
                for name, case in cases.items()
            }


def measure(quick: bool) -> Iterator[Figure]:
    if not find_binaries():
        print("| not installed: PostgreSQL | | | |")
        return
    with Server() as server:
        for count in (10,) if quick else (10, 100, 1000):
            for name, took in costs(server, count).items():
                yield Figure(f"{count:,} runners of {WORKERS} workers: {name}", took, "ms")
