"""A selection as SQL: which jobs it holds, and how many."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Literal

from tuirunner import store
from tuirunner.model.ids import Ids
from tuirunner.model.selection import ALL, Selection
from tuirunner.model.states import STAGES, STATE_OF, STATES, Stage, State, final_state
from tuirunner.store import conditions, rows
from tuirunner.store.conditions import Condition, all_of, among, any_of, negated
from tuirunner.store.database import Database
from tuirunner.store.obstacles import Obstacles

# The stages, with the queued jobs parted into those that are free to start and those that are not.
Part = Stage | Literal["blocked"]
PARTS: tuple[Part, ...] = (*STAGES, "blocked")
_STATE_OF: dict[Part, State] = {"blocked": "blocked", **{s: STATE_OF[s] for s in STAGES}}

FEW = 48  # lanes or projects, that may be read one by one
_NAMED = 2000  # ids


def stage_of(part: Part) -> Stage:
    return "queued" if part == "blocked" else part


def literals(words: Collection[str]) -> str:
    """For our own vocabulary, never for what a user typed."""
    return ", ".join(f"'{word}'" for word in words) or "NULL"


class Finder:
    """`column || ''` in a query keeps both planners off that column's index."""

    def __init__(
        self, obstacles: Obstacles, selection: Selection, within: Sequence[Stage] = STAGES
    ) -> None:
        self.obstacles = obstacles
        self.db = obstacles.db
        if selection.last:
            named = Ids(selection.ids or ())
            named.extend(self.db.column("SELECT last_submitted FROM state"))
            selection = selection._replace(ids=named)
        self.selection = selection
        self.projects = [rows.storable(project) for project in dict.fromkeys(selection.projects)]
        ends = {final_state(cause) for cause in selection.causes}
        self._parts = [
            part
            for part in PARTS
            if stage_of(part) in within
            and _STATE_OF[part] in (selection.states or STATES)
            and (not ends or part in ends)
        ]
        searches = selection.tags or selection.match or selection.since is not None
        # Whether the kept counts are enough to count it.
        self.kept = selection.ids is None and not searches
        # If so, its jobs are looked up with no thought for how many are stored.
        self._is_named = bool(selection.tags) or (
            selection.ids is not None and len(selection.ids) <= _NAMED
        )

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
        if self._is_named or not (self.selection.ids or self._too_old):
            return self._is_named
        candidates = len(self.selection.ids or range(self._too_old, self._last_id))
        return candidates * 4 < self.at_most.total()

    @cached_property
    def filters(self) -> Condition:
        """All but the projects and states."""
        selection = self.selection
        found: list[Condition] = []
        if selection.ids is not None:
            found.append((conditions.among_ids(selection.ids.ascending()), []))
        if selection.causes:
            found.append(among("cause", selection.causes))
        for tag in selection.tags:
            found.append(("id IN (SELECT job FROM tags WHERE tag = ?)", [rows.storable(tag)]))
        if selection.since is not None:
            since = self.obstacles.now - selection.since
            found.append(("id > ? AND submitted_at >= ?", [self._too_old, since]))
        if selection.match:
            found.append(conditions.matches(self.db, selection.match))
        return all_of(*found)

    def where(self, parts: Collection[Part] | None = None, along: str = "") -> Condition:
        """For some of its parts, or all. `along` is "id" or "project", if the query could just as
        well walk the jobs in that order."""
        if parts is None:
            if len(self._parts) == len(PARTS) and not self.projects:
                return self.filters
            parts = self._parts if self._is_named else self.at_most
        if self.by_id or (along and self.is_dense(parts)):
            project = "project" if along == "project" and not self.by_id else "project || ''"
            in_parts = self.in_parts(parts, "stage || ''")
            return all_of(self.filters, self._in_projects(project), in_parts)
        if lanes := self.few_lanes(parts):
            others, params = self.where([part for part in parts if stage_of(part) != "queued"])
            found = f"""id IN (SELECT job FROM line WHERE lane IN ({", ".join(map(str, lanes))})
                               UNION ALL SELECT id FROM jobs WHERE {others})"""
            return all_of(self.filters, (found, params))
        return all_of(self.filters, self._in_projects("project"), self.in_parts(parts))

    def _in_projects(self, column: str) -> Condition:
        return among(column, self.projects) if self.projects else all_of()

    def in_parts(self, parts: Collection[Part], column: str = "stage") -> Condition:
        stages: Condition = f"{column} IN ({literals(dict.fromkeys(map(stage_of, parts)))})", []
        if half := self._half(parts):
            return all_of(stages, any_of(("stage || '' <> 'queued'", []), half))
        return stages if parts else any_of()

    def _half(self, parts: Collection[Part]) -> Condition | None:
        """If these hold only the free jobs or only the blocked ones, what tells them apart."""
        if ("queued" in parts) == ("blocked" in parts):
            return None
        if not (self._is_named or self._stored["blocked" if "queued" in parts else "queued"]):
            return None
        blocked = self.obstacles.condition()
        return negated(blocked) if "queued" in parts else blocked

    def few_lanes(self, parts: Collection[Part]) -> dict[int, int]:
        """The lanes of such a half and their levels, if few. A few jobs that are free to start may
        lie behind a million that are not."""
        if not (half := self._half(parts)):
            return {}
        if self.projects:
            projects = self._in_projects("project")
        elif "blocked" in parts:
            projects = among("project", [*self.obstacles.blocked][: FEW + 1])
        else:
            free, params = negated(self.obstacles.stopped("name"))
            projects = f"project IN (SELECT name FROM projects WHERE {free})", params
        where, params = all_of(projects, half)
        lanes = self.db.query(f"SELECT id, level FROM lanes WHERE {where} LIMIT {FEW + 1}", params)
        return dict(lanes) if len(lanes) <= FEW else {}

    def is_dense(self, parts: Collection[Part]) -> bool:
        """Whether walking all the jobs finds these sooner than an index and a sort."""
        return sum(self.at_most[part] for part in parts) * 10 > self._size_of_store

    def ids(self, limit: int | None = None) -> Ids:
        where, params = self.where(along="id")
        bound = "" if limit is None else f"LIMIT {limit:d}"
        found = self.db.stream(f"SELECT id FROM jobs WHERE {where} ORDER BY id {bound}", params)
        return Ids(row[0] for row in found)

    # How many

    def _kept_count(self, stage: Stage) -> str:
        causes = {cause for cause in self.selection.causes if final_state(cause) == stage}
        return " + ".join(f"by_{cause}" for cause in causes) or stage

    @cached_property
    def _size_of_store(self) -> int:
        return int(self.db.value(f"SELECT sum({' + '.join(STAGES)}) FROM projects") or 0)

    @cached_property
    def _stored(self) -> Counter[Part]:
        """Of its projects and causes."""
        sums = ", ".join(f"sum({self._kept_count(stage)})" for stage in STAGES)
        where, params = self._in_projects("name")
        [counts] = self.db.query(f"SELECT {sums} FROM projects WHERE {where}", params)
        stored = Counter[Part]({s: int(n or 0) for s, n in zip(STAGES, counts, strict=True)})
        if stored["queued"]:
            blocked = self.obstacles.blocked
            stored["blocked"] = sum(blocked[project] for project in self.projects or blocked)
            stored["queued"] -= stored["blocked"]
        return stored

    @cached_property
    def at_most(self) -> Counter[Part]:
        """What the kept counts allow, with no search. Empty parts are left out."""
        return +Counter({part: self._stored[part] for part in self._parts})

    @cached_property
    def totals(self) -> Counter[Part]:
        if self.kept:
            return self.at_most
        parts = self._parts if self._is_named else [*self.at_most]
        [(_, *counts)] = self._search([[part] for part in parts], by_project=False)
        return Counter(dict(zip(parts, counts, strict=True)))

    def counts(self) -> dict[str, dict[State, int]]:
        """By project, in order, and state."""
        if self.kept:
            return {name: counts for name, counts, _ in self.kept_counts() if any(counts.values())}
        found = self._search([*map(self._parts_in, STATES)], by_project=True)
        return {name: dict(zip(STATES, counts, strict=True)) for name, *counts in sorted(found)}

    def _parts_in(self, state: State) -> list[Part]:
        return [part for part in self._parts if _STATE_OF[part] == state]

    def kept_counts(self, *columns: str) -> Iterator[tuple[str, dict[State, int], Sequence[Any]]]:
        """Each of its projects in order, its count in each state, and these other columns."""
        sums = (
            " + ".join(
                self._kept_count(part) for part in self._parts_in(state) if part != "blocked"
            )
            for state in STATES
        )
        selected = ", ".join(["name", *(total or "0" for total in sums), *columns])
        where, params = self._in_projects("name")
        blocked = self.obstacles.blocked
        for row in self.db.query(
            f"SELECT {selected} FROM projects WHERE {where} ORDER BY name", params
        ):
            name, counts = row[0], dict(zip(STATES, row[1:], strict=False))
            if name in blocked and "queued" in self._parts:
                counts["queued"] -= blocked[name]
            if name in blocked and "blocked" in self._parts:
                counts["blocked"] += blocked[name]
            yield name, counts, row[len(STATES) + 1 :]

    def _search(self, groups: list[list[Part]], *, by_project: bool) -> list[Any]:
        """A project, or nothing of use, and then the count in each group of parts."""
        tests = [*map(self.in_parts, groups), where := self.where(along="id")]
        counts = [f"count(*) FILTER (WHERE {sql})" for sql, _ in tests[:-1]]
        first, grouping = ("project || ''", "GROUP BY 1") if by_project else ("count(*)", "")
        return self.db.query(
            f"SELECT {', '.join([first, *counts])} FROM jobs WHERE {where[0]} {grouping}",
            all_of(*tests)[1],
        )


@contextmanager
def find(
    db: Database, selection: Selection = ALL, within: Sequence[Stage] = STAGES
) -> Iterator[Finder]:
    """All that is read inside it is of one moment."""
    if db.shared:
        store.inbox.admit_all(db)
    with db.snapshot():
        yield Finder(Obstacles(db), selection, within)
