"""Each group's counts, gathered over one transaction, and what follows from them: whether its
lanes are open, and whether its dependants have news."""

from collections import Counter, defaultdict
from functools import lru_cache
from operator import attrgetter

from tuirunner.model.states import Stage
from tuirunner.store.db.database import Database
from tuirunner.store.jobs import group_heads, group_limits
from tuirunner.store.query import groups
from tuirunner.store.query.rows import JobRow

# All that decides whether a queued job is blocked. `group_backlogs` counts a group's jobs by it.
BACKLOG = ("group_name", "project", "runs_on", "key", "limited_group", "shape")
_backlog_of = attrgetter(*BACKLOG)
_ADD_TO_BACKLOG = f"""
    INSERT INTO group_backlogs ({", ".join(BACKLOG)}, size) VALUES ({"?, " * len(BACKLOG)} ?)
    ON CONFLICT ({", ".join(BACKLOG)}) DO UPDATE SET size = group_backlogs.size + excluded.size"""
_DROP_IF_EMPTY = f"DELETE FROM group_backlogs WHERE {' = ? AND '.join(BACKLOG)} = ? AND size = 0"


@lru_cache(maxsize=128)
def _add_to(columns: tuple[str, ...]) -> str:
    return f"UPDATE job_groups SET {', '.join(f'{c} = {c} + ?' for c in columns)} WHERE name = ?"


_OF_A_START = ("queued", False), ("running", True)


class GroupCounts:
    def __init__(self) -> None:
        self._changes: defaultdict[str, defaultdict[str, float]] = defaultdict(
            lambda: defaultdict(int)
        )
        self._backlogs = Counter[tuple[str, ...]]()
        self.to_review: set[str] = set()
        self.unrestricted: set[str] = set()  # those last reviewed with no limit of any kind
        self.moved: set[str] = set()  # the groups whose heads may have changed
        self._started: dict[int, str] = {}  # jobs whose groups are therefore running

    def count(self, row: JobRow, stage: Stage, change: int) -> None:
        name = row.group_name
        self._changes[name][stage] += change
        self.moved.add(name)
        if stage == "running" and change > 0:
            self._started[row.id] = name
        elif stage == "running":
            self._started.pop(row.id, None)
        elif stage == "queued":
            self._backlogs[_backlog_of(row)] += change
        # Only a start can neither end a group nor bring it back, and so can wait for the commit.
        if row.limited_group or (stage, change > 0) not in _OF_A_START:
            self.to_review.add(name)

    def time(self, name: str, run: float) -> None:
        self._changes[name]["runs"] += 1
        self._changes[name]["total_run"] += run

    def review(self, db: Database) -> list[tuple[int, Stage]]:
        """Open or close the lanes of the groups whose counts call for it. Returns the groups whose
        dependants must be told of a new stage."""
        self._write_counts(db)
        news = []
        for group in groups.by_names(db, self.to_review):
            group_limits.refresh(db, group)
            if not (group.max_running or group.max_failures):
                self.unrestricted.add(group.name)
            if group.told and group.told != group.stage:
                db.execute("UPDATE job_groups SET told = ? WHERE id = ?", (group.stage, group.id))
                news.append((group.parent, group.stage))
        self.to_review.clear()
        return news

    def _write_counts(self, db: Database) -> None:
        for name, changes in self._changes.items():
            db.execute(_add_to(tuple(changes)), (*changes.values(), name))
        self._changes.clear()

    def write(self, db: Database) -> None:
        self._write_counts(db)
        if changes := {name: change for name, change in self._backlogs.items() if change}:
            db.execute_many(_ADD_TO_BACKLOG, [(*name, size) for name, size in changes.items()])
            db.execute_many(_DROP_IF_EMPTY, [name for name in changes if changes[name] < 0])
        self._backlogs.clear()
        group_heads.refresh(db, self.moved.difference(self._started.values()))
        self.moved.clear()
