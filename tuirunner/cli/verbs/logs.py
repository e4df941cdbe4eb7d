"""`logs`: jobs' output, byte for byte."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from tuirunner.cli.batch.background import naming_background
from tuirunner.cli.connection import open_queue
from tuirunner.cli.output.messages import Painter, is_terminal, say
from tuirunner.cli.parsing.arguments import Arguments, Option, Verb, whole_number
from tuirunner.cli.parsing.selection import SELECTION_OPTIONS, required_selection, search
from tuirunner.cli.verbs.wait import report, say_if_left_waiting
from tuirunner.client.own_job import without_own_job
from tuirunner.client.queue import Queue
from tuirunner.model.errors import NoSuchJob, Refused
from tuirunner.model.ids import Ids
from tuirunner.model.views import Job
from tuirunner.present.text import title

_CHUNK = 1 << 20


@Verb(
    "SELECTION",
    *SELECTION_OPTIONS,
    Option(
        "follow", None, "Wait for the start, print output as it comes, end as `wait`", short="f"
    ),
    Option("tail", "N", "Only the last N lines"),
    Option("attempt", "N", "This attempt, counted from 1, in place of the latest"),
    Option("path", None, "Print the path of a file that holds the output"),
    examples="""
        tuirunner logs last --follow
        tuirunner logs --state failed --tail 20
        tuirunner logs 2 --attempt 1
        grep -c error "$(tuirunner logs 2 --path)"
    """,
)
def logs(args: Arguments) -> int:
    """Print the exact bytes that jobs wrote to standard output and error. Several jobs come one
    after another, by id, each under a heading. The status is 1 if a log has been deleted.
    """
    args.at_most_one("path", "follow")
    args.at_most_one("path", "tail")
    selection = required_selection(args)
    tail = args.value("tail", partial(whole_number, least=0))
    attempt = args.value("attempt", whole_number)
    with open_queue(args) as queue:
        cursor = queue.event_cursor()
        if not (ids := search(queue, selection)):
            raise Refused("no job matches")
        if args.flag("path"):
            return _print_paths(queue, ids, attempt)
        if len(ids) == 1:
            _explain_silence(queue, queue.job(next(iter(ids))), attempt, args.flag("follow"))
        if not args.flag("follow"):
            return 0 if print_logs(queue, ids, follow=False, attempt=attempt, tail=tail) else 1
        ids = without_own_job(queue.settings, ids)
        say_if_left_waiting(args, queue, ids)
        with naming_background(queue, ids):
            print_logs(queue, ids, follow=True, attempt=attempt, tail=tail)
            return report(queue.wait(ids, after=cursor))


def _print_paths(queue: Queue, ids: Ids, attempt: int | None) -> int:
    status = 0
    for job_id in ids:
        if _say_if_gone(queue, job_id, attempt):
            status = 1
        else:
            sys.stdout.buffer.write(os.fsencode(queue.log(job_id, attempt).path()) + b"\n")
    return status


def _explain_silence(queue: Queue, job: Job, attempt: int | None, follow: bool) -> None:
    if not job.attempt and not follow:
        say(f"Job {job.id} has not started: it is {job.state}.")
    running = job.state == "running" and attempt in (None, job.attempt)
    if running and is_terminal(sys.stdout) and not job.spec.tty and not queue.log(job.id).size():
        say(
            f"Job {job.id} has written nothing yet. Many programs buffer their output unless it "
            "goes to a terminal; `add --tty` stops that."
        )


def _say_if_gone(queue: Queue, job_id: int, attempt: int | None) -> bool:
    if why := queue.log(job_id, attempt).why_gone():
        say(f"The log of job {job_id} is gone: {why}.", "yellow")
    return bool(why)


def print_logs(
    queue: Queue, ids: Ids, *, follow: bool, attempt: int | None = None, tail: int | None = None
) -> bool:
    """False if a log was gone."""
    paint, several = Painter(sys.stdout), len(ids) > 1
    read = queue.follow if follow else partial(_written, queue)
    gap, complete = "", True
    for job_id in ids:
        try:
            if several:
                job = queue.job(job_id)
                if attempt and attempt > job.attempt and not follow:
                    continue
                print(gap + paint(f"==> {job_id} {title(job.spec)} <==", "bold"), flush=True)
            gap, chunk = "\n", b""
            for chunk in read(job_id, attempt=attempt, tail=tail):
                sys.stdout.buffer.write(chunk)
                sys.stdout.buffer.flush()
                gap = "\n" if chunk.endswith(b"\n") else "\n\n"
        except NoSuchJob:
            say(f"Job {job_id} was discarded, and its log with it.", "yellow")
            complete = False
        else:
            if not chunk:
                with suppress(Refused):  # it ended without that attempt
                    complete &= not _say_if_gone(queue, job_id, attempt)
    return complete


def _written(queue: Queue, job_id: int, attempt: int | None, tail: int | None) -> Iterator[bytes]:
    log = queue.log(job_id, attempt)
    offset, end = 0 if tail is None else log.tail_offset(tail), log.size()
    while offset < end and (chunk := log.read(offset, min(_CHUNK, end - offset))):
        offset += len(chunk)
        yield chunk
