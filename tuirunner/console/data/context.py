"""The data that every view and dialog is given."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

from tuirunner.client.submission import Receipt
from tuirunner.console.data.activity import Activity
from tuirunner.console.data.backend import Backend
from tuirunner.console.data.changes import Changes
from tuirunner.console.data.monitor import Monitor


class Unsent(NamedTuple):
    """What had been typed in a form when Esc closed it."""

    typed: dict[str, tuple[str, int]]  # the text and cursor of each changed entry, by name
    focus: str


class Context(NamedTuple):
    backend: Backend
    monitor: Monitor
    changes: Changes
    activity: Activity
    unsent: dict[Hashable, Unsent]  # by the form's subject
    on_submitted: Callable[[Receipt], None]  # called before the screen's data is read again
