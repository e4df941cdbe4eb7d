"""`logs`: jobs' output, byte for byte."""

import os
import sys
from collections.abc import Iterator
from functools import partial

from tuirunner.cli.arguments import Arguments, Option, Verb, whole_number
from tuirunner.cli.connecting import open_queue
from tuirunner.cli.output import Painter, say
from tuirunner.cli.selecting import SELECTION_OPTIONS, required_selection, search
from tuirunner.cli.wait import report, say_if_left_waiting
from tuirunner.client.queue import Queue
from tuirunner.formats.text import title
from tuirunner.model.errors import Refused
from tuirunner.model.ids import Ids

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
    after another, by id, each under a heading.
    """
    args.at_most_one("path", "follow")
    args.at_most_one("path", "tail")
    selection = required_selection(args)
    tail = args.value("tail", partial(whole_number, least=0))
    attempt = args.value("attempt", whole_number)
    with open_queue(args) as queue:
        if not (ids := search(queue, selection)):
            raise Refused("no job matches")
        if args.flag("path"):
            for job_id in ids:
                sys.stdout.buffer.write(os.fsencode(queue.log(job_id, attempt).path()) + b"\n")
            return 0
        follow = args.flag("follow")
        if len(ids) == 1 and not follow and not (job := queue.job(next(iter(ids)))).attempt:
            say(f"Job {job.id} has not started: it is {job.state}.")
        if follow:
            say_if_left_waiting(args, queue, ids)
        print_logs(queue, ids, follow=follow, attempt=attempt, tail=tail)
        return report(queue.wait(ids)) if follow else 0


def print_logs(
    queue: Queue, ids: Ids, *, follow: bool, attempt: int | None = None, tail: int | None = None
) -> None:
    paint, several = Painter(sys.stdout), len(ids) > 1
    gap = ""
    for job_id in ids:
        if several:
            job = queue.job(job_id)
            if attempt and attempt > job.attempt and not follow:
                continue
            print(gap + paint(f"==> {job_id} {title(job.spec)} <==", "bold"), flush=True)
        gap = "\n"
        read = queue.follow if follow else partial(_written, queue)
        for chunk in read(job_id, attempt=attempt, tail=tail):
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()
            gap = "\n" if chunk.endswith(b"\n") else "\n\n"


def _written(queue: Queue, job_id: int, attempt: int | None, tail: int | None) -> Iterator[bytes]:
    log = queue.log(job_id, attempt)
    offset, end = 0 if tail is None else log.tail_offset(tail), log.size()
    while offset < end and (chunk := log.read(offset, min(_CHUNK, end - offset))):
        offset += len(chunk)
        yield chunk
