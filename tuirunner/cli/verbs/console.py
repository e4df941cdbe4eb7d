"""`console`: the console, and the runner that it hosts when no other is live."""

import os
import sys
import threading
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING

from tuirunner.cli.batch.submission import Submitter
from tuirunner.cli.connection import command_here
from tuirunner.cli.hosting.options import (
    RUNNER_OPTIONS,
    logout_warning,
    refuse_runner_flags,
    runner_settings,
)
from tuirunner.cli.hosting.terminal import Terminal, at_a_terminal, interrupt_main
from tuirunner.cli.hosting.terminal_session import LOOK_OPTIONS, Ending, Session, exit_status
from tuirunner.cli.interrupts import Interrupts
from tuirunner.cli.output.messages import say
from tuirunner.cli.parsing.arguments import Arguments, Option, Verb
from tuirunner.cli.verbs.summary import print_summary
from tuirunner.client.queue import Queue
from tuirunner.jobspec.sources import Source, from_file
from tuirunner.model.errors import BadInput, RunnerLive, StoreError
from tuirunner.model.settings import Settings

if TYPE_CHECKING:
    from tuirunner.runner.host import RunnerThread

# A runner with nothing to finish ends well within this. For any other, the prompt does not wait.
PATIENCE = 2.0


@Verb(
    "[FILE...]",
    Option("read-only", None, "Only look: host no runner, and offer no key that changes anything"),
    *LOOK_OPTIONS,
    *RUNNER_OPTIONS,
    examples="""
        tuirunner                              # the same as `tuirunner console`
        tuirunner console -j 8 jobs.toml       # submit a job file and watch it run
        tuirunner console --read-only --theme light
    """,
)
def console(args: Arguments) -> int:
    """Open the console, and submit these job files. It hosts a runner unless one is live.

    Jobs outlive the terminal: if that closes or the console crashes, the runner goes on in the
    background, and the next console attaches to it. SIGINT or SIGTERM drains a hosted runner,
    giving its jobs `grace`, and a second one stops them now.
    """
    read_only = args.flag("read-only")
    for option in RUNNER_OPTIONS:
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

    terminal = Terminal(stand_in=True)
    with ExitStack() as stack:
        sources = [stack.enter_context(closing(from_file(path, {}))) for path in args.words]
        queue = stack.enter_context(Queue(settings, read_only=read_only))
        for path, source in zip(args.words, sources, strict=True):
            _check(queue, path, source)
        session = Session(
            terminal,
            settings,
            read_only=read_only,
            theme=args.text("theme"),
            ascii_only=args.flag("ascii"),
        )
        runner = None if read_only else _host(args, queue, terminal)
        try:
            terminal.on_interrupt = interrupt_main
            if terminal.interrupted:
                raise KeyboardInterrupt
            for source in sources:
                Submitter(args).store(queue, source, Interrupts())
            terminal.on_interrupt = runner.interrupt if runner else session.close
        except BaseException:
            if runner:
                _dismiss(runner, terminal, 1)
            raise

    if runner is None:
        return exit_status(session.run())
    threading.Thread(target=_close_at_end, args=(runner, session), daemon=True).start()
    ending = session.run(runner.name)
    _go_on_without_console(args, settings, runner, terminal, ending)
    return exit_status(ending)


def _check(queue: Queue, path: str, source: Source) -> None:
    """Find a file's faults before anything is started or stored."""
    if source.job_file:
        queue.submit_many(source.jobs, dry_run=True)
    elif os.path.isfile(path):  # a stream is read as it is stored, so this needs its own
        with closing(from_file(path, {})) as again:
            queue.submit_many(again.jobs, dry_run=True)


def _host(args: Arguments, queue: Queue, terminal: Terminal) -> "RunnerThread | None":
    """The new runner, or None if there is a live one to attach to."""
    if not queue.runners():
        from tuirunner.runner.host import RunnerThread

        runner = RunnerThread(queue.settings, stay=True)
        terminal.on_interrupt = runner.interrupt
        try:
            runner.start()
        except RunnerLive:
            # On a shared store this is about the name, which a dead runner may still hold.
            if queue.settings.database_url and not queue.runners():
                raise
        else:
            return runner
    refuse_runner_flags(args, queue.runners())
    return None


def _close_at_end(runner: "RunnerThread", session: Session) -> None:
    with suppress(Exception):  # raised again in the main thread, once the terminal is restored
        runner.wait()
    session.close()


def _go_on_without_console(
    args: Arguments, settings: Settings, runner: "RunnerThread", terminal: Terminal, ending: Ending
) -> None:
    """Returns when the runner has ended, which may be long after the shell has its prompt."""
    if runner.wait(0) or _has_drained(settings, runner.name):
        _dismiss(runner, terminal, exit_status(ending))
        with Queue(settings) as queue:
            say("Drained.")
            print_summary(sys.stdout, queue.summary())
    elif ending in ("quit", "failed"):
        _dismiss(runner, terminal, exit_status(ending))
    else:
        runner.exit_when_drained()
        if ending == "crashed":
            say("The console crashed, but no job was harmed.", "red")
        say(
            f"Runner {runner.name} (pid {os.getpid()}) goes on in the background. "
            f"{command_here(args, 'console')} attaches to it; "
            f"{command_here(args, 'drain')} stops it."
        )
        _detach(runner, terminal, exit_status(ending))


def _has_drained(settings: Settings, name: str) -> bool:
    with suppress(StoreError), Queue(settings) as queue:
        return any(each.name == name and each.state == "drained" for each in queue.runners())
    return False


def _dismiss(runner: "RunnerThread", terminal: Terminal, status: int) -> None:
    """A drain with no deadline, because a job may have started that nobody was asked about."""
    terminal.on_interrupt = runner.interrupt
    runner.exit_when_drained()
    runner.drain(None)
    if not runner.wait(PATIENCE):
        say(
            f"Runner {runner.name} (pid {os.getpid()}) finishes what it has started in the "
            "background, and then exits."
        )
        _detach(runner, terminal, status)


def _detach(runner: "RunnerThread", terminal: Terminal, status: int) -> None:
    if not terminal.lost and (warning := logout_warning()):
        say(warning, "yellow")
    terminal.give_back(status)
    runner.wait()
