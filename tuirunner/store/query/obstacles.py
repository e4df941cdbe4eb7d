"""Gathering the facts that say why a queued job would not start even with a free worker.

`model/eligibility.py` judges one job by them. To select and count very many jobs, this module also
gives the same answer as SQL, from the projects and keys that the rule finds full.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING

from tuirunner.model.eligibility import Obstacle, obstacle_to_start
from tuirunner.store.db.database import Database
from tuirunner.store.query import limits, rows, runners
from tuirunner.store.query.conditions import Condition, all_of, among, any_of, negated
from tuirunner.store.query.lanes import (
    label_sets,
    labels_lacking,
    open_lanes,
)
from tuirunner.store.query.rows import JobRow

if TYPE_CHECKING:
    from tuirunner.store.query.shapes import Shortages

_PAUSED = "SELECT name FROM projects WHERE paused = 1"
_FEW_BUNDLES = 8  # up to this many bundles are read with a query each
_FEW_PAUSED = 50  # projects; if there are more, each is looked up when a job of it is shown

_Kind = tuple[tuple[str, ...], tuple[str, ...]]  # a runner's labels and projects


class Obstacles:
    """The limits, pauses and runners of one moment. Make it inside a snapshot."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self.now = db.now()
        self.runners = runners.live(db)
        self.limits = limits.in_force(db, bool(self.runners))
        [(paused, self._shaped)] = db.query("SELECT paused, shaped FROM state")
        self.all_paused = bool(paused)
        self._answers: dict[tuple[str, ...], Obstacle | None] = {}
        self._looked_up: dict[str, bool] = {}

    @cached_property
    def max_workers(self) -> int:
        live = sum(runner.max_workers for runner in self.runners)
        return live or self.limits.value("max_workers") or self.db.settings.max_workers

    def project_limit(self, project: str) -> int:
        return min(self.limits.project(project) or self.max_workers, self.max_workers)

    @cached_property
    def _some_paused(self) -> set[str]:
        return set(self.db.column(f"{_PAUSED} ORDER BY name LIMIT {_FEW_PAUSED}"))

    def _is_paused(self, project: str) -> bool:
        if len(self._some_paused) < _FEW_PAUSED:
            return project in self._some_paused
        if project not in self._looked_up:
            self._looked_up[project] = bool(self.db.query(f"{_PAUSED} AND name = ?", (project,)))
        return self._looked_up[project]

    @cached_property
    def _full_projects(self) -> dict[str, int]:
        """The projects that are at their limits, and how many jobs each has running."""
        running = "SELECT project || '', count(*) FROM jobs WHERE stage = 'running' GROUP BY 1"
        return {
            name: count
            for name, count in self.db.query(running)
            if obstacle_to_start(project_running=count, project_limit=self.limits.project(name))
        }

    @cached_property
    def _superseding(self) -> set[str]:
        return set(self.db.column("SELECT key FROM superseding"))

    @cached_property
    def _full_keys(self) -> dict[str, int]:
        """The keys that keep queued jobs waiting, and how many jobs hold each."""
        closed = """SELECT name, running FROM keys WHERE (
            SELECT 1 FROM lanes WHERE key = keys.name AND key <> '' AND open = 0 LIMIT 1
            ) = 1 OR name IN (SELECT name FROM crowded_keys WHERE open = 0)"""
        return {
            name: running
            for name, running in self.db.query(closed)
            if obstacle_to_start(
                key_running=running,
                key_limit=self.limits.key(name),
                key_superseding=name in self._superseding,
            )
        }

    @cached_property
    def _full_groups(self) -> dict[str, tuple[int, int]]:
        """The running jobs and the limit of each group that is at its limit."""
        full = self.db.query("SELECT name, running, max_running FROM job_groups WHERE open = 0")
        return {name: (running, limit) for name, running, limit in full}

    @cached_property
    def _shortages(self) -> "Shortages | None":
        """None where resources can be in no job's way."""
        if not any(self._shaped or runner.low_memory for runner in self.runners):
            return None
        from tuirunner.store.query.shapes import Shortages

        return Shortages(self.db, self.runners)

    @cached_property
    def _has_no_room(self) -> Condition:
        """The test that a job, lane or backlog fits on no runner that would take it."""
        assert self._shortages
        kinds: dict[_Kind, set[str]] = {}
        for runner in self.runners:
            labels = runner.labels if self._labelled else ()
            kinds.setdefault((labels, runner.projects), set()).add(runner.name)
        return all_of(
            *(
                any_of(negated(self._is_served_by(kind)), self._shortages.condition(names))
                if len(kinds) > 1
                else self._shortages.condition(names)
                for kind, names in kinds.items()
            )
        )

    def _takers(self, project: str, runs_on: str) -> set[str]:
        """The live runners that take such a job."""
        return {
            runner.name
            for runner in self.runners
            if project in (runner.projects or [project])
            and not labels_lacking(runs_on, runner.labels)
        }

    def before(self, row: JobRow) -> Obstacle | None:
        """What stands before a queued job. It is the same for all that differ only in priority."""
        if any(runner.reserved_job == row.id for runner in self.runners):
            obstacle = self._ask(row)
            return obstacle and obstacle._replace(is_next=obstacle.job == row.id)
        if (
            lane := (row.project, row.runs_on, row.key, row.limited_group, row.shape)
        ) not in self._answers:
            self._answers[lane] = self._ask(row)
        return self._answers[lane]

    def _ask(self, row: JobRow) -> Obstacle | None:
        group_running, group_limit = self._full_groups.get(row.limited_group, (0, None))
        takers = self._takers(row.project, row.runs_on)
        obstacle = obstacle_to_start(
            shortage=self._shortages.of(row.shape, row.id, takers) if self._shortages else None,
            group_running=group_running,
            group_limit=group_limit,
            all_paused=self.all_paused,
            has_runner=bool(takers) or not self.runners,  # with none live, no job is blocked
            project_paused=self._is_paused(row.project),
            project_running=self._full_projects.get(row.project, 0),
            project_limit=self.limits.project(row.project),
            key_running=self._full_keys.get(row.key, 0),
            key_limit=self.limits.key(row.key),
            key_superseding=row.key in self._full_keys and row.key in self._superseding,
        )
        names = {"key": row.key, "group_limit": row.group_name}
        return obstacle and obstacle._replace(
            name=obstacle.name or names.get(obstacle.kind, row.project)
        )

    def stopped(self, project: str) -> Condition:
        """The test that no job of a project may start. `project` is an SQL expression."""
        if self.all_paused:
            return all_of()
        ways = [among(project, self._full_projects)]
        if self._some_paused:
            ways.append((f"{project} IN ({_PAUSED})", []))
        if self.runners and all(runner.projects for runner in self.runners):
            served = {name for runner in self.runners for name in runner.projects}
            ways.append(negated(among(project, served)))
        return any_of(*ways)

    @cached_property
    def _labelled(self) -> dict[str, int]:
        """For each project, how many of its queued jobs ask for labels. It is empty with no runner
        live, since no job then counts as blocked by its labels."""
        labelled = "SELECT project, labelled FROM fronts WHERE labelled > 0 ORDER BY labelled"
        return dict(self.db.query(labelled)) if self.runners else {}

    @cached_property
    def _met(self) -> dict[tuple[str, ...], list[str]]:
        """For the labels of each live runner, the sets of labels that they meet."""
        return {
            labels: self.db.column(
                f"{label_sets(labels)} SELECT runs_on FROM met",
                [rows.label_text([label]) for label in labels],
            )
            for labels in {runner.labels for runner in self.runners}
        }

    def _is_served_by(self, kind: _Kind) -> Condition:
        labels, projects = kind
        return all_of(
            among("runs_on || ''", {"", *self._met[labels]}) if self._labelled else all_of(),
            among("project || ''", projects) if projects else all_of(),
        )

    @cached_property
    def _met_by_any(self) -> set[str]:
        return {runs_on for met in self._met.values() for runs_on in met}

    @cached_property
    def _labels_are_met(self) -> Condition:
        """The test that a job, lane or backlog asks for no labels, or that a live runner takes
        it."""
        if not self._labelled:
            return all_of()
        kinds = {(runner.labels, runner.projects) for runner in self.runners}
        return any_of(("runs_on || '' = ''", []), *map(self._is_served_by, kinds))

    def condition(self) -> Condition:
        """The test that a queued job is blocked. It works on `lanes` and `group_backlogs` too."""
        ways = [self.stopped("project || ''")]
        if self._full_keys:
            ways.append(all_of(among("key", self._full_keys), ("key <> ''", [])))
        if self._full_groups:
            ways.append(self._in_full_group)
        if self._shortages:
            ways.append(self._has_no_room)
        if self._labelled:
            ways.append(negated(self._labels_are_met))
        return any_of(*ways)

    @cached_property
    def _in_full_group(self) -> Condition:
        return all_of(among("limited_group", self._full_groups), ("limited_group <> ''", []))

    def blocked_in(self, groups: Sequence[str]) -> Counter[str]:
        """For each of these groups, how many of its queued jobs are blocked."""
        counts = Counter[str]()
        for start in range(0, len(groups), rows.MOST_LISTED):
            theirs = among("group_name", groups[start : start + rows.MOST_LISTED])
            where, params = all_of(theirs, self.condition())
            sizes = f"SELECT group_name, sum(size) FROM group_backlogs WHERE {where} GROUP BY 1"
            counts.update({name: int(size) for name, size in self.db.query(sizes, params)})
        return counts

    def free_lanes(self, projects: list[str], most: int) -> dict[int, int] | None:
        """Some lanes of these projects that are not blocked, and their levels, found without
        reading the blocked ones. None if they cannot be found in this way."""
        if not self.runners or self._superseding:
            return None
        crowded = self.db.column("SELECT name FROM crowded_keys")
        open_keys = {"", *crowded} - self._full_keys.keys()
        names = [*product(projects, self._met_by_any, open_keys)]
        if len(names) > _FEW_BUNDLES:
            return None
        free, params = negated(self.condition())
        one_bundle = f"""SELECT id, level {open_lanes("?", "?", "?")} AND {free}
                        ORDER BY level, head LIMIT {most:d}"""
        return {
            lane: level
            for name in names
            for lane, level in self.db.query(one_bundle, (*name, *params))
        }

    def _sizes(self, table: str, *conditions: Condition) -> dict[str, int]:
        """For each project, the jobs of those lanes or backlogs whose labels are met."""
        where, params = all_of(*conditions, self._labels_are_met)
        sizes = f"SELECT project || '', sum(size) FROM {table} WHERE {where} GROUP BY 1"
        return {project: int(size) for project, size in self.db.query(sizes, params)}

    @cached_property
    def blocked(self) -> Counter[str]:
        """For each project, how many of its queued jobs are blocked."""
        held_back, may_be_met = Counter(self._labelled), all_of()
        if self._labelled:
            # Any number of sets of labels may be unmet, so it is the others that are read.
            may_be_met = among("runs_on", self._met_by_any)
            held_back.subtract(self._sizes("backlogs", may_be_met, ("runs_on <> ''", [])))
        full = among("key", self._full_keys)
        if self._full_keys:
            closed: Condition = "key <> '' AND open = 0 AND front_key || '' = ''", []
            held_back.update(self._sizes("lanes", full, closed))
            held_back.update(self._sizes("backlogs", may_be_met, full))
        if self._full_groups:
            held_back.update(self._sizes("lanes", self._in_full_group, negated(full)))
        if self._shortages:
            not_counted = negated(full), negated(self._in_full_group)
            held_back.update(self._sizes("lanes", self._has_no_room, *not_counted))
        counts = dict(+held_back)
        where, params = self.stopped("name")
        counts.update(
            self.db.query(f"SELECT name, queued FROM projects WHERE {where} AND queued > 0", params)
        )
        return Counter(counts)
