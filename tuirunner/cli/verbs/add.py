"""`add`: queue a command, a batch or a file of jobs."""

import os
import sys
from contextlib import closing
from typing import TYPE_CHECKING, TextIO

from tuirunner.cli.batch.submission import SUBMIT_OPTIONS, Submitter, rehearse
from tuirunner.cli.connection import open_queue, say_if_nothing_starts, settings_of
from tuirunner.cli.interrupts import Interrupts
from tuirunner.cli.output.messages import named, say, silence
from tuirunner.cli.parsing.arguments import Arguments, Option, Verb
from tuirunner.cli.parsing.job_options import command_of, job_fields_of, options_for
from tuirunner.client.producer import Producer
from tuirunner.client.submission import Receipt
from tuirunner.jobspec.sources import Source, from_fields, from_file
from tuirunner.model.errors import TuirunnerError
from tuirunner.model.ids import Ids
from tuirunner.model.spec import EXPANSION_FIELDS, JOB_FIELDS
from tuirunner.present.text import counted

if TYPE_CHECKING:
    from tuirunner.client.queue import Queue

_MOST_IDS_ON_A_TERMINAL = 20
_EXPANSIONS = [field.name.replace("_", "-") for field in EXPANSION_FIELDS]


@Verb(
    "[COMMAND...]",
    Option("file", "FILE", "A TOML job file, or JSON Lines (`.jsonl`, or `-` for standard input)"),
    Option("wait", None, "Wait until these jobs end, and exit as `wait` does", short="w"),
    Option("follow", None, "Print these jobs' output in order, and wait for them", short="f"),
    *options_for(field for field in JOB_FIELDS if field.name != "command"),
    Option("null", None, "NULs part the lines of --each or --commands, as from `find -print0`"),
    *SUBMIT_OPTIONS,
    common="follow wait needs retries each",
    examples="""
        tuirunner add make test               # several words: an exact argv
        tuirunner add 'make && make test'     # one word: a line for your shell
        ls *.wav | tuirunner add --each - ffmpeg -i {} {.}.mp3
        tuirunner add --follow --retries 2 --timeout 10m make
        tuirunner add --needs last make deploy    # once all of the last `add` has succeeded
        tuirunner add --at 18:30 --gpus 1 --memory 12GB ./train
        tuirunner add --matrix lr=0.1,0.01 --matrix seed=1..3 ./train --lr {lr} --seed {seed}
        tuirunner add --table runs.csv ./train --lr {lr} --data {data} --out {data/.}-{#}
        tuirunner add -g tidy -j 2 --commands commands.txt    # the group @tidy, two at a time
        tuirunner add --file jobs.toml
        tuirunner add --call tasks:resize --call-args '["a.png"]' --call-kwargs '{"width": 80}'
        echo hello | tuirunner add --follow --stdin - cat
    """,
)
def add(args: Arguments) -> int:
    """Queue jobs, and print each id once its job is on disk. A job runs with this directory and
    this environment. Options end at the command's first word.

    `--each FILE` makes a job for each line of FILE (`-` is standard input). `{}` stands for the
    line, `{.}` for it without its extension, `{/}` for its base name, `{//}` for its folder, `{/.}`
    for its base name without the extension, and `{#}` for the job's number. With no placeholder the
    line is appended. A value always arrives as data, never as shell text.

    `--table FILE` makes a job for each row of a CSV or TSV file. `{lr}` stands for the cell under
    the heading `lr`, and `{1}` for the first. Any name takes the same path forms, as in `{data/.}`.
    In `--matrix`, `1..5` is a range and `\\,` a comma within a value.

    With `--file`, job options beat what the file says. A TOML file is checked whole before anything
    is stored. JSON Lines and `--each` are stored as they are read, so the first jobs start at once.

    With `--follow`, standard output holds only the jobs' own, one job after another. Ids, headings
    and the jobs' errors go to standard error.
    """
    args.at_most_one("wait", "follow")
    args.at_most_one("follow", "max-failures")
    submitter = Submitter(args)
    if args.flag("dry-run") or not (args.flag("wait") or args.flag("follow")):
        with Producer(settings_of(args)) as producer:
            _add(args, producer, submitter)
        return 0
    with open_queue(args) as queue:
        # From before the jobs exist, so that no discard of one goes unnoticed.
        cursor = queue.event_cursor()
        _add(args, queue, submitter)
        return _go_on(args, queue, submitter, cursor)


