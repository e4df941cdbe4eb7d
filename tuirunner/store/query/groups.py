"""A group's row."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tuirunner.model.groups import FIRST_PARENT, as_parent
from tuirunner.model.states import STAGES, UNFINISHED, Stage
from tuirunner.store.db.database import Database, marks


class GroupRow(NamedTuple):
    id: int
    name: str
    project: str  # of its first job
    first_job: int
    last_job: int
    max_running: int | None
    open: int
    max_failures: int | None
    failures: int
    told: Stage | None
    spoiled_up_to: int
    running: int
    queued: int
    needs: int
    held: int
    backoff: int
    scheduled: int
    failed: int
    cancelled: int
    succeeded: int
    runs: int
    total_run: float
    is_loading: bool
    is_cut_short: bool  # a submission stopped before it had added all its jobs

    @property
    def parent(self) -> int:
        return as_parent(self.id)

    @property
    def stage(self) -> Stage:
        """That of the one job which the group is to its dependants."""
        if self.is_loading or any(getattr(self, stage) for stage in UNFINISHED):
            return "running"
        return "failed" if self.failed or self.cancelled or self.is_cut_short else "succeeded"

    @property
    def is_halted(self) -> bool:
        return self.max_failures is not None and self.failures >= self.max_failures

    @property
    def size(self) -> int:
        return sum(getattr(self, stage) for stage in STAGES)

    @property
    def to_start(self) -> int:
        """The jobs that will start without waiting for a person or a set time."""
        return self.queued + self.needs + self.backoff

    @property
    def mean_run(self) -> float | None:
        return self.total_run / self.runs if self.runs else None


LIVE = "EXISTS (SELECT 1 FROM drafts WHERE drafts.id = group_loads.draft)"
_ITS_LOADS = "SELECT 1 FROM group_loads WHERE group_name = job_groups.name"
_SELECT = f"""SELECT {", ".join(GroupRow._fields[:-2])},
    EXISTS ({_ITS_LOADS} AND {LIVE}), EXISTS ({_ITS_LOADS} AND NOT {LIVE}) FROM job_groups"""


def select(db: Database, where: str, params: Sequence[object] = ()) -> list[GroupRow]:
    return list(map(GroupRow._make, db.query(f"{_SELECT} WHERE {where}", params)))


def by_names(db: Database, names: Collection[str]) -> list[GroupRow]:
    """Without those that do not exist. The names are as they are stored."""
    listed = list(names)
    batches = (listed[start : start + 500] for start in range(0, len(listed), 500))
    return [row for batch in batches for row in select(db, f"name IN ({marks(batch)})", batch)]


def failed_before(db: Database, names: Collection[str], job_id: int) -> list[str]:
    """Those of these groups that something waits for, and that have an earlier job than this which
    did not succeed."""
    earlier = """SELECT 1 FROM jobs WHERE group_name = ? AND group_name <> ''
                 AND stage IN ('failed', 'cancelled') AND id + 0 < ? LIMIT 1"""
    return [
        group.name
        for group in by_names(db, names)
        if group.told and group.first_job < job_id and db.query(earlier, (group.name, job_id))
    ]


def latest(db: Database, limit: int | None, *, unfinished: bool, limited: bool) -> list[GroupRow]:
    bound = "" if limit is None else f"LIMIT {limit:d}"
    jobs = " + ".join(UNFINISHED if unfinished else STAGES)
    return select(db, f"{'max_running > 0 AND ' * limited}{jobs} > 0 ORDER BY id DESC {bound}")


def named(db: Database, name: str) -> GroupRow | None:
    return next(iter(by_names(db, [name])), None)


def of_parent(db: Database, parent: int) -> GroupRow:
    """A group's row is kept for as long as any dependency names it."""
    [row] = select(db, "id = ?", (FIRST_PARENT - parent,))
    return row
