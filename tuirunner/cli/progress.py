"""Progress on a terminal. Rich is imported only once there is something to draw."""

import sys
import time
from typing import TYPE_CHECKING, Self

from tuirunner.cli.output import is_terminal

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_AT_FIRST = 0.4


class Meter:
    """A bar that appears if an operation turns out to take a while. Call it with (done, total)."""

    def __init__(self, doing: str) -> None:
        self.done = 0
        self._doing = doing
        self._wanted = is_terminal(sys.stderr)
        self._began = time.monotonic()
        self._bar: Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def __call__(self, done: int, total: int | None = None) -> None:
        self.show(done, done / total if total else None)

    def show(self, done: int, share: float | None) -> None:
        """For when the share of the work that is done is known, but not the number of jobs."""
        self.done = done
        if not self._wanted or time.monotonic() - self._began < _QUIET_AT_FIRST:
            return
        if self._bar is None:
            self._bar = _bar()
            self._bar.add_task(self._doing, total=None, jobs=done)
            self._bar.start()
        total = None if share is None else 1
        self._bar.update(self._bar.task_ids[0], completed=share, total=total, jobs=done)


def _bar() -> "Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        "{task.description}",
        progress.BarColumn(bar_width=30),
        "{task.fields[jobs]:,} jobs",
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(compact=True),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=5,
    )
