"""The console in a real pseudo-terminal, timed by when the bytes that a person sees arrive."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice, repeat
from statistics import median

import psutil

from benchmarks.harness import (
    SHORT_JOB,
    TUIRUNNER,
    WORKERS,
    Figure,
    Store,
    interleaved,
    percentile,
    scratch,
    short_jobs_seconds,
)
from tests.store import shapes
from tests.terminal.window import ENTER, ESCAPE, PAGE_DOWN, Window
from tuirunner.client.queue import Queue

SIZE = (120, 40)
KEYS = ("j", "j", "k", "j", "j", "k", "j", PAGE_DOWN)
BETWEEN_KEYS = 0.13  # a brisk typist, and out of step with the console's own beat
LAST_LINE = "the-end-42"
MB = 1e6
GROUP = 100  # jobs
PROJECTS = ("api", "docs", "etl", "web")
ONE_LABEL = """
from textual.app import App
from textual.widgets import Label

class OneLabel(App):
    def compose(self):
        yield Label("painted")

OneLabel().run()
"""

_CURSOR = re.compile(r"^.?▌[ ▸▾]*(@?\w+) ", re.MULTILINE)


def measure(quick: bool) -> list[Figure]:
    return [*_flat_out(quick), *_in_no_group(quick), *_long_queue(quick), _against_headless(quick)]


def first_paint(store: Store) -> float:
    """Seconds from launch to a list of the store's jobs. The console hosts the runner."""
    with _console(store) as (_, seconds):
        return seconds


def _flat_out(quick: bool) -> Iterator[Figure]:
    stored, log_size = (50_000, 50_000_000) if quick else (1_000_000, 1_000_000_000)
    setting = f"{stored:,} jobs in {stored // GROUP:,} groups, short jobs flat out"
    with scratch() as store:
        with store.serve(), store.connect() as queue:
            # Just under max_log, so that none of it is cut.
            fill = f"yes {'a line of output ' * 4} | head -c {log_size - 1000}"
            queue.wait(queue.submit(f"{fill}; echo; echo the-end-$((6 * 7))", project="logs"))
        _fill(store, stored, SHORT_JOB)

        yield from _first_paint("console", store, setting, quick)

        with _console(store) as (window, _), store.connect() as queue:
            yield _key_to_paint("console", window, queue, setting, quick)
            window.type(f"/project:logs{ENTER}")
            opened = median(_open_log(window) for _ in range(3 if quick else 9))
            note = f"{log_size / MB:,.0f} MB; {setting}"
            yield Figure("console: open a log at its end", opened, "ms", at_most=100, note=note)
            yield Figure("console: memory", _memory(window), "MB", at_most=150, note=setting)

            queue.pause()
        yield from _idle(store, 3 if quick else 20, f"{stored:,} jobs stored")


def _in_no_group(quick: bool) -> Iterator[Figure]:
    stored, name = 50_000 if quick else 1_000_000, "console, no groups"
    setting = f"{stored:,} jobs in no group, short jobs flat out"
    with scratch() as store, store.connect() as queue:
        shapes.fill(queue, "one project", stored)
        yield from _first_paint(name, store, setting, quick)
        with _console(store) as (window, _):
            yield _key_to_paint(name, window, queue, setting, quick)
            yield Figure(f"{name}: memory", _memory(window), "MB", at_most=150, note=setting)


def _first_paint(name: str, store: Store, setting: str, quick: bool) -> Iterator[Figure]:
    cases = {"ours": partial(first_paint, store), "one label": _first_paint_of_one_label}
    ours, least = interleaved(cases, 2 if quick else 7).values()
    yield Figure(f"{name}: first paint", ours, "s", at_most=0.7, note=setting)
    yield Figure(
        "the same, to a Textual app of one label", ours / least, "x", note=f"{least:.2f} s"
    )


def _first_paint_of_one_label() -> float:
    """What Textual itself costs on this machine, at its speed of the moment."""
    with Window([sys.executable, "-c", ONE_LABEL], size=SIZE) as window:
        return window.wait_for("painted") - window.opened_at


