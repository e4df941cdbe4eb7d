"""`summary`, which `run`, `drain` and a drained `serve` print too."""

import sys
from typing import TextIO

from tuirunner.cli.arguments import JSON, Arguments, Verb
from tuirunner.cli.connecting import open_queue
from tuirunner.cli.json_views import print_json, summary_json
from tuirunner.cli.output import say, style_of
from tuirunner.cli.selecting import SELECTION_OPTIONS, selection_of
from tuirunner.cli.table import Cell, count_cell, print_table
from tuirunner.formats.text import title
from tuirunner.model.states import CAUSES, FINAL, State
from tuirunner.model.units import format_duration
from tuirunner.model.views import ProjectSummary, Times

_OUTCOMES: tuple[State, ...] = ("succeeded", "failed", "cancelled")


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
    mean and longest wait and run times, and its latest errors.
    """
    with open_queue(args) as queue:
        projects = queue.summary(selection_of(args))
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
    headings = ["PROJECT", ">LIMIT", ">PEAK", *(f">{state.upper()}" for state in _OUTCOMES)]
    print_table(stream, [*headings, "?>UNFINISHED", "?CAUSES"], map(_outcomes, projects))
    if timed := [project for project in projects if project.run]:
        stream.write("\n")
        print_table(
            stream,
            ["PROJECT", ">MEAN WAIT", ">LONGEST WAIT", ">MEAN RUN", ">LONGEST RUN"],
            ([project.name, *_times(project.wait), *_times(project.run)] for project in timed),
        )
    if errors := [error for project in projects for error in project.errors]:
        stream.write("\n")
        print_table(
            stream,
            [">ID", "PROJECT", "JOB", "ERROR", "?LAST LINE"],
            (
                [str(job.id), job.project, title(job.spec), (job.why, "red"), (line or "", "dim")]
                for job, line in errors
            ),
        )


def _outcomes(project: ProjectSummary) -> list[Cell]:
    unfinished = sum(count for state, count in project.counts.items() if state not in FINAL)
    causes = (f"{count:,} {cause}" for cause in CAUSES if (count := project.causes.get(cause)))
    return [
        project.name,
        str(project.limit),
        str(project.peak),
        *(count_cell(project.counts.get(state, 0), style_of(state)) for state in _OUTCOMES),
        f"{unfinished:,}" if unfinished else "",
        ", ".join(causes),
    ]


def _times(times: Times | None) -> list[str]:
    return [format_duration(seconds) for seconds in times] if times else ["", ""]
