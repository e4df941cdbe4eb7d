"""A window on a selection in some order, at a cost that follows the window and not the store.

An order is a series of sections. Each is read from indexes that are already in order, and from
whichever of its ends is nearer.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from tuirunner.model.selection import Order
from tuirunner.model.states import BY_PRIORITY, DUE_LATER, FINAL, LINE
from tuirunner.store.db.database import Database
from tuirunner.store.query.conditions import Condition, all_of
from tuirunner.store.query.counts import Part
from tuirunner.store.query.finder import FEW, Finder

_IN_LINE: tuple[Part, ...] = (*BY_PRIORITY, "blocked")
PARTS_IN_LINE: tuple[tuple[Part, ...], ...] = (*LINE[:2], ("blocked",), *LINE[2:])
# What the partial indexes `jobs_by_priority` and `jobs_by_run_time` hold, spelled as they spell it.
_RANKED = "priority <> 0 AND stage NOT IN ('running', 'queued', 'needs', 'held')"
_LONG = "started_at - finished_at <= -1"
_ZERO = "(0 + 0)"  # a bare number in ORDER BY would name a column
_NEAR = 5000  # within this many rows of an end, a page is found without counting all the jobs


class Source(NamedTuple):
    """Rows in a table, and expressions for their sort keys; the last one is the job's id."""

    table: str
    keys: tuple[str, ...]
    where: Condition
    constant: int = 0  # how many leading keys are the same for all its rows
    walks: bool = False  # it has no index, and passes all other jobs in order of id; its key is 0

    @property
    def test(self) -> str:
        sql, _ = self.where
        return sql

    @property
    def params(self) -> list[object]:
        _, params = self.where
        return params

    @property
    def select(self) -> str:
        return f"SELECT {', '.join(self.keys)} FROM {self.table} WHERE {self.test}"


class Section(NamedTuple):
    sources: list[Source]
    size: int
    descending: bool = False

    def read(self, db: Database, offset: int, limit: int) -> list[int]:
        backwards = offset > self.size // 2
        if backwards:
            offset = self.size - offset - limit
        ascending = backwards == self.descending
        sources = self.sources
        if offset < _NEAR:
            sources = _with_short_walks(db, sources, ascending, offset + limit)
        ids = [job_id for *_, job_id in _merged(db, sources, ascending, offset, limit)]
        return ids[::-1] if backwards else ids

    def key_of(self, db: Database, job_id: int) -> list[object] | None:
        for source in self.sources:
            sql = f"{source.select} AND {source.keys[-1]} = ?"
            if found := db.query(sql, [*source.params, job_id]):
                return [*map(_int_if_whole, found[0])]
        return None

    def position(self, db: Database, key: list[object]) -> int:
        before, after = "><" if self.descending else "<>"
        if (ahead := self.rows_on(db, before, key, _NEAR)) < _NEAR:
            return ahead
        if (behind := self.rows_on(db, after, key, _NEAR)) < _NEAR:
            return self.size - 1 - behind
        return self.rows_on(db, before, key, self.size)

    def rows_on(self, db: Database, side: str, key: list[object], most: int) -> int:
        """Count up to `most` rows on one side ("<" or ">") of a sort key.

        SQLite seeks badly on a row value, so there is one query for each part of the key. That
        part's bound is written first, because of two bounds on one side SQLite seeks by the first.
        """
        total = 0
        for source in self.sources:
            for depth, last in enumerate(source.keys):
                tests = [f"{same} = ?" for same in source.keys[:depth]] + [f"{last} {side} ?"]
                where = " AND ".join([*tests, source.test])
                found = f"SELECT 1 FROM {source.table} WHERE {where} LIMIT {most - total:d}"
                params = [*key[: depth + 1], *source.params]
                total += db.value(f"SELECT count(*) FROM ({found}) AS found", params)
        return total


def _merged(
    db: Database, sources: list[Source], ascending: bool, offset: int, limit: int
) -> list[Any]:
    """The sort keys of some of the rows."""
    direction, width = "ASC" if ascending else "DESC", len(sources[0].keys)

    def order(first: int = 0) -> str:
        return ", ".join(f"{n + 1} {direction}" for n in range(first, width))

    def rows(source: Source) -> str:
        if db.dialect.merges_unions and not source.constant:
            return source.select
        head = f"{source.select} ORDER BY {order(source.constant)} LIMIT {offset + limit:d}"
        return f"SELECT * FROM ({head}) AS head"

    sql = f"{' UNION ALL '.join(map(rows, sources))} ORDER BY {order()}"
    if len(sources) == 1:
        sql = f"{sources[0].select} ORDER BY {order(sources[0].constant)}"
    params = [param for source in sources for param in source.params]
    return db.query(f"{sql} LIMIT {limit:d} OFFSET {offset:d}", params)


def _with_short_walks(
    db: Database, sources: list[Source], ascending: bool, reach: int
) -> list[Source]:
    """A walk may pass millions of jobs before it finds one of its own. It need go no further than
    the place at which the other sources alone have `reach` rows."""
    walks = [source for source in sources if source.walks]
    others = [source for source in sources if not source.walks]
    if not (walks and others and (last := _merged(db, others, ascending, reach - 1, 1))):
        return sources
    [(key, job_id)] = last
    if key:
        return others if (key < 0) == ascending else sources
    bound: Condition = "id < ?" if ascending else "id > ?", [job_id]
    return others + [walk._replace(where=all_of(walk.where, bound)) for walk in walks]


def _int_if_whole(key: object) -> object:
    """PostgreSQL does not seek for a float in an index of integers."""
    return int(key) if isinstance(key, float) and key.is_integer() else key


