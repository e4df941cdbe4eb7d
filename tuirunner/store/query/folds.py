"""What a list says of a group on the group's own row."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property

from tuirunner.model.outline import Entry, Fold
from tuirunner.model.states import STAGES
from tuirunner.store.db.database import marks
from tuirunner.store.query import group_views, job_views, rows
from tuirunner.store.query.groups import GroupRow
from tuirunner.store.query.obstacles import Obstacles


def size_of(group: GroupRow) -> int:
    return sum(getattr(group, stage) for stage in STAGES)


class Headings:
    def __init__(self, obstacles: Obstacles) -> None:
        self._obstacles = obstacles
        self._db = obstacles.db

    @cached_property
    def running(self) -> Mapping[str, list[int]]:
        """Each group's running jobs, in order. Those with no group are under the empty name."""
        found = defaultdict(list)
        running = "SELECT group_name, id FROM jobs WHERE stage = 'running' ORDER BY sort_key, id"
        for name, job_id in self._db.query(running):
            found[name].append(job_id)
        return dict(found)

    def heads(self, names: Collection[str]) -> dict[str, int]:
        """The first job in line of each of these groups that has any job."""
        kept = f"SELECT name, head FROM job_groups WHERE name IN ({marks(names)})"
        heads = dict(self._db.query(kept, list(names))) if names else {}
        heads |= {name: self.running[name][0] for name in names if name in self.running}
        return {name: head for name, head in heads.items() if head}

    def describe(self, groups: Collection[GroupRow], opened: Collection[str]) -> dict[str, Entry]:
        """By name, without the groups that have no job."""
        if not (heads := self.heads([group.name for group in groups])):
            return {}
        jobs = {job.id: job for job in job_views.describe_ids(self._obstacles, [*heads.values()])}
        found = [group for group in groups if group.name in heads]
        ends = [job_id for group in found for job_id in (group.first_job, group.last_job)]
        specs = {(row.group_name, row.id): rows.spec_of(row) for row in rows.by_ids(self._db, ends)}
        headings = {}
        for row, group in zip(found, group_views.describe(self._obstacles, found), strict=True):
            head, is_open = jobs[heads[row.name]], row.name in opened
            # The job at either end may have been discarded.
            first = specs.get((row.name, row.first_job), head.spec)
            last = specs.get((row.name, row.last_job), head.spec)
            stages = {stage: getattr(row, stage) for stage in STAGES}
            shown = size_of(row) if is_open else row.running
            fold = Fold(group, stages, is_open, shown, (first, last))
            headings[row.name] = Entry(head, fold, is_heading=True)
        return headings
