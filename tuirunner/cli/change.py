"""The verbs that change selected jobs."""

import sys
from collections.abc import Callable
from functools import partial

from tuirunner.cli.arguments import DRY_RUN, Arguments, Option, Verb
from tuirunner.cli.connecting import open_queue, say_if_nothing_starts
from tuirunner.cli.output import complain, confirmed, named, outcome_of, print_ids, say
from tuirunner.cli.progress import Meter
from tuirunner.cli.selecting import SELECTION_OPTIONS, required_selection
from tuirunner.client.queue import Queue
from tuirunner.formats.text import counted
from tuirunner.model.errors import Refused
from tuirunner.model.ids import Ids
from tuirunner.model.selection import Selection
from tuirunner.model.units import format_priority, parse_priority
from tuirunner.model.views import Changed

_OPTIONS = (*SELECTION_OPTIONS, DRY_RUN)
_MOST_EXPLAINED = 5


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
    return _change(args, operation, "retry", "Retrying", "Retrying", _say_if_nothing_starts)


@Verb(
    "SELECTION",
    Option("yes", None, "Do not ask first", short="y"),
    *_OPTIONS,
    examples="""
        tuirunner discard 2
        tuirunner discard --state succeeded --yes
    """,
)
def discard(args: Arguments) -> int:
    """Delete final jobs and their logs, for good. Unfinished jobs are left as they are.

    On a terminal it asks first, unless each job is named by its id. In a pipe it does not ask.
    """
    each_is_named = bool(args.words) and all(map(str.isdecimal, args.words))
    attended = all(stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))
    if each_is_named or not attended or args.flag("yes") or args.flag("dry-run"):
        return _change(args, Queue.discard, "discard", "Discarding", "Discarded")

    selection = required_selection(args)
    with open_queue(args) as queue:
        with Meter("Counting") as meter:
            changed = queue.discard(selection, dry_run=True, progress=meter)
        if changed.ids:
            if not confirmed(f"Delete {named(changed.ids)} and the logs, for good?"):
                raise Refused("nothing was discarded")
            # A job that ended while the question was open was not asked about, so it stays.
            done = _carry_out(args, queue, Queue.discard, Selection(ids=changed.ids), "Discarding")
            changed = Changed(done.ids, changed.refusals + done.refusals)
    return _report(args, changed, "discard", "Discarded")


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


@Verb(
    "SELECTION",
    *_OPTIONS,
    examples="""
        tuirunner front last
        tuirunner front --project web
    """,
)
def front(args: Arguments) -> int:
    """Raise waiting jobs' priority just above that of every other queued job."""
    do, did = "give first place to", "Gave first place to"
    return _change(args, Queue.front, do, "Moving", did, _say_what_still_waits)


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
    return _change(args, Queue.release, "release", "Releasing", "Released", _say_if_nothing_starts)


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
    args: Arguments,
    operation: Callable[..., Changed],
    do: str,
    doing: str,
    did: str,
    remark: Callable[[Arguments, Queue, Ids], None] | None = None,
) -> int:
    """`remark` may say more about the jobs that were changed."""
    selection = required_selection(args)
    with open_queue(args) as queue:
        changed = _carry_out(args, queue, operation, selection, doing)
        status = _report(args, changed, do, did)
        if remark and changed.ids and not args.flag("dry-run"):
            remark(args, queue, changed.ids)
    return status


def _carry_out(
    args: Arguments,
    queue: Queue,
    operation: Callable[..., Changed],
    selection: Selection,
    doing: str,
) -> Changed:
    dry_run = args.flag("dry-run")
    meter = Meter("Counting" if dry_run else doing)
    try:
        with meter:
            return operation(queue, selection, dry_run=dry_run, progress=meter)
    except KeyboardInterrupt:
        if meter.done and not dry_run:
            say(f"Stopped after about {counted(meter.done)}. The rest are as they were.")
        raise


def _say_if_nothing_starts(args: Arguments, queue: Queue, _: Ids) -> None:
    say_if_nothing_starts(args, queue.runners())


def _say_what_still_waits(_: Arguments, queue: Queue, ids: Ids) -> None:
    waiting = Selection(ids=ids, states=("blocked", "scheduled"))
    for job in queue.jobs(waiting, limit=_MOST_EXPLAINED):
        subject = "It" if len(ids) == 1 else f"Job {job.id}"
        say(f"{subject} is still {outcome_of(job)}.", "yellow")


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
