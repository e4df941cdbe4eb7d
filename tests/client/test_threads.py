"""One queue, used by many threads and across a fork."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import both_databases, until
from tuirunner import Queue, Refused
from tuirunner.model.errors import Interrupted
from tuirunner.store.admin import audit
from tuirunner.store.db import pool
from tuirunner.store.jobs.ledger import Ledger

pytestmark = both_databases

ENDLESS = """WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n FROM numbers)
             SELECT count(*) FROM numbers"""


@pytest.fixture
def threads():
    with ThreadPoolExecutor(20) as executor:
        yield executor


@pytest.fixture
def opened(monkeypatch):
    """The connections that are open. Ask for it before `queue`."""
    found, open_database = [], pool.open_database

    def counted(*args, **options):
        db = open_database(*args, **options)
        close = db.close
        db.close = lambda: (found.remove(db), close())
        found.append(db)
        return db

    monkeypatch.setattr(pool, "open_database", counted)
    return found


def test_every_id_that_a_thread_is_given_is_its_own_job(opened, queue, threads):
    def submit_and_read(number):
        job_id = queue.submit(f"echo {number}")
        assert list(queue.hold(job_id).ids) == [job_id]
        assert queue.status().counts["blocked"]
        return job_id

    ids = list(threads.map(submit_and_read, range(60)))
    assert [queue.job(job_id).spec.command for job_id in ids] == [f"echo {n}" for n in range(60)]
    assert (queue.count(), audit.miscounts(queue._db)) == (60, [])
    assert 1 < len(opened) <= pool.MOST_CONNECTIONS
    queue.close()
    assert not opened


def test_threads_that_take_turns_share_one_connection_and_its_iterators(opened, queue, threads):
    first, second = threads.submit(queue.submit_many, ["a", "b"]).result()
    jobs, log = queue.jobs(), queue.log(first)
    assert threads.submit(next, jobs).result().id == first
    assert next(jobs).id == second
    assert threads.submit(log.size).result() == 0
    assert len(opened) == 1


def test_a_thread_does_not_see_what_another_has_not_committed(queue, threads):
    with Ledger(queue._db) as ledger:
        ledger.write("UPDATE state SET last_event = 7")
        assert threads.submit(queue._db.value, "SELECT last_event FROM state").result() == 0


def test_a_wait_holds_up_no_other_thread_and_ends_when_the_queue_closes(queue, threads):
    first, second = queue.submit_many(["a", "b"])
    polled = threading.Event()
    waits = [threads.submit(queue.wait, job_id, on_poll=polled.set) for job_id in (first, second)]
    polled.wait()
    queue.cancel(first)
    assert not waits[0].result().ok
    queue.close()
    with pytest.raises(Refused, match="closed"):
        waits[1].result()


def test_a_close_lets_another_threads_transaction_finish(opened, queue, threads):
    with Ledger(queue._db) as ledger:
        threads.submit(queue.close).result()
        ledger.state.last_id = 41
    assert not opened
    with Queue(queue.settings) as again:
        assert again._db.value("SELECT last_id FROM state") == 41


def test_an_interrupt_reaches_every_threads_query(queue, threads):
    queries = [threads.submit(queue._db.query, ENDLESS) for _ in range(2)]
    until(lambda: queue.interrupt() or all(query.done() for query in queries))
    assert [type(query.exception()) for query in queries] == [Interrupted, Interrupted]
    assert queue.count() == 0


FORKS = """
import os, sys, threading, tuirunner
queue, (hear, tell) = tuirunner.connect(), os.pipe()
queue.submit("before")
reader = threading.Thread(target=lambda: [queue.status() for _ in range(50)])
reader.start()
hear_child, tell_parent = os.pipe()
if os.fork() == 0:
    queue.submit("beside the parent")
    os.write(tell_parent, b".")
    os.read(hear, 1)
    queue.submit("after the parent has closed")
    os._exit(0)
os.close(tell_parent)
os.read(hear_child, 1)
reader.join()
queue.submit("beside the child")
queue.close()
os.write(tell, b".")
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_both_sides_of_a_fork_may_use_it(settings):
    subprocess.run([sys.executable, "-c", FORKS], check=True)
    with Queue(settings) as queue:
        assert list(queue.ids()) == [1, 2, 3, 4]
