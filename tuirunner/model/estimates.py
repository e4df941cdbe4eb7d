"""How long work will take, from the run times of jobs like it."""

from collections.abc import Iterable, Sequence

from tuirunner.model.views import Project


def is_outrun(mean_run: float | None, youngest: float) -> bool:
    """Whether even the youngest running job has taken so much longer than the earlier ones that
    their times say nothing about it."""
    return mean_run is not None and youngest > 2 * mean_run + 1


def time_left(mean_run: float | None, ages: Sequence[float], to_start: int) -> float | None:
    """Seconds until a group ends, if it keeps as many jobs running as now. `ages` says for how long
    each of those has run."""
    if mean_run is None or not ages or is_outrun(mean_run, min(ages)):
        return None
    # The jobs that have yet to start take the workers in the order in which those come free.
    free_in = sorted(max(0.0, mean_run - age) for age in ages)
    rounds, last = divmod(to_start + len(ages) - 1, len(ages))
    return free_in[last] + rounds * mean_run


def times_left(projects: Iterable[Project], workers: int) -> dict[str, float]:
    """Seconds until each project's due jobs have ended, if it has past run times to go by.

    Projects share the workers equally. So a project ends when every other has done as much work as
    this one has left, or all of its own. A limit may make that later. Priorities are ignored.
    """
    busy = [
        (due * project.expected_run, min(due, _at_once(project)), project.name)
        for project in projects
        if (due := project.unfinished - project.counts["scheduled"])
        and project.expected_run is not None
        and not project.paused
    ]
    left, of_smaller = {}, 0.0
    for rank, (work, at_once, name) in enumerate(sorted(busy)):
        left[name] = max(work / at_once, (of_smaller + work * (len(busy) - rank)) / workers)
        of_smaller += work
    return left


def _at_once(project: Project) -> int:
    """If all that waits is blocked, as by a group's or a key's limit, no more will run than now."""
    return (not project.counts["queued"] and project.counts["running"]) or project.limit
