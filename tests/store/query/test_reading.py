"""Selections, pages and reports, against what a plain filter and sort of all the jobs gives."""

import itertools
import os
import random
import time

import pytest

from tests.support import both_databases
from tuirunner import ALL, Selection
from tuirunner.model.ids import Ids
from tuirunner.store.query import conditions, finder, pagination

pytestmark = both_databases

SELECTIONS = [
    ALL,
    Selection(projects=("a", "c")),
    Selection(states=("queued",)),
    Selection(states=("blocked", "failed")),
    Selection(projects=("b",), states=("blocked",)),
    Selection(causes=("user", "exit")),
    Selection(tags=("even",), states=("queued", "running")),
    Selection(match="JOB 1"),
    Selection(ids=Ids([*range(3, 30), 41, 42, *range(50, 500)]), projects=("a", "b")),
    Selection(since=3600, states=("scheduled",)),
    Selection(since=3600 * 2),
    Selection(since=1800, projects=("a", "b")),
]


def holds(selection, job):
    return (
        (selection.ids is None or job.id in selection.ids)
        and job.project in (selection.projects or [job.project])
        and job.state in (selection.states or [job.state])
        and job.cause in (selection.causes or [job.cause])
        and set(selection.tags) <= set(job.spec.tags)
        and (selection.match or "").lower() in " ".join(job.spec.command)
        and job.submitted_at > time.time() - (selection.since or 1e9)
    )


def run_time(job):
    return (job.finished_at or 4e9) - job.started_at if job.started_at else 0


def place_in_line(job):
    if job.state == "running":
        return 0, job.started_at, job.id
    if job.final:
        return 6, -job.finished_at, job.id
    if job.state == "scheduled":
        return 5, job.due_at, job.id
    return {None: 1, "needs": 3, "held": 4}.get(job.reason, 2), -job.priority, job.id


@pytest.fixture
def varied(queue, paper):
    chance = random.Random(7)
    extras = [{}, {}, {}, {"key": "k"}, {"hold": True}, {"delay": "1h"}, {"needs": [1]}]
    queue.submit("x", hold=True)
    queue.submit_many(
        {
            "command": ["job", str(n)],
            "project": chance.choice("abc"),
            "priority": chance.choice([0, 5]),
            "tags": ["even"] if n % 2 else [],
            **chance.choice(extras),
        }
        for n in range(90)
    )
    runner = paper(max_workers=5, project_limits={"a": 1})
    runner.step()
    for n in range(12):
        runner.finish(max(runner.running), "exit" if n % 3 == 0 else None)
    queue.cancel([70, 71, 72])
    return list(queue.jobs())


@pytest.mark.parametrize("few", [48, 0])
def test_every_selection_counts_lists_and_pages_alike(queue, varied, monkeypatch, few):
    """Once by each of the ways to find jobs that only a large store would take."""
    for module in (finder, pagination):
        monkeypatch.setattr(module, "FEW", few)
    monkeypatch.setattr(finder.Finder, "is_dense", lambda *_: not few)
    monkeypatch.setattr(finder, "_NAMED", few * 100)
    monkeypatch.setattr(pagination, "_NEAR", 20)
    monkeypatch.setattr(conditions, "_LISTED_IDS", few * 100)
    monkeypatch.setattr(conditions, "_STRIDE", 4)
    queue.retry(max(queue.ids(Selection(states=("failed",)))), hold=True)
    # A job every two minutes; the longest runs are running ones, and every third is brief.
    queue._db.execute(
        """UPDATE jobs SET submitted_at = submitted_at - (91.5 - id) * 120, started_at = started_at
           - CASE WHEN stage = 'running' THEN 100 WHEN id % 3 = 0 THEN 0 ELSE id END"""
    )
    jobs = list(queue.jobs())
    orders = {
        "line": place_in_line,
        "newest": lambda job: -job.id,
        "priority": lambda job: (-job.priority, job.id),
        "time": lambda job: (-run_time(job), job.id),
    }
    for selection, (order, key) in itertools.product(SELECTIONS, orders.items()):
        wanted = [job.id for job in sorted(jobs, key=key) if holds(selection, job)]
        assert wanted, selection
        assert queue.count(selection) == len(wanted)
        assert list(queue.ids(selection)) == sorted(wanted)
        pages = [queue.page(selection, offset=at, limit=17, order=order) for at in range(0, 91, 17)]
        assert [job.id for page in pages for job in page] == wanted, (selection, order)
        for at in range(0, len(wanted), 13):
            assert queue.position(wanted[at], selection, order=order) == at, (selection, order)


