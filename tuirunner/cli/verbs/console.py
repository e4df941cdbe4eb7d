"""`console`: the console, and the runner that it hosts when no other is live."""

import os
import sys
from contextlib import ExitStack, closing

from tuirunner.cli.batch.submission import Submitter
from tuirunner.cli.connection import command_here
from tuirunner.cli.hosting.console_host import ConsoleHost
from tuirunner.cli.hosting.options import (
    HOST,
    RUNNER_OPTIONS,
    live_here,
    may_host,
    refuse_runner_flags,
    runner_settings,
)
from tuirunner.cli.hosting.terminal import Terminal, at_a_terminal, interrupt_main
from tuirunner.cli.hosting.terminal_session import LOOK_OPTIONS, Session, exit_status
from tuirunner.cli.interrupts import Interrupts
from tuirunner.cli.output.messages import say
from tuirunner.cli.parsing.arguments import Arguments, Option, Verb
from tuirunner.cli.verbs.summary import print_summary
from tuirunner.client.queue import Queue
from tuirunner.jobspec.sources import Source, from_file
from tuirunner.model.errors import BadInput, RunnerLive
from tuirunner.model.settings import Settings


@Verb(
    "[FILE...]",
    Option("read-only", None, "Only look: host no runner, and offer no key that changes anything"),
    HOST,
    *LOOK_OPTIONS,
    *RUNNER_OPTIONS,
    examples="""
        tuirunner                              # the same as `tuirunner console`
        tuirunner console -j 8 jobs.toml       # submit a job file and watch it run
        tuirunner console --read-only --theme light
    """,
)
def console(args: Arguments) -> int:
    """Open the console, and submit these job files. It hosts a runner unless this home has a live
    one, but on PostgreSQL only with `--host`.

    Jobs outlive the terminal: if that closes or the console crashes, the runner goes on in the
    background, and the next console attaches to it. SIGINT or SIGTERM drains a hosted runner,
    giving its jobs `grace`, and a second one stops them now. On SQLite, an attached console takes
    over from a runner that dies.
    """
    read_only = args.flag("read-only")
    for option in HOST, *RUNNER_OPTIONS:
        args.at_most_one("read-only", option.name)
    if read_only and args.words:
        raise args.misuse("a read-only console submits no files")
    if "-" in args.words:
        raise args.misuse("the console reads keys from standard input; `add --file -` reads jobs")
    settings = runner_settings(args)
    if not at_a_terminal():
        raise BadInput(
            f"the console needs a terminal (over SSH, `ssh -t`). {command_here(args, 'serve')} "
            f"runs jobs without one, and {command_here(args, 'list')} shows them."
        )

    with Terminal() as terminal:
        return _open(args, settings, terminal)


def _open(args: Arguments, settings: Settings, terminal: Terminal) -> int:
    hosts = not args.flag("read-only") and may_host(args, settings)
    with ExitStack() as stack:
        sources = [stack.enter_context(closing(from_file(path, {}))) for path in args.words]
        queue = stack.enter_context(Queue(settings, read_only=args.flag("read-only")))
        read_only = queue.read_only
        for path, source in zip(args.words, sources, strict=True):
            _check(queue, path, source)
        session = Session(
            terminal,
            settings,
            read_only=read_only,
            theme=args.text("theme"),
            ascii_only=args.flag("ascii"),
        )
        host = ConsoleHost(args, settings, terminal, session)
        try:
            if hosts:
                terminal.on_interrupt = host.interrupt
                _host_unless_one_is_live(args, queue, host)
            terminal.on_interrupt = interrupt_main
            if terminal.interrupted:
                raise KeyboardInterrupt
            for source in sources:
                Submitter(args).store(queue, source, Interrupts())
            terminal.on_interrupt = host.interrupt
        except BaseException:
            terminal.on_interrupt = host.interrupt
            host.finish("failed")
            raise

    if not read_only:
        host.watch()
    if host.finish(ending := session.run()):
        with Queue(settings) as queue:
            say("Drained.")
            print_summary(sys.stdout, queue.summary())
    return exit_status(ending)


def _check(queue: Queue, path: str, source: Source) -> None:
    """Find a file's faults before anything is started or stored."""
    if source.job_file:
        queue.submit_many(source.jobs, dry_run=True)
    elif os.path.isfile(path):  # a stream is read as it is stored, so this needs its own
        with closing(from_file(path, {})) as again:
            queue.submit_many(again.jobs, dry_run=True)


def _host_unless_one_is_live(args: Arguments, queue: Queue, host: ConsoleHost) -> None:
    if not live_here(queue):
        try:
            host.start()
        except RunnerLive:
            # On a shared store this is about the name, which a dead runner may still hold.
            if queue.settings.database_url and not live_here(queue):
                raise
        else:
            return
    refuse_runner_flags(args, live_here(queue))
