"""What the terminal's tests ask of a runner."""

import os
import time
from contextlib import suppress

import psutil

from tests.support import alive, finished, until, wait_for_output


def running(queue, command):
    """Not only claimed: a drain would put such a job back. Its output is its process's id."""
    job_id = queue.submit(f"echo $$; {command}")
    wait_for_output(queue, job_id)
    return job_id


def runner_process(queue):
    [runner] = until(queue.runners)
    return psutil.Process(runner.pid)


def takes_jobs(queue):
    return finished(queue, queue.submit("true")).state == "succeeded"


def rests(process):
    """Over half a second it used next to no CPU, which a loop on a dead terminal never does."""
    before = sum(process.cpu_times()[:2])
    time.sleep(0.5)
    return sum(process.cpu_times()[:2]) - before < 0.03


def detached_runner(queue):
    """Once a runner that has no terminal has taken over."""

    def find():
        for runner in queue.runners():
            with suppress(psutil.Error):
                if "serve" in (process := psutil.Process(runner.pid)).cmdline():
                    return process
        return None

    return until(find)


def assert_goes_on_headless(queue, console, job_id, gate):
    """To its end: a headless runner exits once it has drained."""
    runner = detached_runner(queue)
    until(lambda: not alive(console.pid))
    assert os.getsid(runner.pid) == runner.pid
    until(lambda: rests(runner))
    assert [each.state for each in queue.runners()] == ["running"]
    gate.open()
    job = finished(queue, job_id)
    assert (job.state, job.attempt) == ("succeeded", 1)
    assert takes_jobs(queue)
    queue.drain()
    until(lambda: not alive(runner.pid))
