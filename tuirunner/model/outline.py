"""The rows of a list in which each group is one row that folds."""

from collections.abc import Mapping
from typing import NamedTuple

from tuirunner.model.spec import JobSpec
from tuirunner.model.states import Stage
from tuirunner.model.views import Group, Job

Subject = int | str  # what a row stands for: a job's id, or a group's name
Folds = Mapping[str, bool]  # whether a group is open, for those that someone has opened or folded

# Any other group is open if it has at most this many jobs, and is this near the top.
SMALL = 12
NEAR_TOP = 50


class Fold(NamedTuple):
    group: Group
    stages: Mapping[Stage, int]
    is_open: bool
    shown: int  # the rows below its own: all of its jobs, or if it is folded, the running ones
    examples: tuple[JobSpec, JobSpec]  # its first job and its last, which show how its jobs differ

    @property
    def size(self) -> int:
        return sum(self.stages.values())


class Entry(NamedTuple):
    """One row: a job, or the heading of a group."""

    job: Job  # for a heading, the first of the group's jobs in line
    fold: Fold | None = None  # of the group that it heads, or is listed under
    is_heading: bool = False

    @property
    def heading(self) -> Fold | None:
        return self.fold if self.is_heading else None

    @property
    def subject(self) -> Subject:
        return self.heading.group.name if self.heading else self.job.id


class Graph(NamedTuple):
    entries: dict[Subject, Entry]
    parents: dict[Subject, set[Subject]]  # what each waits for, among the entries
    is_whole: bool  # false if it was cut short at a limit
