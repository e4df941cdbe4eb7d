"""Storing a source's jobs and schedules, with progress, for `add` and `run`."""

import sys
from collections.abc import Callable, Iterator

from tuirunner.cli.connection import say_if_too_big
from tuirunner.cli.interrupts import Interrupts
from tuirunner.cli.output.messages import say
from tuirunner.cli.output.progress import Meter
from tuirunner.cli.parsing.arguments import DRY_RUN, Arguments, Option, whole_number
from tuirunner.client.producer import Producer
from tuirunner.client.submission import Receipt
from tuirunner.jobspec.sources import Source
from tuirunner.jobspec.values import one_of
from tuirunner.model.ids import Ids
from tuirunner.model.resources import Request
from tuirunner.model.spec import JobSpec
from tuirunner.present.text import command_text, counted, plain

SUBMIT_OPTIONS = (
    Option("max-failures", "N", "Hold the rest of these jobs' group once N of it have failed"),
    Option("if-full", "wait|refuse", "What to do when `max_queued` jobs wait (default: wait)"),
    DRY_RUN,
)


class Submitter:
    """`receipt` holds what has been stored, also after an error or an interrupt."""

    def __init__(self, args: Arguments, *, several: bool = False) -> None:
        self.receipt = Receipt(several=several)
        self.max_failures = args.value("max-failures", whole_number)
        self._refuse_if_full = args.value("if-full", one_of(("wait", "refuse"))) == "refuse"

    def store(
        self,
        queue: Producer,
        source: Source,
        interrupts: Interrupts,
        on_stored: Callable[[Ids], None] = lambda ids: None,
    ) -> None:
        meter = Meter("Storing", unprompted=False)  # the input may be a person typing
        told_full = False

        def stored(ids: Ids) -> None:
            on_stored(ids)
            done = meter.done + len(ids)
            meter.show(done, source.share_read(done))
            interrupts.check()

        def linked() -> None:
            meter.show(meter.done, None)
            interrupts.check()

        def full() -> None:
            nonlocal told_full
            interrupts.check()
            if not told_full:
                told_full = True
                bound = f"{queue.settings.max_queued:,}"
                say(f"The queue is full (max_queued is {bound}). Waiting for room.", "yellow")

        # Between a commit and `stored`, an interrupt would lose the ids of jobs that exist. While
        # input is being read it loses nothing, and that read might never return.
        interrupts.urgent = lambda: (
            interrupts.count > 1 or getattr(source.jobs, "gi_running", False)
        )
        try:
            with meter:
                interrupts.check()
                queue.submit_many(
                    source.jobs,
                    if_full="refuse" if self._refuse_if_full else "wait",
                    max_failures=self.max_failures,
                    on_stored=stored,
                    on_full=full,
                    on_linked=linked,
                    receipt=self.receipt,
                    schedules=source.schedule_set,
                )
        finally:
            interrupts.urgent = lambda: False
        if source.schedules:
            say(f"Set {_schedules(source)}.")
        _say_what_is_removed("Removed", self.receipt)
        for name in queue.failed_before(self.receipt)[:3] if self.receipt.groups else ():
            say(
                f"@{name} has earlier jobs that did not succeed, so what needs it cannot run. "
                f"`retry @{name}` mends that; to start afresh, `discard @{name}` first.",
                "yellow",
            )
        shapes = {shape: f"Job {job_id}" for shape, job_id in self.receipt.shapes.items()}
        self.receipt.shapes.clear()  # the next source may share the receipt
        shapes |= {Request.of(each.job): f"Schedule {each.name}" for each in source.schedules}
        if any(request.shape for request in shapes):
            say_if_too_big(shapes, queue.runners())

    def say_if_reused(self) -> None:
        if not (reused := self.receipt.reused):
            return
        if len(self.receipt.ids) == 1:
            say(f"Job {self.receipt.ids} has this `unique` value already, so nothing was added.")
        else:
            were = "was" if reused == 1 else "were"
            total = counted(len(self.receipt.ids))
            say(f"{reused:,} of {total} {were} already there, going by `unique`.")


def rehearse(queue: Producer, source: Source) -> None:
    """Print the commands that would be queued, and store nothing."""
    total = 0

    def printed() -> Iterator[JobSpec | None]:
        nonlocal total
        for spec in source.jobs:
            if spec is not None:
                total += 1
                sys.stdout.write(plain(command_text(spec)) + "\n")
            yield spec

    jobs, receipt = list(printed()) if isinstance(source.jobs, list) else printed(), Receipt()
    queue.submit_many(jobs, dry_run=True, schedules=source.schedule_set, receipt=receipt)
    also = f" and set {_schedules(source)}" if source.schedules else ""
    say(f"Would add {counted(total)}{also}.")
    _say_what_is_removed("Would remove", receipt)


def _say_what_is_removed(did: str, receipt: Receipt) -> None:
    for name in receipt.removed_schedules:
        say(f"{did} schedule {name}, which is no longer in the file.", "yellow")


def _schedules(source: Source) -> str:
    names = [schedule.name for schedule in source.schedules]
    return counted(len(names), "schedule") + (f" ({', '.join(names)})" if len(names) <= 8 else "")
