"""`history`: who did what."""

import sys

from tuirunner.cli.connection import settings_of
from tuirunner.cli.output.messages import local_time, say, style_of
from tuirunner.cli.output.table import Cell, print_table
from tuirunner.cli.parsing.arguments import JSON, Arguments, Option, Verb
from tuirunner.client.reader import QueueReader
from tuirunner.model.history import Entry
from tuirunner.model.units import parse_duration
from tuirunner.present.health import TONES, entry_detail
from tuirunner.present.json_views import entry_json, print_json_array

_LATEST = 100


@Verb(
    "",
    Option("since", "DURATION", "Only what happened within this time"),
    JSON,
    examples="""
        tuirunner history --since 12h
        tuirunner history --json
    """,
)
def history(args: Arguments) -> int:
    """Show who changed jobs, limits, runners and schedules, from which host and when, oldest first.
    Runners' starts and deaths, dead letters, missed turns and changes of a schedule's health are
    there too. Without `--since` or `--json` it shows the latest 100 entries.
    """
    since = args.value("since", parse_duration)
    limit = _LATEST if since is None and not args.flag("json") else None
    with QueueReader(settings_of(args)) as queue:
        entries = queue.history(since, limit=limit)
    if args.flag("json"):
        print_json_array(map(entry_json, entries))
    elif not entries:
        say("Nothing has happened yet." if since is None else "Nothing happened in that time.")
    else:
        print_table(sys.stdout, ["WHEN", "BY", "ACTION", "TARGET", "?DETAIL"], map(_row, entries))
        if len(entries) == limit:
            say(f"These are the latest {limit}. --since goes further back.")
    return 0


def _row(entry: Entry) -> list[Cell]:
    action = (entry.action, style_of(TONES[entry.action]) if entry.action in TONES else "")
    return [local_time(entry.at), entry.by, action, entry.target, entry_detail(entry)]
