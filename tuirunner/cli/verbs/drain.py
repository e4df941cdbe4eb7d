"""`drain`: stop a runner gently."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tuirunner.cli.connection import command_here, open_queue
from tuirunner.cli.output.messages import named, say
from tuirunner.cli.parsing.arguments import Arguments, Option, Verb
from tuirunner.cli.verbs.summary import print_summary
from tuirunner.client.queue import Queue
from tuirunner.client.running import running_on
from tuirunner.model.errors import Refused
from tuirunner.model.ids import Ids
from tuirunner.model.units import format_duration, parse_duration
from tuirunner.model.views import Job, Runner
from tuirunner.present.text import counted, title

_MOST_LISTED = 10
_LONGEST_TITLE = 60


@Verb(
    "",
    Option("grace", "DURATION", "Cancel what still runs after this time; 0 does so now"),
    Option("abort", None, "Call off a drain, and start jobs again"),
    Option("runner", "RUNNER", "This runner of a cluster, in place of this home's"),
    Option("all", None, "Every runner of the cluster"),
    examples="""
        tuirunner drain               # however long the running jobs take
        tuirunner drain --grace 5m    # also sets a new deadline for a drain under way
        tuirunner drain --abort
        tuirunner drain --all         # on every machine
    """,
)
def drain(args: Arguments) -> int:
    """Have this home's runner start nothing more, wait until its jobs have ended, and print the
    summary. A runner with no console then exits. Queued jobs stay queued, and submissions are
    still stored.

    Jobs that are still running at the deadline are cancelled with cause `drain`, or put back in the
    queue if they have `retries`. Without `--grace` there is no deadline. If the runner has
    died, the jobs that it left running are drained all the same.
    """
    args.at_most_one("grace", "abort")
    args.at_most_one("runner", "all")
    grace = args.value("grace", parse_duration)
    name, all_runners = args.text("runner"), args.flag("all")
    with open_queue(args) as queue, _adopting(args, queue):
        if args.flag("abort"):
            runners = queue.abort_drain(runner=name, all_runners=all_runners)
            draining = [runner for runner in runners if runner.state != "running"]
            say(f"No longer draining {_names(draining)}." if draining else "No drain is under way.")
            return 0
        # Once the runner has gone, the store gives the limits that the next one would have.
        limits = {project.name: project.limit for project in queue.status().projects}
        runners = queue.drain(grace, runner=name, all_runners=all_runners)
        if jobs := running_on(queue, runners):
            _say_what_is_awaited(args, runners, jobs, grace)
        try:
            drained = queue.wait_drained(runners)
        except KeyboardInterrupt:
            whom = " --all" if all_runners else f" --runner {shlex.quote(name)}" if name else ""
            say(f"The drain goes on. {command_here(args, f'drain --abort{whom}')} calls it off.")
            raise
        if not drained:
            raise Refused("the drain did not finish: it was aborted, or the runner died")
        say(f"Drained {_names(runners)}.")
        projects = [
            each._replace(limit=limits.get(each.name, each.limit)) for each in queue.summary()
        ]
        print_summary(sys.stdout, projects)
    return 0


@contextmanager
def _adopting(args: Arguments, queue: Queue) -> Iterator[None]:
    """Jobs that have outlived their runner get one in this process, which starts no others."""
    wanted = args.text("runner")
    if args.flag("abort") or not queue.has_runner_to_succeed(wanted):
        yield
        return

    from tuirunner.cli.hosting.handover import Successor
    from tuirunner.runner.host import RunnerThread

    say("The runner has gone, so this command adopts the jobs that it left.", "yellow")
    settings = queue.settings._replace(runner_name=wanted or queue.settings.runner_name)
    runner = RunnerThread(settings, stay=True, keeps_drain=True)
    runner.drain(None)
    runner.start()
    try:
        yield
    except BaseException:  # the drain goes on without this command, or has been aborted
        runner.hand_over("move")
        runner.wait()
        Successor(args, settings, []).detach("move")
        raise
    runner.exit_when_drained()
    runner.wait()


def _say_what_is_awaited(
    args: Arguments, runners: list[Runner], jobs: list[Job], grace: float | None
) -> None:
    if grace is not None:
        deadline = f"{format_duration(grace)} to finish"
    elif any(runner.drain_deadline for runner in runners):
        deadline = "the deadline that was set before"
    else:
        deadline = "no deadline"
    say(f"Draining {_names(runners)}: {counted(len(jobs), 'running job')}, with {deadline}.")
    for job in jobs[:_MOST_LISTED]:
        note = " (frozen)" if job.frozen else ""
        say(f"  {job.id}  {job.project}  {title(job.spec)[:_LONGEST_TITLE]}{note}")
    if len(jobs) > _MOST_LISTED:
        say(f"  and {len(jobs) - _MOST_LISTED:,} more")
    if frozen := Ids(sorted(job.id for job in jobs if job.frozen)):
        thaw = command_here(args, f"thaw {frozen}")
        say(f"A frozen job cannot finish. {thaw} continues {named(frozen)}.", "yellow")


def _names(runners: list[Runner]) -> str:
    names = ", ".join(runner.name for runner in runners)
    return f"runner {names}" if len(runners) == 1 else f"runners {names}"
