"""`schedule show`: all that is known about one schedule."""

import sys
from collections.abc import Iterator

from tuirunner.cli.connection import open_queue, say_if_nothing_starts
from tuirunner.cli.output.messages import Painter, local_time, style_of
from tuirunner.cli.output.table import Cell, print_table
from tuirunner.cli.parsing.arguments import JSON, Arguments, Verb
from tuirunner.cli.parsing.schedule_selection import selected_schedules
from tuirunner.cli.verbs.list_jobs import run_time, state_cell
from tuirunner.cli.verbs.schedule import next_time
from tuirunner.cli.verbs.show import print_facts
from tuirunner.model.selection import Selection
from tuirunner.model.units import format_duration, format_priority
from tuirunner.model.views import Job, Schedule
from tuirunner.present.facts import spec_facts, timing
from tuirunner.present.health import TONES
from tuirunner.present.json_views import job_json, print_json, schedule_json
from tuirunner.present.reasons import why_beside_state
from tuirunner.present.text import command_text, plain

_RUNS_SHOWN = 10


@Verb("SCHEDULE", JSON, examples="tuirunner schedule show backup")
def show(args: Arguments) -> int:
    """Show one schedule: its health, its last success, what it runs and when, where it came from,
    and its latest ten runs. `list --schedule NAME` has all the runs.
    """
    with open_queue(args) as queue:
        (name,) = selected_schedules(args, queue)
        (schedule,) = queue.schedules(name)
        runs = queue.page(Selection(schedules=(name,)), order="newest", limit=_RUNS_SHOWN)
        if args.flag("json"):
            print_json(schedule_json(schedule) | {"runs": [*map(job_json, runs)]})
            return 0
        paint, now = Painter(sys.stdout), queue.status().now
        print(_heading(schedule, paint), end="\n\n")
        print_facts(_facts(schedule))
        if runs:
            print()
            headings = [">ID", "SUBMITTED", "STATE", "?>TIME", "?WHY", "?LAST LINE"]
            print_table(sys.stdout, headings, (_row(job, paint, now) for job in runs))
        if not (schedule.paused or schedule.ended):
            say_if_nothing_starts(args, queue)
    return 0


def _heading(schedule: Schedule, paint: Painter) -> str:
    tone = TONES[schedule.health]
    health = paint(f"{paint.glyph(tone)} {schedule.health}", style_of(tone))
    name = paint(f"Schedule {plain(schedule.spec.name)}", "bold")
    return f"{name}  {health}  {plain(schedule.trouble)}".rstrip()


def _facts(schedule: Schedule) -> Iterator[tuple[str, str | None]]:
    spec, success = schedule.spec, schedule.last_success_at
    yield "When", timing(spec)
    yield "Next", next_time(schedule)
    yield "Until", None if spec.until is None else local_time(spec.until)
    yield "Last success", "none" if success is None else local_time(success)
    yield "Expect", None if spec.expect is None else format_duration(spec.expect)
    yield "Catch up", spec.catch_up
    yield "Overlap", spec.overlap
    yield "Source", schedule.source
    yield "Command", command_text(spec.job)
    yield "Project", spec.job.project
    yield "Priority", format_priority(spec.job.priority)
    for label, parents in ("Needs", spec.job.needs), ("After", spec.job.after):
        yield label, ", ".join(map(str, parents))
    yield from spec_facts(spec.job)


def _row(job: Job, paint: Painter, now: float) -> list[Cell]:
    return [
        str(job.id),
        local_time(job.submitted_at),
        state_cell(job, paint),
        run_time(job, now),
        (why_beside_state(job), "dim"),
        job.last_line or "",
    ]
