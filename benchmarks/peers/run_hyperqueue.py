"""One job of many tasks on a local cluster. Each task's output goes to files, as by default."""

import os
import sys
import time

from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig

count, workers, command = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]


def written(path: str) -> bool:
    return os.path.exists(path) and os.path.getsize(path) > 0


with LocalCluster(worker_config=WorkerConfig(cores=workers)) as cluster:
    client = cluster.client()
    for tasks in (1, count):  # the first waits for the worker to join
        start, job = time.perf_counter(), Job()
        for _ in range(tasks):
            job.program(["/bin/sh", "-c", command])
        submitted = client.submit(job)
        # Its own wait looks only once a second, which would count against it.
        for task in range(tasks):
            while not written(f"{task}.stdout"):
                time.sleep(0.01)
        took = time.perf_counter() - start
        assert client.wait_for_jobs([submitted])
    print(took)
