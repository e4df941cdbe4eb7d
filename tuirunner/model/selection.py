"""Which jobs an operation is about."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from tuirunner.model.ids import Ids
from tuirunner.model.states import Cause, State

# "line" puts running jobs first, then waiting ones in order, then the latest to finish.
Order = Literal["line", "newest", "oldest", "project", "priority", "time"]


class Selection(NamedTuple):
    """The jobs for which every given filter holds. With none given, all of them."""

    ids: Ids | None = None
    last: bool = False  # adds to `ids` the latest job that a person submitted
    projects: tuple[str, ...] = ()  # any of these
    states: tuple[State, ...] = ()  # any of these
    causes: tuple[Cause, ...] = ()  # any of these
    tags: tuple[str, ...] = ()  # all of these
    match: str | None = None  # in the name or the command, in either case
    since: float | None = None  # submitted at most this many seconds ago


ALL = Selection()

Target = Selection | int | Iterable[int]


def as_selection(target: Target) -> Selection:
    if isinstance(target, Selection):
        return target
    return Selection(ids=Ids([target] if isinstance(target, int) else target))
