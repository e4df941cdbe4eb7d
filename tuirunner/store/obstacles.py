"""Why a queued job would not start even with a free worker. It is worked out on reading.

Either its whole project is *stopped*, or its lane is *gated* by its key or its labels.
"""

from collections import Counter
from functools import cached_property

from tuirunner.model.states import Reason
from tuirunner.store import limits, rows, runners
from tuirunner.store.conditions import Condition, all_of, among, any_of, negated
from tuirunner.store.database import Database
from tuirunner.store.rows import Row


class Obstacles:
    """The limits, pauses and runners of one moment. Make it inside a snapshot."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self.now = db.now()
        self.runners = runners.live(db)
        self.limits = limits.in_force(db, bool(self.runners))
        self.all_paused = bool(db.value("SELECT paused FROM state"))

    @cached_property
    def max_workers(self) -> int:
        live = sum(runner.max_workers for runner in self.runners)
        return live or self.limits.value("max_workers") or self.db.settings.max_workers

    def project_limit(self, project: str) -> int:
        return min(self.limits.project(project) or self.max_workers, self.max_workers)

    @cached_property
    def _paused(self) -> set[str]:
        return set(self.db.column("SELECT name FROM projects WHERE paused = 1"))

    @cached_property
    def _full_projects(self) -> dict[str, str]:
        running = "SELECT project || '', count(*) FROM jobs WHERE stage = 'running' GROUP BY 1"
        return {
            name: f"project limit {count}/{limit}"
            for name, count in self.db.query(running)
            if (limit := self.limits.project(name)) and count >= limit
        }

    @cached_property
    def _full_keys(self) -> dict[str, str]:
        return {
            name: f"key {name} {running}/{self.limits.key(name)}"
            for name, running in self.db.query(
                """SELECT name, running FROM keys WHERE (
                   SELECT 1 FROM lanes WHERE key = keys.name AND key <> '' AND open = 0 LIMIT 1
                   ) = 1"""
            )
        }

    def _is_taken(self, project: str, runs_on: str) -> bool:
        """By some live runner. With none live, no job is blamed for it."""
        return not self.runners or any(
            project in (runner.projects or [project]) and not _strike_out(runs_on, runner.labels)
            for runner in self.runners
        )

    def before(self, row: Row) -> tuple[Reason, str] | None:
        if self.all_paused:
            return "paused", "everything is paused"
        if not self._is_taken(row.project, row.runs_on):
            labels = " and ".join(rows.options_of(row.options).runs_on)
            wanted = f"{row.project} with {labels}" if labels else row.project
            return "no_runner", f"no live runner takes {wanted}"
        if row.project in self._paused:
            return "paused", "project paused"
        if row.project in self._full_projects:
            return "project_limit", self._full_projects[row.project]
        return ("key", self._full_keys[row.key]) if row.key in self._full_keys else None

    def stopped(self, project: str) -> Condition:
        """Holds if no job may start of the project that this expression names."""
        if self.all_paused:
            return all_of()
        ways = [among(project, self._full_projects)]
        if self._paused:
            ways.append((f"{project} IN (SELECT name FROM projects WHERE paused = 1)", []))
        if self.runners and all(runner.projects for runner in self.runners):
            served = {name for runner in self.runners for name in runner.projects}
            ways.append(negated(among(project, served)))
        return any_of(*ways)

    @cached_property
    def _gated(self) -> list[Condition]:
        """The ways in which a lane, or a job in it, can be."""
        labelled = self.db.query("SELECT project, runs_on FROM fronts WHERE runs_on <> ''")
        untaken = [front for front in labelled if not self._is_taken(*front)]
        ways = []
        if self._full_keys:
            ways.append(all_of(among("key", self._full_keys), ("key <> ''", [])))
        if untaken:
            ways.append(among("project || runs_on", ["".join(front) for front in untaken]))
        return ways

    def condition(self) -> Condition:
        """Holds for a blocked job's row, or its lane's."""
        return any_of(self.stopped("project || ''"), *self._gated)

    @cached_property
    def blocked(self) -> Counter[str]:
        """For each project, how many of its queued jobs are."""
        counts = {}
        if self._gated:
            where, params = any_of(*self._gated)
            gated = f"SELECT project || '', sum(size) FROM lanes WHERE {where} GROUP BY 1"
            counts = {project: int(size) for project, size in self.db.query(gated, params)}
        where, params = self.stopped("name")
        counts.update(
            self.db.query(f"SELECT name, queued FROM projects WHERE {where} AND queued > 0", params)
        )
        return Counter(counts)


def _strike_out(runs_on: str, labels: tuple[str, ...]) -> str:
    for label in labels:
        runs_on = runs_on.replace(rows.label_text([label]), "")
    return runs_on
