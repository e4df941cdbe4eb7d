"""One machine of a procrastinate cluster. Its arguments are those of `node_pgqueuer.py`."""

import asyncio
import os
import sys

import procrastinate

url, mode, count, command = *sys.argv[1:3], int(sys.argv[3]), sys.argv[4:]
app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=url))


@app.task(name="run")
async def run(argv: list[str]) -> None:
    process = await asyncio.create_subprocess_exec(*argv, stdout=asyncio.subprocess.PIPE)
    await process.communicate()
    os.write(1, b".")


async def main() -> None:
    async with app.open_async():
        if mode == "fill":
            await app.schema_manager.apply_schema_async()
            await run.batch_defer_async(*[{"argv": command}] * count)
        else:
            await app.run_worker_async(concurrency=count)


asyncio.run(main())
