"""One machine of a PGQueuer cluster, on asyncpg and uvloop as it advises.

`URL fill COUNT COMMAND...` makes its tables and jobs. `URL work WORKERS` runs jobs, each as a
process, and prints a dot for each.
"""

import asyncio
import os
import sys

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Job, Queries, QueueManager
from psycopg.conninfo import conninfo_to_dict

url, mode, number, command = conninfo_to_dict(sys.argv[1]), *sys.argv[2:4], sys.argv[4:]
count = int(number)


async def main() -> None:
    url["database"] = url.pop("dbname")
    queries = Queries(AsyncpgDriver(await asyncpg.connect(**url)))
    if mode == "fill":
        await queries.install()
        await queries.enqueue(["run"] * count, [" ".join(command).encode()] * count, [0] * count)
        return
    manager = QueueManager(queries)

    @manager.entrypoint("run")
    async def run(job: Job) -> None:
        argv = job.payload.split()
        process = await asyncio.create_subprocess_exec(*argv, stdout=asyncio.subprocess.PIPE)
        await process.communicate()
        os.write(1, b".")

    # The largest batch that it allows, which is also the quickest.
    await manager.run(batch_size=count // 2, max_concurrent_tasks=count)


uvloop.run(main())
