"""`run` on a terminal: a live bar for each project, with failures printed above."""

import time
from collections import Counter
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from tuirunner.cli.batch.counts import JobCounts
from tuirunner.cli.batch.display import Display
from tuirunner.cli.output.messages import roughly, style_of
from tuirunner.client.queue import Queue
from tuirunner.model.estimates import times_left
from tuirunner.model.ids import Ids
from tuirunner.model.states import State
from tuirunner.model.views import Job, Project
from tuirunner.present.text import plain

_REPAINT = 0.1
_REST_PER_WORK = 10
_MISHAPS: tuple[State, ...] = ("failed", "cancelled")


class Bars(Display):
    def __init__(self, queue: Queue, ids: Ids, cursor: int) -> None:
        super().__init__(queue, ids, cursor)
        self._console = Console(stderr=True)
        self._live = Live(console=self._console, auto_refresh=False, redirect_stdout=False)
        self._next_paint = 0.0
        self._job_counts: JobCounts | None = None

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self._job_counts:
                self._paint(self._job_counts)
        finally:
            self._live.stop()
        self._console.line()

    def write(self, line: str) -> None:
        self._console.print(Text.from_ansi(line), soft_wrap=True)

    def tally(self) -> str:
        return ""

    def report_success(self, job: Job) -> None:
        """A success gets no line of its own, since the bar counts it."""

    def report_up_to_date(self, ids: Ids) -> None:
        """Nor do these."""

    def show_counts(self, job_counts: JobCounts) -> None:
        self._job_counts = job_counts
        if (began := time.monotonic()) >= self._next_paint:
            self._paint(job_counts)
            self._next_paint = began + max(_REPAINT, (time.monotonic() - began) * _REST_PER_WORK)

    def _paint(self, job_counts: JobCounts) -> None:
        # Each project as a whole gives the limit and the mean run time; the counts are our own.
        status = self.queue.status()
        projects = [
            project._replace(counts=Counter(job_counts.projects[project.name]))
            for project in status.projects
            if project.name in job_counts.projects
        ]
        others = [project for project in status.projects if project.name not in job_counts.projects]
        left = times_left(projects + others, status.max_workers)
        room = max(self._console.height - 3, 1)
        if len(projects) > room:
            projects.sort(key=lambda project: not project.unfinished)
        grid = Table.grid(padding=(0, 2), expand=True)
        grid.add_column(no_wrap=True, max_width=20)
        grid.add_column(width=max(self._console.width // 4, 5))
        grid.add_column(no_wrap=True, justify="right")
        grid.add_column(no_wrap=True)
        grid.add_column(no_wrap=True, ratio=1, style="dim")
        for project in projects[:room]:
            self._add_row(grid, project, left.get(project.name))
        if len(projects) > room:
            grid.add_row(f"and {len(projects) - room:,} more")
        self._live.update(grid, refresh=True)

    def _add_row(self, grid: Table, project: Project, seconds_left: float | None) -> None:
        total = sum(project.counts.values())
        done = total - project.unfinished
        colour = "red" if project.counts["failed"] else "cyan" if project.unfinished else "green"
        notes = [
            Text(f"{project.counts[state]:,} {state}", style_of(state))
            for state in _MISHAPS
            if project.counts[state]
        ]
        if seconds_left is not None:
            notes.append(Text(f"{roughly(seconds_left)} left"))
        grid.add_row(
            Text(plain(project.name), "bold"),
            ProgressBar(total, done, complete_style=colour, finished_style=colour),
            f"{done:,}/{total:,}",
            Text(", ").join(notes),
            Text(self.first_in_line(project.name) if project.unfinished else ""),
        )
