"""Dependencies by name among the jobs of one submission."""

from collections.abc import Container, Iterator, Sequence

from tuirunner.jobspec.faults import nearest
from tuirunner.model.errors import BadInput
from tuirunner.model.groups import MARK, group_in
from tuirunner.model.spec import JobSpec
from tuirunner.model.units import shown

MAX_DEPENDENCIES = 5_000_000  # pairs of a job and one that it waits for, in one submission
MAX_NAMES_SEARCHED = 2000  # for the nearest to an unknown one
MAX_NAMES_SHOWN = 12  # of a cycle

TOO_MANY_DEPENDENCIES = (
    f"more than the limit of {MAX_DEPENDENCIES:,} dependencies; where many jobs wait for many "
    "others, put one job between the two groups"
)


def in_dependency_order(specs: Sequence[JobSpec]) -> list[int]:
    """Indices of the jobs: each after those it names, and otherwise as given.

    A name stands for every job that has it, and `@GROUP` for those here that are in the group.
    """
    named: dict[str, list[int]] = {}
    for index, spec in enumerate(specs):
        if spec.name is not None:
            named.setdefault(spec.name, []).append(index)
    _check_names(specs, named)
    members: dict[str, list[int]] = {}
    for index, spec in reversed(list(enumerate(specs))):
        if spec.group:
            members.setdefault(MARK + spec.group, []).append(index)

    def prerequisites(index: int) -> Iterator[int]:
        for name in specs[index].needs + specs[index].after:
            if isinstance(name, str):
                yield from named.get(name) or unplaced(members.get(name, []))

    def unplaced(group: list[int]) -> Iterator[int]:
        """The group is used up, so that all the jobs that wait for it go through it once."""
        while group:
            yield group.pop() if placed[group[-1]] else group[-1]

    order: list[int] = []
    placed = [False] * len(specs)
    for first, spec in enumerate(specs):
        if placed[first]:
            continue
        # A depth-first search with its own stack, since a chain may be too deep for recursion.
        path = {first: prerequisites(first) if spec.needs or spec.after else iter(())}
        while path:
            index, waiting = path.popitem()
            if (other := next((each for each in waiting if not placed[each]), None)) is None:
                placed[index] = True
                order.append(index)
                continue
            path[index] = waiting
            if other in path:
                steps = list(path)
                raise _cycle(
                    [names_of(specs[step])[0] for step in (*steps[steps.index(other) :], other)]
                )
            path[other] = prerequisites(other)
    return order


def names_waited_for(spec: JobSpec) -> list[str]:
    return [name for name in spec.needs + spec.after if isinstance(name, str)]


def names_of(spec: JobSpec) -> list[str]:
    """Those by which other jobs can wait for this one."""
    return [name for name in (spec.name, spec.group and MARK + spec.group) if name]


def is_unknown(name: str, known: Container[str]) -> bool:
    """Only the store can tell whether a group exists."""
    return name not in known and not group_in(name)


def unknown_name(name: str, names: Sequence[str]) -> str:
    near = nearest(name, names[:MAX_NAMES_SEARCHED])
    hint = f"did you mean {shown(near)}?" if near else "give a stored job's id as a number"
    return f"no job submitted with this one is named {shown(name)}; {hint}"


def _check_names(specs: Sequence[JobSpec], named: dict[str, list[int]]) -> None:
    pairs = 0
    for index, spec in enumerate(specs):
        if not (spec.needs or spec.after):
            continue
        for name in names_waited_for(spec):
            if is_unknown(name, named):
                job = shown(spec.name) if spec.name else index + 1
                field = "needs" if name in spec.needs else "after"
                raise BadInput(f"job {job}: {field}: {unknown_name(name, list(named))}")
            pairs += len(named.get(name, [name]))
        if pairs > MAX_DEPENDENCIES:
            raise BadInput(TOO_MANY_DEPENDENCIES)


def _cycle(names: list[str]) -> BadInput:
    steps = [shown(name) for name in names]
    if len(steps) > MAX_NAMES_SHOWN:
        steps[MAX_NAMES_SHOWN - 2 : -1] = [f"({len(steps) - MAX_NAMES_SHOWN + 1:,} more)"]
    return BadInput(f"jobs wait for each other in a cycle: {' -> '.join(steps)}")