def _add(args: Arguments, queue: Producer, submitter: Submitter) -> None:
    with closing(_source(args, queue)) as source:
        if args.flag("dry-run"):
            rehearse(queue, source)
            return
        _store(queue, source, submitter, sys.stderr if args.flag("follow") else sys.stdout)
        if submitter.receipt.ids or source.schedules:
            _warn_of_groups(args, queue, submitter.receipt)
            say_if_nothing_starts(args, queue)
        else:
            say("No jobs were given.")


def _warn_of_groups(args: Arguments, queue: Producer, receipt: Receipt) -> None:
    is_alone = len(receipt.ids) == 1 and not any(map(args.flag, ("group", "file", *_EXPANSIONS)))
    if is_alone and args.flag("group-limit"):
        say("-j limits only this job. To limit several `add`s, give each `-g NAME`.", "yellow")
    if args.flag("group") and queue.halted(receipt):
        say("--max-failures has halted this group, so its jobs are held until `release`.", "yellow")


def _source(args: Arguments, queue: Producer) -> Source:
    fields = job_fields_of(args, queue)
    if args.flag("null") and not (args.flag("each") or args.flag("commands")):
        raise args.misuse("--null needs --each or --commands")
    if (path := args.text("file")) is None:
        return from_fields(fields | command_of(args, args.words), null=args.flag("null"))
    if args.words:
        raise args.misuse("give a command or --file, not both")
    for option in _EXPANSIONS:
        args.at_most_one("file", option)
    return from_file(path, fields)


def _store(queue: Producer, source: Source, submitter: Submitter, ids_to: TextIO) -> None:
    on_terminal, receipt = ids_to.isatty(), submitter.receipt
    try:
        with Interrupts() as interrupts:
            submitter.store(
                queue, source, interrupts, lambda ids: None if on_terminal else _print(ids, ids_to)
            )
    except (TuirunnerError, KeyboardInterrupt):
        if receipt.new:
            say(f"Stopped part way, with {named(receipt.new)} stored.", "yellow")
        raise
    if on_terminal and len(receipt.ids) > _MOST_IDS_ON_A_TERMINAL:
        print(receipt.ids, file=ids_to)
    elif on_terminal:
        _print(receipt.ids, ids_to)
    if receipt.groups and sys.stderr.isatty():
        names = [f"@{name}" for name in sorted(receipt.groups)]
        groups = ", ".join(names) if len(names) <= 4 else counted(len(names), "group")
        say(f"Added {counted(len(receipt.new))} to {groups}.")
    submitter.say_if_reused()


def _has_unread_input() -> bool:
    import select
    import stat

    if sys.stdin is None:
        return False
    found = os.fstat(descriptor := sys.stdin.fileno())
    if stat.S_ISREG(found.st_mode):
        return os.lseek(descriptor, 0, os.SEEK_CUR) < found.st_size
    pipe = select.poll()
    pipe.register(descriptor, select.POLLIN)
    return stat.S_ISFIFO(found.st_mode) and pipe.poll(0) != [(descriptor, select.POLLHUP)]


def _print(ids: Ids, file: TextIO) -> None:
    try:
        file.write("".join([f"{job_id}\n" for job_id in ids]))
        file.flush()
    except BrokenPipeError:
        silence(file)  # `add ... | head` wants fewer ids, not fewer jobs


def _go_on(args: Arguments, queue: "Queue", submitter: Submitter, cursor: int) -> int:
    if not submitter.receipt.ids:
        return 0

    from tuirunner.cli.batch.background import naming_background
    from tuirunner.cli.batch.counts import JobCounts
    from tuirunner.cli.output.logs import relay
    from tuirunner.cli.verbs.wait import report, say_if_stuck
    from tuirunner.preload import preload

    preload()
    # Someone who waits for a job may take it for a part of their pipeline.
    if not args.flag("stdin") and _has_unread_input():
        say("A job gets no input from here unless you add `--stdin -`.", "yellow")
    ids = submitter.receipt.ids.ascending()
    try:
        for job in queue.page(ids.runs[0][0], limit=1):  # unless it is already gone
            say_if_stuck(job)
        with naming_background(queue, ids):
            whole = not args.flag("follow") or relay(queue, ids)
            if submitter.max_failures:
                job_counts = JobCounts(queue, ids, submitter.receipt)
                while job_counts.unfinished and not job_counts.halted:
                    job_counts.rest()
                if job_counts.unfinished:
                    say(job_counts.halt_notice(), "red")
                    return 1
            return report(queue.wait(ids, after=cursor)) or int(not whole)
    except KeyboardInterrupt:
        say(f"No longer waiting for {named(ids)}, but nothing was cancelled.")
        raise
