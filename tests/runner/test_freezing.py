"""Freezing a job that is itself writing to the store."""

import sys

import psutil

from tests.support import SOAK, both_databases, until, wait_for_output

# Nearly all of its time is spent in its turn, or in waiting for the next.
WRITER = """
import os, time, tuirunner
from tuirunner.store.ledger import Ledger
with tuirunner.connect() as queue:
    print(os.getpid(), flush=True)
    while True:
        with Ledger(queue._db):
            time.sleep(0.03)
        time.sleep(0.002)
"""


@both_databases
def test_a_frozen_job_never_keeps_the_turn_to_write(queue, serve):
    serve(max_workers=1)
    job_id = queue.submit([sys.executable, "-c", WRITER])
    process = psutil.Process(int(wait_for_output(queue, job_id)[0]))

    def stays_frozen_through_a_write():
        was_stopped = process.status() == "stopped"
        queue.pause("another")
        return was_stopped and process.status() == "stopped"

    for _ in range(40 if SOAK else 3):
        queue.freeze(job_id)
        until(stays_frozen_through_a_write)
        queue.thaw(job_id)
        until(lambda: process.status() != "stopped")
    # PostgreSQL ends the session of a writer that keeps its turn, which would have failed the job.
    assert queue.job(job_id).state == "running"
