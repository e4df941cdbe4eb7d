"""Dependencies by name among the jobs of one submission."""

from collections.abc import Iterator, Sequence

from tuirunner.jobspec.faults import nearest
from tuirunner.model.errors import BadInput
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

    A name stands for every job that has it.
    """
    named: dict[str, list[int]] = {}
    for index, spec in enumerate(specs):
        if spec.name is not None:
            named.setdefault(spec.name, []).append(index)
    _check_names(specs, named)

    def prerequisites(index: int) -> Iterator[int]:
        return (other for name in names_waited_for(specs[index]) for other in named[name])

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
                raise _cycle([specs[step].name for step in (*steps[steps.index(other) :], other)])
            path[other] = prerequisites(other)
    return order


def names_waited_for(spec: JobSpec) -> list[str]:
    return [name for name in spec.needs + spec.after if isinstance(name, str)]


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
            if name not in named:
                job = shown(spec.name) if spec.name else index + 1
                field = "needs" if name in spec.needs else "after"
                raise BadInput(f"job {job}: {field}: {unknown_name(name, list(named))}")
            pairs += len(named[name])
        if pairs > MAX_DEPENDENCIES:
            raise BadInput(TOO_MANY_DEPENDENCIES)


def _cycle(names: list[str | None]) -> BadInput:
    steps = [shown(name) for name in names]
    if len(steps) > MAX_NAMES_SHOWN:
        steps[MAX_NAMES_SHOWN - 2 : -1] = [f"({len(steps) - MAX_NAMES_SHOWN + 1:,} more)"]
    return BadInput(f"jobs wait for each other in a cycle: {' -> '.join(steps)}")
