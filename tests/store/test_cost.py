"""Nothing on a hot path may cost more because more is stored.

SQLite counts the instructions that it runs and PostgreSQL the rows that it reads. Unlike time,
these are the same on every machine. A search must read every job, so each test expects to catch it.
"""

from contextlib import closing, nullcontext
from functools import partial

import pytest

import tuirunner
from tests.store.shapes import SHAPES, fill
from tests.store.simulation import PaperRunner
from tests.support import SOAK
from tuirunner import Selection
from tuirunner.store.admin import retention
from tuirunner.store.query import conditions

MINE = Selection(projects=("mine",))
FILTERS = {
    "a project": MINE,
    "dead letters": Selection(states=("failed",)),
    "free to start": Selection(states=("queued",)),
    "blocked": Selection(states=("blocked",)),
    "a cause": Selection(causes=("user",)),
    "a tag": Selection(tags=("mine",)),
    "recent": Selection(since=600),
}
SHAPES_ON_POSTGRES = (
    "finished",
    "one key",
    "a priority each",
    "one group",
    "a chain",
    "many projects",
)
# The nth job of a crowd, and the runner's settings for a crowd of some size.
CROWDS = {
    "a key's priorities": (lambda n: {"key": "k", "priority": n}, lambda _: {}),
    "a key's projects": (lambda n: {"key": "k", "project": f"p{n}"}, lambda _: {}),
    "a key's projects, with a label": (
        lambda n: {"key": "k", "project": f"p{n}", "runs_on": ["gpu"]},
        lambda _: {},
    ),
    "a key each, passing over a lane": (lambda n: {"key": f"k{n}"}, lambda _: {}),
    "unmet labels": (
        lambda n: {"runs_on": ["gpu", f"l{n}"]},
        lambda _: {},
    ),
    "an unmet label's projects": (lambda n: {"runs_on": ["tpu"], "project": f"p{n}"}, lambda _: {}),
    "paused projects": (lambda n: {"project": f"p{n}"}, lambda _: {}),
    "projects not served": (lambda n: {"project": f"p{n}"}, lambda _: {"projects": ["default"]}),
    "full keys": (lambda n: {"key": f"k{n // 2}"}, lambda size: {"max_workers": size // 2 + 1}),
    "full projects": (
        lambda n: {"project": f"p{n // 2}"},
        lambda size: {"max_workers": size // 2 + 1, "max_per_project": 1},
    ),
}


class Instructions:
    def __init__(self, *databases):
        self._count, self.statements = 0, set()
        for db in databases:
            [sqlite] = getattr(db, "_idle", [db])  # a pool has one connection here
            sqlite._connection.set_progress_handler(self._tick, 10)
            sqlite._connection.set_trace_callback(self.statements.add)

    def _tick(self):
        self._count += 10

    def so_far(self):
        return self._count


class RowsRead:
    def __init__(self, *databases):
        self._databases = databases

    def so_far(self):
        for db in self._databases:
            db.query("SELECT pg_stat_force_next_flush()")
        return self._databases[0].value(
            """SELECT sum(pg_stat_get_tuples_returned(oid))::bigint FROM pg_class
               WHERE relnamespace = 'tuirunner'::regnamespace"""
        )


def hot_work(queue, runner, mine, shape):
    last, few = mine[-1], mine[-6:-3]
    work = {
        "starts": lambda: [runner.finish(max(runner.running)) for _ in range(21)],
        "add": lambda: queue.submit("x", unique="u", key="k", needs=[last]),
        "change": lambda: (queue.hold(last), queue.front(last), queue.cancel(last)),
        "retry": lambda: (queue.retry(last), queue.cancel(last), queue.discard(last)),
        "retry downstream": lambda: (queue.cancel(few), queue.retry(few, downstream=True)),
        "retention": lambda: list(retention.prune(queue._db)),
        "list": lambda: list(queue.jobs(limit=20)),
        "wait": lambda: queue.wait(queue.cancel(mine[-3:-1]).ids),
        "search": partial(queue.count, Selection(match="no such text")),
    }
    if "project" in SHAPES[shape] and shape != "a full project":
        return work  # the rest reads a row for each project

    def first_page(order):
        return queue.position(queue.page(limit=20, order=order)[-1].id, order=order)

    def last_page(order):
        return queue.page(offset=queue.count() - 20, limit=20, order=order)

    def filtered(selection):
        pages = [queue.page(selection, limit=20, order=order) for order in ("line", "priority")]
        return pages, queue.count(selection), list(queue.jobs(selection, limit=20))

    def past_a_pause():
        queue.pause("default")
        queue.page()
        runner.step(*map(runner.result, list(runner.running)))
        queue.resume()

    orders = ("line", "newest", "oldest", "project", "priority")
    return work | {
        "status": queue.status,
        "summary": queue.summary,
        **{f"by {order}": partial(first_page, order) for order in (*orders, "time")},
        **{f"the end by {order}": partial(last_page, order) for order in orders},
        **{name: partial(filtered, selection) for name, selection in FILTERS.items()},
        "past a pause": past_a_pause,
        "cancel a project": partial(queue.cancel, MINE),
    }


def costs(home, shape, size, url=None):
    with tuirunner.connect(str(home), database_url=url) as queue:
        fill(queue, shape, size)
        job = {"command": "x", "project": "mine", "priority": -5, "tags": ["mine"]}
        mine = list(queue.submit_many([job] * 60))
        flags = {"home": str(home), "database_url": url, "project_limits": {"full": 1}}
        with closing(PaperRunner(max_workers=3, **flags)) as runner:
            runner.step()
            meter = (RowsRead if url else Instructions)(queue._db, runner.db)
            return measure(meter, hot_work(queue, runner, mine, shape)), meter


def measure(meter, works):
    found = {}
    for name, work in works.items():
        before = meter.so_far()
        work()
        found[name] = meter.so_far() - before
    return found


def new_store(request, database):
    """Gives the URL, which is None for SQLite."""
    server = request.getfixturevalue("postgres") if database == "postgres" else None
    return server.database(migrated=True) if server else nullcontext()


@pytest.fixture(autouse=True)
def short_strides(monkeypatch):
    monkeypatch.setattr(conditions, "_STRIDE", 10)


@pytest.mark.parametrize(
    ("database", "shape"),
    [
        *(("sqlite", shape) for shape in SHAPES),
        *(("postgres", shape) for shape in SHAPES_ON_POSTGRES),
    ],
)
def test_ten_times_the_jobs_cost_no_more(request, tmp_path, database, shape):
    def at(size):
        with new_store(request, database) as url:
            return costs(tmp_path / str(size), shape, size, url)[0]

    few, many = at(700), at(7000)
    grown = {name: (few[name], many[name]) for name in few if many[name] > 1.3 * few[name] + 1500}
    assert list(grown) == ["search"], grown


def cost_beside(home, url, crowd, size):
    """Of starts and of reads, while a crowd of so many jobs cannot start or go one at a time."""
    job, flags = CROWDS[crowd]
    flags = {"max_workers": 3, "labels": ["ssd", "gpu"]} | flags(size)
    with tuirunner.connect(str(home), database_url=url) as queue:
        queue.submit_many({"command": "x", "project": "default"} | job(n) for n in range(size))
        if crowd == "paused projects":
            queue.pause(*(f"p{n}" for n in range(size)))
        with closing(PaperRunner(home=str(home), database_url=url, **flags)) as runner:
            held = runner.step() if flags["max_workers"] > 3 else []
            queue.submit_many([{"command": "x", "project": "default", "priority": -5}] * 60)
            runner.step()

            def starts():
                for _ in range(11):
                    assert runner.finish(min({*runner.running} - {*held}))

            starts()  # the first few may set a crowded key apart or wake a backlog, once
            work = {"starts": starts}
            if not held:  # a read counts the running jobs
                work["list"] = lambda: list(queue.jobs(limit=20))
                if "project" not in job(0):  # and `status` has a row for each project
                    work |= {"status": queue.status, "page": partial(queue.page, limit=20)}
            return measure((RowsRead if url else Instructions)(queue._db, runner.db), work)


@pytest.mark.parametrize(
    ("database", "crowd"),
    [
        *(("sqlite", crowd) for crowd in CROWDS),
        *(("postgres", crowd) for crowd in (CROWDS if SOAK else [*CROWDS][::2])),
    ],
)
def test_jobs_that_cannot_start_cost_the_others_nothing(request, tmp_path, database, crowd):
    def at(size):
        with new_store(request, database) as url:
            return cost_beside(tmp_path / str(size), url, crowd, size)

    few, many = at(60), at(2000 if SOAK else 300)
    slack = 1.3 if database == "postgres" else 1.05  # it also reads rows that are lately dead
    grown = {name: (few[name], many[name]) for name in few if many[name] > slack * few[name] + 50}
    assert grown == {}


def cost_of_a_group(home, url, size):
    """`big` has so many jobs and a limit, and `small` has its few on both sides of those."""
    with tuirunner.connect(str(home), database_url=url) as queue:
        queue.submit("x", group="small", hold=True)
        queue.submit_many({"command": "x", "group": "big", "group_limit": 2} for _ in range(size))
        with closing(PaperRunner(home=str(home), database_url=url, max_workers=3)) as runner:
            runner.step()

            def look_at(target):
                orders = ("line", "newest", "oldest", "priority")
                pages = [queue.page(target, limit=20, order=order) for order in orders]
                return pages, queue.count(target), list(queue.jobs(target, limit=20))

            work = {
                "last": partial(look_at, Selection(last=True)),
                "add": lambda: [queue.submit("x", group=name) for name in ("big", "small")],
                "need it": lambda: queue.details(queue.submit("x", needs="@big")),
                "counts": lambda: (queue.group("big"), queue.groups(), queue.status()),
                "first page": partial(look_at, "@big"),
                "starts": lambda: [runner.finish(min(runner.running)) for _ in range(11)],
                "a new limit": lambda: (queue.set_limit(3, group="big"), runner.step()),
                "another group": lambda: (look_at("@small"), queue.cancel("@small")),
                "search": partial(queue.count, Selection(groups=("big",), match="no such text")),
            }
            return measure((RowsRead if url else Instructions)(queue._db, runner.db), work)


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_ten_times_the_jobs_in_a_group_cost_no_more(request, tmp_path, database):
    def at(size):
        with new_store(request, database) as url:
            return cost_of_a_group(tmp_path / str(size), url, size)

    few, many = at(300), at(3000)
    grown = {name: (few[name], many[name]) for name in few if many[name] > 1.3 * few[name] + 500}
    assert list(grown) == ["search"], grown


def test_no_hot_query_plans_to_scan_the_jobs(home):
    statements = costs(home, "one project", 1000)[1].statements
    with tuirunner.connect(home) as queue:
        scans = [
            sql
            for sql in statements
            if "jobs" in sql
            for *_, step in queue._db.query(f"EXPLAIN QUERY PLAN {sql}")
            # The test above shows that a walk with a limit soon stops.
            if step.startswith(("SCAN jobs", "SCAN TABLE jobs")) and "LIMIT" not in sql
        ]
    assert ["no such text" in sql for sql in scans] == [True], scans
    assert len(statements) > 100
