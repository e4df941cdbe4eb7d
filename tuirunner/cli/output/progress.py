"""Progress on a terminal. Rich is imported only once there is something to draw."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Self, TypeVar

from tuirunner.cli.output.messages import is_terminal

if TYPE_CHECKING:
    from threading import Timer

    from rich.progress import Progress

T = TypeVar("T")

_QUIET_AT_FIRST = 0.4
_COUNTED_TOGETHER = 1000


class Meter:
    """A bar that appears if an operation turns out to take a while. Call it with (done, total).

    With `unprompted` it appears even if it is never called, as during one long query.
    """

    def __init__(self, doing: str, *, unprompted: bool = True) -> None:
        self.done = 0
        self._doing = doing
        self._wanted = is_terminal(sys.stderr)
        self._unprompted = unprompted
        self._began = time.monotonic()
        self._timer: Timer | None = None
        self._bar: Progress | None = None

    def __enter__(self) -> Self:
        if self._wanted and self._unprompted:
            from threading import Timer

            self._timer = Timer(_QUIET_AT_FIRST, self._appear)
            self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()
        if self._bar:
            self._bar.stop()

    def __call__(self, done: int, total: int) -> None:
        self.show(done, done / total)

    def counting(self, jobs: Iterable[T], total: int) -> Iterator[T]:
        for done, job in enumerate(jobs):
            if not done % _COUNTED_TOGETHER:
                self(done, total)
            yield job

    def show(self, done: int, share: float | None) -> None:
        """For when the share of the work that is done is known, but not the number of jobs."""
        self.done = done
        is_time = time.monotonic() - self._began > _QUIET_AT_FIRST
        if self._wanted and is_time and not self._timer and not self._bar:
            self._appear()
        if self._bar:
            total = None if share is None else 1
            jobs = f"{done:,} jobs"
            self._bar.update(self._bar.task_ids[0], completed=share, total=total, jobs=jobs)

    def _appear(self) -> None:
        from rich import progress
        from rich.console import Console

        bar = progress.Progress(
            "{task.description}",
            progress.BarColumn(bar_width=30),
            "{task.fields[jobs]}",
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(compact=True),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=5,
        )
        bar.add_task(self._doing, total=None, jobs="")
        self._bar = bar
        bar.start()
        # Rich hides the cursor, and SIGTERM or Ctrl+Z would leave it hidden.
        bar.console.show_cursor()