def _key_to_paint(name: str, window: Window, queue: Queue, setting: str, quick: bool) -> Figure:
    before, began = queue.finished_attempts(), time.perf_counter()
    keys = _key_times(window, 24 if quick else 200)
    rate = (queue.finished_attempts() - before) / (time.perf_counter() - began)
    note = f"{setting} ({rate:.0f} a second); median {median(keys):.1f} ms"
    return Figure(f"{name}: key to paint, p95", percentile(keys, 95), "ms", None, 30, note)


def _long_queue(quick: bool) -> Iterator[Figure]:
    queued = 10_000 if quick else 100_000
    note = f"{queued:,} jobs queued behind long ones"
    with scratch() as store:
        _fill(store, queued, "sleep 3600")
        with _console(store) as (window, _):
            slow = percentile(_key_times(window, 24 if quick else 100), 95)
            yield Figure("console, long queue: key to paint, p95", slow, "ms", None, 50, note)
            yield Figure("console, long queue: memory", _memory(window), "MB", None, 150, note)


def _idle(store: Store, seconds: float, note: str) -> Iterator[Figure]:
    with _console(store) as (window, _):
        time.sleep(11 if seconds > 10 else 1)  # it rests ten seconds after the last change
        processes = window.family()

        def cpu() -> float:
            return sum(sum(process.cpu_times()[:2]) for process in processes)

        cpu_before, bytes_before = cpu(), len(window.raw)
        time.sleep(seconds)
        share, written = (cpu() - cpu_before) / seconds, (len(window.raw) - bytes_before) / seconds
    yield Figure("console, idle: output", written, "B/s", at_most=1000, note=note)
    yield Figure("console, idle: CPU", 100 * share, "%", at_most=1, note=f"with its runner; {note}")


def _against_headless(quick: bool) -> Figure:
    count = 500 if quick else 3000

    def rate(watched: bool) -> float:
        with scratch() as store, _console(store, jobs=False) if watched else store.serve():
            return count / short_jobs_seconds(store, count)

    cases = {"console": partial(rate, True), "headless": partial(rate, False)}
    rates = interleaved(cases, 1 if quick else 5)
    note = f"{count:,} short jobs: {rates['console']:.0f} against {rates['headless']:.0f} a second"
    ratio = rates["console"] / rates["headless"]
    return Figure("console: rate of jobs, to headless", ratio, "x", at_least=0.8, note=note)


def _fill(store: Store, count: int, command: str) -> None:
    with store.connect() as queue:
        for project in islice(cycle(PROJECTS), count // GROUP):
            queue.submit_many(repeat({"command": command, "project": project}, GROUP))


@contextmanager
def _console(store: Store, *, jobs: bool = True) -> Iterator[tuple[Window, float]]:
    """A console that hosts the runner, and the seconds from its launch to a screen with the
    store's contents on it."""
    argv = [TUIRUNNER, f"--max-workers={WORKERS}", "--grace=0"]
    with Window(argv, store.env, size=SIZE) as window:
        painted = window.wait_for(_CURSOR.search if jobs else f"0/{WORKERS}")
        window.family()
        yield window, painted - window.opened_at
        window.process.terminate()
        window.exit_status()


def _response(window: Window, key: str, seen: object) -> float:
    """In milliseconds. The screen is worked out afterwards, so that this takes no CPU meanwhile."""
    pressed = time.perf_counter()
    window.type(key)
    time.sleep(BETWEEN_KEYS)
    return 1000 * (window.wait_for(seen) - pressed)


def _key_times(window: Window, count: int) -> list[float]:
    """Once it has been moved the cursor stays with its job, so only a key brings it to another."""

    def move(key: str) -> float:
        before = _CURSOR.findall(window.text)
        return _response(window, key, lambda text: _CURSOR.findall(text) not in ([], before))

    move("j")
    return [move(key) for key in islice(cycle(KEYS), count)]


def _open_log(window: Window) -> float:
    window.wait_for(lambda text: "1 of 1 " in text and LAST_LINE in text)
    took = _response(window, ENTER, lambda text: "1 of 1 " not in text and LAST_LINE in text)
    window.type(ESCAPE)
    return took


def _memory(window: Window) -> float:
    """Of the process with the console and the runner in it."""
    return psutil.Process(window.process.pid).memory_info().rss / MB
