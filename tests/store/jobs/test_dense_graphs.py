"""Jobs with very many dependencies are stored whole, and hold up no other writer."""

from itertools import pairwise

import pytest

from tests.support import both_databases
from tuirunner import ALL, Queue
from tuirunner.client.submission import Receipt
from tuirunner.store.admin import retention
from tuirunner.store.query.dependencies import EDGES_IN_A_CHUNK

SIDE = 100
DENSE = [{"command": "x", "name": "a"}] * SIDE + [{"command": "x", "needs": ["a"]}] * SIDE


def edges(db):
    return db.value("SELECT count(*) FROM dependencies")


@pytest.fixture
def other(settings):
    with Queue(settings) as opened:
        yield opened


def test_no_transaction_writes_more_than_a_step_of_dependencies(queue, db, monkeypatch):
    written, commit, [connection] = [0], queue._db.commit, queue._db._idle

    def counted_commit(*args):
        commit(*args)
        written.append(connection._connection.total_changes)

    monkeypatch.setattr(queue._db, "commit", counted_commit)
    queue.submit_many(DENSE)
    assert edges(db) > 2 * EDGES_IN_A_CHUNK
    queue.cancel(ALL)
    queue.retry(ALL)
    queue.cancel(ALL)
    queue.discard(ALL)
    steps = [after - before for before, after in pairwise(written)]
    assert max(steps) < 1.5 * EDGES_IN_A_CHUNK
    list(retention.prune(db))
    assert edges(db) == 0


@both_databases
def test_the_jobs_appear_together_and_then_run_in_order(queue, other, paper):
    seen = []
    ids = queue.submit_many(DENSE, on_linked=lambda: seen.append(other.count()))
    assert (len(seen) > 2, set(seen), len(ids)) == (True, {0}, 2 * SIDE)
    assert queue.details(2 * SIDE).job.spec.needs == tuple(range(1, SIDE + 1))
    runner = paper(max_workers=2 * SIDE)
    assert runner.step() == list(range(1, SIDE + 1))
    assert runner.step(*map(runner.result, range(2, SIDE + 1))) == []
    assert len(runner.finish(1)) == SIDE


@both_databases
def test_a_parent_that_fails_during_the_load_is_not_missed(queue, other, paper):
    parents = list(queue.submit_many(["x"] * SIDE))
    jobs = [{"command": "x", "needs": parents}] * SIDE
    ids = queue.submit_many(jobs, on_linked=lambda: other.cancel(parents[0]))
    assert {job.cause for job in queue.jobs(ids)} == {"dependency"}


@both_databases
def test_a_parent_that_is_skipped_as_it_is_stored_is_not_missed(queue, paper):
    queue.submit("x", key="k")
    skipped = {"command": "x", "name": "a", "key": "k", "on_conflict": "skip"}
    queue.submit_many([skipped, *DENSE])
    assert queue.status().counts["cancelled"] == SIDE + 1


@both_databases
def test_a_unique_value_that_is_taken_during_the_load_is_honoured(queue, other, paper):
    jobs, receipt = [{"command": "x", "name": "a", "unique": "u"}, *DENSE], Receipt()
    queue.submit_many(jobs, receipt=receipt, on_linked=lambda: other.submit("x", unique="u"))
    holder, *_, last = receipt.ids
    assert (receipt.reused, queue.count()) == (1, 2 * SIDE + 1)
    assert holder in queue.details(last).job.spec.needs


@both_databases
def test_a_load_that_is_given_up_leaves_nothing(queue, db, clock):
    def give_up():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        queue.submit_many(DENSE, on_linked=give_up)
    assert (queue.count(), edges(db) > 0) == (0, True)
    clock.advance(2 * 3600)
    list(retention.prune(db))
    assert edges(db) == 0


@both_databases
def test_a_load_that_was_taken_for_abandoned_begins_again(queue, db, clock):
    stops = [lambda: (clock.advance(2 * 3600), next(retention.prune(db)))]
    *_, last = queue.submit_many(DENSE, on_linked=lambda: stops and stops.pop()())
    list(retention.prune(db))
    assert (len(queue.details(last).job.spec.needs), edges(db)) == (SIDE, SIDE * (SIDE + 1))
