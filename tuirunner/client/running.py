"""The jobs that a drain waits for."""

from collections.abc import Iterable

from tuirunner.client.queue import Queue
from tuirunner.model.selection import Selection
from tuirunner.model.views import Job, Runner


def running_on(queue: Queue, runners: Iterable[Runner]) -> list[Job]:
    """Frozen jobs come first, so that a list which is cut short still shows them."""
    names = {runner.name for runner in runners}
    running = queue.jobs(Selection(states=("running",)))
    # A job may end between being selected and being read.
    jobs = [job for job in running if job.runner in names and not job.final]
    return sorted(jobs, key=lambda job: not job.frozen)
