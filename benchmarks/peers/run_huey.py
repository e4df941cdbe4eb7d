"""Huey on SQLite with its defaults, and threads as workers. Output is kept as each result."""

import os
import subprocess
import sys
import time

from huey import SqliteHuey

huey = SqliteHuey(filename="huey.db")


@huey.task()
def shell(command: str) -> bytes:
    return subprocess.check_output(command, shell=True, stderr=subprocess.STDOUT)


if __name__ == "__main__":
    from run_huey import shell  # under the name by which the consumer knows it

    count, workers, command = int(sys.argv[1]), sys.argv[2], sys.argv[3]
    argv = [sys.executable, "-m", "huey.bin.huey_consumer", "run_huey.huey", "-q", "-w", workers]
    env = os.environ | {"PYTHONPATH": os.path.dirname(__file__)}
    with subprocess.Popen([*argv, "-d", "0.01", "-m", "0.01"], env=env) as consumer:
        try:
            shell(command).get(blocking=True, timeout=60)
            start = time.perf_counter()
            shell.map([command] * count)
            while huey.result_count() < count:
                time.sleep(0.02)
            print(time.perf_counter() - start)
        finally:
            consumer.terminate()