@pytest.mark.parametrize("order", ["project", "oldest"])
def test_the_other_orders_hold_every_job_once(queue, varied, order):
    page = queue.page(limit=100, order=order)
    assert sorted(job.id for job in page) == [job.id for job in varied]
    assert queue.position(page[-9].id, order=order) == len(page) - 9


def test_the_kept_summary_equals_the_counted_one(queue, varied):
    for kept, counted in zip(queue.summary(), queue.summary(range(1, 92)), strict=True):
        assert kept[:5] == counted[:5]
        assert (kept.run or ()) == pytest.approx(counted.run or (), abs=1e-3)
        assert kept.errors == counted.errors
    assert (queue.summary()[0].limit, queue.summary()[0].peak) == (1, 1)
    assert sum(len(project.errors) for project in queue.summary()) == 4


@pytest.mark.parametrize(
    "text", ["100%", "a_b", "it's", 'say "hi"', "a\\b", "?", "ÉTÉ", "\udcff", "!"]
)
def test_text_stays_text(queue, text):
    queue.submit_many(["100 a-b its say hi ab"])
    job_id = queue.submit(["echo", text])
    assert list(queue.ids(Selection(match=text.lower()))) == [job_id]
    assert queue.job(job_id).spec.command == ("echo", text)


@pytest.mark.parametrize("text", ['"', ",", "[", "]", '","'])
def test_a_search_does_not_find_how_a_command_is_stored(queue, text):
    queue.submit_many(["echo a", {"command": ["echo", "a"]}, {"command": "x", "args": ["a", "b"]}])
    assert list(queue.ids(Selection(match=text))) == []


def test_since_is_not_misled_by_a_clock_that_was_behind(queue, monkeypatch):
    monkeypatch.setattr(conditions, "_STRIDE", 4)
    queue.submit_many(["x"] * 40)
    queue._db.execute("UPDATE jobs SET submitted_at = 0 WHERE id < 10 OR id BETWEEN 19 AND 21")
    assert list(queue.ids(Selection(since=60))) == [*range(10, 19), *range(22, 41)]


def test_specs_hold_what_a_job_waits_for(queue):
    first, second = queue.submit_many(["x", "y"])
    queue.edit(second, queue.job(second).spec._replace(after=(first,)))
    assert [spec.after for _, spec in queue.specs()] == [(), (first,)]


def test_last_is_the_latest_that_a_person_submitted(queue, monkeypatch):
    mine = queue.submit("x")
    monkeypatch.setenv("TUIRUNNER_JOB_ID", "1")
    queue.submit("x")
    assert list(queue.ids(Selection(last=True))) == [mine]


def test_events_follow_each_job(queue, paper):
    queue.submit_many(["x"] * 3)
    cursor = queue.event_cursor()
    runner = paper()
    runner.step()
    runner.finish(2, "exit")
    seen = [(event.state, event.cause, list(event.job_ids)) for event in queue.events(cursor)]
    assert seen == [("running", None, [1, 2, 3]), ("failed", "exit", [2])]
    assert [(attempt.job_id, attempt.state) for attempt in queue.timeline(60)] == [
        (2, "failed"),
        (1, "running"),
        (3, "running"),
    ]


def test_a_flag_beats_a_changed_limit_which_beats_the_settings_file(queue, paper, home, database):
    def started_with(**flags):
        runner = paper(**flags)
        runner.step()
        runner.duty.leave()
        runner.close()
        return runner.orders.max_workers

    def configure(text):
        os.makedirs(home, exist_ok=True)
        with open(f"{home}/config.toml", "w") as file:
            file.write(text)

    configure("max_workers = 6")
    queue.set_limit(3)
    assert [started_with(), started_with(), started_with(max_workers=9), started_with()] == [
        3,
        3,
        9,
        6,
    ]
    queue.set_limit(2)
    configure("max_workers = 7")
    os.utime(f"{home}/config.toml", (time.time() + 1,) * 2)
    assert started_with() == 7


def test_lowering_max_workers_clamps_other_limits(queue, paper):
    queue.submit("x", project="p")
    paper(max_workers=8, project_limits={"p": 6})
    queue.set_limit(2)
    assert queue.status().projects[0].limit == 2
    queue.set_limit(3, project="p")
    assert queue.status().projects[0].limit == 2
