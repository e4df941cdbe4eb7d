"""How long projects' work will take, from their past run times."""

from collections.abc import Iterable

from tuirunner.model.views import Project


def times_left(projects: Iterable[Project], workers: int) -> dict[str, float]:
    """Seconds until each project's due jobs have ended, if it has past run times to go by.

    Projects share the workers equally. So a project ends when every other has done as much work as
    this one has left, or all of its own. Its limit may make that later. Priorities are ignored.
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
