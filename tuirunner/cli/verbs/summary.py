"""`summary`, which `run`, `drain` and a drained `serve` print too."""

import sys
from typing import TextIO

from tuirunner.cli.connection import open_queue
from tuirunner.cli.output.messages import Painter, say, style_of
from tuirunner.cli.output.progress import Meter
from tuirunner.cli.output.table import Cell, count_cell, print_table, terminal_size
from tuirunner.cli.parsing.arguments import JSON, Arguments, Verb
from tuirunner.cli.parsing.selection import SELECTION_OPTIONS, check_references, selection_of
from tuirunner.model.states import CAUSES, FINAL, State
from tuirunner.model.units import format_duration, format_size
from tuirunner.model.views import Demand, Failure, ProjectSummary
from tuirunner.present.json_views import print_json, summary_json
from tuirunner.present.resources import needs_text
from tuirunner.present.text import command_text, fit, plain

_OUTCOMES: tuple[State, ...] = ("succeeded", "failed", "cancelled")
_WIDEST_IN_A_FILE = 500


@Verb(
    "[SELECTION]",
    *SELECTION_OPTIONS,
    JSON,
    examples="""
        tuirunner summary
        tuirunner summary --since 12h    # how did the night go?
        tuirunner summary -p web --json
    """,
)
def summary(args: Arguments) -> int:
    """Sum up each project: its effective limit, the most jobs that ran at once, outcomes by cause,
    mean and longest wait and run times, what its latest jobs asked for beside what they used, and
    its latest errors.
    """
    with open_queue(args) as queue, Meter("Summing up"):
        check_references(queue, selection := selection_of(args))
        projects = queue.summary(selection)
    if args.flag("json"):
        print_json(summary_json(projects))
    elif projects:
        print_summary(sys.stdout, projects)
    else:
        say("No jobs.")
    return 0


def print_summary(stream: TextIO, projects: list[ProjectSummary]) -> None:
    if not projects:
        return
    outcomes = [f">{state.upper()}" for state in _OUTCOMES]
    print_table(stream, ["PROJECT", *outcomes, "?>UNFINISHED", "?CAUSES"], map(_outcomes, projects))
    stream.write("\n")
    times = ["?>MEAN WAIT", "?>LONGEST WAIT", "?>MEAN RUN", "?>LONGEST RUN"]
    print_table(stream, ["PROJECT", ">LIMIT", ">PEAK", *times], map(_pace, projects))
    if demands := [_demand(project, each) for project in projects for each in project.demands]:
        stream.write("\n")
        headings = ["PROJECT", ">JOBS", "ASKED FOR", "?>MEAN CPUS", "?>PEAK MEMORY"]
        print_table(stream, headings, demands)
    for project in projects:
        for error in project.errors:
            _print_error(stream, error)


def _outcomes(project: ProjectSummary) -> list[Cell]:
    unfinished = sum(count for state, count in project.counts.items() if state not in FINAL)
    causes = (f"{count:,} {cause}" for cause in CAUSES if (count := project.causes.get(cause)))
    return [
        project.name,
        *(count_cell(project.counts.get(state, 0), style_of(state)) for state in _OUTCOMES),
        f"{unfinished:,}" if unfinished else "",
        ", ".join(causes),
    ]


def _pace(project: ProjectSummary) -> list[Cell]:
    times = [*(project.wait or (None, None)), *(project.run or (None, None))]
    return [
        project.name,
        str(project.limit),
        str(project.peak),
        *("" if seconds is None else format_duration(seconds) for seconds in times),
    ]


def _demand(project: ProjectSummary, demand: Demand) -> list[Cell]:
    return [
        project.name,
        f"{demand.jobs:,}",
        needs_text(demand.asked),
        "" if demand.cpus is None else f"{demand.cpus:.2f}",
        format_size(demand.peak_memory) if demand.peak_memory else "",
    ]


def _print_error(stream: TextIO, error: Failure) -> None:
    job, paint = error.job, Painter(stream)
    name = f" ({job.name})" if job.name else ""
    mark = paint(paint.glyph(job.state), "red")
    why = paint(plain(job.why), "red")
    stream.write(f"\n{mark} {plain(f'Job {job.id}{name} of {job.project}')}: {why}\n")
    room = terminal_size(stream).columns - 4 if stream.isatty() else _WIDEST_IN_A_FILE
    for sign, text in ("$", command_text(job.spec)), ("|", error.last_line):
        if (shown := plain(text or "")).strip():
            stream.write(f"  {paint(sign, 'dim')} {fit(shown, room).rstrip()}\n")
