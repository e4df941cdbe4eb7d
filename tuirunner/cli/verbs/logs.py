"""`logs`: jobs' output, byte for byte."""

import os
import sys
from functools import partial

from tuirunner.cli.batch.background import naming_background
from tuirunner.cli.connection import open_queue
from tuirunner.cli.output.logs import print_logs, say_if_missing, say_that_it_did_not_run
from tuirunner.cli.output.messages import is_terminal, say
from tuirunner.cli.parsing.arguments import Arguments, Option, Verb, whole_number
from tuirunner.cli.parsing.selection import SELECTION_OPTIONS, required_selection, search
from tuirunner.cli.verbs.wait import report, say_if_left_waiting
from tuirunner.client.logs import Stream, View
from tuirunner.client.own_job import without_own_job
from tuirunner.client.queue import Queue
from tuirunner.model.errors import Refused
from tuirunner.model.ids import Ids
from tuirunner.model.views import Job


@Verb(
    "SELECTION",
    *SELECTION_OPTIONS,
    Option(
        "follow", None, "Wait for the start, print output as it comes, end as `wait`", short="f"
    ),
    Option("stdout", None, "Only standard output, byte for byte, with no headings"),
    Option("stderr", None, "Only standard error, byte for byte, with no headings"),
    Option("timestamps", None, "Put each line after its time"),
    Option("tail", "N", "Only the last N lines"),
    Option("attempt", "N", "This attempt, counted from 1, in place of the latest"),
    Option("path", None, "Print the path of a file that holds the output"),
    examples="""
        tuirunner logs last --follow
        tuirunner logs --state failed --stderr --tail 20
        tuirunner logs 2 --attempt 1 --timestamps
        tuirunner logs 1-2 --stdout | sort
        grep -c error "$(tuirunner logs 2 --path)"
    """,
)
def logs(args: Arguments) -> int:
    """Print the exact bytes that jobs wrote to standard output and error, merged in the order in
    which they came. Several jobs come one after another, by id, each under a heading.

    The status is 1 if any of what was asked for is missing: a log was deleted, `max_log` cut it, or
    the disk was full.
    """
    for option in ("follow", "tail", "timestamps"):
        args.at_most_one("path", option)
    args.at_most_one("stdout", "stderr")
    selection = required_selection(args)
    tail = args.value("tail", partial(whole_number, least=0))
    attempt = args.value("attempt", whole_number)
    stream: Stream | None = (
        "stdout" if args.flag("stdout") else "stderr" if args.flag("stderr") else None
    )
    view = View(attempt=attempt, tail=tail, stream=stream, timestamps=args.flag("timestamps"))
    with open_queue(args) as queue:
        cursor = queue.event_cursor()
        if not (ids := search(queue, selection)):
            raise Refused("no job matches")
        if args.flag("path"):
            return _print_paths(queue, ids, attempt, stream)
        if len(ids) == 1:
            _explain_silence(queue, queue.job(next(iter(ids))), attempt, args.flag("follow"))
        if not args.flag("follow"):
            return 0 if print_logs(queue, ids, view, follow=False) else 1
        ids = without_own_job(queue.settings, ids)
        say_if_left_waiting(args, queue, ids)
        with naming_background(queue, ids):
            whole = print_logs(queue, ids, view, follow=True)
            return report(queue.wait(ids, after=cursor)) or int(not whole)


def _print_paths(queue: Queue, ids: Ids, attempt: int | None, stream: Stream | None) -> int:
    whole = True
    for job_id in ids:
        log = queue.log(job_id, attempt, stream=stream)
        if not (why_gone := log.why_gone()):
            sys.stdout.buffer.write(os.fsencode(log.path()) + b"\n")
        whole &= not say_if_missing(job_id, why_gone, log.why_incomplete())
    return 0 if whole else 1


def _explain_silence(queue: Queue, job: Job, attempt: int | None, follow: bool) -> None:
    if job.up_to_date:
        say_that_it_did_not_run(queue, job)
    elif not job.attempt and not follow:
        say(f"Job {job.id} has not started: it is {job.state}.")
    running = job.state == "running" and attempt in (None, job.attempt)
    if running and is_terminal(sys.stdout) and not job.spec.tty and not queue.log(job.id).size():
        say(
            f"Job {job.id} has written nothing yet. Many programs buffer their output unless it "
            "goes to a terminal; `add --tty` stops that."
        )
