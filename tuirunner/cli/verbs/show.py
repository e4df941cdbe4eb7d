"""`show`: all that is known about one job."""

import sys
import time
from collections.abc import Iterable, Iterator

from tuirunner.cli.connection import open_queue, say_if_nothing_starts
from tuirunner.cli.output.messages import Painter, local_time, style_of
from tuirunner.cli.output.table import Cell, print_table
from tuirunner.cli.parsing.arguments import JSON, Arguments, Verb
from tuirunner.cli.parsing.selection import one_job
from tuirunner.cli.verbs.list_jobs import print_jobs
from tuirunner.model.units import format_duration, format_size
from tuirunner.model.views import Attempt, Details
from tuirunner.present.facts import ending, job_facts
from tuirunner.present.json_views import details_json, print_json
from tuirunner.present.reasons import why_beside_state
from tuirunner.present.text import command_text, plain

_LEAST_WIDTH = 10  # of the labels


@Verb(
    "ID",
    JSON,
    examples="""
        tuirunner show 3
        tuirunner show last --json
    """,
)
def show(args: Arguments) -> int:
    """Show one job: what it runs, why it waits or how it ended, its attempts, what it needs and
    what needs it. Of its environment, only the names that it sets itself are shown.
    """
    with open_queue(args) as queue:
        details = queue.details(one_job(queue, args.words[0]))
        if args.flag("json"):
            print_json(details_json(details))
            return 0
        _print_details(details)
        if details.job.state == "queued":
            say_if_nothing_starts(args, queue)
    return 0


def _print_details(details: Details) -> None:
    job, paint = details.job, Painter(sys.stdout)
    state = paint(f"{paint.glyph(job.state)} {job.state}", style_of(job.state))
    why = plain(why_beside_state(job))
    print(f"{paint(f'Job {job.id}', 'bold')}  {state}  {why}".rstrip(), end="\n\n")
    print_facts(_facts(details))
    if details.attempts:
        print()
        headings = [">ATTEMPT", "STARTED", ">TIME", "?>CPU", "?>MEMORY", "RUNNER", "OUTCOME"]
        print_table(sys.stdout, headings, map(_attempt_row, details.attempts))
    for heading, jobs in ("Waits for", details.waits_for), ("Needed by", details.needed_by):
        if jobs:
            print(f"\n{paint(heading, 'dim')}")
            print_jobs(sys.stdout, jobs)


def print_facts(facts: Iterable[tuple[str, str | None]]) -> None:
    """Each after its label. Those that are empty are left out."""
    paint, lines = Painter(sys.stdout), [(label, text) for label, text in facts if text]
    width = max(_LEAST_WIDTH, *(len(label) for label, _ in lines))
    for label, text in lines:
        for number, line in enumerate(text.splitlines()):
            print(paint((label if number == 0 else "").ljust(width), "dim"), plain(line))


def _facts(details: Details) -> Iterator[tuple[str, str | None]]:
    job, spec = details.job, details.job.spec
    yield "Name", spec.name
    yield "Command", command_text(spec)
    yield "Project", spec.project
    yield from job_facts(details)
    for label, moment in (
        ("Submitted", job.submitted_at),
        ("Due", job.due_at),
        ("Started", job.started_at),
        ("Finished", job.finished_at),
    ):
        yield label, None if moment is None else local_time(moment)


def _attempt_row(attempt: Attempt) -> list[Cell]:
    outcome = ending(attempt)
    return [
        str(attempt.number),
        local_time(attempt.started_at),
        format_duration(max((attempt.finished_at or time.time()) - attempt.started_at, 0)),
        "" if attempt.cpu_time is None else format_duration(attempt.cpu_time),
        format_size(attempt.peak_memory) if attempt.peak_memory else "",
        attempt.runner,
        (f"{attempt.state}: {outcome}" if outcome else attempt.state, style_of(attempt.state)),
    ]
