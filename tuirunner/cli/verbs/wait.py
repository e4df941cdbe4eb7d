"""`wait`, and how the outcome of jobs becomes an exit status."""

from tuirunner.cli.batch.background import naming_background
from tuirunner.cli.connection import open_queue, say_if_nothing_starts
from tuirunner.cli.output.messages import complain, say
from tuirunner.cli.parsing.arguments import Arguments, Option, Verb
from tuirunner.cli.parsing.selection import SELECTION_OPTIONS, search, selection_of
from tuirunner.client.own_job import without_own_job
from tuirunner.client.queue import Queue
from tuirunner.model.ids import Ids
from tuirunner.model.selection import Selection
from tuirunner.model.states import FINAL, STATES
from tuirunner.model.units import parse_duration
from tuirunner.model.views import Job, Waited
from tuirunner.present.reasons import state_and_why
from tuirunner.present.text import counted, fit, title

TIMED_OUT = 124

_UNFINISHED = tuple(state for state in STATES if state not in FINAL)


@Verb(
    "[SELECTION]",
    *SELECTION_OPTIONS,
    Option("timeout", "DURATION", "Give up after this time with status 124; the jobs go on"),
    examples="""
        tuirunner wait 1 && echo built
        tuirunner wait --project web --timeout 10m
        tuirunner wait    # every job that is stored now
    """,
)
def wait(args: Arguments) -> int:
    """Wait until the selected jobs are final, and name those that did not succeed.

    The status is 0 if all succeeded and otherwise 1, except that a single job which failed with
    cause `exit` gives its own code. Run by a job, it leaves out that job and those that need it.
    """
    selection = selection_of(args)
    timeout = args.value("timeout", parse_duration)
    with open_queue(args) as queue:
        if not (ids := without_own_job(queue.settings, search(queue, selection))):
            say("No jobs to wait for.")
            return 0
        say_if_left_waiting(args, queue, ids)
        try:
            with naming_background(queue, ids):
                waited = queue.wait(ids, timeout=timeout)
        except TimeoutError:
            left = counted(queue.count(Selection(ids=ids, states=_UNFINISHED)))
            complain(f"the timeout ran out with {left} unfinished")
            return TIMED_OUT
    return report(waited)


def say_if_left_waiting(args: Arguments, queue: Queue, ids: Ids) -> None:
    """Name what would keep a wait from ever ending."""
    if unfinished := queue.page(Selection(ids=ids, states=_UNFINISHED), limit=1):
        say_if_nothing_starts(args, queue)
        say_if_stuck(unfinished[0])


def say_if_stuck(job: Job) -> None:
    if job.reason in ("held", "paused") or job.suits_no_runner:
        say(f"Waiting for job {job.id}, which is blocked: {job.why}.", "yellow")


def report(waited: Waited) -> int:
    """Name the jobs that did not succeed, and return the exit status for them."""
    for job in waited.examples:
        say(f"Job {job.id} ({fit(title(job.spec), 60).rstrip()}) {state_and_why(job)}", "red")
    if not waited.ok and (waited.total > 1 or not waited.examples):
        say(f"{waited.unsuccessful:,} of {counted(waited.total)} did not succeed.")
    return exit_status(waited)


def exit_status(waited: Waited) -> int:
    if waited.ok:
        return 0
    codes = [job.exit_code for job in waited.examples if job.cause == "exit"]
    return (waited.total == 1 and codes and codes[0]) or 1
