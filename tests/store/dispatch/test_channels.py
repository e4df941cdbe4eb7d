"""Alerts wait in the store until one runner has delivered them, and bursts share a message."""

import pytest

from tests.support import both_databases, until
from tuirunner.model.alerts import FIRST_GAP, LONGEST_GAP, Alert, next_message
from tuirunner.store.dispatch import channels
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import alerts


@pytest.fixture
def runner(paper):
    return paper(on_alert="true", max_workers=1)


def fail(queue, runner, count=1):
    queue.submit_many(["x"] * count)
    runner.step()
    while runner.running:
        runner.finish(next(iter(runner.running)), "exit")


def take(db, sender="t.0.1", name="on_alert"):
    with Ledger(db) as ledger:
        return channels.take(ledger, name, sender, hurry=False)


def settle(db, problem=None, sender="t.0.1"):
    with Ledger(db) as ledger:
        channels.settle(ledger, "r", sender, problem)


def deliver(db, name="on_alert"):
    """How many alerts the message stood for."""
    message = take(db, name=name)
    settle(db)
    return sum(1 + alert.more for alert in message)


def test_nothing_is_stored_for_nobody(queue, paper, db):
    fail(queue, paper())
    assert db.query("SELECT 1 FROM alerts") == []


@both_databases
def test_the_first_goes_at_once_and_the_rest_of_a_burst_as_one(queue, runner, db, clock):
    assert not runner.step() and not runner.orders.alerts  # noqa: PT018
    fail(queue, runner)
    assert list(runner.orders.alerts) == ["on_alert"], "the runner would have had to poll"
    assert len(take(db)) == 1
    fail(queue, runner, 15)
    settle(db)
    fail(queue, runner, 15)
    assert len(alerts.waiting(db, "on_alert")) == 10, "the store grows with the burst"
    assert deliver(db) == 0
    clock.advance(FIRST_GAP)
    assert deliver(db) == 30
    runner.step()
    assert not runner.orders.alerts


def test_an_hour_of_failures_is_a_few_messages_and_then_it_starts_afresh(queue, runner, db, clock):
    counts = []
    for _ in range(360):
        fail(queue, runner)
        counts.append(deliver(db))
        clock.advance(FIRST_GAP * 0.99)
    clock.advance(LONGEST_GAP)
    counts.append(deliver(db))
    assert sum(counts) == 360
    assert len([*filter(None, counts)]) < 15
    for _ in range(2):
        clock.advance(LONGEST_GAP + 1)
        fail(queue, runner)
        assert deliver(db) == 1
    assert alerts.channels(db)[0].gap == FIRST_GAP


def test_one_sender_has_a_message_until_its_time_is_up(queue, runner, db, clock):
    fail(queue, runner)
    message = take(db, "a.0.1")
    assert take(db, "b.0.1") == []
    clock.advance(100)
    assert take(db, "b.0.1") == message
    settle(db, "too late", "a.0.1")
    settle(db, None, "b.0.1")
    assert (alerts.waiting(db, "on_alert"), queue.status().concerns.faults) == ([], [])


def test_a_channel_that_fails_keeps_its_alerts_and_holds_up_no_other(queue, paper, db, clock):
    settings = {"on_alert": "true", "notify": "json://127.0.0.1/secret"}
    fail(queue, runner := paper(**settings))
    for _ in range(3):
        assert len(take(db, name="notify json")) == 1
        settle(db, "was refused")
        assert take(db, name="notify json") == []
        clock.advance(11)
    assert deliver(db) == 1
    assert [fault[::3] for fault in queue.status().concerns.faults] == [
        ("notify json", "was refused")
    ]
    runner.close()
    paper(notify="json://127.0.0.1/corrected")
    assert [alert.kind for alert in take(db, name="notify json")] == ["failed"]
    settle(db)
    assert queue.status().concerns.faults == []


@both_databases
def test_a_death_is_told_once_and_shown_for_a_day(queue, paper, db, clock):
    def lost():
        return [(each.name, each.is_back) for each in queue.status().concerns.lost_runners]

    dying = paper(runner_name="old")
    dying.be_succeeded(handover="restart")
    assert lost() == []
    dying.close()
    assert until(lost) == [("old", False)], "it must not take another runner to see that"
    clock.advance(1000)
    heir = paper(runner_name="new", on_alert="true")
    heir.step()
    assert [alert[:4:3] for alert in alerts.waiting(db, "on_alert")] == [("runner_lost", "old")]
    assert lost() == [("old", False)]
    clock.advance(86400)
    heir.step()
    assert lost() == []


def test_a_runner_that_came_back_is_not_lost_again_when_it_leaves(queue, paper):
    paper().close()
    assert paper().duty.leave()
    assert [lost.is_back for lost in queue.status().concerns.lost_runners] == [True]


def test_no_change_of_a_schedule_overtakes_an_earlier_one():
    changes = [("failed", "a"), ("recovered", "a"), ("failed", "b"), ("failed", "a"), ("late", "c")]
    waiting = [Alert(kind, "", name, id=number) for number, (kind, name) in enumerate(changes)]
    assert [alert.id for alert in next_message(waiting)] == [0, 2]
    assert len(next_message(waiting * 5)) == 25, "a backlog would be a flood of messages"
