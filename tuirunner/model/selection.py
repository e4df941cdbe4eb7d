"""Which jobs an operation is about."""

from collections.abc import Iterable, Mapping
from operator import index
from typing import Any, Literal, NamedTuple, SupportsIndex, cast

from tuirunner.model.errors import BadInput
from tuirunner.model.groups import group_in
from tuirunner.model.ids import Ids
from tuirunner.model.states import CAUSES, STATES, Cause, State
from tuirunner.model.units import shown

# "line" puts running jobs first, then waiting ones in order, then the latest to finish.
Order = Literal["line", "newest", "oldest", "project", "priority", "time"]

MAX_MATCH = 4096  # characters
MAX_PROJECTS = 10_000
MAX_TAGS = 100
MAX_PARAMS = 100


class Selection(NamedTuple):
    """The jobs for which every given filter holds. With none given, all of them."""

    ids: Ids | None = None
    last: bool = False  # adds to `ids` the jobs of the latest submission that a person made
    projects: tuple[str, ...] = ()  # any of these
    states: tuple[State, ...] = ()  # any of these
    causes: tuple[Cause, ...] = ()  # any of these
    tags: tuple[str, ...] = ()  # all of these
    match: str | None = None  # in the name or the command, in either case
    since: float | None = None  # submitted at most this many seconds ago
    groups: tuple[str, ...] = ()  # adds to `ids` the jobs of these
    # Each is a project and a job's name. It adds those of the project's latest submission with it.
    names: tuple[tuple[str, str], ...] = ()
    schedules: tuple[str, ...] = ()  # fired by any of these

    @property
    def names_jobs(self) -> bool:
        """Whether it says which jobs it means, and not only what they are like."""
        return self.ids is not None or bool(self.last or self.groups or self.names)

    # Each name with one of the values that are given for it. A mapping is taken too.
    params: tuple[tuple[str, str], ...] = ()
    runners: tuple[str, ...] = ()  # running on any of these, or last run there


ALL = Selection()

# A call or a future stands for its job's id. The only text that it can have is `@GROUP`.
Target = Selection | SupportsIndex | str | Iterable[SupportsIndex | str]


def is_search(selection: Selection) -> bool:
    """Whether counting it means looking at jobs, since no count is kept for it."""
    bounded = selection.ids is not None or selection.since is not None
    attributes = selection.schedules, selection.runners, selection.tags, selection.params
    return bool(bounded or any(attributes) or selection.match)


def as_selection(target: Target) -> Selection:
    if isinstance(target, Selection):
        return _checked(target)
    if isinstance(target, Ids | range):
        return Selection(ids=Ids(target))
    is_one = isinstance(target, str | bytes) or not isinstance(target, Iterable)
    ids, groups = list[int](), list[str]()
    for item in cast("Iterable[Any]", [target] if is_one else target):
        if hasattr(item, "__index__"):
            ids.append(index(item))
        elif isinstance(item, str) and (group := group_in(item)):
            groups.append(group)
        else:
            raise BadInput(f"expected a job's id, ids, @GROUP or a Selection, not {shown(item)}")
    return Selection(ids=Ids(ids) if ids or not groups else None, groups=tuple(groups))


def _checked(selection: Selection) -> Selection:
    """A slip must not quietly select no job, and SQL has limits of its own."""
    for name in ("groups", "projects", "states", "causes", "schedules", "runners", "tags"):
        if isinstance(text := getattr(selection, name), str):
            raise BadInput(f"{name}: expected a tuple such as ({shown(text)},)")
    for given, known in (selection.states, STATES), (selection.causes, CAUSES):
        for word in given:
            if word not in known:
                raise BadInput(f"{shown(word)} is not one of {', '.join(known)}")
    for what, size, limit in (
        ("characters to match", len(selection.match or ""), MAX_MATCH),
        ("projects", len(selection.projects), MAX_PROJECTS),
        ("parameters", len(selection.params), MAX_PARAMS),
        ("runners", len(selection.runners), MAX_PROJECTS),
        ("schedules", len(selection.schedules), MAX_PROJECTS),
        ("tags", len(selection.tags), MAX_TAGS),
    ):
        if size > limit:
            raise BadInput(f"the selection has more than the limit of {limit:,} {what}")
    return selection._replace(params=_pairs(selection.params))


def _pairs(params: Iterable[object]) -> tuple[tuple[str, str], ...]:
    pairs = []
    for pair in params.items() if isinstance(params, Mapping) else params:
        match pair:
            case (str(name), str(value)):
                pairs.append((name, value))
            case _:
                raise BadInput(f'params: expected text, as in {{"lr": "0.1"}}, not {shown(pair)}')
    return tuple(pairs)
