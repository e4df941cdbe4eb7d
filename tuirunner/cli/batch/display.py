"""What `run` shows while it waits: plain lines, or on a terminal a live bar for each project."""

import sys
import time
from collections.abc import Iterator
from typing import Self

from tuirunner.cli.batch.background import background_news
from tuirunner.cli.batch.counts import JobCounts
from tuirunner.cli.output.messages import Painter, named, style_of, tell
from tuirunner.client.queue import Queue
from tuirunner.model.ids import Ids
from tuirunner.model.selection import Selection
from tuirunner.model.states import FINAL
from tuirunner.model.units import format_duration
from tuirunner.model.views import Event, Job
from tuirunner.present.reasons import UP_TO_DATE, state_and_why
from tuirunner.present.text import counted, output_text, plain, title

_LAST_LINES = 10
_LAST_BYTES = 8192
_MOST_NAMED = 10  # of the jobs that end together without having run
# Some CI systems end a step that prints nothing for minutes.
_LONGEST_SILENCE = 60.0
_STALLED_AFTER = 2.0
_BACKGROUND_EVERY = 1.0


class Display:
    """A line for each job that ends."""

    def __init__(self, queue: Queue, ids: Ids, cursor: int) -> None:
        self.queue = queue
        self.ids = ids
        self.paint = Painter(sys.stderr)
        self._cursor = cursor
        self._total = len(ids)
        self._ended = 0
        self.up_to_date = 0  # how many have ended so
        self._spoke_at = self._ran_at = self._looked_at = time.monotonic()
        self._background_named: set[tuple[int, int]] = set()
        self._stall_told = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def write(self, line: str) -> None:
        self._spoke_at = time.monotonic()
        tell(line)

    def note(self, message: str) -> None:
        self.write(self.paint(plain(message), "yellow"))

    def update(self, job_counts: JobCounts) -> None:
        ended, cancelled = Ids(), Ids()
        for event in self._new_events():
            own = (job_id for job_id in event.job_ids if job_id in self.ids)
            (cancelled if event.state == "cancelled" else ended).extend(own)
        fresh = self.queue.up_to_date(ended)
        self.up_to_date += len(fresh)
        if len(fresh) > _MOST_NAMED:
            self._ended += len(fresh)
            self.report_up_to_date(fresh)
            ended = Ids(sorted(set(ended).difference(fresh)))
        self._report(ended)
        if len(cancelled) <= _MOST_NAMED:
            self._report(cancelled)
        else:
            self._ended += len(cancelled)
            mark = self.paint.glyph("cancelled")
            self.write(f"{self.tally()}{mark} {named(cancelled.ascending())} cancelled")
        if time.monotonic() - self._looked_at > _BACKGROUND_EVERY:
            for line in background_news(self.queue, self.ids, self._background_named):
                self.note(line)
            self._looked_at = time.monotonic()
        self.show_counts(job_counts)

    def show_counts(self, job_counts: JobCounts) -> None:
        now, running = time.monotonic(), job_counts.totals["running"]
        if running or not job_counts.unfinished:
            self._ran_at, self._stall_told = now, False
        stalled = now - self._ran_at > _STALLED_AFTER and not self._stall_told
        if stalled or now - self._spoke_at > _LONGEST_SILENCE:
            self._stall_told |= stalled
            waiting = counted(job_counts.unfinished - running)
            self.write(
                f"{self.tally()}{running} running, {waiting} waiting: {self.first_in_line()}"
            )

    def first_in_line(self, *projects: str) -> str:
        """What is running, or else what is next and why it waits."""
        jobs = self.queue.page(Selection(ids=self.ids, projects=projects), limit=3)
        if running := [title(job.spec) for job in jobs if job.state == "running"]:
            return ", ".join(running)
        waiting = (job for job in jobs if not job.final)
        return next((plain(f"{title(job.spec)} ({job.why or job.state})") for job in waiting), "")

    def report_success(self, job: Job) -> None:
        self.write(self._line(job))

    def report_up_to_date(self, ids: Ids) -> None:
        self.write(f"{self.tally()}{self.paint.glyph('succeeded')} {named(ids)} {UP_TO_DATE}")

    def _new_events(self) -> Iterator[Event]:
        last = self.queue.event_cursor()
        while self._cursor < last and (events := self.queue.events(self._cursor)):
            self._cursor = events[-1].cursor
            yield from (event for event in events if event.state in FINAL)

    def _report(self, ids: Ids) -> None:
        if not ids:
            return
        # Unlike `jobs`, `page` raises no error for a job that has been discarded meanwhile.
        for job in self.queue.page(ids, limit=len(ids), order="oldest"):
            self._ended += 1
            if job.state == "succeeded":
                self.report_success(job)
            else:
                self.write(self._line(job))
            if job.state == "failed":
                for line in self._last_lines(job):
                    self.write(f"    {self.paint('|', 'red')} {line}")

    def tally(self) -> str:
        ended = min(self._ended, self._total)  # a job that is retried by hand ends twice
        return self.paint(f"[{ended:{len(str(self._total))}}/{self._total}] ", "dim")

    def _line(self, job: Job) -> str:
        facts = [f"job {job.id}"]
        if job.started_at and job.finished_at:
            facts.append(format_duration(job.finished_at - job.started_at))
        if job.up_to_date:
            facts.append(UP_TO_DATE)
        elif job.attempt > 1:
            facts.append(f"attempt {job.attempt}")
        style = style_of(job.state)
        outcome = "" if job.state == "succeeded" else plain(f" {state_and_why(job)}")
        return (
            f"{self.tally()}{self.paint(self.paint.glyph(job.state), style)} "
            f"{plain(job.project)}: {title(job.spec)} "
            f"{self.paint('(' + ', '.join(facts) + ')', 'dim')}{self.paint(outcome, style)}"
        )

    def _last_lines(self, job: Job) -> list[str]:
        log = self.queue.log(job.id)
        start = max(log.tail_offset(_LAST_LINES), log.size() - _LAST_BYTES)
        data = log.read(start, _LAST_BYTES).rstrip()
        return [output_text(line) for line in data.split(b"\n")] if data else []
