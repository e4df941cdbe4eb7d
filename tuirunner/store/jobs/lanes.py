"""Adding queued jobs to their lanes, and taking them out."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tuirunner.model.ids import Ids
from tuirunner.model.turns import Turns
from tuirunner.store.db.database import Database, marks
from tuirunner.store.jobs import bundles, group_limits, keys
from tuirunner.store.jobs.bundles import Bundle
from tuirunner.store.query import groups, shapes
from tuirunner.store.query.rows import JobRow


class LaneName(NamedTuple):
    """What the jobs of one lane have in common."""

    project: str
    runs_on: str
    level: int
    key: str
    limited_group: str
    shape: str


def lane_name(row: JobRow) -> LaneName:
    return LaneName(row.project, row.runs_on, -row.priority, row.key, row.limited_group, row.shape)


def offer_name(lane: LaneName) -> str:
    """Offers name their lane in full, since its id changes whenever it has been empty."""
    return ascii(tuple(lane))


class Lane(NamedTuple):
    id: int
    project: str
    runs_on: str
    level: int
    key: str
    limited_group: str
    shape: str
    size: int
    head: int
    served: int
    front_key: str

    @property
    def name(self) -> LaneName:
        return LaneName(
            self.project, self.runs_on, self.level, self.key, self.limited_group, self.shape
        )

    @property
    def bundle(self) -> Bundle:
        return Bundle(self.project, self.runs_on, self.front_key)


LANE_COLUMNS = ", ".join(f"l.{column}" for column in Lane._fields)
NAMED = " AND ".join(f"{column} = ?" for column in LaneName._fields)
_NAME = ", ".join(LaneName._fields)
_AMOUNTS = ", ".join(shapes.COLUMNS)
_JOIN, _JOIN_WITH_LIMITS = (
    f"""INSERT INTO lanes (id, {_NAME}, {_AMOUNTS}, size, head, served, front_key, open)
        VALUES (?, {marks(LaneName._fields + shapes.COLUMNS)}, ?, ?, ?, {gating})
        ON CONFLICT ({_NAME}) DO UPDATE
        SET size = lanes.size + excluded.size,
            head = CASE WHEN excluded.head < lanes.head THEN excluded.head ELSE lanes.head END"""
    for gating in ("'', 1", f"{keys.front_key('?')}, {keys.lane_is_open('?', '?')}")
)


class Lanes:
    """Changes to the lanes, inside a write transaction."""

    def __init__(self, db: Database, turns: Turns) -> None:
        self._db = db
        self._turns = turns
        self._claimed = Counter[str]()  # for each limited group

    def add(self, arrivals: dict[LaneName, list[int]]) -> None:
        line: list[tuple[int, int]] = []
        grown, with_new_head, full_keys = Counter[Bundle](), set(), set()
        for name, ids in arrivals.items():
            key = name.key
            turn, first = self._turns.next_turn(), min(ids)
            values = (turn, *name, *shapes.columns_of(name.shape), len(ids), first, turn)
            if key or name.limited_group:
                self._db.execute(_JOIN_WITH_LIMITS, (*values, *[key] * 4, name.limited_group))
            else:
                self._db.execute(_JOIN, values)
            [(lane, head, front_key, is_open)] = self._db.query(
                f"SELECT id, head, front_key, open FROM lanes WHERE {NAMED}", name
            )
            line += [(lane, job_id) for job_id in ids]
            grown[bundle := Bundle(name.project, name.runs_on, front_key)] += len(ids)
            if head == first:
                with_new_head.add(bundle)
            if key and lane == turn and not is_open:
                full_keys.add(key)
        self._db.insert("line", ("lane", "job"), line)
        if with_new_head:
            bundles.add_plain(self._db, {bundle.project for bundle in with_new_head})
        bundles.resize_backlogs(self._db, grown)
        if with_new_head:
            bundles.sum_up(self._db, with_new_head)
        for key in sorted(full_keys):  # one more lane may have made it crowded
            keys.refresh(self._db, key)

    def remove(self, departures: dict[LaneName, list[int]]) -> None:
        shrunk = Counter[Bundle]()
        for name, ids in departures.items():
            [found] = self._db.query(f"SELECT {LANE_COLUMNS} FROM lanes l WHERE {NAMED}", name)
            lane = Lane._make(found)
            self._take_out(lane, sorted(ids))
            self._shorten(lane, len(ids))
            shrunk[lane.bundle] -= len(ids)
        bundles.resize_backlogs(self._db, shrunk)
        bundles.sum_up(self._db, shrunk)
        for key in {bundle.key for bundle in shrunk if bundle.key}:  # it may have no lane left
            keys.refresh(self._db, key)

    def _take_out(self, lane: Lane, ids: Sequence[int]) -> None:
        self._db.execute_many(
            "DELETE FROM line WHERE lane = ? AND job BETWEEN ? AND ?",
            [(lane.id, run[0], run[-1]) for run in Ids(ids).runs],
        )

    def _shorten(self, lane: Lane, removed: int, turn: int | None = None) -> None:
        if lane.size == removed:
            self._db.execute("DELETE FROM lanes WHERE id = ?", (lane.id,))
        else:
            self._db.execute(
                """UPDATE lanes SET size = ?, served = coalesce(?, served),
                   head = (SELECT min(job) FROM line WHERE lane = ? AND job >= head)
                   WHERE id = ?""",
                (lane.size - removed, turn, lane.id, lane.id),
            )

    def _serve(self, lane: Lane, first_ids: Sequence[int]) -> None:
        turn, started = self._turns.next_turn(), len(first_ids)
        self._take_out(lane, first_ids)
        self._shorten(lane, started, turn)
        bundles.resize_backlogs(self._db, {lane.bundle: -started})
        bundles.count_started(self._db, lane.project, started, turn)
        if lane.size == started:
            bundles.sum_up(self._db, [lane.bundle])
        if lane.key:
            keys.count(self._db, lane.key, started)
        if name := lane.limited_group:
            self._claimed[name] += started
            for group in groups.by_names(self._db, [name]):
                group_limits.refresh(self._db, group, self._claimed[name])

    def release(self, projects: dict[str, int], held_keys: dict[str, int]) -> None:
        """Count so many fewer running jobs for each of these projects and keys."""
        bundles.count_released(self._db, projects)
        for key, released in held_keys.items():
            keys.count(self._db, key, -released)
