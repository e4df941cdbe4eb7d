"""Narrowing job files to the jobs of some names, and all that those need."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from tuirunner.jobspec.faults import suggestion
from tuirunner.jobspec.graph import MAX_NAMES_SEARCHED, names_of
from tuirunner.jobspec.sources import Source
from tuirunner.jobspec.values import name as parse_name
from tuirunner.model.errors import BadInput
from tuirunner.model.groups import group_in
from tuirunner.model.spec import JobSpec
from tuirunner.model.units import shown


def narrowed(sources: Sequence[Source], wanted: Iterable[str]) -> list[Source]:
    """A name may be as the file writes it, with placeholders, or be `@GROUP`. The new sources say
    nothing of schedules, so those stay as they are."""
    files = [list(filter(None, source.jobs)) for source in sources]
    jobs = [spec for file in files for spec in file]
    named: defaultdict[str, list[int]] = defaultdict(list)
    for index, spec in enumerate(jobs):
        for name in names_of(spec):
            named[name].append(index)
    pending: list[int] = []
    for name in map(parse_name, wanted):
        made = [name, *(each for source in sources for each in source.names_made.get(name, ()))]
        if not (found := [index for each in made for index in named.get(each, ())]):
            hint = suggestion(name, list(named)[:MAX_NAMES_SEARCHED]) if named else ""
            raise BadInput(f"no job is named {shown(name)}{hint}")
        pending += found

    # A group reaches across the files of one submission, but a job's name only within its own.
    file_of = [number for number, file in enumerate(files) for _ in file]
    chosen, followed = set(pending), set()
    while pending:
        own_file = file_of[index := pending.pop()]
        for name in (each for each in jobs[index].needs if isinstance(each, str)):
            if (own_file, name) not in followed:
                followed.add((own_file, name))
                for other in named.get(name, ()):
                    if other not in chosen and (file_of[other] == own_file or group_in(name)):
                        chosen.add(other)
                        pending.append(other)

    kept: list[list[JobSpec]] = [[] for _ in files]
    for index in sorted(chosen):
        kept[file_of[index]].append(jobs[index])
    groups = {name for index in chosen for name in names_of(jobs[index]) if group_in(name)}
    return [Source(_waiting_for_the_rest(file, named.keys() - groups)) for file in kept]


def _waiting_for_the_rest(jobs: list[JobSpec], names: Collection[str]) -> list[JobSpec]:
    """`after` only puts jobs in order, so it is dropped where it names one that is left out."""
    left_out = set(names).difference(*map(names_of, jobs))
    return [
        spec._replace(after=tuple(each for each in spec.after if each not in left_out))
        for spec in jobs
    ]
