"""A filled store brought to life, and the watch that times what is done to it."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Self, TypeVar

from benchmarks.harness import Store
from tests.store.simulation import PaperRunner
from tuirunner import Selection

T = TypeVar("T")

MINE = Selection(projects=("mine",))
# In the words of the console's filter. None of them should cost more in a larger store.
FILTERS = (
    "project:mine",
    "project:default,p1",
    "state:queued",
    "state:blocked",
    "state:scheduled",
    "state:succeeded",
    "cause:exit",
    "tag:mine",
    "id:20-60",
    "since:30m",
    "project:mine true",
    "schedule:yearly",
)


class Stopwatch:
    def __init__(self) -> None:
        self._samples: defaultdict[str, list[float]] = defaultdict(list)

    def __call__(self, name: str, work: Callable[..., T], *args: Any, **options: Any) -> T:
        start = time.perf_counter()
        result = work(*args, **options)
        self._samples[name].append(1000 * (time.perf_counter() - start))
        return result

    def medians(self) -> dict[str, float]:
        return {name: statistics.median(samples) for name, samples in self._samples.items()}


class Scene:
    """Adds a runner without processes and a small project with some failures, and on leaving takes
    them away."""

    def __init__(self, store: Store, size: int) -> None:
        self.store, self.size = store, size

    def __enter__(self) -> Self:
        self.queue = self.store.connect()
        job = {"command": "true", "project": "mine", "tags": ["mine"]}
        doomed = self.queue.submit_many([job | {"priority": 10**8}] * 4)
        self.queue.submit_many([job] * 60)
        flags = {"home": self.store.home, "database_url": self.store.url}
        self.runner = PaperRunner(max_workers=4, lease="1h", **flags)
        for job_id in self.runner.step():
            if job_id in doomed:
                self.runner.finish(job_id, "exit")
                self.failed = job_id
        # The largest group that the shape has, or else a small one.
        self.group = self.queue.job(self.size).group or self.queue.job(self.failed).group
        return self

    def __exit__(self, *_: object) -> None:
        queue, runner = self.queue, self.runner
        queue.pause()
        runner.step(*(runner.result(job)._replace(started=False) for job in list(runner.running)))
        runner.duty.leave()
        runner.close()
        queue.cancel(MINE)
        queue.discard(MINE)
        queue.resume()
        queue.close()
