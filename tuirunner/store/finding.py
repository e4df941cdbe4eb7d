"""A selection as SQL: which jobs it holds, and how many."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from tuirunner.model.ids import Ids
from tuirunner.model.selection import ALL, Selection
from tuirunner.model.states import STAGES, STATE_OF, STATES, Stage, State, final_state
from tuirunner.store import inbox, rows
from tuirunner.store.database import Database, marks
from tuirunner.store.obstacles import Condition, Obstacles

Totals = Counter[tuple[Stage, State]]

_LISTED_IDS = 20_000  # more go as runs, which PostgreSQL plans less well
_LIKE_ESCAPES = str.maketrans({"!": "!!", "%": "!%", "_": "!_"})


def all_of(*conditions: Condition) -> Condition:
    sql = " AND ".join(condition[0] for condition in conditions) or "1 = 1"
    return sql, [param for condition in conditions for param in condition[1]]


def literals(words: Sequence[str]) -> str:
    """For our own vocabulary, never for what a user typed."""
    return ", ".join(f"'{word}'" for word in words) or "NULL"


def _among(ids: Ids) -> str:
    runs = [(run[0], run[-1]) for run in ids.runs]
    if len(runs) <= 1:
        return "id BETWEEN {:d} AND {:d}".format(*(runs[0] if runs else (1, 0)))
    if len(ids) <= _LISTED_IDS:
        return f"id IN ({', '.join(map('{:d}'.format, ids))})"
    return f"""id IN (SELECT j.id FROM (VALUES {", ".join(map(str, runs))}) AS run
               JOIN jobs j ON j.id BETWEEN run.column1 AND run.column2)"""


def _matches(text: str) -> Condition:
    # SQL's `lower` knows only ASCII, so other letters are tried as typed and in the usual cases.
    spellings = {text} if text.isascii() else {text, text.lower(), text.upper(), text.title()}
    haystack = """lower(name || ' ' || replace(command || args, '","', ' '))"""
    needles = {
        form for word in spellings for form in (rows.storable(word), rows.to_json(word)[1:-1])
    }
    tests = " OR ".join(f"{haystack} LIKE lower(?) ESCAPE '!'" for _ in needles)
    return f"({tests})", [f"%{needle.translate(_LIKE_ESCAPES)}%" for needle in needles]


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
        self.named = selection.ids and selection.ids.ascending()
        self.projects = [rows.storable(project) for project in dict.fromkeys(selection.projects)]
        self.states = selection.states or STATES
        ends = {final_state(cause) for cause in selection.causes}
        self.stages: list[Stage] = [
            stage
            for stage in within
            if (STATE_OF[stage] in self.states or (stage == "queued" and "blocked" in self.states))
            and (not ends or stage in ends)
        ]
        self.by_id = selection.ids is not None or bool(selection.tags)
        # Whether the kept counts are enough to count it.
        self.kept = not (self.by_id or selection.match or selection.since is not None)

    @cached_property
    def filters(self) -> Condition:
        """All but the projects and states."""
        selection = self.selection
        found: list[Condition] = []
        if self.named is not None:
            found.append((_among(self.named), []))
        if selection.causes:
            found.append((f"cause IN ({marks(selection.causes)})", [*selection.causes]))
        for tag in selection.tags:
            found.append(("id IN (SELECT job FROM tags WHERE tag = ?)", [rows.storable(tag)]))
        if selection.since is not None:
            found.append(("submitted_at >= ?", [self.obstacles.now - selection.since]))
        if selection.match:
            found.append(_matches(selection.match))
        return all_of(*found)

    def where(self, *, indexed: bool = True) -> Condition:
        plain = "" if indexed and not self.by_id else " || ''"
        found = [self.filters]
        if self.projects:
            found.append((f"project{plain} IN ({marks(self.projects)})", [*self.projects]))
        if len(self.stages) < len(STAGES):
            found.append((f"stage{plain} IN ({literals(self.stages)})", []))
        if "queued" in self.stages and ("queued" in self.states) != ("blocked" in self.states):
            blocked, params = self.obstacles.condition()
            sense = "NOT" if "queued" in self.states else ""
            found.append((f"(stage || '' <> 'queued' OR {sense} {blocked})", params))
        return all_of(*found)

    @cached_property
    def tallies(self) -> dict[str, Totals]:
        """For each project, how many are selected."""
        return self._tally(summed=False)

    def _tally(self, *, summed: bool) -> dict[str, Totals]:
        found: defaultdict[str, Totals] = defaultdict(Counter)
        for project, stage, blocked, count in (
            self._kept(summed=summed) if self.kept else self._counted()
        ):
            state = "blocked" if blocked else STATE_OF[stage]
            if count and state in self.states:
                found[project][stage, state] += count
        return dict(found)

    def _kept(self, *, summed: bool) -> Iterator[tuple[str, Stage, bool, int]]:
        """With `summed`, the projects that nothing blocks come as one, which is far quicker."""
        causes = set(self.selection.causes)
        columns = [
            " + ".join(f"by_{cause}" for cause in causes if final_state(cause) == stage) or stage
            for stage in self.stages
        ]
        mine = f"name IN ({marks(self.projects)})" if self.projects else "1 = 1"
        sql, params = (
            f"SELECT {', '.join(['name', *columns])} FROM projects WHERE {mine}",
            self.projects,
        )
        if summed and columns:
            apart = self.obstacles.hindered()
            sums = ", ".join(f"coalesce(sum({column}), 0)" for column in columns)
            sql += f""" AND name IN ({marks(apart)}) UNION ALL SELECT '', {sums} FROM projects
                        WHERE {mine} AND name NOT IN ({marks(["", *apart])})"""
            params = [*params, *apart, *params, "", *apart]
        for project, *counts in self.db.query(sql, params):
            for stage, count in zip(self.stages, map(int, counts), strict=True):
                if count:
                    blocked = self.obstacles.blocked(project, count) if stage == "queued" else 0
                    yield project, stage, False, count - blocked
                    if blocked:
                        yield project, stage, True, blocked

    def _counted(self) -> list[tuple[str, Stage, bool, int]]:
        (where, params), (blocked, blocked_params) = self.where(), self.obstacles.condition()
        return self.db.query(
            f"""SELECT project || '', stage || '', stage = 'queued' AND {blocked}, count(*)
                FROM jobs WHERE {where} GROUP BY 1, 2, 3""",
            [*blocked_params, *params],
        )

    @cached_property
    def totals(self) -> Totals:
        totals = Totals()
        for tally in self._tally(summed=True).values():
            totals.update(tally)
        return totals

    @cached_property
    def at_most(self) -> Totals:
        """What the kept counts allow, with no search."""
        plain = Selection(projects=self.selection.projects, states=self.selection.states)
        return self.totals if self.kept else Finder(self.obstacles, plain, self.stages).totals

    def is_dense(self) -> bool:
        """Whether walking the table by id finds its jobs sooner than an index and a sort."""
        if not (self.projects or len(self.stages) < len(STAGES)):
            return True
        return bool(self.at_most.total() * 10 > self.db.value("SELECT last_id FROM state"))

    def ids(self, limit: int | None = None) -> Ids:
        where, params = self.where(indexed=self.by_id or not self.is_dense())
        bound = "" if limit is None else f"LIMIT {limit:d}"
        found = self.db.stream(f"SELECT id FROM jobs WHERE {where} ORDER BY id {bound}", params)
        return Ids(row[0] for row in found)


@contextmanager
def find(
    db: Database, selection: Selection = ALL, within: Sequence[Stage] = STAGES
) -> Iterator[Finder]:
    """All that is read inside it is of one moment."""
    inbox.admit_all(db)
    with db.snapshot():
        yield Finder(Obstacles(db), selection, within)
