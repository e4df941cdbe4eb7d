"""The queued jobs, kept in the orders that the rules in `model/turns.py` ask for.

Every method is a few index seeks, however many jobs, priorities and projects there are.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from heapq import merge
from itertools import count, product
from typing import NamedTuple

from tuirunner.model.turns import RANK, Turns
from tuirunner.store.database import Database, marks
from tuirunner.store.rows import Row, label_text, storable

LaneName = tuple[str, str, int, str]  # project, runs_on, level, key


def lane_name(row: Row) -> LaneName:
    return row.project, row.runs_on, -row.priority, row.key


class Lane(NamedTuple):
    id: int
    project: str
    runs_on: str
    level: int
    key: str
    size: int
    head: int
    served: int


_FEW_LEVELS = 6
_LANE = ", ".join(f"l.{column}" for column in Lane._fields)
_NAMED = "project = ? AND runs_on = ? AND level = ? AND key = ?"
_OPEN = "FROM lanes WHERE project = fronts.project AND runs_on = fronts.runs_on AND open = 1"
_SUM_UP = f"""
    (top, head, lane) = (
        SELECT level, head, id FROM lanes
        WHERE id = (SELECT id {_OPEN} ORDER BY level, head LIMIT 1)
        AND NOT EXISTS (SELECT 1 FROM projects WHERE name = fronts.project AND paused = 1)),
    oldest = (SELECT min(served) {_OPEN})"""
_WORST = f"worst = (SELECT max(level) {_OPEN})"
_REFRESH = f"UPDATE fronts SET {_SUM_UP}, {_WORST} WHERE project = ?"
_STARTED = f"UPDATE fronts SET running = running + ?, served = ?, {_SUM_UP} WHERE project = ?"
_KEY_HAS_ROOM = """CASE WHEN EXISTS (
    SELECT 1 FROM keys k WHERE k.name = ? AND k.running >= coalesce(
        (SELECT value FROM limits WHERE scope = 'key_limits' AND name = k.name), 1)
    UNION ALL SELECT 1 FROM superseding WHERE key = ?
    ) THEN 0 ELSE 1 END"""
_PROJECT_LIMIT = """coalesce(
    (SELECT value FROM limits WHERE scope = 'project_limits' AND name = fronts.project),
    (SELECT value FROM limits WHERE scope = 'max_per_project' AND name = ''),
    1000000000)"""
_PROJECT_HAS_ROOM = f"(fronts.running = 0 OR fronts.running < {_PROJECT_LIMIT})"


class Lanes:
    """Changes to the lanes, inside a write transaction."""

    def __init__(self, db: Database, turns: Turns) -> None:
        self._db = db
        self._turns = turns

    def add(self, arrivals: dict[LaneName, list[int]]) -> None:
        line: list[tuple[int, int]] = []
        with_new_head = set()
        for name, ids in arrivals.items():
            turn, first = self._turns.next_turn(), min(ids)
            self._db.execute(
                f"""INSERT INTO lanes (id, project, runs_on, level, key, size, head, served, open)
                    VALUES (?, ?, ?, ?, ?, ?, ?, ?, {_KEY_HAS_ROOM})
                    ON CONFLICT (project, runs_on, level, key) DO UPDATE
                    SET size = lanes.size + excluded.size, head =
                    CASE WHEN excluded.head < lanes.head THEN excluded.head ELSE lanes.head END""",
                (turn, *name, len(ids), first, turn, name[3], name[3]),
            )
            [(lane, head)] = self._db.query(f"SELECT id, head FROM lanes WHERE {_NAMED}", name)
            line += [(lane, job_id) for job_id in ids]
            if head == first:
                with_new_head.add(name[:2])
        self._db.insert("line", ("lane", "job"), line)
        if with_new_head:
            self.add_fronts(with_new_head)

    def add_fronts(self, fronts: Collection[tuple[str, str]]) -> None:
        """For these projects and labels, where they are new, and bring them all up to date."""
        projects = {project for project, _ in fronts}
        self._db.execute_many(
            """INSERT INTO fronts (project, runs_on, running, served)
               SELECT ?, ?, coalesce(max(running), 0), coalesce(max(served), 0)
               FROM fronts WHERE project = ? ON CONFLICT DO NOTHING""",
            [
                (project, runs_on, project)
                for project, runs_on in {*fronts, *product(projects, [""])}
            ],
        )
        self.refresh(projects)

    def remove(self, departures: dict[LaneName, list[int]]) -> None:
        for name, ids in departures.items():
            [(lane, size)] = self._db.query(f"SELECT id, size FROM lanes WHERE {_NAMED}", name)
            self._db.execute_many(
                "DELETE FROM line WHERE lane = ? AND job = ?", [(lane, job_id) for job_id in ids]
            )
            self._shorten(lane, size, len(ids))
        self.refresh({name[0] for name in departures})

    def _shorten(self, lane: int, size: int, removed: int, turn: int | None = None) -> None:
        if size == removed:
            self._db.execute("DELETE FROM lanes WHERE id = ?", (lane,))
        else:
            self._db.execute(
                """UPDATE lanes SET size = ?, served = coalesce(?, served),
                   head = (SELECT min(job) FROM line WHERE lane = ? AND job >= head)
                   WHERE id = ?""",
                (size - removed, turn, lane, lane),
            )

    def pop(self, lane: Lane) -> int:
        self._serve(lane, [lane.head])
        return lane.head

    def _serve(self, lane: Lane, first_ids: Sequence[int]) -> None:
        turn = self._turns.next_turn()
        self._db.execute(
            "DELETE FROM line WHERE lane = ? AND job BETWEEN ? AND ?",
            (lane.id, lane.head, first_ids[-1]),
        )
        self._shorten(lane.id, lane.size, len(first_ids), turn)
        self._db.execute(_STARTED, (len(first_ids), turn, lane.project))
        if lane.size == len(first_ids):
            self.refresh([lane.project])
        if lane.key:
            self._count_key(lane.key, len(first_ids))

    def release(self, projects: dict[str, int], keys: dict[str, int]) -> None:
        """Count so many jobs of each project and key as running no longer."""
        self._db.execute_many(
            "UPDATE fronts SET running = running - ? WHERE project = ?",
            [(released, project) for project, released in projects.items()],
        )
        for key, released in keys.items():
            self._count_key(key, -released)

    def _count_key(self, key: str, change: int) -> None:
        self._db.execute(
            """INSERT INTO keys (name, running) VALUES (?, ?) ON CONFLICT (name)
               DO UPDATE SET running = keys.running + excluded.running""",
            (key, change),
        )
        if change < 0:
            self._db.execute("DELETE FROM keys WHERE name = ? AND running = 0", (key,))
        self.gate(key)

    def gate(self, key: str) -> None:
        """Open or close a key's lanes, after what `_KEY_HAS_ROOM` reads has changed."""
        has_room = self._db.value(f"SELECT {_KEY_HAS_ROOM}", (key, key))
        stale, params = "key = ? AND key <> '' AND open = ?", (key, 1 - has_room)
        if projects := self._db.column(f"SELECT project FROM lanes WHERE {stale}", params):
            self._db.execute(f"UPDATE lanes SET open = 1 - open WHERE {stale}", params)
            self.refresh(set(projects))

    def refresh(self, projects: Iterable[str]) -> None:
        self._db.execute_many(_REFRESH, [(project,) for project in projects])


