"""`status`: the runners, and each project's counts against its limit."""

import sys
from collections.abc import Iterable, Mapping

from tuirunner.cli.connection import (
    command_for_runner,
    command_here,
    say_if_nothing_starts,
    settings_of,
)
from tuirunner.cli.output.messages import Painter, roughly, say, style_of
from tuirunner.cli.output.table import Cell, count_cell, print_table
from tuirunner.cli.parsing.arguments import JSON, Arguments, Verb
from tuirunner.client.reader import QueueReader
from tuirunner.client.restart import drifts
from tuirunner.model.estimates import times_left
from tuirunner.model.states import State
from tuirunner.model.units import format_duration
from tuirunner.model.views import Project, Runner, Status
from tuirunner.present.health import fault_text, loss_text, troubles_text
from tuirunner.present.resources import card_users, offered, use_text
from tuirunner.present.text import plain

_COUNTED: tuple[State, ...] = ("queued", "blocked", "scheduled", "succeeded", "failed", "cancelled")


@Verb(
    "",
    JSON,
    examples="""
        tuirunner status
        tuirunner status --json
    """,
)
def status(args: Arguments) -> int:
    """Show the live runners, and for each project its running jobs against its effective limit and
    its count in every other state. It says which schedules are late or failing, which hooks fail,
    which runners were lost in the last day, and if a runner's settings or version are out of date.
    """
    with QueueReader(settings_of(args)) as queue:
        found = queue.status()
        drifted = drifts(queue.settings, found.runners)
        if args.flag("json"):
            from tuirunner.present.json_views import print_json, status_json

            print_json(status_json(found))
        else:
            _print_status(found)
            _print_concerns(found)
        if found.paused and not found.migrated_to:
            say(f"Everything is paused. {command_here(args, 'resume')} ends that.", "yellow")
        for drift in drifted:
            restart = command_for_runner(args, queue.settings, "restart", drift.runner.name)
            say(f"Runner {drift}. {restart} replaces it.", "yellow")
        say_if_nothing_starts(args, queue)
        if not found.runners and found.counts["running"]:
            say("Running jobs go on without one, and the next runner adopts them.", "yellow")
    return 0


def _print_status(found: Status) -> None:
    _print_runners(found)
    if not found.projects:
        say("No jobs. `tuirunner add COMMAND` queues one.")
        return
    if found.runners:
        print()
    left = times_left(found.projects, found.max_workers) if found.counts["running"] else {}
    rows = [_project_row(project, left.get(project.name)) for project in found.projects]
    if len(rows) > 1:
        rows.append([("all", "bold"), *_count_cells(found.counts, found.max_workers), ""])
    # States that no job is in are left out, so that the table fits in 80 columns.
    used = [found.counts[state] or state in ("queued", "blocked") for state in _COUNTED]
    for row in rows:
        row[2:-1] = [cell if kept else "" for cell, kept in zip(row[2:-1], used, strict=True)]
    counts = [f"?>{state.upper()}" for state in _COUNTED]
    print_table(sys.stdout, ["PROJECT", ">RUNNING", *counts, "?>LEFT"], rows)


def _print_concerns(found: Status) -> None:
    concerns, paint = found.concerns, Painter(sys.stdout)
    lines = [
        *troubles_text(concerns),
        *(fault_text(fault, found.now) for fault in concerns.faults),
        *(loss_text(lost, found.now) for lost in concerns.lost_runners),
    ]
    if lines and (found.runners or found.projects):
        print()
    for line in lines:
        print(paint(paint.glyph("failed"), style_of("failed")), plain(line))


def _print_runners(found: Status) -> None:
    names = offered(found.runners)
    uses = [f">{heading.upper()}" for heading in names.values()]
    print_table(
        sys.stdout,
        ["RUNNER", "STATE", ">WORKERS", *uses, ">PID", ">UP", "?LABELS", "?ONLY PROJECTS"],
        (_runner_row(runner, names, found.now) for runner in found.runners),
    )
    if cards := [[runner.name, *each] for runner in found.runners for each in card_users(runner)]:
        print()
        print_table(sys.stdout, ["RUNNER", "GPU", "USED BY"], cards)


def _runner_row(runner: Runner, resources: Iterable[str], now: float) -> list[Cell]:
    state = runner.condition
    if runner.state == "draining" and runner.drain_deadline is not None:
        state += f", {format_duration(max(runner.drain_deadline - now, 0))} left"
    return [
        runner.name,
        (state, "green" if runner.takes_work else "yellow"),
        f"{runner.running}/{runner.max_workers}",
        *(use_text(runner, name) for name in resources),
        str(runner.pid),
        format_duration(max(now - runner.started_at, 0)),
        ", ".join(runner.given_labels),
        ", ".join(runner.projects),
    ]


def _project_row(project: Project, seconds_left: float | None) -> list[Cell]:
    left: Cell = ""
    if project.paused:
        left = ("paused", "yellow")
    elif seconds_left is not None and (project.counts["running"] or project.counts["queued"]):
        left = roughly(seconds_left)
    return [project.name, *_count_cells(project.counts, project.limit), left]


def _count_cells(counts: Mapping[State, int], limit: int) -> list[Cell]:
    return [
        (f"{counts['running']}/{limit}", style_of("running") if counts["running"] else "dim"),
        *(count_cell(counts[state], style_of(state)) for state in _COUNTED),
    ]
