"""Ten million jobs stored, ten thousand projects, a thousand running, a gigabyte of output."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain

import psutil

from benchmarks.console import first_paint
from benchmarks.harness import (
    SHORT_JOB,
    TUIRUNNER,
    Figure,
    Store,
    interleaved,
    run,
    scratch,
    seconds,
    short_jobs_seconds,
    until,
)

MB = 1e6
VERBS = ("add --hold true", "status", "list --limit 20")


def measure(quick: bool) -> Iterator[Figure]:
    count = 20_000 if quick else 10_000_000
    with scratch() as empty, scratch() as full:
        yield from _load(full, count)
        for store in (empty, full):
            store.run("pause", "stored")
            store.run("add", "--hold", "true")
        yield from _compare(empty, full, count, quick)
    yield from load_table(count // 10)
    yield from _many(quick)
    yield _large_output(10**7 if quick else 10**9 - 1)


def _load(store: Store, count: int) -> Iterator[Figure]:
    lines = (
        f'{{"command": "convert photo-{n}.png out/{n}.jpg", "project": "stored"}}\n'
        for n in range(count)
    )
    took, peak = _add(store, "--file", "jobs.jsonl", lines)
    yield Figure(f"loading {count:,} jobs from JSON Lines", count / took, "jobs/s", 50_000)
    yield Figure("memory while loading", peak / MB, "MB")
    size = sum(entry.stat().st_size for entry in os.scandir(store.home))
    yield Figure("on disk", size / count, "bytes a job", at_most=300)


def load_table(count: int) -> Iterator[Figure]:
    def load(rows: int) -> tuple[float, int]:
        lines = (f"photos/{n}.png,{n % 2000},0.{n % 100}\n" for n in range(rows))
        command = "convert {photo} -resize {width} -quality {quality} {photo/.}.jpg"
        with scratch() as store:
            return _add(store, "--table", "t.csv", chain(["photo,width,quality\n"], lines), command)

    (_, small_peak), (took, peak) = load(count // 10), load(count)
    yield Figure(f"loading a table of {count:,} rows", count / took, "rows/s", 50_000)
    note = f"{peak / MB:.0f} against {small_peak / MB:.0f} MB"
    yield Figure("its memory, to a tenth as many", peak / small_peak, "x", at_most=1.2, note=note)


def _add(
    store: Store, option: str, name: str, lines: Iterable[str], *command: str
) -> tuple[float, int]:
    """The seconds and the peak memory that `add` takes for a file of these lines."""
    with scratch() as other:
        with open(path := f"{other.home}/{name}", "w") as file:
            file.writelines(lines)
        quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
        start = time.perf_counter()
        pid = os.posix_spawn(
            TUIRUNNER, [TUIRUNNER, "add", option, path, *command], store.env, file_actions=quiet
        )
        loader, peak = psutil.Process(pid), 0
        while loader.status() != psutil.STATUS_ZOMBIE:
            peak = max(peak, loader.memory_info().rss)
            time.sleep(0.05)
        took = time.perf_counter() - start
        assert os.waitpid(pid, 0)[1] == 0
    return took, peak


def _start_up(store: Store) -> float:
    start = time.perf_counter()
    with store.serve():
        return time.perf_counter() - start


def _compare(empty: Store, full: Store, count: int, quick: bool) -> Iterator[Figure]:
    def both(name: str, case: Callable[[Store], float], rounds: int) -> Figure:
        times = interleaved(
            {"empty": partial(case, empty), "full": partial(case, full)}, 1 if quick else rounds
        )
        note = f"{1000 * times['full']:,.0f} against {1000 * times['empty']:,.0f} ms"
        return Figure(
            f"{name}, {count:,} stored to none",
            times["full"] / times["empty"],
            "x",
            at_most=1.3,
            note=note,
        )

    def verb(words: str, store: Store) -> float:
        return seconds(lambda: store.run(*words.split()))

    yield both("the runner's start-up", _start_up, 9)
    yield both("the console's first paint", first_paint, 9)
    with empty.serve(), full.serve() as runner:
        cases = {words: partial(verb, words, empty) for words in VERBS}
        bare = partial(seconds, lambda: run([sys.executable, "-c", "pass"]))
        times = interleaved({"bare": bare, **cases}, 3 if quick else 61)
        for words in VERBS:
            note = f"{1000 * times[words]:.0f} against {1000 * times['bare']:.1f} ms"
            yield Figure(
                f"`{words}`, to a bare interpreter",
                times[words] / times["bare"],
                "x",
                at_most=3,
                note=note,
            )
        for words in VERBS:
            yield both(f"`{words}`", partial(verb, words), 41)
        jobs = 100 if quick else 2000
        yield both(f"{jobs:,} short jobs", lambda store: short_jobs_seconds(store, jobs), 5)
        process = psutil.Process(runner.pid)
        note = f"and its keeper {process.children()[0].memory_info().rss / MB:.0f} MB"
        yield Figure(
            f"a headless runner, {count:,} stored",
            process.memory_info().rss / MB,
            "MB",
            at_most=60,
            note=note,
        )


def _many(quick: bool) -> Iterator[Figure]:
    """The same number of jobs waits in each case, and only the first of them are timed."""
    waiting, timed, sleepers = (600, 200, 50) if quick else (20_000, 3000, 1000)

    def per_start(projects: int = 1, sleeping: int = 0) -> float:
        with scratch() as store, store.serve(workers=8 + sleeping), store.connect() as queue:
            queue.submit_many([{"command": ["sleep", "999"], "project": "long"}] * sleeping)
            until(lambda: queue.status().counts["running"] == sleeping)
            queue.pause()
            ids = queue.submit_many(
                {"command": SHORT_JOB, "project": f"p{n % projects}"} for n in range(waiting)
            )
            start = time.perf_counter()
            queue.resume()
            queue.wait(ids.runs[0][timed])
            return time.perf_counter() - start

    cases = {
        "one": per_start,
        "projects": partial(per_start, projects=waiting // 2),
        "running": partial(per_start, sleeping=sleepers),
    }
    times = interleaved(cases, 1 if quick else 5)
    for case, name in (
        ("projects", f"{waiting // 2:,} projects"),
        ("running", f"{sleepers:,} running"),
    ):
        yield Figure(f"cost of a start with {name}", times[case] / times["one"], "x", at_most=1.3)


def _large_output(size: int) -> Figure:
    write = f"head -c {size} /dev/zero"

    def by_cat() -> float:
        with scratch() as store:
            return seconds(lambda: run(["sh", "-c", f"{write} | cat >{store.home}/out"]))

    def by_us() -> float:
        with scratch() as store, store.serve():
            return seconds(lambda: store.run("add", "--wait", write))

    times = interleaved({"cat": by_cat, "us": by_us}, 5)
    note = f"{size / MB / times['us']:,.0f} against {size / MB / times['cat']:,.0f} MB/s"
    return Figure(
        f"one job writing {size / MB:,.0f} MB, to `cat`",
        times["cat"] / times["us"],
        "x",
        0.5,
        note=note,
    )
