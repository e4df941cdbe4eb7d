"""`restart`: new code and settings for a runner whose jobs go on."""

import time

from tuirunner.cli.connection import command_here, settings_of
from tuirunner.cli.hosting.handover import ask_to_hand_over, live_runners
from tuirunner.cli.output.messages import say
from tuirunner.cli.parsing.arguments import Arguments, Option, Verb
from tuirunner.client.restart import ask_through_the_store, successors
from tuirunner.keeper.directory import Directory, Record
from tuirunner.keeper.processes import list_processes
from tuirunner.model.errors import Refused

_POLL = 0.005


@Verb(
    "",
    Option("runner", "RUNNER", "This runner of a cluster, in place of this home's"),
    Option("all", None, "Every runner of the cluster"),
    examples="""
        tuirunner restart          # after an upgrade, or an edit of config.toml
        tuirunner restart --all    # on every machine, each with its own code and settings
    """,
)
def restart(args: Arguments) -> int:
    """Replace this home's runner by one with the installed code and the present settings, and
    return when that is ready. Running jobs go on, and so does a drain or a pause. If the settings
    have a fault, the old runner stays.

    The options and the environment that the runner was started with stay as they were. A runner
    that a console hosts goes to the background.
    """
    args.at_most_one("runner", "all")
    settings, name = settings_of(args), args.text("runner")
    here = [each for each in live_runners(settings.home) if name in (None, each[1].name)]
    elsewhere = []
    if (name is not None and not here) or (args.flag("all") and settings.database_url):
        elsewhere = ask_through_the_store(settings, name)
    if not (here or elsewhere):
        advice = f"{command_here(args, 'serve --detach')} starts one"
        if settings.database_url:
            advice = "name another with --runner, or give --all"
        raise Refused(f"no runner is live in this home; {advice}")
    # One runner's refusal does not keep the others from being restarted, or from being reported.
    refusals = _restart_here(args, here)
    for new in successors(settings, elsewhere) if elsewhere else ():
        if isinstance(new, Refused):
            refusals.append(str(new))
        else:
            say(f"Runner {new.name} (pid {new.pid} on {new.host}) has restarted.")
    if refusals:
        raise Refused("\n".join(refusals))
    return 0


def _restart_here(args: Arguments, chosen: list[tuple[Directory, Record]]) -> list[str]:
    """Returns what went wrong. All leave before any is awaited, since a migration waits for the
    last."""
    refusals, left = [], []
    for directory, record in chosen:
        try:
            ask_to_hand_over(directory, "restart")
            left.append((directory, record))
        except Refused as error:
            refusals.append(f"runner {record.name} was not restarted: {error}")
    for directory, record in left:
        try:
            if new := _await_successor(args, directory, record):
                say(f"Runner {new.name} (pid {new.pid}) has restarted.")
            else:
                say(f"Runner {record.name} has finished its drain.")
        except Refused as error:
            refusals.append(str(error))
    return refusals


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
