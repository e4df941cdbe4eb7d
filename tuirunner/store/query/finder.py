"""A selection as SQL: which jobs it holds, and how many."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from tuirunner.model.ids import Ids
from tuirunner.model.selection import ALL, Selection, is_search
from tuirunner.model.states import BY_PRIORITY, STAGES, STATES, UNFINISHED, Stage, State
from tuirunner.store.db.database import Database, literals
from tuirunner.store.query import conditions, references, rows
from tuirunner.store.query.conditions import Condition, all_of, among, any_of, negated
from tuirunner.store.query.counts import PARTS, KeptCounts, Part, stage_of
from tuirunner.store.query.groups import GroupRow
from tuirunner.store.query.obstacles import Obstacles

FEW = 48  # up to this many lanes or projects are read with a query each
_NAMED = 2000  # up to this many ids are looked up one by one, whatever the store holds
_OF_GROUP = "group_name = ? AND group_name <> ''"
_HALVES: tuple[Part, ...] = ("queued", "blocked")
_FIRST_OF_NEXT_PRIORITY = """SELECT sort_key, id FROM jobs WHERE stage = '{}' AND sort_key > ?
                             ORDER BY sort_key, id LIMIT 1"""


class Finder:
    """Builds the queries for one selection. Writing `column

    ''` keeps both databases from using that column's index, where another index is better.
    """

    def __init__(
        self,
        obstacles: Obstacles,
        selection: Selection,
        within: Sequence[Stage] = STAGES,
        *,
        strict: bool = False,
    ) -> None:
        self.obstacles = obstacles
        self.db = obstacles.db
        # With a `group`, the selection's filters apply to that group's jobs alone.
        selection, self.group = references.expand(self.db, selection, strict=strict)
        self.selection = selection
        self.kept = KeptCounts(obstacles, selection, within)
        self.is_plain = not (is_search(selection) or self.group)
        self.has_kept_counts = self.is_plain or selection._replace(states=()) == ALL
        # Not `len`, which overflows on ranges that a person may type.
        self._id_count = sum(run.stop - run.start for run in (selection.ids or Ids()).runs)
        has_few_ids = selection.ids is not None and self._id_count <= _NAMED
        self._is_named = has_few_ids or bool(selection.schedules or selection.tags)

    # Which jobs

    @cached_property
    def _last_id(self) -> int:
        return int(self.db.value("SELECT last_id FROM state"))

    @cached_property
    def _too_old(self) -> int:
        """No job up to this id is selected."""
        if self.selection.since is None or self._is_named:
            return 0
        return conditions.last_id_before(
            self.db, self.obstacles.now - self.selection.since, self._last_id
        )

    @cached_property
    def by_id(self) -> bool:
        """Whether its jobs are best looked up by their ids."""
        if self._is_named or not (self._id_count or self._too_old):
            return self._is_named
        candidates = self._id_count or self._last_id - self._too_old
        return candidates * 4 < self.kept.by_part.total()

    @cached_property
    def _parts(self) -> list[Part]:
        """The parts in which the selection may have jobs."""
        return self.kept.parts if self._is_named else [*self.kept.by_part]

    @cached_property
    def filters(self) -> Condition:
        """The test for all of the selection's filters except its projects and states."""
        if self.group:
            return all_of(self._attributes, (_OF_GROUP, [self.group.name]))
        return self._attributes

    @cached_property
    def _attributes(self) -> Condition:
        selection = self.selection
        found: list[Condition] = []
        if selection.ids is not None:
            found.append((conditions.among_ids(selection.ids.ascending()), []))
        if selection.causes:
            found.append(among("cause", selection.causes))
        for tag in selection.tags:
            found.append(("id IN (SELECT job FROM tags WHERE tag = ?)", [rows.storable(tag)]))
        if selection.schedules:
            fired, names = among("schedule", [*map(rows.storable, selection.schedules)])
            found.append((f"id IN (SELECT id FROM jobs WHERE {fired})", names))
        if selection.runners:
            found.append(among("runner", [*map(rows.storable, selection.runners)]))
        if selection.since is not None:
            since = self.obstacles.now - selection.since
            found.append(("id > ? AND submitted_at >= ?", [self._too_old, since]))
        if selection.params:
            from tuirunner.store.query import params

            found.append(params.matches(self.db, selection.params))
        if selection.match:
            from tuirunner.store.query import search

            found.append(search.matches(self.db, selection.match))
        return all_of(*found)

    def where(self, parts: Collection[Part] | None = None, along: str = "") -> Condition:
        """The test for the selected jobs, in some parts or in all. `along` is "id" or "project" if
        the query could just as well read all the jobs in that order and filter them."""
        if self.group and not self.by_id:
            return self._in_group(self.group, self.kept.parts if parts is None else parts, along)
        if parts is None:
            if len(self.kept.parts) == len(PARTS) and not self.kept.projects:
                return self.filters
            parts = self._parts
        if self.by_id or (along and self.is_dense(parts)):
            project = "project" if along == "project" and not self.by_id else "project || ''"
            lowest = along == "id" and not self.by_id and self._lowest_id(parts)
            start: Condition = ("id >= ?", [max(lowest, self._too_old)]) if lowest else all_of()
            in_parts = self.in_parts(parts, "stage || ''")
            return all_of(start, self.filters, self.kept.in_projects(project), in_parts)
        if lanes := self.few_lanes(parts):
            others, params = self.where([part for part in parts if stage_of(part) != "queued"])
            found = f"""id IN (SELECT job FROM line WHERE lane IN ({", ".join(map(str, lanes))})
                               UNION ALL SELECT id FROM jobs WHERE {others})"""
            return all_of(self.filters, (found, params))
        return all_of(self.filters, self.kept.in_projects("project"), self.in_parts(parts))

    def _in_group(self, group: GroupRow, parts: Collection[Part], along: str) -> Condition:
        """Its index gives a group's jobs by stage, and the range of their ids gives them by id."""
        found = [self._attributes, self.kept.in_projects("project || ''")]
        if along == "id":
            size = sum(getattr(group, stage) for stage in set(map(stage_of, parts)))
            if size * 10 > group.last_job - group.first_job:
                lowest = max(group.first_job, self._lowest_id(parts))
                found.append(("id BETWEEN ? AND ?", [lowest, group.last_job]))
                is_member: Condition = "group_name || '' = ?", [group.name]
                return all_of(*found, is_member, self.in_parts(parts, "stage || ''"))
        return all_of(*found, (_OF_GROUP, [group.name]), self.in_parts(parts))

    def _lowest_id(self, parts: Collection[Part]) -> int:
        """No job of these parts comes before it, so a walk by id need not pass all that have
        ended. It is 0 where that cannot be told at once, or ids are given anyway."""
        stages = {stage_of(part) for part in parts if self.kept.every_part[part]}
        if self.selection.ids is not None or not stages.issubset(BY_PRIORITY):
            return 0
        firsts: list[int] = []
        for stage in stages:
            after = -1e18
            while found := self.db.query(_FIRST_OF_NEXT_PRIORITY.format(stage), (after,)):
                if len(firsts) == FEW:
                    return 0
                [(after, first)] = found
                firsts.append(first)
        return min(firsts, default=0)

    def in_parts(self, parts: Collection[Part], column: str = "stage") -> Condition:
        stages: Condition = f"{column} IN ({literals(dict.fromkeys(map(stage_of, parts)))})", []
        if half := self._half(parts):
            return all_of(stages, any_of(("stage || '' <> 'queued'", []), half))
        return stages if parts else any_of()

    def _half(self, parts: Collection[Part]) -> Condition | None:
        """Queued jobs are in two halves, free and blocked. If these parts have only one of them,
        the test for that half."""
        missing = [half for half in _HALVES if half not in parts]
        if len(missing) != 1 or not (self._is_named or self.kept.every_part[missing[0]]):
            return None
        blocked = self.obstacles.condition()
        return negated(blocked) if "queued" in parts else blocked

    def few_lanes(self, parts: Collection[Part]) -> dict[int, int]:
        """If these parts have only one half of the queued jobs and it has few lanes, each lane's id
        and level. Reading those finds the few free jobs that lie behind a million blocked ones."""
        if not (half := self._half(parts)):
            return {}
        projects = self.kept.projects_with("blocked" if "blocked" in parts else "queued", FEW + 1)
        if "blocked" not in parts and (free := self.obstacles.free_lanes(projects, FEW + 1)):
            return free if len(free) <= FEW else {}
        where, params = all_of(among("project", projects), half)
        # The order keeps PostgreSQL on the index of projects when one of them has most lanes.
        lanes = self.db.query(
            f"""SELECT id, level FROM lanes WHERE {where}
                ORDER BY project, runs_on, level, key LIMIT {FEW + 1}""",
            params,
        )
        return dict(lanes) if len(lanes) <= FEW else {}

    def is_dense(self, parts: Collection[Part]) -> bool:
        """Whether walking all the jobs finds these sooner than an index and a sort."""
        return sum(self.kept.by_part[part] for part in parts) * 10 > self.kept.whole_store

    def ids(self, limit: int | None = None) -> Ids:
        where, params = self.where(along="id")
        bound = "" if limit is None else f"LIMIT {limit:d}"
        found = self.db.stream(f"SELECT id FROM jobs WHERE {where} ORDER BY id {bound}", params)
        return Ids(job_id for (job_id,) in found)

    # How many

    @cached_property
    def totals(self) -> Counter[Part]:
        if self.is_plain:
            return self.kept.by_part
        if (group := self.group) and self.has_kept_counts:
            counts = Counter[Part]({stage: getattr(group, stage) for stage in STAGES})
            counts["blocked"] = self.obstacles.blocked_in([group.name])[group.name]
            counts["queued"] -= counts["blocked"]
            return +Counter({part: counts[part] for part in self.kept.parts})
        [(_, *found)] = self._search([[part] for part in self._parts], by_project=False)
        return Counter(dict(zip(self._parts, found, strict=True)))

    def counts(self) -> dict[str, dict[State, int]]:
        """The number of jobs in each state, for each project in order."""
        if self.is_plain:
            return {
                name: counts for name, counts, _ in self.kept.by_project() if any(counts.values())
            }
        found = self._search([*map(self.kept.parts_in, STATES)], by_project=True)
        return {name: dict(zip(STATES, counts, strict=True)) for name, *counts in sorted(found)}

    def _search(self, groups: list[list[Part]], *, by_project: bool) -> list[Any]:
        """Rows of a project's name (or of the total) and then the count in each group of parts."""
        tests, (where, params) = [*map(self.in_parts, groups)], self.where(along="id")
        counts = [f"count(CASE WHEN {sql} THEN 1 END)" for sql, _ in tests]
        first, grouping = ("project || ''", "GROUP BY 1") if by_project else ("count(*)", "")
        return self.db.query(
            f"SELECT {', '.join([first, *counts])} FROM jobs WHERE {where} {grouping}",
            [*(param for _, of_test in tests for param in of_test), *params],
        )


