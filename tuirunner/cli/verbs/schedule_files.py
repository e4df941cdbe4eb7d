"""`schedule apply`, `import` and `export`: schedules to and from files."""

import sys

from tuirunner.cli.connection import open_queue, say_if_nothing_starts, say_if_too_big
from tuirunner.cli.output.messages import complain, say
from tuirunner.cli.output.table import print_table
from tuirunner.cli.parsing.arguments import DRY_RUN, Arguments, Option, Verb
from tuirunner.cli.parsing.job_options import fields_of, options_for
from tuirunner.cli.parsing.schedule_selection import SCHEDULE_OPTIONS, selected_schedules
from tuirunner.client.queue import Queue
from tuirunner.jobspec.schedule_files import ScheduleFile, read_schedule_file
from tuirunner.jobspec.values import name
from tuirunner.model.errors import Refused
from tuirunner.model.resources import Request
from tuirunner.model.schedule_sets import Applied
from tuirunner.model.spec import OF_SCHEDULE
from tuirunner.present.facts import timing
from tuirunner.present.text import command_text, counted, plain
from tuirunner.store.jobs.schedules import with_zone

_FOR_A_CRONTAB = (
    *("project", "priority", "timeout", "retries", "key", "tags", "runs_on", "inherit_env"),
    "timezone",
)
_OF_A_SOURCE = (
    Option("source", "SOURCE", "Know the file by this name, in place of its path"),
    Option("fresh-env", None, "Give unchanged schedules this environment, zone and checkout too"),
    DRY_RUN,
)


@Verb(
    "FILE",
    *_OF_A_SOURCE,
    examples="""
        tuirunner schedule apply --dry-run jobs.toml
        tuirunner schedule apply --source production jobs.toml
    """,
)
def apply(args: Arguments) -> int:
    """Make the schedules that came from a job file or a crontab (`-` is standard input) equal to
    those in it now, and print `+`, `~` or `-` and the name of each one added, changed or removed.
    A fault anywhere in the file changes nothing.

    A schedule that is written as it was stays as it is, whatever shell or checkout this is run
    from. A file is known by its git work tree's name and its path there, or else by its full path.
    """
    with open_queue(args) as queue:
        found = read_schedule_file(
            args.words[0], queue.schedule_sources(), args.value("source", name)
        )
        found.whole()
        applied = _apply(args, queue, found)
        for mark, changed, fields in applied.changes:
            print(mark, plain(changed))
            if fields:
                say(f"    differs in {', '.join(fields)}", "dim")
        _sum_up(args, queue, found, applied)
    return 0


@Verb(
    "FILE",
    *options_for(OF_SCHEDULE[field]._replace(default="") for field in _FOR_A_CRONTAB),
    *_OF_A_SOURCE,
    examples="""
        crontab -l | tuirunner schedule import --dry-run -
        tuirunner schedule import --retries 2 my.crontab
    """,
)
def import_crontab(args: Arguments) -> int:
    """Make a schedule of each line of a user's crontab (`-` is standard input), in place of those
    that it gave before. Each line that cannot be taken is named, and the status is then 1.

    The schedules join the project `cron`, and run in your home folder with cron's few variables and
    the crontab's own. A crontab on standard input is known as `user@host`.
    """
    with open_queue(args) as queue:
        source, stored = args.value("source", name), queue.schedule_sources()
        found = read_schedule_file(args.words[0], stored, source, fields_of(args))
        applied = _apply(args, queue, found)
        marks = {change.name: change.mark for change in applied.changes}
        unchanged = {spec.name: spec for _, spec in stored if spec.name not in marks}
        specs = (unchanged.get(spec.name) or with_zone(spec) for spec in found.schedules.specs)
        rows = [
            [marks.get(spec.name, ""), spec.name, timing(spec), command_text(spec.job)]
            for spec in specs
        ]
        rows += [["-", removed, "", ""] for removed in applied.marked("-")]
        print_table(sys.stdout, ["?", "SCHEDULE", "WHEN", "COMMAND"], rows)
        for refusal in found.refused:
            complain(refusal)
        taken = counted(len(found.schedules.specs), "schedule")
        say(f"{'Would import' if args.flag('dry-run') else 'Imported'} {taken}.")
        _sum_up(args, queue, found, applied)
    return 1 if found.refused else 0


def _apply(args: Arguments, queue: Queue, found: ScheduleFile) -> Applied:
    return queue.apply_schedules(
        found.schedules, fresh_env=args.flag("fresh-env"), dry_run=args.flag("dry-run")
    )


def _sum_up(args: Arguments, queue: Queue, found: ScheduleFile, applied: Applied) -> None:
    source = found.schedules.origin.source
    of_source = f" of {source}" if source else ""
    if applied.changes:
        added, changed, removed = (len(applied.marked(mark)) for mark in "+~-")
        would = " Nothing was stored." if args.flag("dry-run") else ""
        say(f"Schedules{of_source}: {added:,} new, {changed:,} changed, {removed:,} gone.{would}")
    else:
        say(f"No change to the schedules{of_source}.")
    for note in found.notes:
        say(note, "yellow")
    if elsewhere := applied.other_directories:
        first, folder = next(iter(elsewhere.items()))
        say(
            f"Left to run in another checkout: {counted(len(elsewhere), 'schedule')}, such as "
            f"{first} in {folder}. --fresh-env moves them here.",
            "yellow",
        )
    if found.schedules.is_crontab and found.schedules.specs:
        say(
            f"At most {queue.most_at_once(found.schedules.specs[0].job):,} can run at once, "
            "where cron has no limit; the rest wait, and turn late. `tuirunner limit` raises that."
        )
        if applied.marked("+") and not args.flag("dry-run"):
            say("Take the lines out of the crontab, or each will run twice.")
    if applied.marked("+", "~") and not args.flag("dry-run"):
        say_if_nothing_starts(args, queue)
        runners = queue.runners()
        specs = found.schedules.specs
        say_if_too_big({Request.of(spec.job): f"Schedule {spec.name}" for spec in specs}, runners)


@Verb(
    "[SCHEDULE...]",
    *SCHEDULE_OPTIONS,
    examples="""
        tuirunner schedule export > schedules.toml
        tuirunner schedule export backup
    """,
)
def export(args: Arguments) -> int:
    """Print these schedules, or all, as a job file for `schedule apply`. The environment that a
    schedule inherited is never written, and nor is whether it is paused.
    """
    with open_queue(args) as queue:
        if not (names := selected_schedules(args, queue)):
            raise Refused("there is no schedule to export")
        # TOML is UTF-8 whatever the locale.
        sys.stdout.buffer.write(queue.export_schedules(*names).encode())
    return 0
