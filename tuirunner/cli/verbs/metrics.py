"""`metrics`: the state of the queue in Prometheus's text format."""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, generate_latest, write_to_textfile
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tuirunner.cli.connection import open_queue
from tuirunner.cli.parsing.arguments import Arguments, Option, Verb
from tuirunner.client.queue import Queue
from tuirunner.model.errors import BadInput, Refused
from tuirunner.model.runner import Runner, RunnerState
from tuirunner.model.views import Status
from tuirunner.present.text import plain

# Users make up project, key and schedule names, so each would otherwise be a series without bound.
MOST_NAMES = 100
OTHERS = "(other)"

_Sample = tuple[tuple[str, ...], float]


@Verb(
    "",
    Option("output", "FILE", "Replace this file in one step, for the node exporter", short="o"),
    examples="""
        tuirunner metrics
        tuirunner metrics --output tuirunner.prom
    """,
)
def metrics(args: Arguments) -> int:
    """Print counts of jobs, workers, keys and schedules in Prometheus's text format. The 100
    busiest projects have a label of their own, and the rest are added up as `(other)`.
    """
    path = args.text("output")
    if path is not None and (not path or (os.path.exists(path) and not os.path.isfile(path))):
        raise BadInput(f"--output: {path!r} is not a regular file")
    with open_queue(args) as queue:
        registry = CollectorRegistry()
        registry.register(_QueueCollector(queue))
        if path is None:
            sys.stdout.buffer.write(generate_latest(registry))
            return 0
        try:
            write_to_textfile(os.path.realpath(path), registry)
        except OSError as error:
            raise Refused(f"cannot write {path}: {error.strerror}") from None
    return 0


class _QueueCollector(Collector):
    def __init__(self, queue: Queue) -> None:
        self._queue = queue

    def collect(self) -> Iterator[Metric]:
        yield from self._jobs_and_runners()
        yield from self._keys()
        yield from self._schedules()
        ended = self._queue.finished_attempts()
        yield CounterMetricFamily("tuirunner_attempts_finished", "Attempts that have ended", ended)

    def _jobs_and_runners(self) -> Iterator[Metric]:
        status = self._queue.status()
        projects = sorted(status.projects, key=lambda p: (-p.unfinished, -sum(p.counts.values())))
        named = projects[:MOST_NAMES]
        jobs: list[_Sample] = [
            ((project.name if rank < MOST_NAMES else OTHERS, state), count)
            for rank, project in enumerate(projects)
            for state, count in project.counts.items()
        ]
        yield _gauge("jobs", "Stored jobs", "project state", jobs)
        limits: list[_Sample] = [((project.name,), project.limit) for project in named]
        yield _gauge("project_limit", "The project's effective limit", "project", limits)
        pauses: list[_Sample] = [((project.name,), project.paused) for project in named]
        yield _gauge("project_paused", "1 if the project is paused", "project", pauses)
        yield _gauge("paused", "1 if everything is paused", "", [((), status.paused)])

        live = Counter(runner.state for runner in status.runners)
        runners: list[_Sample] = [((state,), live[state]) for state in get_args(RunnerState)]
        yield _gauge("runners", "Live runners", "state", runners)
        workers = sum(runner.max_workers for runner in status.runners)
        yield _gauge("workers", "Workers of live runners", "", [((), workers)])
        busy = sum(runner.running for runner in status.runners)
        yield _gauge("workers_busy", "Workers that are running a job", "", [((), busy)])
        yield from _resources(status.runners)
        yield from _each_runner(status)
        lost = sum(not runner.is_back for runner in status.concerns.lost_runners)
        yield _gauge("runners_lost", "Runners that died in the last day", "", [((), lost)])
        faults = len(status.concerns.faults)
        yield _gauge("hooks_failing", "Hooks and addresses that fail", "", [((), faults)])

    def _keys(self) -> Iterator[Metric]:
        keys = sorted(self._queue.keys(), key=lambda key: -key.running - key.waiting)[:MOST_NAMES]
        for name, about in (
            ("limit", "The key's limit"),
            ("running", "Running jobs with the key"),
            ("waiting", "Waiting jobs with the key"),
        ):
            yield _gauge(f"key_{name}", about, "key", [((k.name,), getattr(k, name)) for k in keys])

    def _schedules(self) -> Iterator[Metric]:
        schedules = self._queue.schedules()
        active = [schedule for schedule in schedules if schedule.active]
        yield _gauge("schedules", "Schedules", "", [((), len(schedules))])
        overdue = sum(schedule.overdue or schedule.health == "late" for schedule in active)
        yield _gauge(
            "schedules_overdue", "Schedules that are late or not fired", "", [((), overdue)]
        )
        named = sorted(active, key=lambda schedule: schedule.health == "ok")[:MOST_NAMES]
        for health in ("late", "failing"):
            count = sum(schedule.health == health for schedule in active)
            yield _gauge(f"schedules_{health}", f"Schedules that are {health}", "", [((), count)])
            each: list[_Sample] = [((s.spec.name,), s.health == health) for s in named]
            yield _gauge(f"schedule_{health}", f"1 if the schedule is {health}", "schedule", each)
        times: list[_Sample] = [((s.spec.name,), s.last_success_at or 0) for s in named]
        about = "When a run last succeeded, or 0"
        yield _gauge("schedule_last_success_timestamp_seconds", about, "schedule", times)


def _resources(runners: list[Runner]) -> Iterator[Metric]:
    uses = [((each.name, name), use) for each in runners for name, use in each.resources.items()]
    for name, about in ("total", "What the runner has"), ("used", "What its jobs asked for"):
        samples: list[_Sample] = [(labels, getattr(use, name)) for labels, use in uses]
        yield _gauge(f"resource_{name}", about, "runner resource", samples)
    cards: list[_Sample] = [
        ((each.name, card), len(jobs)) for each in runners for card, jobs in each.cards.items()
    ]
    yield _gauge("gpu_jobs", "Running jobs that hold the card", "runner device", cards)
    low: list[_Sample] = [((each.name,), each.low_memory) for each in runners]
    yield _gauge("memory_low", "1 if low memory holds jobs back", "runner", low)


def _each_runner(status: Status) -> Iterator[Metric]:
    lost: list[_Sample] = [
        ((runner.name,), 0) for runner in status.concerns.lost_runners if not runner.is_back
    ]
    live: list[_Sample] = [((runner.name,), 1) for runner in status.runners]
    yield _gauge("runner_up", "1 if it is live, 0 if it was lost", "runner", live + lost)
    for name, about, field in (
        ("workers", "The runner's workers", "max_workers"),
        ("workers_busy", "Those that are running a job", "running"),
        ("paused", "1 if the runner is paused", "paused"),
        ("taking_work", "0 if it is paused, draining or drained", "takes_work"),
        ("start_timestamp_seconds", "When it started", "started_at"),
    ):
        samples: list[_Sample] = [((r.name,), getattr(r, field)) for r in status.runners]
        yield _gauge(f"runner_{name}", about, "runner", samples)


def _gauge(name: str, about: str, labels: str, samples: list[_Sample]) -> Metric:
    totals: dict[tuple[str, ...], float] = {}
    for values, number in samples:
        series = tuple(map(plain, values))
        totals[series] = totals.get(series, 0) + number
    gauge = GaugeMetricFamily(f"tuirunner_{name}", about, labels=labels.split())
    for series, total in sorted(totals.items()):
        gauge.add_metric(series, total)
    return gauge
