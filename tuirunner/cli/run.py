"""`run`: submit job files and see them through."""

import sys
import time
from contextlib import ExitStack, closing

from tuirunner.cli.arguments import Arguments, Verb
from tuirunner.cli.hosting import RUNNER_OPTIONS, runner_settings
from tuirunner.cli.interrupts import Interrupts
from tuirunner.cli.output import INTERRUPTED, counted, say
from tuirunner.cli.run_display import Display, open_display
from tuirunner.cli.run_host import runner_at_hand
from tuirunner.cli.submitting import SUBMIT_OPTIONS, Submission, rehearse
from tuirunner.cli.summary import print_summary
from tuirunner.cli.watching import Watch
from tuirunner.client.queue import Queue
from tuirunner.formats.sources import from_file
from tuirunner.model.errors import TuirunnerError
from tuirunner.model.selection import Selection
from tuirunner.model.units import format_duration
from tuirunner.model.views import Runner

# How long to do without a runner before giving up: enough for a service to be restarted.
PATIENCE = 10.0

_WHY_CANCELLED = "`run` was stopped"


@Verb(
    "FILE...",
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

    With no runner live, one is started, and drained at the end unless other jobs need it. Ctrl+C or
    SIGTERM cancels the waiting jobs and gives the running ones `grace`; a second cancels those too.
    If the runner is drained or dies and none takes its place, the rest stay queued and `run` fails.
    """
    settings = runner_settings(args)
    submission = Submission(args)
    with ExitStack() as stack:
        sources = [stack.enter_context(closing(from_file(path, {}))) for path in args.words]
        queue = stack.enter_context(Queue(settings))
        if args.flag("dry-run"):
            for source in sources:
                rehearse(queue, source)
            return 0

        interrupts = stack.enter_context(Interrupts())
        stack.enter_context(runner_at_hand(args, queue, interrupts))
        began, cursor = time.monotonic(), queue.event_cursor()
        try:
            for source in sources:
                submission.store(queue, source, interrupts)
        except KeyboardInterrupt:
            pass  # counted in `interrupts`, which the wait below acts on
        except TuirunnerError:
            if submission.ids:
                cancelled = queue.cancel(submission.ids, _WHY_CANCELLED).ids
                say(f"Cancelled {counted(len(cancelled))} stored before the fault.")
            raise
        if not submission.ids:
            say("No jobs were given.")
            return INTERRUPTED if interrupts.count else 0

        ids = submission.ids.ascending()
        watch = Watch(queue, ids, submission.max_failures)
        with open_display(queue, ids, cursor) as display:
            _see_through(queue, Selection(ids=ids), watch, display, interrupts)
        print_summary(sys.stdout, queue.summary(ids))
        succeeded = watch.totals["succeeded"]
        took = format_duration(time.monotonic() - began)
        ok = succeeded == len(ids)
        say(f"{succeeded:,} of {counted(len(ids))} succeeded in {took}.", "green" if ok else "red")
        return INTERRUPTED if interrupts.count else 0 if ok else 1


def _see_through(
    queue: Queue, own: Selection, watch: Watch, display: Display, interrupts: Interrupts
) -> None:
    """Return when the jobs are final, or when nothing would make them so."""
    waiting = own._replace(states=("scheduled", "queued", "blocked"))
    served_at = time.monotonic()
    deadline, held = None, False
    while watch.unfinished:
        display.update(watch)
        now, runners = time.monotonic(), queue.runners()
        if interrupts.count:
            # Again at each look, because a job that fails meanwhile may wait for a retry.
            if deadline is None or watch.unfinished > watch.totals["running"]:
                queue.cancel(waiting, _WHY_CANCELLED)
            if deadline is None:
                grace = max((runner.grace for runner in runners), default=0)
                deadline = now + grace
                display.note(
                    f"Cancelled the waiting jobs. Running ones have {format_duration(grace)}; "
                    "Ctrl+C again stops them now."
                )
            if now >= deadline or interrupts.count > 1:
                queue.cancel(own, _WHY_CANCELLED)
                deadline = float("inf")
        elif watch.too_many_failed:
            # The store counts failures for each file, and `run` for all of them.
            if not held or watch.totals["scheduled"]:
                queue.hold(waiting)
                held = True
            if watch.halted:
                display.note(watch.halt_notice())
                break

        if _served(queue, own, watch, runners):
            served_at = now
        elif now - served_at > PATIENCE or (interrupts.count and deadline == float("inf")):
            display.note(f"No runner takes them, so {counted(watch.unfinished)} did not finish.")
            break
        watch.look_again()
    display.update(watch)


def _served(queue: Queue, own: Selection, watch: Watch, runners: list[Runner]) -> bool:
    if not any(runner.state == "running" or runner.running for runner in runners):
        return False
    # A cluster may yet be joined by a runner with the right labels, but a home has only one.
    if queue.settings.database_url or watch.unfinished > watch.totals["blocked"]:
        return True
    return all(job.reason != "no_runner" for job in queue.page(own, limit=1))
