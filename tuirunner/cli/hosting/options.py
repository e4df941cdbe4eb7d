"""What the verbs that host a runner share: their options, and leaving the terminal."""

import getpass
import json
import os
import subprocess
import sys

from tuirunner.cli.connection import command_here
from tuirunner.cli.output.messages import silence
from tuirunner.cli.parsing.arguments import Arguments, Option
from tuirunner.client.queue import Queue
from tuirunner.config.settings import load_settings
from tuirunner.model.errors import BadInput
from tuirunner.model.settings import Settings
from tuirunner.model.views import Runner

RUNNER_OPTIONS = (
    Option("max-workers", "N", "Run at most N jobs at once", short="j"),
    Option("max-per-project", "N", "Run at most N jobs of one project at once"),
    Option("project-limits", "A=1,B=3", "Limits for single projects"),
    Option("grace", "DURATION", "How long running jobs get to finish after Ctrl+C or SIGTERM"),
    Option("kill-grace", "DURATION", "How long a job that is being stopped gets from TERM to KILL"),
    Option("total-cpus", "N", "Share out N CPUs, in place of those that are found"),
    Option("total-memory", "SIZE", "Share out this much memory, in place of what is found"),
    Option("gpu-devices", "2,3", "Share out these GPUs, in place of those that are found"),
    Option("total-resources", "A=1,B=3", "Other things to share out, such as licences"),
)


HOST = Option("host", None, "On PostgreSQL, host a runner, which takes anybody's jobs")


def runner_settings(args: Arguments, **more: object) -> Settings:
    flags = {option.name.replace("-", "_"): args.text(option.name) for option in RUNNER_OPTIONS}
    return load_settings({"home": args.text("home"), **flags, **more})


def runner_flags(args: Arguments) -> list[str]:
    """The runner options that were given, spelled out to hand on."""
    return [f"--{each.name}={text}" for each in RUNNER_OPTIONS for text in args.texts(each.name)]


def given_flags(args: Arguments, *left_out: str) -> list[str]:
    """All the options that were given but these and `--home`, spelled out to hand on."""
    names = [name for name in args.given if name not in ("home", *left_out)]
    return [f"--{name}={text}" for name in names for text in args.texts(name)]


def may_host(args: Arguments, settings: Settings) -> bool:
    """Someone who only looks at a cluster, or submits to it, must not become one of its runners."""
    if args.flag("host") or not settings.database_url:
        return True
    if flags := _flag_names(args):
        raise BadInput(f"{flags} cannot apply: on PostgreSQL, a runner is hosted only with --host")
    return False


def live_here(queue: Queue) -> list[Runner]:
    return [runner for runner in queue.runners() if runner.is_here]


def refuse_runner_flags(args: Arguments, live: list[Runner]) -> None:
    """Options for a runner that will not be started must not be silently lost."""
    if (flags := _flag_names(args)) and live:
        raise BadInput(
            f"{flags} cannot apply: runner {live[0].name} (pid {live[0].pid}) is "
            f"already live\n{command_here(args, 'limit')} changes its limits, and "
            f"{command_here(args, 'drain')} stops it."
        )


def _flag_names(args: Arguments) -> str:
    return ", ".join(flag.partition("=")[0] for flag in runner_flags(args))


def leave_terminal() -> None:
    """Let go of the standard streams, so that nothing waits on this process or breaks it."""
    for stream in (sys.__stdin__, sys.__stdout__, sys.__stderr__):
        if stream is not None:
            silence(stream)


def logout_warning() -> str | None:
    """A line to show on detaching, if systemd will end this process when its user logs out."""
    if "XDG_SESSION_ID" not in os.environ or not _logind_kills(getpass.getuser()):
        return None
    return (
        "systemd here ends your processes at logout, this runner too. To outlast a logout, run "
        "`loginctl enable-linger` and install the unit from `tuirunner serve --print-unit`."
    )


def _logind_kills(user: str) -> bool:
    # logind is asked, not its files read, because the default is chosen when it is built.
    ask = ["busctl", "--json=short", "get-property", "org.freedesktop.login1"]
    ask += ["/org/freedesktop/login1", "org.freedesktop.login1.Manager"]
    ask += ["KillUserProcesses", "KillOnlyUsers", "KillExcludeUsers"]
    try:
        answer = subprocess.run(ask, capture_output=True, check=True, timeout=2).stdout
        everyone, only, spared = (json.loads(line)["data"] for line in answer.splitlines())
    except (OSError, subprocess.SubprocessError, ValueError):
        return False
    return user not in (spared or ["root"]) and bool(user in only if only else everyone)
