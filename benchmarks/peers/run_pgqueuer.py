"""Tiny calls through PGQueuer, on asyncpg and uvloop as it advises. It keeps no result.

Its worker is this process, and takes the largest batches that the limit on tasks allows.
"""

import sys
import time

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Job, Queries, QueueManager
from pgqueuer.types import QueueExecutionMode
from psycopg.conninfo import conninfo_to_dict

count, workers, url = int(sys.argv[1]), int(sys.argv[2]), conninfo_to_dict(sys.argv[3])


async def main() -> None:
    url["database"] = url.pop("dbname")
    queries = Queries(AsyncpgDriver(await asyncpg.connect(**url)))
    await queries.install()
    manager = QueueManager(queries)

    @manager.entrypoint("negate")
    async def negate(job: Job) -> int:
        return -int(job.payload)

    start = time.perf_counter()
    await queries.enqueue(["negate"] * count, [b"%d" % n for n in range(count)], [0] * count)
    await manager.run(
        batch_size=workers // 2, mode=QueueExecutionMode.drain, max_concurrent_tasks=workers
    )
    print(time.perf_counter() - start)


uvloop.run(main())
