"""`doctor`, `backup`, `restore` and `migrate`."""

import os
import sys

from tuirunner.cli.connection import command_here, open_queue, settings_of
from tuirunner.cli.output.messages import Painter, print_ids, say, style_of
from tuirunner.cli.output.progress import Meter
from tuirunner.cli.parsing.arguments import DRY_RUN, Arguments, Option, Verb
from tuirunner.client.doctor import examine
from tuirunner.client.migration import move_to_postgres
from tuirunner.model.states import State
from tuirunner.model.units import format_size
from tuirunner.present.text import counted, plain


@Verb(
    "",
    Option("repair", None, "If the kept counts are wrong, work them out afresh from the jobs"),
    examples="tuirunner doctor",
)
def doctor(args: Arguments) -> int:
    """Check the store's integrity and counts, the home's permissions, the disk's free space, the
    runner, whether a writer is stuck, each active schedule's health, and the hooks and addresses.
    Say what to do about each fault. The status is 1 if there is one.
    """
    paint = Painter(sys.stdout)
    with Meter("Checking"):
        findings = examine(settings_of(args), repair=args.flag("repair"))
    for finding in findings:
        mark: State = "succeeded" if finding.ok else "failed"
        print(paint(paint.glyph(mark), style_of(mark)), plain(finding.text))
        if finding.advice:
            print(" ", plain(finding.advice))
    return 0 if all(finding.ok for finding in findings) else 1


@Verb("FILE", examples='tuirunner backup "tuirunner-$(date +%F).db"')
def backup(args: Arguments) -> int:
    """Write a consistent copy of the SQLite store to a new file, while jobs run. The copy holds the
    jobs' environments, so only you can read it. Logs are not in it.
    """
    (path,) = args.words
    with open_queue(args) as queue, Meter("Copying"):
        queue.backup(path)
    say(f"Wrote {path} ({format_size(os.path.getsize(path))}).")
    return 0


@Verb(
    "FILE",
    DRY_RUN,
    examples="""
        tuirunner restore yesterday.db    # once `tuirunner drain` has stopped the runner
    """,
)
def restore(args: Arguments) -> int:
    """Put a file from `backup` in the place of the SQLite store, which is kept beside it. This is
    refused while a runner is live or a job runs.

    The backup's unfinished jobs may have run since, so they are held, and their ids are printed.
    Schedules go on from their next due time.
    """
    from tuirunner.store.admin.restore import restore as restore_store

    (path,), dry_run = args.words, args.flag("dry-run")
    with Meter("Restoring"):
        held, kept = restore_store(settings_of(args), path, dry_run=dry_run)
    if not sys.stdout.isatty():
        print_ids(held)
    elif held:
        print(held)
    say(f"{'Would restore' if dry_run else 'Restored'} {path}.")
    if kept:
        say(f"The store that it replaces is kept as {kept}.")
    if held:
        release, cancel = (command_here(args, verb) for verb in ("release", "cancel"))
        say(
            f"{'Would hold' if dry_run else 'Held'} {counted(len(held))}, which may have run since "
            f"the backup. {release} lets a job run, and {cancel} drops it.",
            "yellow",
        )
    return 0


@Verb("", DRY_RUN, examples="TUIRUNNER_DATABASE_URL=postgresql:///jobs tuirunner migrate")
def migrate(args: Arguments) -> int:
    """Copy this home's jobs, logs, schedules and limits from SQLite to the PostgreSQL database in
    `database_url`. Environments stay behind, so waiting jobs arrive held and schedules paused.
    Schedules are tied to this machine's runner. The SQLite store starts no more jobs.

    The runner must have been drained, except for `--dry-run`.
    """
    dry_run = args.flag("dry-run")
    with Meter("Copying"):
        moved = move_to_postgres(settings_of(args), dry_run=dry_run)
    say(
        f"{'Would copy' if dry_run else 'Copied'} {counted(moved.jobs)}, "
        f"{counted(moved.schedules, 'schedule')}, {counted(moved.limits, 'limit')} and "
        f"{format_size(moved.log_bytes)} of logs."
    )
    held, paused = ("Would hold", "Would pause") if dry_run else ("Held", "Paused")
    if moved.held:
        say(
            f"{held} {counted(moved.held)}, since environments stay behind. "
            f"{command_here(args, 'release')} lets them run with the runner's.",
            "yellow",
        )
    if moved.schedules:
        say(
            f"{paused} {counted(moved.schedules, 'schedule')}, since environments stay behind. "
            f"{command_here(args, 'schedule resume --all')} lets them run with the runner's, and "
            f"only on a runner with the name or label {moved.runner}.",
            "yellow",
        )
    if moved.must_drain:
        say(f"Before the real thing, drain the SQLite store: {moved.must_drain}.", "yellow")
    elif not dry_run:
        say("The SQLite store and its logs stay in the home, and it starts no more jobs.")
    return 0
