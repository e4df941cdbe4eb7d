"""Freezing a job that is itself writing to the store."""

import shlex
import sys

import psutil
import pytest

from tests.support import SOAK, both_databases, output, until, wait_for_output

# Like a bulk load, it takes a turn, works out its next step, and asks for another.
WRITER = """
import os, time, tuirunner
from tuirunner.store.jobs.ledger import Ledger
with tuirunner.connect() as queue:
    while True:
        with Ledger(queue._db):
            time.sleep(0.03)
        os.write(1, b"%d\\n" % os.getpid())
        sum(range(300_000))
"""


@both_databases
@pytest.mark.parametrize("count", [3, 1] if SOAK else [3])
def test_a_frozen_job_never_keeps_the_turn_to_write(queue, serve, count):
    serve(max_workers=1)
    job_id = queue.submit(f"{shlex.join([sys.executable, '-c', WRITER])} & " * count + "wait")
    until(lambda: len(set(wait_for_output(queue, job_id))) == count)
    pids = set(output(queue, job_id).split())

    def all_stopped():
        return all(psutil.Process(int(pid)).status() == "stopped" for pid in pids)

    def frozen_throughout_a_write():
        was_frozen = all_stopped()
        queue.pause("another")
        return was_frozen and all_stopped()

    for _ in range(20 if SOAK else 1):
        queue.freeze(job_id)
        until(frozen_throughout_a_write)
        written = len(output(queue, job_id))
        queue.thaw(job_id)
        # PostgreSQL ends the session of a writer that keeps its turn, and that writer then fails.
        until(lambda at=written: pids <= set(output(queue, job_id)[at:].split()))
