"""Why a queued job would not start even with a free worker. It is worked out on reading."""

from collections import Counter
from functools import cached_property

from tuirunner.model.states import Reason
from tuirunner.store import limits, rows, runners
from tuirunner.store.database import Database, marks
from tuirunner.store.rows import Row

Condition = tuple[str, list[object]]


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
    def projects(self) -> dict[str, tuple[Reason, str]]:
        """Those that are paused or full."""
        blocked: dict[str, tuple[Reason, str]] = {}
        for name, running in self.db.query(
            "SELECT project || '', count(*) FROM jobs WHERE stage = 'running' GROUP BY 1"
        ):
            if (limit := self.limits.project(name)) and running >= limit:
                blocked[name] = ("project_limit", f"project limit {running}/{limit}")
        for name in self.db.column("SELECT name FROM projects WHERE paused = 1"):
            blocked[name] = ("paused", "project paused")
        return blocked

    @cached_property
    def keys(self) -> dict[str, str]:
        """Those that are full."""
        return {
            name: f"key {name} {running}/{limit}"
            for name, running in self.db.query("SELECT name, running FROM keys")
            if running >= (limit := self.limits.key(name))
        }

    @cached_property
    def out_of_reach(self) -> set[str]:
        """Project and labels, joined, of jobs that no live runner can take, if any is live."""
        if not self.runners:
            return set()
        picky = all(runner.projects for runner in self.runners)
        fronts = "SELECT project, runs_on FROM fronts" + ("" if picky else " WHERE runs_on <> ''")
        return {
            project + runs_on
            for project, runs_on in self.db.query(fronts)
            if not any(
                _strike_out(runs_on, runner.labels) == ""
                and project in (runner.projects or [project])
                for runner in self.runners
            )
        }

    def before(self, row: Row) -> tuple[Reason, str] | None:
        if self.all_paused:
            return "paused", "everything is paused"
        if row.project + row.runs_on in self.out_of_reach:
            labels = " and ".join(rows.options_of(row.options).runs_on)
            return "no_runner", f"no live runner takes {row.project}" + (
                labels and f" with {labels}"
            )
        if row.project in self.projects:
            return self.projects[row.project]
        return ("key", self.keys[row.key]) if row.key in self.keys else None

    def condition(self) -> Condition:
        """SQL that holds for a blocked job's row, or its lane's."""
        if self.all_paused:
            return "1 = 1", []
        tests: list[str] = []
        params: list[object] = []
        for column, names in (
            ("project || ''", [*self.projects]),
            ("key || ''", [*self.keys]),
            ("project || runs_on", [*self.out_of_reach]),
        ):
            if names:
                tests.append(f"{column} IN ({marks(names)})")
                params += names
        return f"({' OR '.join(tests) or '1 = 0'})", params

    @cached_property
    def _blocked_in_lanes(self) -> Counter[str]:
        blocked = Counter[str]()
        if self.keys:
            closed = f"key IN ({marks(self.keys)}) AND key <> ''"
            for project, runs_on, size in self._lane_sizes(closed, *self.keys):
                blocked[project] += 0 if project + runs_on in self.out_of_reach else int(size)
        if self.out_of_reach:
            for project, runs_on, size in self._lane_sizes("1 = 1"):
                blocked[project] += int(size) if project + runs_on in self.out_of_reach else 0
        return blocked

    def _lane_sizes(self, where: str, *params: object) -> list[tuple[str, str, int]]:
        return self.db.query(
            f"SELECT project, runs_on, sum(size) FROM lanes WHERE {where} GROUP BY 1, 2", params
        )

    def hindered(self) -> list[str]:
        """The projects that have blocked jobs in line, unless everything is paused."""
        return list({*self.projects, *self._blocked_in_lanes})

    def blocked(self, project: str, queued: int) -> int:
        """How many of the project's queued jobs are blocked."""
        if self.all_paused or project in self.projects:
            return queued
        return self._blocked_in_lanes[project]


def _strike_out(runs_on: str, labels: tuple[str, ...]) -> str:
    for label in labels:
        runs_on = runs_on.replace(rows.label_text([label]), "")
    return runs_on
