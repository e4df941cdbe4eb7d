"""`events`: each change of a job's state, as JSON Lines."""

import json
import select
import sys
import time
from functools import partial

from tuirunner.cli.connection import open_queue
from tuirunner.cli.output.messages import say
from tuirunner.cli.parsing.arguments import Arguments, Option, Verb, whole_number
from tuirunner.client.queue import Queue
from tuirunner.model.views import Event
from tuirunner.present.json_views import iso_time

_POLL_SECONDS = 0.1


@Verb(
    "",
    Option(
        "follow", None, "Print events as they happen, from now unless --after is given", short="f"
    ),
    Option("after", "CURSOR", "Only events after the one with this cursor"),
    examples="""
        tuirunner events
        tuirunner events --follow --after 0 | head -3
    """,
)
def events(args: Arguments) -> int:
    """Print a line of JSON for each time that a job entered a state, oldest first: `cursor`, `at`,
    `id`, `state`, `cause`, `name`, `project`, `schedule` and `runner`. Jobs that changed together
    share a cursor.
    """
    follow = args.flag("follow")
    cursor = args.value("after", partial(whole_number, least=0))
    with open_queue(args) as queue:
        if cursor is None:
            cursor = queue.event_cursor() if follow else 0
        while (found := queue.events(cursor)) or follow:
            # Some cursors never have an event. Events were missed only if the gap ends at the
            # oldest one that is still kept.
            if cursor and found and cursor + 1 < found[0].cursor <= queue.events(limit=1)[0].cursor:
                say(f"Events {cursor + 1} to {found[0].cursor - 1} are no longer kept.", "yellow")
            for event in found:
                _print_event(queue, event)
                cursor = event.cursor
            if not found:
                _rest()
    return 0


def _print_event(queue: Queue, event: Event) -> None:
    at = iso_time(event.at)
    for job in queue.subjects(event):
        what = {
            "cursor": event.cursor,
            "at": at,
            "id": job.id,
            "state": event.state,
            "cause": event.cause,
        }
        print(json.dumps(what | job._asdict() | {"runner": event.runner}))


def _rest() -> None:
    """Sleep, but end if the reader has gone: the next event might be days away."""
    sys.stdout.flush()
    watched = select.poll()
    # macOS reports a hang-up only to a poll that asks for some event. A pipe is nearly always
    # writable, so this poll returns at once and cannot also be the sleep.
    watched.register(sys.stdout, select.POLLOUT)
    if any(what & (select.POLLERR | select.POLLHUP) for _, what in watched.poll(0)):
        raise BrokenPipeError
    time.sleep(_POLL_SECONDS)
