"""`groups`: each group's counts, its limit and the time that it has left."""

import sys
from collections.abc import Iterator

from tuirunner.cli.connection import settings_of
from tuirunner.cli.output.messages import roughly, say, style_of
from tuirunner.cli.output.table import Cell, count_cell, print_table
from tuirunner.cli.parsing.arguments import JSON, Arguments, Option, Verb, whole_number
from tuirunner.client.reader import QueueReader
from tuirunner.jobspec.values import group_name
from tuirunner.model.groups import MARK
from tuirunner.model.states import STATES
from tuirunner.model.views import Group
from tuirunner.present.json_views import group_json, print_json_array

_SHOWN = 50


@Verb(
    "[GROUP...]",
    Option("unfinished", None, "Only those with a job that has yet to end"),
    Option("limit", "N", f"Only the latest N (default: {_SHOWN} on a terminal)", short="n"),
    JSON,
    examples="""
        tuirunner groups
        tuirunner groups --unfinished --json
    """,
)
def groups(args: Arguments) -> int:
    """List groups, the oldest first, with their counts, their limits and the time that is left.
    That is worked out from a group's own runs, so there is none until one has succeeded. In its
    place a group may be `halted` by `--max-failures`, still `loading`, or `cut short` because a
    submission to it stopped part way.
    """
    limit = args.value("limit", whole_number)
    is_for_a_person = sys.stdout.isatty() and not args.flag("json")
    with QueueReader(settings_of(args)) as queue:
        if args.words:
            found = [queue.group(group_name(word)) for word in args.words]
        else:
            most = limit or (_SHOWN if is_for_a_person else None)
            found = queue.groups(limit=most, unfinished=args.flag("unfinished"))
    if args.flag("json"):
        print_json_array(map(group_json, found))
    elif found:
        counts = [f"?>{state.upper()}" for state in STATES]
        used = [any(group.counts[state] for group in found) for state in STATES]
        rows = ([*_row(group, used)] for group in found)
        print_table(sys.stdout, ["GROUP", "PROJECT", *counts, "?>LIMIT", "?>LEFT"], rows)
        if is_for_a_person and not limit and len(found) == _SHOWN:
            say(f"These are the latest {_SHOWN}. `--limit N` shows more.")
    elif args.flag("unfinished"):
        say("No group is unfinished.")
    else:
        say("No groups. Jobs that are submitted together make one.")
    return 0


def _row(group: Group, used: list[bool]) -> Iterator[Cell]:
    yield MARK + group.name
    yield group.project
    for state, is_used in zip(STATES, used, strict=True):
        yield count_cell(group.counts[state], style_of(state)) if is_used else ""
    yield str(group.limit or "")
    if group.halted and group.unfinished:
        yield "halted", "red"
    elif group.cut_short:
        yield "cut short", "red"
    elif group.loading:
        yield "loading"
    else:
        yield "" if group.time_left is None else roughly(group.time_left)
