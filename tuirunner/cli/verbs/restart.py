"""`restart`: new code and settings for a runner whose jobs go on."""

import time

from tuirunner.cli.connection import command_here, settings_of
from tuirunner.cli.hosting.handover import ask_to_hand_over, live_runners
from tuirunner.cli.output.messages import say
from tuirunner.cli.parsing.arguments import Arguments, Option, Verb
from tuirunner.keeper.directory import Directory, Record
from tuirunner.keeper.processes import list_processes
from tuirunner.model.errors import Refused
from tuirunner.model.settings import Settings

_POLL = 0.005


@Verb(
    "",
    Option("runner", "RUNNER", "This runner of a cluster, in place of this home's"),
    examples="""
        tuirunner restart    # after an upgrade, or an edit of config.toml
    """,
)
def restart(args: Arguments) -> int:
    """Replace the runner by one with the installed code and the present settings, and return when
    that is ready. Running jobs go on, and so does a drain. If the settings have a fault, the old
    runner stays.

    The options and the environment that the runner was started with stay as they were. A runner
    that a console hosts goes to the background.
    """
    settings, name = settings_of(args), args.text("runner")
    chosen = [each for each in live_runners(settings.home) if name in (None, each[1].name)]
    if name is not None and not chosen:
        _restart_elsewhere(settings, name)
        return 0
    if not chosen:
        start = command_here(args, "serve --detach")
        raise Refused(f"no runner is live in this home; {start} starts one")
    # All leave before any is awaited, since a migration waits for the last.
    for directory, record in chosen:
        try:
            ask_to_hand_over(directory, "restart")
        except Refused as error:
            raise Refused(f"runner {record.name} was not restarted: {error}") from None
    for directory, record in chosen:
        if new := _await_successor(args, directory, record):
            say(f"Runner {new.name} (pid {new.pid}) has restarted.")
        else:
            say(f"Runner {record.name} has finished its drain.")
    return 0


def _await_successor(args: Arguments, directory: Directory, old: Record) -> Record | None:
    """The old runner's process becomes the new one, or waits for it, so this needs no deadline."""
    while directory.exists():
        record = directory.read()
        if record and record.began != old.began:
            return record
        if not list_processes([old.pid]) and directory.read() == record and directory.exists():
            raise Refused(
                f"the new runner did not start. Running jobs go on; {command_here(args, 'serve')} "
                "adopts them, or says what is wrong"
            )
        time.sleep(_POLL)
    return None


def _restart_elsewhere(settings: Settings, name: str) -> None:
    from tuirunner.client.restart import restart_through_the_store

    runner = restart_through_the_store(settings, name)
    say(f"Runner {runner.name} (pid {runner.pid} on {runner.host}) has restarted.")
