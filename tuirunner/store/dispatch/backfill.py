"""Choosing the next jobs when some need more than a worker.

The job that the rules would start next holds a *reservation* on one runner while it does not fit.
Another job passes it only if that cannot delay it, as `model/resources.py` works out. The
reservation lasts until its job starts or may no longer start, or a more urgent job comes.
"""

from collections.abc import Iterable, Sequence
from math import inf
from typing import NamedTuple

from tuirunner.model.capacity import Capacity
from tuirunner.model.resources import ROUNDING, Amounts, Machine, lacking
from tuirunner.store.db.database import Database
from tuirunner.store.dispatch import attempts
from tuirunner.store.dispatch.attempts import Claimed, Seat
from tuirunner.store.dispatch.lanes import Reach, ReachableLanes
from tuirunner.store.jobs import bundles
from tuirunner.store.jobs.lanes import LANE_COLUMNS, NAMED, Lane, lane_name
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import rows, runners
from tuirunner.store.query.conditions import Condition, all_of, among, any_of, negated
from tuirunner.store.query.lanes import of_project
from tuirunner.store.query.shapes import Fit

_CHILDREN_TRIED = 100  # of each running job
_ENDS_IN_TIME = "(SELECT time_limit FROM jobs WHERE id = lanes.head) <= ?"
# How many more jobs a project, a key and a group may each start.
_PLACES_LEFT = f"""SELECT {of_project("max_running - running", "?")},
    coalesce((SELECT value FROM limits WHERE scope = 'key_limits' AND name = ?), 1)
        - coalesce((SELECT running FROM keys WHERE name = ?), 0),
    (SELECT max_running - running FROM job_groups WHERE name = ?)"""


class Reservation(NamedTuple):
    job_id: int
    level: int  # the best in the queue when it was made, which is the job's unless by a fair share


def claim(
    ledger: Ledger, reach: Reach, seats: Sequence[Seat], machine: Machine, low_memory: bool
) -> list[Claimed]:
    """As `attempts.claim`. `machine` is given without the runner's jobs."""
    db, runner = ledger.db, seats[0].runner
    machine.holdings += runners.holdings(db, runner).get(runner, [])
    reserved = db.query(
        """SELECT name, reserved_job, reserved_level FROM runners
           WHERE reserved_job IS NOT NULL AND state = 'running'"""
    )
    others = {name: Reservation(*reservation) for name, *reservation in reserved}
    lanes = FittingLanes(ledger, runner, reach, machine, low_memory)
    lanes.reservation = before = others.pop(runner, None)
    lanes.reserved_elsewhere = [reservation.job_id for reservation in others.values()]
    claimed = attempts.claim(ledger, lanes, seats)
    if lanes.reservation != before:
        ledger.write(
            "UPDATE runners SET reserved_job = ?, reserved_level = ? WHERE name = ?",
            (*(lanes.reservation or (None, None)), runner),
        )
    return claimed


def open_gpus(db: Database, runner: str, capacity: Capacity) -> dict[str, bool]:
    """The cards that a queued job might be given, and whether a job of ours is on each."""
    if not db.query("SELECT 1 FROM lanes WHERE gpus > 0 LIMIT 1"):
        return {}
    left = Machine(capacity, 1, runners.holdings(db, runner).get(runner, [])).left_of_cards()
    return {card: part < 1 for card, part in left.items() if part > ROUNDING}


