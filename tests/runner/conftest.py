import threading

import psutil
import pytest

from tests.support import stop_at_once


def _held():
    me = psutil.Process()
    # Idle workers of trio's thread cache are shared by the process and end by themselves.
    threads = {t for t in threading.enumerate() if not t.name.startswith("Trio thread")}
    # SQLite keeps a closed connection's descriptor while another in the process is open.
    descriptors = me.num_fds() - sum(file.path.endswith(".db") for file in me.open_files())
    return {child.pid for child in me.children()}, descriptors, threads


@pytest.fixture
def serve(serve, queue):
    """Each test here also shows that a runner leaves no process, descriptor or thread."""
    queue.pause()
    queue.resume()  # it opens its lock files at its first write
    before, started = _held(), []

    def start(**overrides):
        started.append(serve(**overrides))
        return started[-1]

    yield start
    for runner in started:
        stop_at_once(runner)
    for thread in threading.enumerate():
        if thread.name == "reaper":  # it waits for the keeper of a runner that handed over
            thread.join(30)
    children, descriptors, threads = _held()
    assert (children - before[0], threads - before[2]) == (set(), set())
    assert descriptors <= before[1]
