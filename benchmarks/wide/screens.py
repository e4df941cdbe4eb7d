"""The console, headless. Each time is from a key until all that is in sight has been read."""

from contextlib import closing
from typing import get_args

from textual.events import Paste

from benchmarks.wide.scene import FILTERS, Scene, Stopwatch
from tests.console.pilot import Operator
from tuirunner.console.app import Console
from tuirunner.model.selection import Order

_VIEWS = ("timeline", "dead letters", "keys", "runners", "schedules", "summary", "history")
# What each key shows, and the keys that lead back to the list of jobs.
_KEYS = (
    *((view, str(number), "1") for number, view in enumerate(_VIEWS, 2)),
    ("the end of the list", "G", "g"),
    ("the next page", "pagedown", "g"),
    ("projects", "tab", "escape"),
    ("a log", "enter", "escape"),
    ("details", "i", "escape"),
    ("the graph", "D", "escape"),
    ("every job on its own", "F", "F"),
    ("the submit form", "s", "escape"),
    ("the limits form", "l", "escape"),
    ("the drain form", "d", "escape"),
    ("the palette", ":", "escape"),
    ("help", "?", "escape"),
)
_ON_A_GROUP = (
    ("opening a group", "right", "left"),
    ("a group's details", "i", "escape"),
    ("a group's results", "C", "escape"),
    ("a group's graph", "D", "escape"),
    ("a group's edit form", "e", "escape"),
    ("the question before a group is cancelled", "c", "escape"),
)


def prompt(scene: Scene, watch: Stopwatch) -> None:
    """Those that should cost the same whatever is stored."""
    app = Console(scene.queue.settings)
    table = app.main.jobs.table
    with closing(watch("opening", Operator, app, (120, 36))) as operator:
        for name, key, back in _KEYS:
            watch(name, operator.burst, key)
            assert key != "G" or operator.job
            operator.burst(back)
        _of_a_group(scene, operator, watch)
        operator.burst("g")  # or the cursor would go with its job, to the middle of some order
        first, *others = get_args(Order)
        for order in (*others, first):
            watch(f"by {order}", operator.burst, "o")
            assert (table.listing.order, table.listing.loaded) == (order, True)
        for text in (*FILTERS, f"@{scene.group}"):
            operator.burst("/")
            app.post_message(Paste(text))
            watch(f"/{text}", operator.burst, "enter")
            assert (table.filter_text, table.listing.loaded) == (text, True)
            operator.burst("escape")


def _of_a_group(scene: Scene, operator: Operator, watch: Stopwatch) -> None:
    listing = operator.app.main.jobs.table.listing

    async def choose() -> None:
        listing.go_to(scene.group)

    for name, key, back in _ON_A_GROUP:
        operator.run(choose())
        assert operator.subject == scene.group
        watch(name, operator.burst, key)
        operator.burst(back)