class FittingLanes(ReachableLanes):
    """The lanes as one runner sees them, less those whose jobs it could not fit."""

    def __init__(
        self, ledger: Ledger, runner: str, reach: Reach, machine: Machine, low_memory: bool
    ) -> None:
        super().__init__(ledger.db, ledger.state, reach)
        self.reservation: Reservation | None = None
        self.reserved_elsewhere: list[int] = []
        self._now = ledger.now
        self._runner = runner
        self._machine = machine
        self._low_memory = low_memory
        self._fit = Fit(self._db)
        self._parents_served: set[int] = set()
        self._first: Lane | None = None
        self._lower: Lane | None = None

    def take(self, wanted: int) -> dict[int, Lane]:
        taken: dict[int, Lane] = {}
        self._other_sections = None
        while len(taken) < wanted and (found := self._next()):
            lane, job_id = found
            self.pop(lane, job_id)
            time_limit = self._db.value("SELECT time_limit FROM jobs WHERE id = ?", (job_id,))
            ends_by = self._now + (time_limit or inf)
            self.cards[job_id] = self._machine.give(job_id, lane.shape, ends_by)
            taken[job_id] = lane
        return taken

    def _next(self) -> tuple[Lane, int] | None:
        if not (best := self._best()):
            self.reservation = None
            return None
        if self._low_memory and self._machine.holdings:
            return self._child_to_start(None)
        lane = self._reserved_lane(best)
        if not lane:
            lane = self._turns.choose(self, self._db.settings.fair_share) or best
            self.reservation = Reservation(lane.head, best.level)
        if self._fits(lane, self._machine.free()):
            self.reservation = None
            return lane, lane.head
        if passer := self._passer(lane):
            return passer, passer.head
        return self._child_to_start(lane)

    # Who goes next, among the jobs that could fit

    def _fits(self, lane: Lane, room: Amounts) -> bool:
        return not lacking(self._machine.needs(lane.shape), room)

    def _within(self, room: Amounts) -> Condition:
        return self._fit.within(room, self._machine)

    def _possible(self) -> Condition:
        """A job that another runner has reserved is taken only if it fits at once."""
        ever_fits = self._within(self._machine.free(beside=()))
        if not self.reserved_elsewhere:
            return ever_fits
        unreserved = negated(among("head + 0", self.reserved_elsewhere))
        return all_of(ever_fits, any_of(unreserved, self._within(self._machine.free())))

    def _best(self) -> Lane | None:
        if not (found := super().first()):
            return None
        lane, _ = found
        room = self._machine.free(None if lane.head in self.reserved_elsewhere else ())
        self._first = lane if self._fits(lane, room) else self._search(self._possible())
        return self._first

    def first(self) -> tuple[Lane, int] | None:
        """As `_best` has just found it."""
        assert self._first
        level, self._lower = self._first.level, None
        if max(self._worst.values()) > level:
            lower = all_of(self._possible(), ("level + 0 > ?", [level]))
            self._lower = self._search(lower, longest_unserved=True)
        return self._first, (self._lower or self._first).level

    def below(self, level: int) -> Iterable[tuple[int, Lane]]:
        return [(self._lower.served, self._lower)] if self._lower else []

    def _search(self, condition: Condition, *, longest_unserved: bool = False) -> Lane | None:
        """The first by `RANK` of the lanes that may start and meet the condition."""
        test, params = condition
        order = "served" if longest_unserved else "level, head"
        rank = "l.served, 0, 0, 0" if longest_unserved else "l.level, f.running, f.served, l.head"
        sql = f"""SELECT {rank}, {LANE_COLUMNS} FROM (
                      SELECT running, served,
                          (SELECT id {bundles.OPEN} AND {test} ORDER BY {order} LIMIT 1) AS lane
                      {self._reach.section}
                  ) f JOIN lanes l ON l.id = f.lane ORDER BY 1, 2, 3, 4 LIMIT 1"""
        found = [
            row
            for section in self._worst
            for row in self._db.query(sql, [*params, *self._reach.params(section)])
        ]
        return Lane._make(min(found)[4:]) if found else None

    def _lane_of(self, row: rows.JobRow, condition: Condition) -> Lane | None:
        """A queued job's lane, if it may start and meets the condition."""
        its_lane = f"id = (SELECT id FROM lanes WHERE {NAMED})", [*lane_name(row)]
        return self._search(all_of(its_lane, condition))

    # The reservation, and who may pass it

    def _reserved_lane(self, best: Lane) -> Lane | None:
        if not self.reservation or best.level < self.reservation.level:
            return None
        if best.head == self.reservation.job_id:
            return best
        for row in rows.by_ids(self._db, [self.reservation.job_id]):
            lane = self._lane_of(row, self._possible())
            return lane if lane and lane.head == row.id else None
        return None

    def _passer(self, reserved: Lane) -> Lane | None:
        free = self._machine.free()
        if not free["cpus"]:
            return None
        promise = self._machine.promise(reserved.shape)
        ways = [self._within(promise.spare)]
        if promise.at is not None:
            ways.append(all_of(self._within(free), (_ENDS_IN_TIME, [promise.at - self._now])))
        return self._search(all_of(any_of(*ways), *self._leaving_a_place(reserved)))

    def _leaving_a_place(self, reserved: Lane) -> Iterable[Condition]:
        """No job may take the last place under a limit that the reserved job counts against."""
        project, key, group = reserved.project, reserved.key, reserved.limited_group
        [left] = self._db.query(_PLACES_LEFT, (project, key, key, group))
        claimed = (0, 0, self._claimed[group])
        for column, places, taken in zip(
            ("project", "key", "limited_group"), left, claimed, strict=True
        ):
            if (name := getattr(reserved, column)) and places and places - taken <= 1:
                yield f"{column} <> ?", [name]

    def _child_to_start(self, reserved: Lane | None) -> tuple[Lane, int] | None:
        """A running job may be waiting for one that it submitted, and would then never end and make
        room. So such a child passes a reserved job that has to wait for its parent anyway. While
        memory is low, each parent may have one child running."""
        waiting_parents = self._with_children("queued")
        parents = [each for each in self._machine.holdings if each.job_id in waiting_parents]
        if reserved and self._fits(reserved, self._machine.free(beside=parents)):
            return None
        busy = set() if reserved else self._with_children("running") | self._parents_served
        fits = self._within(self._machine.free())
        for parent in sorted({holding.job_id for holding in parents} - busy):
            its_first = "submitter = ? AND stage = 'queued' ORDER BY id LIMIT ?"
            children = rows.select(self._db, its_first, (parent, _CHILDREN_TRIED + len(self.cards)))
            waiting = (row for row in reversed(children) if row.id not in self.cards)
            for row in sorted({lane_name(row): row for row in waiting}.values()):
                if lane := self._lane_of(row, fits):
                    self._parents_served.add(parent)
                    return lane, row.id
        return None

    def _with_children(self, stage: str) -> set[int]:
        return set(
            self._db.column(
                """SELECT id FROM jobs WHERE stage = 'running' AND runner = ? AND (
                       SELECT 1 FROM jobs child WHERE child.submitter = jobs.id AND child.stage = ?
                       ORDER BY child.id LIMIT 1) = 1""",
                (self._runner, stage),
            )
        )
