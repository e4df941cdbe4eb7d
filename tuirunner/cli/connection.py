"""From a command line to its settings and its queue."""

from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING

from tuirunner.cli.output.messages import say
from tuirunner.cli.parsing.arguments import Arguments
from tuirunner.config.settings import load_settings
from tuirunner.model.runner import Runner
from tuirunner.model.settings import Settings

if TYPE_CHECKING:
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


def say_if_too_big(jobs: Mapping[str, str], runners: list[Runner]) -> None:
    """`jobs` gives what to call a job of each shape."""
    from tuirunner.present.resources import too_big

    for sentence in islice(too_big(jobs, runners), 3):
        say(f"{sentence}.", "yellow")


def say_if_nothing_starts(args: Arguments, runners: list[Runner]) -> None:
    if not runners:
        start = command_here(args, "serve --detach")
        say(f"No runner is live, so jobs wait. {start} starts one.", "yellow")
    elif all(runner.state != "running" for runner in runners):
        resume = command_here(args, "drain --abort")
        say(f"The runner is {runners[0].state}, so jobs wait. {resume} resumes it.", "yellow")
