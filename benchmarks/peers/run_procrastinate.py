"""One worker with threads, and `batch_defer`. Procrastinate keeps no output.

With a last argument of `submit-only`, it runs nothing.
"""

import asyncio
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import procrastinate

count, workers, command, url = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4]
app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=url, max_size=workers))


@app.task(name="shell")
def shell(command: str) -> None:
    subprocess.check_output(command, shell=True, stderr=subprocess.STDOUT)


async def main() -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(workers))
    async with app.open_async():
        await app.schema_manager.apply_schema_async()
        start = time.perf_counter()
        for done in range(0, count, 1000):
            await shell.batch_defer_async(*[{"command": command}] * min(1000, count - done))
        if sys.argv[5:] != ["submit-only"]:
            await app.run_worker_async(concurrency=workers, wait=False)
        print(time.perf_counter() - start)


asyncio.run(main())
