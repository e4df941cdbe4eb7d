"""One job whose tasks each name their CPUs, on a local cluster. It prints when it submitted it."""

import json
import sys
import time

from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig
from hyperqueue.ffi.protocol import ResourceRequest

with LocalCluster(worker_config=WorkerConfig(cores=int(sys.argv[1]))) as cluster:
    client = cluster.client()
    for tasks in ([(1, "true")], json.loads(sys.argv[2])):  # the first waits for the worker to join
        submitted, job = time.time(), Job()
        for cpus, command in tasks:
            job.program(["/bin/sh", "-c", command], resources=ResourceRequest(cpus=cpus))
        assert client.wait_for_jobs([client.submit(job)])
    print(submitted)
