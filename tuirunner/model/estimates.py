"""How long projects' work will take, from their past run times."""

from collections.abc import Iterable

from tuirunner.model.views import Project


def times_left(projects: Iterable[Project], workers: int) -> dict[str, float]:
    """Seconds until the jobs that are due have ended, for each project that has had a job end.

    Projects take turns, so each ends once every other has done as much work as it has left, or all
    of its own. A project's limit may make that later. Priorities are left out.
    """
    busy = [
        (due * project.mean_run, min(due, project.limit), project.name)
        for project in projects
        if (due := project.unfinished - project.counts["scheduled"])
        and project.mean_run is not None
        and not project.paused
    ]
    left, of_smaller = {}, 0.0
    for rank, (work, at_once, name) in enumerate(sorted(busy)):
        left[name] = max(work / at_once, (of_smaller + work * (len(busy) - rank)) / workers)
        of_smaller += work
    return left
