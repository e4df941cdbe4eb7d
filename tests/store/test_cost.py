"""Nothing on a hot path may cost more because more is stored.

SQLite counts the instructions that it runs, which unlike time is the same on every machine.
"""

from contextlib import closing

import pytest

import tuirunner
from tests.store.shapes import SHAPES, fill
from tests.store.simulation import PaperRunner
from tuirunner import Selection
from tuirunner.store import retention
from tuirunner.store.database import open_database


class Meter:
    """Counts the instructions of some connections, and keeps the plans of their queries."""

    def __init__(self, *databases):
        self.instructions, self.statements = 0, set()
        for db in databases:
            db._connection.set_progress_handler(self._tick, 10)
            db._connection.set_trace_callback(self.statements.add)

    def _tick(self):
        self.instructions += 10

    def cost(self, work):
        before = self.instructions
        work()
        return self.instructions - before


def costs(home, shape, size):
    with tuirunner.connect(home) as queue:
        db = queue._db
        fill(queue, shape, size)
        mine = list(queue.submit_many([{"command": "x", "project": "mine", "priority": -5}] * 60))
        with closing(PaperRunner(home=home, max_workers=3, project_limits={"full": 1})) as runner:
            runner.step()
            meter, last = Meter(db, runner.db), mine[-1]
            work = {
                "starts": lambda: [runner.finish(max(runner.running)) for _ in range(21)],
                "add": lambda: queue.submit("x", unique="u", key="k", needs=[last]),
                "change": lambda: (queue.hold(last), queue.front(last), queue.cancel(last)),
                "retry": lambda: (queue.retry(last), queue.cancel(last), queue.discard(last)),
                "retention": lambda: list(retention.prune(db)),
                "list": lambda: list(queue.jobs(limit=20)),
                "wait": lambda: queue.wait(queue.cancel(mine[-3:-1]).ids),
            }
            if shape in (
                "one project",
                "finished",
                "scheduled",
                "one key",
                "a priority each",
                "a chain",
            ):
                work |= {
                    "status": queue.status,
                    "summary": queue.summary,
                    "first page": lambda: queue.page(limit=20),
                    "last page": lambda: queue.page(offset=queue.count() - 20, limit=20),
                    "a project": lambda: queue.page(Selection(projects=("mine",)), limit=20),
                    "dead letters": lambda: queue.page(Selection(states=("failed",))),
                    "cancel a project": lambda: queue.cancel(Selection(projects=("mine",))),
                }
            return {name: meter.cost(job) for name, job in work.items()}, meter.statements


@pytest.mark.parametrize("shape", SHAPES)
def test_ten_times_the_jobs_cost_no_more(tmp_path, shape):
    (few, _), (many, _) = (costs(str(tmp_path / str(size)), shape, size) for size in (700, 7000))
    assert {
        name: (few[name], many[name]) for name in few if many[name] > 1.3 * few[name] + 500
    } == {}


def test_no_hot_query_plans_to_scan_the_jobs(settings, home):
    _, statements = costs(home, "one project", 1000)
    with closing(open_database(settings)) as db:
        scans = {
            sql
            for sql in statements
            if "jobs" in sql
            for *_, step in db.query(f"EXPLAIN QUERY PLAN {sql}")
            if step.startswith("SCAN jobs")
        }
    # Listing by id reads the table in order, and stops at its limit.
    assert [sql for sql in scans if "ORDER BY id LIMIT" not in sql] == []
    assert len(statements) > 100
