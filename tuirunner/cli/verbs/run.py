"""`run`: submit job files and see them through."""

import math
import sys
import time
from contextlib import ExitStack, closing

from tuirunner.cli.batch.counts import JobCounts
from tuirunner.cli.batch.display import Display
from tuirunner.cli.batch.submission import SUBMIT_OPTIONS, Submitter, rehearse
from tuirunner.cli.hosting.options import HOST, RUNNER_OPTIONS, runner_settings
from tuirunner.cli.hosting.run_host import runner_at_hand
from tuirunner.cli.interrupts import Interrupts
from tuirunner.cli.output.messages import INTERRUPTED, is_terminal, say
from tuirunner.cli.parsing.arguments import Arguments, Option, Verb
from tuirunner.cli.verbs.summary import print_summary
from tuirunner.client.queue import Queue
from tuirunner.client.submission import Receipt
from tuirunner.jobspec.only import narrowed
from tuirunner.jobspec.sources import from_file
from tuirunner.model.errors import Refused, TuirunnerError
from tuirunner.model.ids import Ids
from tuirunner.model.inheritance import from_locale
from tuirunner.model.selection import Selection
from tuirunner.model.units import format_duration
from tuirunner.model.views import Runner
from tuirunner.present.text import counted, migrated_text

# How long to do without a runner before giving up: enough for a service to be restarted.
PATIENCE = 10.0

_WHY_CANCELLED = "`run` was stopped"


@Verb(
    "FILE...",
    Option("only", "NAME", "Just this job and what it needs, and no schedule", repeats=True),
    Option("force", None, "Run the jobs even if they are up to date"),
    HOST,
    *RUNNER_OPTIONS,
    *SUBMIT_OPTIONS,
    examples="""
        tuirunner run jobs.toml
        tuirunner run -j 4 --max-failures 1 jobs.toml
        printf '"make lint"\\n"make test"\\n' | tuirunner run -
    """,
)
def run(args: Arguments) -> int:
    """Submit job files, show progress and each failed job's last lines, and print the summary of
    these jobs. The status is 0 only if every one succeeded.

    If this home has no live runner, one is started, and drained at the end unless other jobs need
    it. On PostgreSQL that takes `--host`.

    Ctrl+C or SIGTERM cancels the waiting jobs and gives the running ones `grace`; a second cancels
    those too. Jobs that were there already, going by `unique`, are waited for but never cancelled.
    If the runner is drained or dies and none takes its place, the rest stay queued and `run` fails.
    If the terminal closes, the jobs and the runner go on.
    """
    settings = runner_settings(args)
    submitter = Submitter(args, several=len(args.words) > 1)
    receipt = submitter.receipt
    with ExitStack() as stack:
        overrides = {"force": True} if args.flag("force") else {}
        sources = [stack.enter_context(closing(from_file(path, overrides))) for path in args.words]
        if args.flag("only"):
            sources = narrowed(sources, map(from_locale, args.texts("only")))
        queue = stack.enter_context(Queue(settings))
        if args.flag("dry-run"):
            for source in sources:
                rehearse(queue, source)
            return 0

        if database := queue.migrated_to():  # it would wait for ever
            raise Refused(migrated_text(database))
        interrupts = stack.enter_context(Interrupts())
        stack.enter_context(runner_at_hand(args, queue, interrupts))
        began, cursor = time.monotonic(), queue.event_cursor()
        try:
            for source in sources:
                submitter.store(queue, source, interrupts)
        except KeyboardInterrupt:
            pass  # counted in `interrupts`, which the wait below acts on
        except TuirunnerError:
            if receipt.new:
                cancelled = queue.cancel(receipt.new, _WHY_CANCELLED).ids
                say(f"Cancelled {counted(len(cancelled))} stored before the fault.")
            raise
        if not receipt.ids:
            say("No jobs were given.")
            return INTERRUPTED if interrupts.count else 0

        submitter.say_if_reused()
        ids = receipt.ids.ascending()
        job_counts = JobCounts(queue, ids, receipt)
        with _open_display(queue, ids, cursor) as display:
            _Waiter(queue, receipt, job_counts, display, interrupts).see_through()
        job_counts.look_at(ids)
        print_summary(sys.stdout, queue.summary(ids))
        # Not the number that are stored as succeeded: `keep` may have deleted some by now.
        others = job_counts.totals.total() - job_counts.totals["succeeded"]
        succeeded = len(ids) - others - queue.discarded(ids, cursor)
        took = format_duration(time.monotonic() - began)
        ok = succeeded == len(ids)
        outcome = f"{succeeded:,} of {counted(len(ids))} succeeded in {took}"
        if fresh := display.up_to_date:
            outcome += f"; {fresh:,} {'was' if fresh == 1 else 'were'} up to date"
        say(f"{outcome}.", "green" if ok else "red")
        return INTERRUPTED if interrupts.count else 0 if ok else 1


