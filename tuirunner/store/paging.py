"""A window on a selection in some order, at a cost that follows the window and not the store.

An order is a series of sections. Each is read from indexes that are already in order, and from
whichever of its ends is nearer.
"""

from collections.abc import Iterator
from typing import NamedTuple

from tuirunner.model.selection import Order
from tuirunner.model.states import FINAL, STATE_OF, Stage, State
from tuirunner.store.database import Database, marks
from tuirunner.store.finding import Finder, Totals, all_of
from tuirunner.store.obstacles import Condition

_LINE: tuple[tuple[tuple[Stage, ...], State], ...] = (
    (("running",), "running"),
    (("queued",), "queued"),
    (("queued",), "blocked"),
    (("needs",), "blocked"),
    (("held",), "blocked"),
    (("backoff", "scheduled"), "scheduled"),
    (FINAL, "succeeded"),
)
_MOST_SOURCES = 48
_NEAR = 5000  # rows counted from each end before the whole is


class _Source(NamedTuple):
    """Rows in a table, and expressions for their sort keys; the last one is the job's id."""

    table: str
    keys: tuple[str, ...]
    where: Condition
    constant: int = 0  # how many leading keys are the same for all its rows


class _Section(NamedTuple):
    sources: list[_Source]
    size: int
    descending: bool = False

    def read(self, db: Database, offset: int, limit: int) -> list[int]:
        limit = min(limit, self.size - offset)
        backwards = offset > self.size // 2
        if backwards:
            offset = self.size - offset - limit
        direction = "DESC" if backwards != self.descending else "ASC"
        width = len(self.sources[0].keys)

        def order(first: int = 0) -> str:
            return ", ".join(f"{n + 1} {direction}" for n in range(first, width))

        parts = [
            f"""SELECT {", ".join(source.keys)} FROM {source.table} WHERE {source.where[0]}
                ORDER BY {order(source.constant)}"""
            for source in self.sources
        ]
        sql = parts[0]
        if len(parts) > 1:
            heads = (f"SELECT * FROM ({part} LIMIT {offset + limit:d}) AS head" for part in parts)
            sql = f"{' UNION ALL '.join(heads)} ORDER BY {order()}"
        params = [param for source in self.sources for param in source.where[1]]
        ids = [row[-1] for row in db.query(f"{sql} LIMIT {limit:d} OFFSET {offset:d}", params)]
        return ids[::-1] if backwards else ids

    def position(self, db: Database, job_id: int) -> int | None:
        for source in self.sources:
            sql = f"SELECT {', '.join(source.keys)} FROM {source.table} WHERE {source.where[0]}"
            if found := db.query(f"{sql} AND {source.keys[-1]} = ?", [*source.where[1], job_id]):
                before, after = "><" if self.descending else "<>"
                if (ahead := self._count(db, before, found[0], _NEAR)) < _NEAR:
                    return ahead
                if (behind := self._count(db, after, found[0], _NEAR)) < _NEAR:
                    return self.size - 1 - behind
                return self._count(db, before, found[0], self.size)
        return None

    def _count(self, db: Database, side: str, key: tuple[object, ...], most: int) -> int:
        """One range for each part of the key, since SQLite seeks badly on a row value."""
        total = 0
        for source in self.sources:
            for depth, last in enumerate(source.keys):
                tests = [f"{same} = ?" for same in source.keys[:depth]] + [f"{last} {side} ?"]
                total += db.value(
                    f"""SELECT count(*) FROM (SELECT 1 FROM {source.table} WHERE {source.where[0]}
                        AND {" AND ".join(tests)} LIMIT {most - total:d}) AS found""",
                    [*source.where[1], *key[: depth + 1]],
                )
        return total


def _sections(finder: Finder, order: Order, totals: Totals) -> Iterator[_Section]:
    if order == "line":
        yield from _line_sections(finder, totals)
        return
    if not (size := totals.total()):
        return
    keys = {
        "newest": ("id",),
        "oldest": ("id",),
        "project": ("project", "stage", "sort_key", "id"),
        "priority": ("(-priority)", "id"),
        "time": (
            f"coalesce(started_at - coalesce(finished_at, {finder.obstacles.now!r}), 0)",
            "id",
        ),
    }[order]
    where = finder.where(indexed=order == "project" or not finder.is_dense())
    yield _Section([_Source("jobs", keys, where)], size, descending=order == "newest")


def _line_sections(finder: Finder, totals: Totals) -> Iterator[_Section]:
    for stages, state in _LINE:
        sizes = {
            stage: totals[stage, state if stage == "queued" else STATE_OF[stage]]
            for stage in stages
        }
        sources = [
            source
            for stage, size in sizes.items()
            if size
            for source in _sources(finder, stage, state)
        ]
        if sources:
            yield _Section(sources, sum(sizes.values()))


def _sources(finder: Finder, stage: Stage, state: State) -> list[_Source]:
    conditions = [finder.filters]
    projects = finder.projects
    mine: Condition = (f"project IN ({marks(projects)})", [*projects]) if projects else all_of()
    if stage == "queued" and (finder.obstacles.hindered() or finder.obstacles.all_paused):
        blocked, params = finder.obstacles.condition()
        conditions.append((blocked if state == "blocked" else f"NOT {blocked}", params))
        # A few jobs that are free to start may lie behind a million that are not.
        if finder.kept and (lanes := _few_lanes(finder.db, all_of(mine, conditions[-1]))):
            return lanes
    keys = ("sort_key", "id")
    if finder.by_id:
        return [
            _Source(
                "jobs",
                keys,
                all_of(finder.where(), (f"stage || '' = '{stage}'", []), *conditions[1:]),
            )
        ]
    conditions.append((f"stage = '{stage}'", []))
    if 0 < len(projects) <= _MOST_SOURCES // len(FINAL):
        return [_Source("jobs", keys, all_of(("project = ?", [p]), *conditions)) for p in projects]
    return [_Source("jobs", keys, all_of(mine, *conditions))]


def _few_lanes(db: Database, where: Condition) -> list[_Source]:
    lanes = db.query(
        f"SELECT id, level FROM lanes WHERE {where[0]} LIMIT {_MOST_SOURCES + 1}", where[1]
    )
    if len(lanes) > _MOST_SOURCES:
        return []
    return [
        _Source("line", (f"({level:d} + 0)", "job"), ("lane = ?", [lane]), constant=1)
        for lane, level in lanes
    ]


def page(finder: Finder, order: Order, offset: int, limit: int) -> list[int]:
    ids: list[int] = []
    # The first page passes over no job, so it need not search them all to count them.
    totals = finder.totals if offset or finder.by_id else finder.at_most
    for section in _sections(finder, order, totals):
        if offset < section.size:
            ids += section.read(finder.db, offset, limit - len(ids))
            if len(ids) >= limit:
                break
        offset = max(0, offset - section.size)
    return ids


def position(finder: Finder, order: Order, job_id: int) -> int | None:
    passed = 0
    for section in _sections(finder, order, finder.totals):
        if (found := section.position(finder.db, job_id)) is not None:
            return passed + found
        passed += section.size
    return None
