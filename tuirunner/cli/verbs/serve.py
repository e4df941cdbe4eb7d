"""`serve`: a runner with no console, in the foreground or detached."""

import gc
import logging
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from tuirunner.cli.connection import command_for_runner, say_if_migrated
from tuirunner.cli.hosting import handover
from tuirunner.cli.hosting.options import (
    RUNNER_OPTIONS,
    given_flags,
    leave_terminal,
    logout_warning,
    refuse_runner_flags,
    runner_settings,
)
from tuirunner.cli.hosting.unit import systemd_unit
from tuirunner.cli.output.messages import flush, local_time, say
from tuirunner.cli.parsing.arguments import Arguments, Option, Verb
from tuirunner.cli.verbs.summary import print_summary
from tuirunner.client.queue import Queue
from tuirunner.model.errors import BadInput, Refused, RunnerLive, StoreBusy
from tuirunner.model.settings import Settings
from tuirunner.model.units import format_duration
from tuirunner.present.text import counted

_TRY_AGAIN = 1.0


@Verb(
    "",
    Option("detach", None, "Go to the background, and return once the runner is ready", short="d"),
    Option("print-unit", None, "Print a systemd user unit that runs this command"),
    *RUNNER_OPTIONS,
    Option("name", "NAME", "The runner's name, in place of one made from the host's"),
    Option("project", "PROJECT", "Take only this project's jobs", short="p", repeats=True),
    Option("label", "LABEL", "Also take jobs whose `runs_on` asks for this label", repeats=True),
    examples="""
        tuirunner serve --detach                  # in the background
        tuirunner serve -j 8 --max-per-project 2  # in the foreground, with limits
        tuirunner serve --detach --label gpu      # this machine has what some jobs ask for
        tuirunner serve --print-unit > tuirunner.service
    """,
)
def serve(args: Arguments) -> int:
    """Run jobs until drained, then print the summary.

    Ctrl+C or SIGTERM begins a drain that gives running jobs `grace` to finish, and a second one
    stops them now. Queued jobs stay queued for the next runner. If the terminal closes, the runner
    carries on. If the runner is killed its jobs go on, and the next runner adopts them.
    """
    args.at_most_one("detach", "print-unit")
    purpose = os.environ.pop(handover.PURPOSE, None)
    settings = handover.settings_handed_over() if purpose == "move" else _settings(args)
    if purpose == "check":
        if settings.store_key() != sys.stdin.read():
            raise BadInput("the settings now lead to another store: drain it, and start another")
        return 0
    if args.flag("print-unit"):
        print(systemd_unit(args, settings), end="")
        return 0
    if args.flag("detach"):
        return _detach(args, settings, purpose)
    if not _host(args, settings, purpose, lambda: None):
        return 0
    say("Drained.")
    with Queue(settings) as queue, suppress(OSError):  # the terminal may have closed long ago
        print_summary(sys.stdout, queue.summary())
        flush()
    return 0


def _settings(args: Arguments) -> Settings:
    return runner_settings(
        args,
        runner_name=args.text("name"),
        projects=args.texts("project") or None,
        labels=args.texts("label") or None,
    )


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"{local_time(record.created)} {record.getMessage()}", "yellow")


def _wait_for_the_store(settings: Settings) -> None:
    """A migration may be under way, or may be waiting for the last older runner to go."""
    while True:
        try:
            Queue(settings).close()
        except StoreBusy as error:
            say(f"Waiting for the store: {error}", "yellow")
            time.sleep(_TRY_AGAIN)
        else:
            return


def _host(
    args: Arguments, settings: Settings, purpose: str | None, on_ready: Callable[[], None]
) -> bool:
    """True if the runner drained, and False if it handed over to a console."""
    from tuirunner.runner.host import RunnerThread

    successor = handover.Successor(args, settings, given_flags(args, "detach"))
    runner = RunnerThread(settings, check_restart=successor.check)
    grace = format_duration(settings.grace)
    notices = iter(
        [f"Draining: running jobs have {grace}. Ctrl+C or SIGTERM again stops them now."]
    )

    def interrupt(*_: object) -> None:
        runner.interrupt()
        # Not through sys.stderr: the next signal may come while this one's line is in its buffer.
        with suppress(OSError):
            os.write(2, next(notices, "Stopping the running jobs.").encode() + b"\n")

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    signal.signal(signal.SIGHUP, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, handover.HANDLED_SIGNALS)
    if purpose == "restart":
        _wait_for_the_store(settings)
    logging.getLogger("tuirunner.runner").addHandler(_Warnings(logging.WARNING))
    with Queue(settings) as queue:
        try:
            runner.start()
        except RunnerLive:
            if settings.database_url is None:
                refuse_runner_flags(args, queue.runners())
            raise
        say_if_migrated(queue)
        workers = sum(each.max_workers for each in queue.runners() if each.name == runner.name)
    drain = command_for_runner(args, settings, "drain", runner.name)
    stop = drain if args.flag("detach") else "Ctrl+C"
    size = counted(workers, "worker")
    say(f"Runner {runner.name} (pid {os.getpid()}) is ready with {size}. {stop} stops it.")
    on_ready()
    gc.freeze()  # what has been loaded stays, so the collector need not look at it again
    runner.wait()
    if runner.handover == "restart":
        successor.replace_this_process()
    return not runner.handover


def _detach(args: Arguments, settings: Settings, purpose: str | None) -> int:
    """Fork. The child keeps standard error until it is ready, so it reports its own faults."""
    ready_to_read, ready_to_write = os.pipe()
    if child := os.fork():
        os.close(ready_to_write)
        with open(ready_to_read, "rb") as pipe:
            ready = pipe.read()
        if ready:
            if warning := logout_warning():
                say(warning, "yellow")
            return 0
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status <= 0:
            raise Refused("the runner ended before it was ready")
        return status

    def on_ready() -> None:
        leave_terminal()
        with suppress(BrokenPipeError):  # whoever asked for the runner may not have waited
            os.write(ready_to_write, b"ready")
        os.close(ready_to_write)

    os.setsid()
    os.chdir("/")
    # A pipe that the caller left open to us would keep its reader waiting for as long as we run.
    os.closerange(3, ready_to_write)
    os.closerange(ready_to_write + 1, max(map(int, os.listdir("/dev/fd"))) + 1)
    _host(args, settings, purpose, on_ready)
    return 0
