"""How many jobs there are of some projects, states and causes, from the counts that are kept."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal

from tuirunner.model.selection import ALL, Selection
from tuirunner.model.states import STAGES, STATE_OF, STATES, Stage, State, final_state
from tuirunner.store.query import rows
from tuirunner.store.query.conditions import Condition, all_of, among
from tuirunner.store.query.obstacles import Obstacles

# A *part* is a stage, except that queued jobs that are blocked have a part of their own.
Part = Stage | Literal["blocked"]
PARTS: tuple[Part, ...] = (*STAGES, "blocked")


def stage_of(part: Part) -> Stage:
    return "queued" if part == "blocked" else part


def state_of(part: Part) -> State:
    return part if part == "blocked" else STATE_OF[part]


class KeptCounts:
    """Counts for a selection's projects, states and causes. Its other filters are ignored."""

    def __init__(
        self, obstacles: Obstacles, selection: Selection = ALL, within: Sequence[Stage] = STAGES
    ) -> None:
        self._obstacles = obstacles
        self._db = obstacles.db
        self._causes = set(selection.causes)
        self.projects = [rows.storable(project) for project in dict.fromkeys(selection.projects)]
        ends = {final_state(cause) for cause in selection.causes}
        self.parts = [
            part
            for part in PARTS
            if stage_of(part) in within
            and state_of(part) in (selection.states or STATES)
            and (not ends or part in ends)
        ]

    def in_projects(self, column: str) -> Condition:
        return among(column, self.projects) if self.projects else all_of()

    def parts_in(self, state: State) -> list[Part]:
        return [part for part in self.parts if state_of(part) == state]

    def _column(self, stage: Stage) -> str:
        return " + ".join(f"by_{c}" for c in self._causes if final_state(c) == stage) or stage

    @cached_property
    def whole_store(self) -> int:
        return int(self._db.value(f"SELECT sum({' + '.join(STAGES)}) FROM projects") or 0)

    @cached_property
    def every_part(self) -> Counter[Part]:
        """The jobs in each part, including the parts that the selection's states leave out."""
        sums = ", ".join(f"sum({self._column(stage)})" for stage in STAGES)
        where, params = self.in_projects("name")
        [row] = self._db.query(f"SELECT {sums} FROM projects WHERE {where}", params)
        counts = Counter[Part]({stage: int(n or 0) for stage, n in zip(STAGES, row, strict=True)})
        if counts["queued"]:
            blocked = self._obstacles.blocked
            counts["blocked"] = sum(blocked[project] for project in self.projects or blocked)
            counts["queued"] -= counts["blocked"]
        return counts

    @cached_property
    def by_part(self) -> Counter[Part]:
        """The jobs in each part that is selected and not empty."""
        return +Counter({part: self.every_part[part] for part in self.parts})

    def projects_with(self, half: Literal["queued", "blocked"], most: int) -> list[str]:
        blocked, (where, params) = self._obstacles.blocked, self.in_projects("name")
        if half == "blocked":
            return [name for name in self.projects or blocked if blocked[name]][:most]
        found = self._db.query(
            f"SELECT name, queued FROM projects WHERE {where} AND queued > 0 LIMIT ?",
            [*params, len(blocked) + most],
        )
        return [name for name, queued in found if queued > blocked[name]][:most]

    def by_project(self, *columns: str) -> Iterator[tuple[str, dict[State, int], dict[str, Any]]]:
        """Each project in order, its count in each state, and these other columns of its row."""
        sums = (
            " + ".join(self._column(part) for part in self.parts_in(state) if part != "blocked")
            for state in STATES
        )
        selected = ", ".join(["name", *(total or "0" for total in sums), *columns])
        (where, params), blocked = self.in_projects("name"), self._obstacles.blocked
        for name, *values in self._db.query(
            f"SELECT {selected} FROM projects WHERE {where} ORDER BY name", params
        ):
            counts = dict(zip(STATES, values, strict=False))
            if name in blocked and "queued" in self.parts:
                counts["queued"] -= blocked[name]
            if name in blocked and "blocked" in self.parts:
                counts["blocked"] += blocked[name]
            yield name, counts, dict(zip(columns, values[len(STATES) :], strict=True))
