"""Many jobs through one runner with a console attached: nothing may grow."""

import os
from itertools import repeat

import psutil
import pytest

from tests.support import SOAK, TUIRUNNER
from tests.terminal.window import OPEN, Window


@pytest.mark.timeout(7200 if SOAK else 120)
def test_memory_descriptors_threads_and_the_write_ahead_log_stay_flat(queue, serve_process, home):
    rounds, each = (10, 100_000) if SOAK else (4, 500)
    runner = psutil.Process(serve_process("--max-workers=8").pid)
    samples = []
    with Window(TUIRUNNER) as window:
        window.wait_for(OPEN)
        console = psutil.Process(window.process.pid)
        for _ in range(rounds):
            assert queue.wait(queue.submit_many(repeat("echo hi", each))).ok
            processes = {"runner": runner, "keeper": runner.children()[0], "console": console}
            sample = {"log MB": os.path.getsize(f"{home}/store.db-wal") / 1e6}
            for name, process in processes.items():
                sample[f"{name} MB"] = process.memory_info().rss / 1e6
                sample[f"{name} descriptors"] = process.num_fds()
                sample[f"{name} threads"] = process.num_threads()
            samples.append(sample)
    for name, early in samples[1].items():
        print(name, [round(sample[name]) for sample in samples])
        allowed = 16 if name == "log MB" else 8 if name.endswith("MB") else 3
        assert max(sample[name] for sample in samples[2:]) <= early + allowed, name
