"""What every benchmark shares: scratch stores, runners, timing and the figures it reports."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import tuirunner
from tuirunner.client.queue import Queue

TUIRUNNER = os.path.join(os.path.dirname(sys.executable), "tuirunner")
SHORT_JOB = "/bin/echo hi"
WORKERS = 8


class Figure(NamedTuple):
    """A measurement, and the bound that it is held to, if any."""

    name: str
    value: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None
    note: str = ""

    @property
    def met(self) -> bool:
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )


class Store(NamedTuple):
    """A scratch home, on SQLite unless it has a `url`."""

    home: str
    url: str | None = None

    @property
    def env(self) -> dict[str, str]:
        ours = {"TUIRUNNER_HOME": self.home, "SHELL": "/bin/sh"}
        return os.environ | ours | ({"TUIRUNNER_DATABASE_URL": self.url} if self.url else {})

    def connect(self) -> Queue:
        return tuirunner.connect(self.home, database_url=self.url)

    def run(self, *args: str, stdin: bytes = b"") -> None:
        """The real command, with its output thrown away."""
        run([TUIRUNNER, *args], stdin, self.env)

    @contextmanager
    def serve(self, *flags: str, workers: int = WORKERS) -> Iterator[subprocess.Popen[bytes]]:
        """A live headless runner, stopped at once on leaving."""
        argv = [TUIRUNNER, "serve", f"--max-workers={workers}", "--grace=0", *flags]
        with background(argv, self.env) as process, self.connect() as queue:
            until(lambda: process.pid in [runner.pid for runner in queue.runners()])
            yield process


@contextmanager
def scratch(url: str | None = None) -> Iterator[Store]:
    folder = tempfile.mkdtemp(prefix="bench-")
    try:
        yield Store(folder, url)
    finally:
        shutil.rmtree(folder)


def run(argv: Sequence[str], stdin: bytes = b"", env: Mapping[str, str] | None = None) -> None:
    done = subprocess.run(
        argv, input=stdin, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False
    )
    if done.returncode:
        raise RuntimeError(f"{argv} exited with {done.returncode}: {done.stderr.decode()[-2000:]}")


@contextmanager
def background(
    argv: Sequence[str], env: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(argv, env=env, stdin=quiet, stdout=quiet, stderr=quiet) as process:
        try:
            yield process
        finally:
            process.terminate()


def until(holds: Callable[[], object], timeout: float = 600, pause: float = 0.005) -> None:
    deadline = time.monotonic() + timeout
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(holds)
        time.sleep(pause)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def interleaved(cases: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Each case's median. They take turns, so that a drifting machine treats them alike."""
    samples: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(rounds):
        for name, case in cases.items():
            samples[name].append(case())
    return {name: statistics.median(values) for name, values in samples.items()}


def percentile(samples: Sequence[float], percent: int) -> float:
    return statistics.quantiles(samples, n=100, method="inclusive")[percent - 1]


def short_jobs_seconds(store: Store, count: int) -> float:
    """From submission to the last result, through the command line, on a live runner."""
    lines = f'{{"command": "{SHORT_JOB}"}}\n'.encode() * count
    return seconds(lambda: store.run("add", "--wait", "--file", "-", stdin=lines))