@contextmanager
def find(
    db: Database, selection: Selection = ALL, within: Sequence[Stage] = STAGES
) -> Iterator[Finder]:
    """A finder in a snapshot, so that all that is read inside the block is of one moment."""
    with db.snapshot():
        yield Finder(Obstacles(db), selection, within)


def resolve(
    db: Database, selection: Selection, within: Sequence[Stage] = STAGES, limit: int | None = None
) -> Ids:
    """The selected ids in order. An id that stands alone must exist, but a range may have gaps."""
    with db.snapshot():
        finder = Finder(Obstacles(db), selection, within, strict=True)
        is_one_job = selection.last and len(finder.selection.ids or ()) == 1
        for run in ((finder.selection if is_one_job else selection).ids or Ids()).runs:
            if len(run) == 1:
                rows.one(db, run[0])
        return finder.ids(limit)


def first_unfinished(db: Database, ids: Ids, start: int) -> int | None:
    """The first of these ascending ids, from `start` on, whose job is not final."""
    if not rows.count_waiting(db) and not db.query(
        "SELECT 1 FROM jobs WHERE stage = 'running' LIMIT 1"
    ):
        return None
    unfinished = literals(UNFINISHED)
    for run in ids.runs:
        if run.stop > start and (
            found := db.value(
                f"""SELECT id FROM jobs WHERE id BETWEEN ? AND ?
                    AND stage || '' IN ({unfinished}) ORDER BY id LIMIT 1""",
                (max(run.start, start), run[-1]),
            )
        ):
            return int(found)
    return None
