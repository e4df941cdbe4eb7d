"""The verbs that change selected jobs."""

from collections.abc import Callable
from functools import partial

from tuirunner.cli.arguments import DRY_RUN, Arguments, Option, Verb
from tuirunner.cli.connecting import open_queue, say_if_nothing_starts
from tuirunner.cli.output import complain, named, outcome_of, print_ids, say
from tuirunner.cli.progress import Meter
from tuirunner.cli.selecting import SELECTION_OPTIONS, one_job, required_selection
from tuirunner.client.queue import Queue
from tuirunner.formats.text import counted
from tuirunner.model.units import format_priority, parse_priority
from tuirunner.model.views import Changed

_OPTIONS = (*SELECTION_OPTIONS, DRY_RUN)


@Verb(
    "SELECTION",
    Option("message", "TEXT", "The reason, which is kept with each job", short="m"),
    *_OPTIONS,
    examples="""
        tuirunner cancel 4 5-6
        tuirunner cancel --project web --message "wrong branch"
        tuirunner cancel --all --dry-run
    """,
)
def cancel(args: Arguments) -> int:
    """Cancel jobs. A running job's whole process tree gets TERM, and KILL after `kill_grace`. Jobs
    that need a cancelled job are cancelled too.
    """
    operation = partial(Queue.cancel, message=args.text("message"))
    return _change(args, operation, "cancel", "Cancelling", "Cancelled")


@Verb(
    "SELECTION",
    Option("hold", None, "Bring the jobs back held, to edit or release later"),
    *_OPTIONS,
    examples="""
        tuirunner retry 2
        tuirunner retry --state failed --cause timeout
    """,
)
def retry(args: Arguments) -> int:
    """Queue final jobs again. Each keeps its id and its earlier attempts, and the jobs that were
    cancelled for its failure wait for it again. A job that succeeded, or was skipped or superseded,
    is retried only if it is selected by its id, state or cause.
    """
    operation = partial(Queue.retry, hold=args.flag("hold"))
    return _change(args, operation, "retry", "Retrying", "Retrying")


@Verb(
    "SELECTION",
    *_OPTIONS,
    examples="""
        tuirunner discard 2
        tuirunner discard --state succeeded
    """,
)
def discard(args: Arguments) -> int:
    """Delete final jobs and their logs, for good. Unfinished jobs are left as they are."""
    return _change(args, Queue.discard, "discard", "Discarding", "Discarded")


@Verb(
    "LEVEL SELECTION",
    *_OPTIONS,
    examples="""
        tuirunner priority high 4
        tuirunner priority -5 --project web
    """,
)
def priority(args: Arguments) -> int:
    """Set the priority of waiting jobs. LEVEL is `low` (-10), `normal` or `medium` (0), `high`
    (10) or any integer. The highest goes first.
    """
    level = parse_priority(args.words.pop(0))
    what = f"priority {format_priority(level)} to"
    operation = partial(Queue.set_priority, priority=level)
    return _change(args, operation, f"give {what}", "Reprioritising", f"Gave {what}")


@Verb("ID", DRY_RUN, examples="tuirunner front last")
def front(args: Arguments) -> int:
    """Raise a waiting job's priority just above that of every other queued job."""
    with open_queue(args) as queue:
        job_id = one_job(queue, args.words[0])
        changed = queue.front(job_id, dry_run=args.flag("dry-run"))
        status = _report(args, changed, "give first place to", "Gave first place to")
        if changed.ids and (job := queue.job(job_id)).state in ("blocked", "scheduled"):
            say(f"It is still {outcome_of(job)}.", "yellow")
    return status


@Verb(
    "SELECTION",
    *_OPTIONS,
    examples="""
        tuirunner hold 5
        tuirunner hold --tag nightly
    """,
)
def hold(args: Arguments) -> int:
    """Keep waiting jobs from starting until `release`. They keep their place in line."""
    return _change(args, Queue.hold, "hold", "Holding", "Held")


@Verb(
    "SELECTION",
    *_OPTIONS,
    examples="""
        tuirunner release 4
        tuirunner release --all
    """,
)
def release(args: Arguments) -> int:
    """Let held jobs start."""
    return _change(args, Queue.release, "release", "Releasing", "Released")


@Verb(
    "SELECTION", *_OPTIONS, examples="tuirunner freeze --all    # I need the machine for a minute"
)
def freeze(args: Arguments) -> int:
    """Stop running jobs' processes until `thaw`. A frozen job keeps its slot, and its timeout
    waits.
    """
    return _change(args, Queue.freeze, "freeze", "Freezing", "Froze")


@Verb("SELECTION", *_OPTIONS, examples="tuirunner thaw --all")
def thaw(args: Arguments) -> int:
    """Continue the processes of frozen jobs."""
    return _change(args, Queue.thaw, "thaw", "Thawing", "Thawed")


def _change(
    args: Arguments, operation: Callable[..., Changed], do: str, doing: str, did: str
) -> int:
    selection = required_selection(args)
    dry_run = args.flag("dry-run")
    meter = Meter("Counting" if dry_run else doing)
    with open_queue(args) as queue:
        try:
            with meter:
                changed = operation(queue, selection, dry_run=dry_run, progress=meter)
        except KeyboardInterrupt:
            if meter.done and not dry_run:
                say(f"Stopped after about {counted(meter.done)}. The rest are as they were.")
            raise
        status = _report(args, changed, do, did)
        if args.verb in ("retry", "release") and changed.ids and not dry_run:
            say_if_nothing_starts(args, queue.runners())
    return status


def _report(args: Arguments, changed: Changed, do: str, did: str) -> int:
    if changed.ids and args.flag("dry-run"):
        print_ids(changed.ids)
        say(f"Would {do} {named(changed.ids)}.")
    elif changed.ids:
        say(f"{did} {named(changed.ids)}.")
    elif not changed.refusals:
        say(f"No jobs to {do}.")
    for refusal in changed.refusals:
        complain(refusal)
    return 1 if changed.refusals else 0