def _sections(finder: Finder, order: Order, sizes: Counter[Part]) -> Iterator[Section]:
    for group in PARTS_IN_LINE if order == "line" else [tuple(sizes)]:
        if parts := [part for part in group if sizes[part]]:
            size = sum(sizes[part] for part in parts)
            yield Section(_sources(finder, order, parts), size, descending=order == "newest")


def _sources(finder: Finder, order: Order, parts: list[Part]) -> list[Source]:
    match order:
        case "line":
            return [source for part in parts for source in by_sort_key(finder, part)]
        case "newest" | "oldest":
            return [Source("jobs", ("id",), finder.where(parts, along="id"))]
        case "project":
            keys = ("project", "stage", "sort_key", "id")
            return [Source("jobs", keys, finder.where(parts, along="project"))]
        case "priority":
            return [*_by_priority(finder, parts)]
        case "time":
            return [*_by_time(finder, parts)]


def by_sort_key(finder: Finder, part: Part) -> list[Source]:
    if finder.is_plain and (lanes := finder.few_lanes([part])):
        return [
            Source("line", (f"({level:d} + 0)", "job"), ("lane = ?", [lane]), constant=1)
            for lane, level in lanes.items()
        ]
    wheres = [finder.where([part])]
    if not finder.by_id and 1 < len(finder.kept.projects) <= FEW // len(FINAL):
        of_any = finder.filters, finder.in_parts([part])
        wheres = [all_of(("project = ?", [project]), *of_any) for project in finder.kept.projects]
    return [Source("jobs", ("sort_key", "id"), where) for where in wheres]


def _by_priority(finder: Finder, parts: list[Part]) -> Iterator[Source]:
    keys = ("(-priority)", "id")
    for part in _only(parts, _IN_LINE):
        yield from by_sort_key(finder, part)
    if "running" in parts:
        yield Source("jobs", keys, finder.where(["running"]))
    if others := _only(parts, DUE_LATER + FINAL):
        where = finder.where(others, along="id")
        if finder.is_plain and finder.is_dense(others):
            yield Source("jobs", keys, all_of(where, (_RANKED, [])))
            normal = all_of(where, ("priority = 0", []))
            yield Source("jobs", (_ZERO, "id"), normal, constant=1, walks=True)
        else:
            yield Source("jobs", keys, where)


def _by_time(finder: Finder, parts: list[Part]) -> Iterator[Source]:
    if "running" in parts:
        yield _running_for(finder, all_of())
    if final := _only(parts, FINAL):
        keys = ("coalesce(started_at - finished_at, 0)", "id")
        yield Source("jobs", keys, finder.where(final, along="id"))
    if waiting := _only(parts, _IN_LINE + DUE_LATER):
        yield Source("jobs", (_ZERO, "id"), finder.where(waiting, along="id"), constant=1)


def _running_for(finder: Finder, also: Condition) -> Source:
    keys = (f"(started_at - {finder.obstacles.now!r})", "id")
    return Source("jobs", keys, all_of(finder.where(["running"]), also))


def _longest(finder: Finder, order: Order) -> Section | None:
    """The start of the order by time, made of the jobs that ran for a second or more, which have an
    index. None if the ordinary way is quick enough, or that index does not apply."""
    if order != "time" or not finder.is_plain:
        return None
    if not finder.is_dense(final := _only(finder.kept.by_part, FINAL)):
        return None
    where = all_of(finder.where(final, along="id"), (_LONG, []))
    sources = [Source("jobs", ("(started_at - finished_at)", "id"), where)]
    if finder.kept.by_part["running"]:
        sources.append(_running_for(finder, ("started_at - ? <= -1", [finder.obstacles.now])))
    return Section(sources, size=2 * _NEAR)  # unknown, but only its start is read


def _only(parts: Collection[Part], wanted: Collection[Part]) -> list[Part]:
    return [part for part in parts if part in wanted]


def page(finder: Finder, order: Order, offset: int, limit: int) -> list[int]:
    longest = offset <= _NEAR and _longest(finder, order)
    if longest and len(ids := longest.read(finder.db, offset, limit)) == limit:
        return ids
    if finder.has_kept_counts or finder.by_id or offset > _NEAR:
        return _read(finder, order, finder.totals, offset, limit)
    # Reading from the start needs no true sizes, which would take a search of all the jobs.
    return _read(finder, order, finder.kept.by_part, 0, offset + limit)[offset:]


def _read(finder: Finder, order: Order, sizes: Counter[Part], offset: int, limit: int) -> list[int]:
    return read_sections(finder.db, _sections(finder, order, sizes), offset, limit)


def read_sections(db: Database, sections: Iterable[Section], offset: int, limit: int) -> list[int]:
    ids: list[int] = []
    for section in sections:
        if offset < section.size:
            ids += section.read(db, offset, min(section.size - offset, limit - len(ids)))
            if len(ids) >= limit:
                break
        offset = max(0, offset - section.size)
    return ids


def position(finder: Finder, order: Order, job_id: int) -> int | None:
    db, longest = finder.db, _longest(finder, order)
    key = longest and longest.key_of(db, job_id)
    if longest and key and (ahead := longest.rows_on(db, "<", key, _NEAR)) < _NEAR:
        return ahead
    return position_in(db, _sections(finder, order, finder.totals), job_id)


def position_in(db: Database, sections: Iterable[Section], job_id: int) -> int | None:
    passed = 0
    for section in sections:
        if key := section.key_of(db, job_id):
            return passed + section.position(db, key)
        passed += section.size
    return None
