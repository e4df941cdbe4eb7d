"""`schedule`: recurring jobs."""

import math
import sys
import time
from collections.abc import Callable

from tuirunner.cli.connection import open_queue, say_if_nothing_starts, say_if_too_big
from tuirunner.cli.output.messages import Painter, local_time, say, style_of
from tuirunner.cli.output.table import Cell, print_table
from tuirunner.cli.parsing.arguments import DRY_RUN, JSON, Arguments, Verb
from tuirunner.cli.parsing.job_options import command_of, job_fields_of, options_for
from tuirunner.cli.parsing.schedule_selection import (
    SCHEDULE_OPTIONS,
    required_schedules,
    selected_schedules,
)
from tuirunner.client.queue import Queue
from tuirunner.jobspec.jobs import defaults_here, read_schedule
from tuirunner.model.calendar import next_due
from tuirunner.model.resources import Request
from tuirunner.model.spec import NOT_FOR_SCHEDULES, OF_SCHEDULE, SCHEDULE_FIELDS
from tuirunner.model.units import format_duration
from tuirunner.model.views import Schedule
from tuirunner.present.facts import timing
from tuirunner.present.health import TONES
from tuirunner.present.json_views import print_json_array, schedule_json
from tuirunner.present.text import command_text, plain
from tuirunner.store.jobs.schedules import with_zone

_JOB_FIELDS = [
    field
    for field in OF_SCHEDULE.values()
    if field not in SCHEDULE_FIELDS and field.name not in ("name", "command")
]
_TIMES_REHEARSED = 3


@Verb(
    "NAME [COMMAND...]",
    *options_for([*SCHEDULE_FIELDS, *_JOB_FIELDS]),
    DRY_RUN,
    common="cron every timezone catch-up overlap expect until dry-run",
    lacks={f"--{name}": why for name, why in NOT_FOR_SCHEDULES.items()},
    examples="""
        tuirunner schedule add backup --cron "30 2 * * *" ./backup
        tuirunner schedule add sync --every 15m --timeout 5m make sync
        tuirunner schedule add report --cron "0 9 * * mon" --timezone Europe/Lisbon -n make report
    """,
)
def add(args: Arguments) -> int:
    """Queue a command, or a `--call`, by `--cron` or `--every`, with this directory, environment
    and time zone. It replaces any schedule of the same name. A dry run prints the next three due
    times.
    """
    name, *words = args.words
    if args.flag("cron") == args.flag("every"):
        raise args.misuse("`schedule add` needs either --cron or --every, before the command")
    with open_queue(args) as queue:
        fields = job_fields_of(args, queue) | {"name": name} | command_of(args, words)
        spec = with_zone(read_schedule(fields, defaults_here()))
        replaces = bool(queue.schedules(spec.name))
        if args.flag("dry-run"):
            due = now = time.time()
            for _ in range(_TIMES_REHEARSED):
                if (due := next_due(spec, due, now)) == math.inf:
                    break
                print(local_time(due))
            say(f"Would {'replace' if replaces else 'add'} schedule {spec.name}.")
            return 0
        queue.add_schedules([spec])
        when = next_time(*queue.schedules(spec.name))
        say(f"{'Replaced' if replaces else 'Added'} schedule {spec.name}, next due {when}.")
        say_if_nothing_starts(args, queue)
        say_if_too_big({Request.of(spec.job): "Its job"}, queue.runners())
    return 0


@Verb("", JSON, examples="tuirunner schedule list")
def list_schedules(args: Arguments) -> int:
    """List schedules with their health (`ok`, `failing` or `late`), the next due time and the last
    result. A schedule is overdue when its time has passed and no runner has fired it.
    """
    with open_queue(args) as queue:
        schedules = queue.schedules()
        paint = Painter(sys.stdout)
        if args.flag("json"):
            print_json_array(map(schedule_json, schedules))
        elif schedules:
            headings = ["SCHEDULE", "WHEN", "HEALTH", "NEXT", "?LAST", "COMMAND"]
            print_table(sys.stdout, headings, (_row(schedule, paint) for schedule in schedules))
        else:
            say("No schedules. `tuirunner schedule add` makes one.")
        if any(not schedule.paused for schedule in schedules):
            say_if_nothing_starts(args, queue)
    return 0


@Verb(
    "[SCHEDULE...]",
    *SCHEDULE_OPTIONS,
    DRY_RUN,
    examples="""
        tuirunner schedule remove backup
        tuirunner schedule remove --project cron
    """,
)
def remove(args: Arguments) -> int:
    """Remove schedules. The jobs that they have already queued stay."""
    return _change(args, Queue.remove_schedule, "remove", "Removed")


@Verb("[SCHEDULE...]", *SCHEDULE_OPTIONS, DRY_RUN, examples="tuirunner schedule pause backup")
def pause(args: Arguments) -> int:
    """Keep schedules from firing until `schedule resume`."""
    return _change(args, Queue.pause_schedule, "pause", "Paused")


@Verb("[SCHEDULE...]", *SCHEDULE_OPTIONS, DRY_RUN, examples="tuirunner schedule resume --all")
def resume(args: Arguments) -> int:
    """Let paused schedules fire again."""
    return _change(args, Queue.resume_schedule, "resume", "Resumed")


@Verb("SCHEDULE", DRY_RUN, examples='tuirunner logs --follow "$(tuirunner schedule run backup)"')
def run(args: Arguments) -> int:
    """Queue a schedule's job now, and print its id. The schedule's timing does not change."""
    with open_queue(args) as queue:
        (name,) = selected_schedules(args, queue)
        if args.flag("dry-run"):
            print(plain(command_text(queue.schedules(name)[0].spec.job)))
            say("Would add 1 job.")
        else:
            print(queue.run_schedule(name), flush=True)
            say_if_nothing_starts(args, queue)
    return 0


def _change(args: Arguments, operation: Callable[..., None], do: str, did: str) -> int:
    with open_queue(args) as queue:
        if not (names := required_schedules(args, queue)):
            say("No schedule matches.")
        elif not args.flag("dry-run"):
            operation(queue, *names)
        for name in names:
            say(f"{f'Would {do}' if args.flag('dry-run') else did} schedule {name}.")
    return 0


def _row(schedule: Schedule, paint: Painter) -> list[Cell]:
    following: Cell = ("ended", "dim") if schedule.ended else "at boot"
    if schedule.next_due_at is not None:
        following = f"in {format_duration(max(schedule.next_due_at - time.time(), 0))}"
    if schedule.paused:
        following = ("paused", "yellow")
    elif schedule.overdue:
        following = (f"overdue {format_duration(time.time() - schedule.next_due)}", "red")
    last: Cell = ""
    if job := schedule.last_job:
        last = (f"{paint.glyph(job.state)} {job.state} (job {job.id})", style_of(job.state))
    spec = schedule.spec
    health: Cell = ""
    if schedule.active or schedule.health != "ok":
        health = (schedule.health, style_of(TONES[schedule.health]))
    return [spec.name, timing(spec), health, following, last, command_text(spec.job)]


def next_time(schedule: Schedule) -> str:
    if schedule.ended:
        return "never, as its `until` comes first"
    if schedule.paused:
        return "once it is resumed"
    if (due := schedule.next_due_at) is None:
        return "when a runner first starts after a boot"
    left = format_duration(abs(due - time.time()))
    return f"{local_time(due)} ({'overdue' if schedule.overdue else 'in'} {left})"
