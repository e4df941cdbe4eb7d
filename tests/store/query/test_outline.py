"""The list whose groups fold, against one that is worked out from every job."""

import random
from collections import defaultdict
from itertools import repeat

import pytest

from tests.store.query.test_reading import place_in_line
from tests.store.test_cost import Instructions
from tests.support import both_databases
from tuirunner.model.outline import SMALL
from tuirunner.store.admin import audit
from tuirunner.store.query import graph, outline, progress


def expected(queue, folds, near_top):
    """Each row's subject, and whether it is listed under a group."""
    alone, groups = [], defaultdict(list)
    for job in sorted(queue.jobs(), key=place_in_line):
        (groups[job.group] if job.group else alone).append(job)

    def place(jobs):
        if jobs[0].group and jobs[0].state == "running":
            return 0.5, min(job.id for job in jobs)
        # Where a group has both, its first queued job gives its place, even if that is blocked.
        queued = [(-job.priority, job.id) for job in jobs if job.stage == "queued"]
        rank, *key = place_in_line(jobs[0])
        return rank, *(min(queued) if queued else key)

    rows = []
    for number, jobs in enumerate(sorted([*([job] for job in alone), *groups.values()], key=place)):
        rows.append((jobs[0].group or jobs[0].id, False))
        if jobs[0].group:
            is_open = folds.get(jobs[0].group, len(jobs) <= SMALL and number < near_top)
            rows += ((job.id, True) for job in jobs if is_open or job.state == "running")
    return rows


@both_databases
def test_every_window_and_position_agrees_with_the_jobs(queue, paper, monkeypatch):
    monkeypatch.setattr(outline, "NEAR_TOP", 12)
    chance = random.Random(3)
    extras = [{}, {}, {}, {"key": "k"}, {"hold": True}, {"delay": "1h"}, {"needs": [1]}]

    def job():
        return {"command": "x", "project": chance.choice("ab"), "priority": chance.choice([0, 5])}

    queue.submit("x", hold=True)
    for _ in range(36):
        extra = chance.choice(extras)
        queue.submit_many([job() | extra for _ in range(chance.choice([1, 1, 1, 2, 3, 14]))])
    runner = paper(max_workers=4, project_limits={"a": 1})
    runner.step()
    names = [group.name for group in queue.groups()]
    changes = [
        lambda: [runner.finish(min(runner.running), "exit" if n % 3 else None) for n in range(25)],
        lambda: [queue.cancel(f"@{names[-1]}"), queue.discard(queue.cancel(int(names[-2])).ids)],
        lambda: [queue.set_priority(f"@{names[-3]}", 9), queue.pause("b"), queue.retry(range(99))],
        queue.pause,
    ]
    for change in changes:
        change()
        folds = {name: chance.random() < 0.6 for name in chance.sample(names, 6)}
        wanted = expected(queue, folds, 12)
        with queue.outline(folds) as rows:
            assert rows.total == len(wanted)
            for offset in range(0, len(wanted) + 7, 7):
                page = rows.page(offset, 9)
                found = [(row.subject, bool(row.fold and not row.is_heading)) for row in page]
                assert found == wanted[offset : offset + 9]
            places = {subject: at for at, (subject, _) in enumerate(wanted)}
            for subject in (*names, *range(1, 120, 5), 9999, "none"):
                assert rows.position(subject) == places.get(subject), subject
        assert not audit.miscounts(queue._db)


@pytest.mark.parametrize("hidden", ["by a group", "by a pause"])
def test_a_window_costs_the_same_however_many_jobs_it_passes_over(queue, hidden):
    def cost(more):
        if hidden == "by a group":
            queue.submit_many(repeat({"command": "x", "group": "big", "priority": 1}, more))
        else:
            queue.submit_many(repeat({"command": "x", "group": "big", "project": "p"}, more))
            queue.pause("p")
        queue.submit("x")
        meter = Instructions(queue._db)
        for folds in ({}, {"big": True}):
            with queue.outline(folds) as rows:
                assert rows.position(rows.page(rows.total - 20, 20)[-1].subject) == rows.total - 1
                rows.page(0, 20)
        return meter.so_far()

    few = cost(6000)
    assert cost(12_000) < 1.2 * few


def test_each_group_of_one_submission_is_shown_by_its_own_first_and_last_job(queue):
    job = {"command": "t {n}", "group": "g{g}", "env": {"N": "{n}"}}
    queue.submit_many([job | {"matrix": {"n": [1, 2, 3], "g": ["a", "b"]}}])
    with queue.outline({}) as rows:
        for name in "ab":
            ends = [dict(spec.params) for spec in rows.entry(f"g{name}").fold.examples]
            assert ends == [{"n": "1", "g": name}, {"n": "3", "g": name}]


@both_databases
def test_the_graph_holds_all_that_is_linked_up_to_a_limit(queue, monkeypatch):
    fetch = queue.submit("fetch")
    queue.submit("unrelated")
    first = {"command": "a", "name": "a", "group": "build", "needs": [fetch]}
    a, b = queue.submit_many([first, {"command": "b", "group": "build", "needs": ["a"]}])
    report = queue.submit("report", after=["@build"])
    wanted = {fetch: set(), a: {fetch}, b: {a}, "build": {b}, report: {"build"}}
    for start in ("@build", fetch):
        found = queue.graph(start)
        assert (found.parents, found.is_whole) == (wanted, True)
    assert queue.graph(report).parents == {report: {"build"}, "build": set()}
    monkeypatch.setattr(graph, "MOST_NODES", 2)
    assert queue.graph(fetch)[1:] == ({fetch: set(), a: {fetch}}, False)


@both_databases
def test_progress_leaves_out_earlier_work(queue, paper, monkeypatch):
    runner = paper(max_workers=2)

    def finish(count, cause=None):
        runner.step()
        for _ in range(count):
            runner.finish(min(runner.running), cause)
        [ended] = queue.progress().values()
        return +ended

    queue.submit_many(["old"] * 5)
    runner.step()
    for _ in range(5):
        runner.finish(min(runner.running))
    queue.submit_many(["new"] * 6)
    assert finish(0) == {}
    assert finish(2) == {"succeeded": 2}
    queue.submit("urgent", priority="high")
    assert finish(1, "exit") == {"succeeded": 2, "failed": 1}
    assert finish(1) == {"succeeded": 3, "failed": 1}
    monkeypatch.setattr(progress, "_MOST_COUNTED", 1)
    assert finish(0)["succeeded"] == 8
