"""`pause`, `resume` and `limit`."""

import shlex
import sys

from tuirunner.cli.connection import command_here, open_queue
from tuirunner.cli.output.messages import say
from tuirunner.cli.output.table import print_table
from tuirunner.cli.parsing.arguments import Arguments, Option, Verb
from tuirunner.client.queue import Queue
from tuirunner.config.settings import parse_limit
from tuirunner.jobspec.faults import suggestion
from tuirunner.jobspec.values import group_name, label
from tuirunner.model.errors import BadInput, Refused
from tuirunner.model.groups import group_in
from tuirunner.model.selection import Selection


@Verb(
    "[PROJECT...]",
    Option("runner", "RUNNER", "Pause this runner, which stays and takes no work"),
    examples="""
        tuirunner pause web api
        tuirunner pause    # everything
    """,
)
def pause(args: Arguments) -> int:
    """Start nothing from these projects, or from any, until `resume`. Running jobs go on."""
    projects = _projects(args)
    if (runner := args.text("runner")) is not None:
        with open_queue(args) as queue:
            queue.pause_runner(runner)
        resume = command_here(args, f"resume --runner {shlex.quote(runner)}")
        say(f"Paused runner {runner}. Its running jobs go on. {resume} brings it back.")
        return 0
    with open_queue(args) as queue:
        known = queue.counts(Selection(projects=tuple(projects))) if projects else {}
        queue.pause(*projects)
    say(f"Paused {', '.join(projects) or 'everything'}. Running jobs go on.")
    if unknown := [name for name in projects if name not in known]:
        say(f"There are no jobs of {', '.join(unknown)} yet.", "yellow")
    if group := next(filter(group_in, unknown), None):
        hold = command_here(args, f"hold {shlex.quote(group)}")
        say(f"`pause` takes projects. To stop a group from starting jobs, use {hold}.", "yellow")
    return 0


@Verb(
    "[PROJECT...]",
    Option("runner", "RUNNER", "Let this paused runner take work again"),
    Option("force", None, "Put a store that was migrated back in use; its jobs may run in both"),
    examples="""
        tuirunner resume web
        tuirunner resume
    """,
)
def resume(args: Arguments) -> int:
    """Let these projects, or all, start jobs again. A paused runner is resumed only by name."""
    projects = _projects(args)
    if (runner := args.text("runner")) is not None:
        with open_queue(args) as queue:
            queue.resume_runner(runner)
        say(f"Resumed runner {runner}.")
        return 0
    with open_queue(args) as queue:
        status = queue.status()
        known = {project.name for project in status.projects}
        for name in projects:
            if name not in known:
                raise Refused(f"there is no project {name!r}{suggestion(name, known)}")
        queue.resume(*projects, force=args.flag("force"))
    say(f"Resumed {', '.join(projects) or 'everything'}.")
    for name in (each.name for each in status.runners if each.paused and not projects):
        command = command_here(args, f"resume --runner {shlex.quote(name)}")
        say(f"Runner {name} stays paused until {command}.", "yellow")
    return 0


@Verb(
    "[N]",
    Option("project", "PROJECT", "The limit of this project", short="p"),
    Option("key", "KEY", "The limit of this key"),
    Option("group", "GROUP", "The limit of this group", short="g"),
    Option("per-project", None, "`max_per_project`: the limit of projects with none of their own"),
    Option("runner", "RUNNER", "`max_workers` of this runner alone"),
    examples="""
        tuirunner limit 8                  # max_workers
        tuirunner limit 2 --project web
        tuirunner limit 2 --key db
        tuirunner limit default -p web     # back to the configured value
        tuirunner limit                    # show the limits in force
    """,
)
def limit(args: Arguments) -> int:
    """Change a limit, by default `max_workers`, with or without a live runner. It holds until it is
    changed again or overridden at a start. Lowering a limit stops nothing that runs.

    `default` in place of N goes back to the configured value, which for a group is no limit. With
    no N, show the limits.
    """
    args.at_most_one("project", "key", "group", "per-project", "runner")
    if not args.words:
        if args.given.keys() - {"home"}:
            raise args.misuse("`limit` needs N, or `default`")
        with open_queue(args) as queue:
            _print_limits(queue)
        return 0

    if args.words[0] == "0":
        raise BadInput(f"limit: the least is 1. To start nothing, use {_in_place_of_zero(args)}.")
    try:
        number = None if args.words[0].lower() == "default" else parse_limit(args.words[0])
    except BadInput as error:
        raise BadInput(f"limit: {error}") from None
    with open_queue(args) as queue:
        queue.set_limit(
            number,
            project=args.value("project", label),
            key=args.value("key", label),
            group=args.value("group", group_name),
            per_project=args.flag("per-project"),
            runner=args.text("runner"),
        )
    what = "max_per_project" if args.flag("per-project") else "max_workers"
    for kind in ("project", "key", "group", "runner"):
        if args.flag(kind):
            what = f"The limit of {kind} {args.text(kind)}"
    default = "gone" if args.flag("group") else "back at its configured value"
    say(f"{what} is {default if number is None else f'now {number}'}.")
    return 0


def _in_place_of_zero(args: Arguments) -> str:
    if project := args.text("project"):
        return command_here(args, f"pause {shlex.quote(project)}")
    if runner := args.text("runner"):
        return command_here(args, f"pause --runner {shlex.quote(runner)}")
    if group := args.value("group", group_name):
        return command_here(args, f"hold {shlex.quote('@' + group)}")
    everything = command_here(args, "pause")
    return f"{everything}, or `hold` the key's jobs" if args.flag("key") else everything


def _projects(args: Arguments) -> list[str]:
    if args.words and args.flag("runner"):
        raise args.misuse("give projects or --runner, not both")
    try:
        return [label(word) for word in args.words]
    except BadInput as error:
        raise BadInput(f"PROJECT: {error}") from None


def _print_limits(queue: Queue) -> None:
    status = queue.status()
    limits: list[tuple[str, int | None, int]]
    limits = [("max_workers", status.max_workers, status.counts["running"])]
    limits += [(f"project {p.name}", p.limit, p.counts["running"]) for p in status.projects]
    limits += [(f"key {key.name}", key.limit, key.running) for key in queue.keys()]  # noqa: SIM118
    limits += [
        (f"group {group.name}", group.limit, group.counts["running"])
        for group in queue.groups(unfinished=True, limited=True)
    ]
    rows = [[name, str(most), str(running)] for name, most, running in limits]
    if status.max_per_project:
        rows.insert(1, ["max_per_project", str(status.max_per_project), ""])
    print_table(sys.stdout, ["LIMIT OF", ">LIMIT", ">RUNNING"], rows)