class Reach:
    """The fronts that one runner may take from, as SQL."""

    def __init__(self, labels: Collection[str], projects: Collection[str]) -> None:
        unmet = "fronts.runs_on || ''"
        for _ in labels:
            unmet = f"replace({unmet}, ?, '')"
        served = f"AND fronts.project IN ({marks(projects)})" if projects else ""
        self.params = (*(label_text([label]) for label in labels), *map(storable, projects))
        fronts = f"""FROM fronts WHERE top IS NOT NULL
                     AND {unmet} = '' {served} AND {_PROJECT_HAS_ROOM}"""
        self.first = f"""
            SELECT {_LANE}, (SELECT worst {fronts} ORDER BY worst DESC LIMIT 1) FROM lanes l
            WHERE l.id = (SELECT lane {fronts} ORDER BY {", ".join(RANK)} LIMIT 1)"""
        # No join on the project: PostgreSQL may then walk all of another project's lanes.
        self.any_two = f"""
            SELECT {_LANE}, f.room, f.second FROM (
                SELECT lane, {_PROJECT_LIMIT} - running AS room,
                    (SELECT id {_OPEN} ORDER BY level, head LIMIT 1 OFFSET 1) AS second
                {fronts} ORDER BY top LIMIT 2
            ) f JOIN lanes l ON l.id = f.lane"""
        # `+ 0` keeps the planners on the indexes that give the order.
        self.below_at_any_level, self.below_at_one_level = (
            f"""SELECT f.oldest, {_LANE} FROM (
                    SELECT oldest,
                        (SELECT id {_OPEN} AND level + 0 > ? ORDER BY served LIMIT 1) AS lane
                    {fronts} AND {which} ORDER BY oldest LIMIT ? OFFSET ?
                ) f JOIN lanes l ON l.id = f.lane ORDER BY f.oldest"""
            for which in ("worst + 0 > ?", "worst = ?")
        )


