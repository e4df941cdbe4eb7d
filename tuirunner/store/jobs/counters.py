"""Each project's counts and times, gathered over one transaction and written together."""

from collections import defaultdict
from functools import lru_cache

from tuirunner.model.states import FINAL, Cause, Stage
from tuirunner.store.db.database import Database, insert_sql


class Counters:
    def __init__(self) -> None:
        self._changes: defaultdict[str, defaultdict[str, float]] = defaultdict(
            lambda: defaultdict(int)
        )

    def count(self, project: str, stage: Stage, cause: Cause | None, change: int) -> None:
        changes = self._changes[project]
        changes[stage] += change
        if cause and stage in FINAL:
            changes[f"by_{cause}"] += change

    def time(self, project: str, wait: float, run: float) -> None:
        changes = self._changes[project]
        changes["attempts"] += 1
        changes["total_wait"] += wait
        changes["total_run"] += run
        changes["longest_wait"] = max(changes["longest_wait"], wait)
        changes["longest_run"] = max(changes["longest_run"], run)

    def write(self, db: Database) -> None:
        by_shape = defaultdict(list)
        for project, changes in self._changes.items():
            by_shape[tuple(changes)].append((project, *changes.values()))
        for columns, rows in by_shape.items():
            db.execute_many(_upsert(columns), rows)
        self._changes.clear()


def _greater(one: str, other: str) -> str:
    return f"CASE WHEN {one} > {other} THEN {one} ELSE {other} END"


@lru_cache(maxsize=128)
def _upsert(columns: tuple[str, ...]) -> str:
    updates = [
        f"{column} = {_greater(f'projects.{column}', f'excluded.{column}')}"
        if column.startswith("longest")
        else f"{column} = projects.{column} + excluded.{column}"
        for column in columns
    ]
    if "running" in columns:
        updates.append("peak = " + _greater("projects.peak", "projects.running + excluded.running"))
    return (
        f"{insert_sql('projects', ('name', *columns))} "
        f"ON CONFLICT (name) DO UPDATE SET {', '.join(updates)}"
    )
