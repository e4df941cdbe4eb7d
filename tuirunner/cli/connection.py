"""From a command line to its settings and its queue."""

from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING

from tuirunner.cli.output.messages import say
from tuirunner.cli.parsing.arguments import Arguments
from tuirunner.config.settings import load_settings
from tuirunner.model.resources import Request
from tuirunner.model.runner import Runner
from tuirunner.model.settings import Settings

if TYPE_CHECKING:
    from tuirunner.client.base import Client
    from tuirunner.client.queue import Queue


def settings_of(args: Arguments) -> Settings:
    return load_settings({"home": args.text("home")})


def open_queue(args: Arguments) -> "Queue":
    """The whole queue. `add`, `list` and `status` start sooner by opening only their part."""
    from tuirunner.client.queue import Queue

    return Queue(settings_of(args))


def command_here(args: Arguments, words: str) -> str:
    """A command to suggest, which acts on the same home as the one that was typed."""
    if (home := args.text("home")) is None:
        return f"`tuirunner {words}`"

    import shlex

    return f"`tuirunner --home {shlex.quote(home)} {words}`"


def say_if_too_big(jobs: Mapping[Request, str], runners: list[Runner]) -> None:
    """`jobs` gives what to call a job that makes each request."""
    from tuirunner.present.resources import too_big

    for sentence in islice(too_big(jobs, runners), 3):
        say(f"{sentence}.", "yellow")


def command_for_runner(args: Arguments, settings: Settings, verb: str, name: str) -> str:
    """On a cluster it names the runner, and so means the same on every machine."""
    import shlex

    return command_here(args, verb + f" --runner {shlex.quote(name)}" * bool(settings.database_url))


def say_if_migrated(queue: "Client") -> bool:
    if database := queue.migrated_to():
        from tuirunner.present.text import migrated_text

        say(f"Note: {migrated_text(database)}.", "yellow")
    return bool(database)


def say_if_nothing_starts(args: Arguments, queue: "Client") -> None:
    if say_if_migrated(queue):
        return
    if not (runners := queue.runners()):
        start = command_here(args, "serve --detach")
        say(f"No runner is live, so jobs wait. {start} starts one.", "yellow")
    elif not any(runner.takes_work for runner in runners):
        import shlex

        first, is_plain = runners[0], len(runners) == 1 and runners[0].is_here
        which = f" --runner {shlex.quote(first.name)}"
        words = f"resume{which}" if first.paused else "drain --abort" + which * (not is_plain)
        what = f"The runner is {first.condition}" if len(runners) == 1 else "No runner takes work"
        whom = "it" if len(runners) == 1 else first.name
        say(f"{what}, so jobs wait. {command_here(args, words)} resumes {whom}.", "yellow")
