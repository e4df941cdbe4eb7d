"""`doctor --repair`, on a store whose kept counts and lanes have been spoilt."""

import pytest

from tests.support import both_databases
from tuirunner import Queue
from tuirunner.client.doctor import examine
from tuirunner.store.admin import audit

pytestmark = both_databases

HARMS = [
    "UPDATE projects SET queued = 7, by_user = 0",
    "DELETE FROM projects",
    "UPDATE state SET waiting = 0",
    "DELETE FROM line WHERE job = 3",
    "INSERT INTO line SELECT lane, 1 FROM line WHERE job = 3",
    "UPDATE lanes SET size = 9, head = 99",
    "UPDATE lanes SET level = 5",
    "DELETE FROM lanes",
    "DELETE FROM fronts",
    "UPDATE fronts SET max_running = 0",
    "UPDATE keys SET running = 2",
    "DELETE FROM keys",
]


def test_each_kind_of_harm_is_found_and_mended_and_every_job_then_runs(queue, paper, db):
    runner = paper(max_workers=1)
    for harm in HARMS:
        first, *rest, last = queue.submit_many([{"command": "x", "key": "k"}] * 5)
        queue.cancel(last)
        assert runner.step() == [first]
        db.execute(harm.replace("job = 3", f"job = {rest[1]}"))
        wrong = [finding for finding in examine(queue.settings) if not finding.ok]
        assert ["--repair" in finding.advice for finding in wrong] == [True], wrong
        assert all(finding.ok for finding in examine(queue.settings, repair=True)), harm
        assert runner.run_all() == rest, harm


def test_harm_to_backlogs_and_crowded_keys_is_found_and_mended(queue, paper, db):
    runner = paper(max_workers=1, labels=["gpu"], fair_share=0)
    job = {"command": "x", "key": "k", "runs_on": ["gpu"]}
    for harm in (
        "DELETE FROM backlogs",
        "UPDATE backlogs SET size = 1",
        "DELETE FROM crowded_keys",
        "UPDATE crowded_keys SET open = 1",
        "UPDATE lanes SET front_key = ''",
        "UPDATE lanes SET open = 0",
        "UPDATE fronts SET labelled = 0",
        "UPDATE fronts SET top = NULL",
        "DELETE FROM fronts WHERE key <> ''",
    ):
        first, *rest = queue.submit_many([job | {"priority": -n} for n in range(11)])
        assert runner.step() == [first]
        queue.set_limit(2, key="k")  # so that the runner wakes the crowded key's backlog
        assert runner.finish(first) == [rest.pop(0)]
        queue.set_limit(1, key="k")
        db.execute(harm)
        assert audit.miscounts(db), harm
        audit.repair(db)
        assert audit.miscounts(db) == [], harm
        assert runner.run_all() == rest, harm
    assert db.query("SELECT 1 FROM crowded_keys UNION SELECT 1 FROM backlogs") == []


def test_the_uses_of_stored_input_are_counted_afresh(queue, db):
    first, _ = queue.submit_many([{"command": "cat", "stdin": b"shared"}] * 2)
    queue.schedule("daily", "cat", every="1d", stdin=b"shared")
    queue.submit("cat", stdin="/dev/null")
    for harm in (
        "UPDATE stdin_uses SET uses = 1",
        "UPDATE stdin_uses SET uses = 9",
        "DELETE FROM stdin_uses",
        f"INSERT INTO stdin_data SELECT 'stored:{'0' * 32}', data FROM stdin_data",
    ):
        assert audit.miscounts(db) == []
        db.execute(harm)
        [wrong] = audit.miscounts(db)
        assert "the uses of stdin" in wrong
        audit.repair(db)
        assert db.column("SELECT uses FROM stdin_uses") == [3], harm
        assert db.column("SELECT name FROM stdin_data") == [queue.job(first).spec.stdin]


@pytest.mark.timeout(20)
def test_others_write_while_a_repair_reads_the_jobs(settings, queue, paper, db, monkeypatch):
    first, second, third, fourth = queue.submit_many(["x"] * 4)
    db.execute("UPDATE projects SET queued = 7")
    db.execute("UPDATE environments SET uses = 9")
    db.execute("DELETE FROM line WHERE job IN (?, ?)", (third, fourth))
    wrong_counts = audit._wrong_counts

    def with_another_writer(db):
        found = wrong_counts(db)
        with Queue(settings) as other:
            other.cancel([second, third])
            other.submit("x")
        return found

    with monkeypatch.context() as patch:
        patch.setattr(audit, "_wrong_counts", with_another_writer)
        audit.repair(db)
    assert audit.miscounts(db) == []
    assert paper().run_all() == [first, fourth, fourth + 1]
