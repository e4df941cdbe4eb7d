"""Tiny calls through huey on SQLite, with every commit synced and each result kept.

A third argument names the kind of worker: thread or process.
"""

import os
import subprocess
import sys
import time

from huey import SqliteHuey

huey = SqliteHuey(filename="huey.db", fsync=True)


@huey.task()
def negate(number: int) -> int:
    return -number


if __name__ == "__main__":
    from run_huey_calls import negate  # under the name by which the consumer knows it

    count, workers, kind = int(sys.argv[1]), sys.argv[2], sys.argv[3]
    argv = [sys.executable, "-m", "huey.bin.huey_consumer", "run_huey_calls.huey", "-q"]
    argv += ["-w", workers, "-k", kind, "-d", "0.01", "-m", "0.01"]
    env = os.environ | {"PYTHONPATH": os.path.dirname(__file__)}
    with subprocess.Popen(argv, env=env) as consumer:
        try:
            negate(1).get(blocking=True, timeout=60)
            start = time.perf_counter()
            negate.map(range(count))
            # The results are only counted. To fetch one would be another synced write.
            while huey.result_count() < count:
                time.sleep(0.02)
            print(time.perf_counter() - start)
        finally:
            consumer.terminate()