class ReachableLanes(Lanes):
    """The lanes as one runner sees them."""

    def __init__(self, db: Database, turns: Turns, reach: Reach) -> None:
        super().__init__(db, turns)
        self._reach = reach

    def take(self, wanted: int) -> dict[int, Lane]:
        """Up to so many jobs, in the order that the rules give them."""
        taken: dict[int, Lane] = {}
        if wanted > 1:
            found = self._db.query(self._reach.any_two, self._reach.params)
            if not found:
                return taken
            *first, room, second = found[0]
            if len(found) == 1 and second is None and not (lane := Lane._make(first)).key:
                return self._take_uncontested(lane, min(wanted, room))
        fair_share = self._db.settings.fair_share
        while len(taken) < wanted and (chosen := self._turns.take(self, fair_share)):
            taken[chosen[1]] = chosen[0]
        return taken

    def _take_uncontested(self, lane: Lane, wanted: int) -> dict[int, Lane]:
        """With one lane to choose from there is nothing to decide, and nothing is passed over."""
        ids = self._db.column(
            "SELECT job FROM line WHERE lane = ? AND job >= ? ORDER BY job LIMIT ?",
            (lane.id, lane.head, wanted),
        )
        self._turns.streak = 0
        self._serve(lane, ids)
        return dict.fromkeys(ids, lane)

    def first(self) -> tuple[Lane, int] | None:
        rows = self._db.query(self._reach.first, self._reach.params * 2)
        return (Lane._make(rows[0][:-1]), rows[0][-1]) if rows else None

    def below(self, level: int) -> Iterator[tuple[int, Lane]]:
        # Going level by level skips the fronts that have nothing below, however many they are.
        next_worst = "SELECT min(worst) FROM fronts WHERE top IS NOT NULL AND worst > ?"
        worsts = [level]
        while (worst := self._db.value(next_worst, worsts[-1:])) is not None:
            worsts.append(worst)
            if len(worsts) > _FEW_LEVELS:
                return self._walk(self._reach.below_at_any_level, level, level)
        return iter(
            merge(*(self._walk(self._reach.below_at_one_level, level, w) for w in worsts[1:]))
        )

    def _walk(self, sql: str, level: int, worst: int) -> Iterator[tuple[int, Lane]]:
        offset = 0
        for size in (2 * 4**step for step in count()):
            rows = self._db.query(sql, (level, *self._reach.params, worst, size, offset))
            yield from ((row[0], Lane._make(row[1:])) for row in rows)
            if len(rows) < size:
                return
            offset += size