def _open_display(queue: Queue, ids: Ids, cursor: int) -> Display:
    """`cursor` is that of the events from before the jobs were submitted."""
    if not is_terminal(sys.stderr):
        return Display(queue, ids, cursor)

    from tuirunner.cli.batch.bars import Bars

    return Bars(queue, ids, cursor)


class _Waiter:
    """Stays with the jobs until they are final, or until nothing would make them so."""

    def __init__(
        self,
        queue: Queue,
        receipt: Receipt,
        job_counts: JobCounts,
        display: Display,
        interrupts: Interrupts,
    ) -> None:
        self._queue = queue
        self._all = Selection(ids=receipt.ids.ascending())
        # A job that was there already, by its `unique` value, is someone else's to stop.
        self._own_ids = receipt.new.ascending()
        self._own = Selection(ids=self._own_ids)
        self._waiting = self._own._replace(states=("scheduled", "queued", "blocked"))
        self._job_counts = job_counts
        self._display = display
        self._interrupts = interrupts
        self._signals_heeded = 0
        self._deadline = math.inf

    def see_through(self) -> None:
        job_counts, served_at = self._job_counts, time.monotonic()
        self._interrupts.urgent = lambda: self._interrupts.count > 2
        while job_counts.unfinished:
            self._display.update(job_counts)
            runners = self._queue.runners()
            if self._interrupts.count:
                self._stop(runners)
            elif job_counts.halted:
                self._display.note(job_counts.halt_notice())
                break
            if self._served(runners):
                served_at = time.monotonic()
            elif time.monotonic() - served_at > PATIENCE:
                left = counted(job_counts.unfinished)
                self._display.note(f"No runner takes them, so {left} did not finish.")
                break
            job_counts.rest(until=lambda: self._interrupts.count > self._signals_heeded)
        self._display.update(job_counts)

    def _stop(self, runners: list[Runner]) -> None:
        first, self._signals_heeded = not self._signals_heeded, self._interrupts.count
        if first:
            self._job_counts.look_at(self._own_ids)
            grace = max((runner.grace for runner in runners), default=0)
            self._deadline = time.monotonic() + grace
            self._display.note(
                f"Cancelling the waiting jobs. Running ones have {format_duration(grace)}; "
                "Ctrl+C again stops them now."
            )
        if self._signals_heeded > 1 or time.monotonic() >= self._deadline:
            self._queue.cancel(self._own, _WHY_CANCELLED, progress=self._show_progress)
        # Not only at first: a job that fails meanwhile may wait for a retry.
        elif first or self._job_counts.unfinished > self._job_counts.totals["running"]:
            self._queue.cancel(self._waiting, _WHY_CANCELLED, progress=self._show_progress)

    def _show_progress(self, *_: int) -> None:
        self._job_counts.refresh()
        self._display.show_counts(self._job_counts)

    def _served(self, runners: list[Runner]) -> bool:
        if not any(runner.state == "running" or runner.running for runner in runners):
            return False
        # A cluster may yet be joined by a runner with the right labels, but a home has only one.
        all_blocked = self._job_counts.unfinished == self._job_counts.totals["blocked"]
        if self._queue.settings.database_url or not all_blocked:
            return True
        return not any(job.suits_no_runner for job in self._queue.page(self._all, limit=1))
