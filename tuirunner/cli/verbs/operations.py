"""The verbs that change selected jobs, made from the declarations of the operations."""

import sys
from collections.abc import Callable
from functools import partial

from tuirunner.cli.connection import open_queue, say_if_nothing_starts
from tuirunner.cli.output.messages import complain, confirmed, named, print_ids, say
from tuirunner.cli.output.progress import Meter
from tuirunner.cli.parsing.arguments import DRY_RUN, Arguments, Option, Verb
from tuirunner.cli.parsing.selection import SELECTION_OPTIONS, required_selection
from tuirunner.client.queue import Queue
from tuirunner.model.errors import Refused
from tuirunner.model.ids import Ids
from tuirunner.model.operations import Operation
from tuirunner.model.selection import Selection
from tuirunner.model.units import format_priority, parse_priority
from tuirunner.model.views import Changed
from tuirunner.present.reasons import state_and_why
from tuirunner.present.text import counted

_YES = Option("yes", None, "Do not ask first", short="y")
_MOST_EXPLAINED = 5


def verb_for(operation: Operation) -> Verb:
    words = [each.value or "" for each in operation.parameters if each.required]
    options = [
        Option(each.name.replace("_", "-"), each.value, each.help, short=each.short)
        for each in operation.parameters
        if not each.required
    ]
    run = partial(_operate, operation)
    run.__doc__ = operation.description
    return Verb(
        " ".join([*words, "SELECTION"]),
        *options,
        *[_YES] * operation.deletes,
        *SELECTION_OPTIONS,
        DRY_RUN,
        examples="\n".join(f"tuirunner {operation.name} {rest}" for rest in operation.examples),
    )(run)


def _operate(operation: Operation, args: Arguments) -> int:
    given = _parameters(operation, args)
    selection, dry_run = required_selection(args), args.flag("dry-run")
    with open_queue(args) as queue:
        orphaned = not dry_run and queue.has_runner_to_succeed()
        method = getattr(queue, operation.method or operation.name)
        carry_out = partial(metered, operation, partial(method, **given))
        if dry_run or not _should_ask(operation, args):
            changed = carry_out(selection, dry_run=dry_run)
        elif (changed := carry_out(selection, dry_run=True)).ids:
            if not confirmed(f"Delete {named(changed.ids)} and the logs, for good?"):
                raise Refused(f"nothing was {operation.did.lower()}")
            # A job that came to be selected while the question was open was not asked about.
            done = carry_out(Selection(ids=changed.ids), dry_run=False)
            changed = Changed(done.ids, changed.refusals + done.refusals)
        report(changed, operation.do.format(**given), operation.did.format(**given), dry_run)
        if changed.ids and not dry_run:
            if operation.starts_jobs or orphaned:
                say_if_nothing_starts(args, queue)
            if operation.name in ("front", "retry") and not given.get("hold"):
                _say_what_still_waits(queue, changed.ids, operation)
            if operation.name == "retry" and not given.get("hold"):
                _say_if_the_rest_are_held(queue, changed.ids)
    return 1 if changed.refusals else 0


def _parameters(operation: Operation, args: Arguments) -> dict[str, object]:
    given: dict[str, object] = {}
    for name, value, *_, required in operation.parameters:
        text = args.words.pop(0) if required else args.text(name)
        if value == "LEVEL":
            text = format_priority(parse_priority(text))
        given[name] = text if value else args.flag(name.replace("_", "-"))
    return given


def _should_ask(operation: Operation, args: Arguments) -> bool:
    each_is_named = bool(args.words) and all(map(str.isdecimal, args.words))
    attended = all(stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))
    return operation.deletes and attended and not (each_is_named or args.flag("yes"))


def metered(
    operation: Operation, method: Callable[..., Changed], selection: Selection, *, dry_run: bool
) -> Changed:
    meter = Meter("Counting" if dry_run else operation.doing)
    try:
        with meter:
            changed = method(selection, dry_run=dry_run, progress=meter)
    except KeyboardInterrupt:
        if meter.done and not dry_run:
            say(f"Stopped after about {counted(meter.done)}. The rest are as they were.")
        raise
    return changed


def _say_what_still_waits(queue: Queue, ids: Ids, operation: Operation) -> None:
    """One who moves a job up, or retries it, expects it to start soon."""
    waiting = Selection(ids=ids, states=("blocked", "scheduled"))
    for job in queue.jobs(waiting, limit=_MOST_EXPLAINED):
        if operation.name == "front" or job.stage in ("held", "scheduled"):
            subject = "It" if len(ids) == 1 else f"Job {job.id}"
            say(f"{subject} is still {state_and_why(job)}.", "yellow")


def _say_if_the_rest_are_held(queue: Queue, ids: Ids) -> None:
    """A retry does not free the jobs that `--max-failures` has held."""
    first = queue.page(ids.runs[0][0], limit=1)
    for group in filter(None, [job.spec.group for job in first]):
        blocked = Selection(groups=(group,), states=("blocked",))
        for job in queue.page(blocked, limit=1, order="newest"):
            if job.stage == "held" and job.id not in ids:
                say(f"Other jobs of @{group} are still held, until `release @{group}`.", "yellow")


def report(changed: Changed, do: str, did: str, dry_run: bool) -> None:
    if changed.ids and dry_run:
        print_ids(changed.ids)
        say(f"Would {do} {named(changed.ids)}.")
    elif changed.ids:
        say(f"{did} {named(changed.ids)}.")
    elif not changed.refusals:
        say(f"No jobs to {do}.")
    for refusal in changed.refusals:
        complain(refusal)
