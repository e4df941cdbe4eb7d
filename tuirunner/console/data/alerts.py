"""News that should reach a person who is not looking: a failure, the end of the queue, a drain."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Literal

from tuirunner.client.queue import Queue
from tuirunner.console.data.monitor import Monitor
from tuirunner.console.words import job_label
from tuirunner.model.errors import StoreError
from tuirunner.model.selection import Selection
from tuirunner.model.views import Job, Status
from tuirunner.present.text import counted

# Failures that come closer together than this share a toast.
FAILURE_GAP = 5.0
COMMIT_DELAY = 2.0  # a job's end time can be this much earlier than the commit that records it
NAME_CELLS = 34
SOONEST = 50  # how many scheduled jobs are checked for a retry that is due


class Alerts:
    def __init__(
        self,
        monitor: Monitor,
        announce: Callable[[str, str, Literal["information", "error"]], None],
        withdraw: Callable[[str], None],
    ) -> None:
        """`withdraw` is given the message of an announcement that is no longer true."""
        self._monitor = monitor
        self._announce = announce
        self._failure: Job | None = None  # the latest that has been announced
        self._withdraw = withdraw
        self._said_of_failure = self._said_of_end = ""
        self._failed_count = 0
        self._quiet_until = 0.0

    def notice(self, before: Status | None, status: Status, failure: Job | None) -> None:
        if before is None:
            self._failure, self._failed_count = failure, status.counts["failed"]
            return
        self._withdraw_stale(status, failure)
        self._notice_failure(status, failure)
        was, now = self._runner_states(before), self._runner_states(status)
        # A runner that no console hosts exits when it has drained, and so is not seen as drained.
        if (now == {"drained"} and was != now) or (was == {"draining"} and not now):
            self._monitor.on_drain_end()
        elif was == {"draining"} and now == {"running"}:
            self._monitor.quit_after_drain = False
        elif _active(before) and not _active(status):
            self._monitor.backend.spawn(partial(self._notice_end, before.now, status))

    def _withdraw_stale(self, status: Status, failure: Job | None) -> None:
        if self._said_of_end and (_active(status) or _totals(status) != self._said_of_end):
            self._withdraw(self._said_of_end)
            self._said_of_end = ""
        # If the latest failure is now an earlier one, the job has been retried or discarded.
        if self._said_of_failure and _ended_at(failure) < _ended_at(self._failure):
            self._withdraw(self._said_of_failure)
            self._said_of_failure = ""

    async def _notice_end(self, since: float, status: Status) -> None:
        """Announce that the queue is empty, unless that would mislead or be a nuisance.

        It stays quiet if the last job was held, will be retried, or came from a schedule.
        """

        def has_ended(queue: Queue) -> bool:
            soonest = queue.page(Selection(states=("scheduled",)), limit=SOONEST)
            latest = queue.page(Selection(states=("succeeded", "failed", "cancelled")), limit=1)
            return not any(job.attempt for job in soonest) and any(
                (job.finished_at or 0) > since - COMMIT_DELAY and not job.schedule for job in latest
            )

        with suppress(StoreError):
            if await self._monitor.backend.status.call(has_ended):
                self._said_of_end = _totals(status)
                self._announce("Nothing left to run", self._said_of_end, "information")

    def _notice_failure(self, status: Status, job: Job | None) -> None:
        failed = status.counts["failed"]
        self._failed_count = min(self._failed_count, failed)
        if (
            job is None
            or _ended_at(job) <= _ended_at(self._failure)
            or monotonic() < self._quiet_until
        ):
            return
        new = failed - self._failed_count
        title = f"{counted(new, 'job')} failed; the latest" if new > 1 else "Failed"
        self._said_of_failure = f"{job_label(job, NAME_CELLS)}: {job.why}"
        self._announce(title, self._said_of_failure, "error")
        self._failure, self._failed_count = job, failed
        self._quiet_until = monotonic() + FAILURE_GAP

    def _runner_states(self, status: Status) -> set[str]:
        """The state of the runner that this console hosts, or else those of all runners."""
        return {each.state for each in status.runners if self._monitor.hosted in (None, each.name)}


def _ended_at(job: Job | None) -> float:
    return (job and job.finished_at) or 0


def _active(status: Status) -> int:
    return status.counts["running"] + status.counts["queued"]


def _totals(status: Status) -> str:
    states = ("succeeded", "failed", "cancelled", "blocked", "scheduled")
    counts = [f"{n:,} {state}" for state, n in status.counts.items() if n and state in states]
    return ", ".join(counts) or "No jobs are stored"
