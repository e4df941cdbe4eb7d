"""Which jobs a cluster's leader offers.

A runner may start an offered job in the place of one of the same lane that has just succeeded. The
two count against the same limits, so no count changes and every limit stays exact. A lane has
offers only while the rules in `model/turns.py` would give that place back to it anyway.
"""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tuirunner.store.db.database import Database
from tuirunner.store.dispatch.attempts import Ended
from tuirunner.store.jobs import bundles
from tuirunner.store.jobs.lanes import NAMED, LaneName, lane_name, offer_name
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query.lanes import labels_lacking

# A lane is offered enough for this many seconds, in which the runners need neither the leader nor
# the lock. That covers a far writer's transaction, and the election of another leader.
LEAD = 5.0
_MOST_OFFERS = 4000  # of one lane
_MOST_LANES = 16  # each costs the leader a round trip in every step

# The place that is passed on is free for any job of its project, even while the project is full.
_OTHER_BUNDLES = """FROM (
        SELECT * FROM fronts WHERE top IS NOT NULL AND running < max_running
        UNION ALL SELECT * FROM fronts WHERE top IS NOT NULL AND project = l.project
    ) f WHERE NOT (f.project = l.project AND f.runs_on = l.runs_on AND f.key = '')"""
# The lanes of a full group are all closed, so nothing else shows that they compete for its places.
_OTHER_LANE_OF_ITS_GROUP = """SELECT 1 FROM lanes o
    WHERE o.limited_group = l.limited_group AND o.limited_group <> '' AND o.id <> l.id"""
# Only a project that has more than one job fewer running, or none, is a rival at the same level.
# Of two that differ by one, the rules would give the odd worker to each in turn.
_RIVAL = f"""SELECT 1 {_OTHER_BUNDLES} AND (top < l.level OR top = l.level
    AND (f.project = l.project OR f.running < greatest(1, own.running - 1)))"""
_OTHER_LANES = """FROM lanes o WHERE o.project = l.project AND o.runs_on = l.runs_on
    AND o.front_key = '' AND o.open = 1 AND o.id <> l.id"""
_PROSPECT = f"""
    SELECT l.id, own.running, l.head,
        (SELECT head {_OTHER_LANES} AND o.level = l.level ORDER BY level, head LIMIT 1),
        EXISTS (SELECT 1 {_OTHER_LANES} AND o.level > l.level)
            OR EXISTS (SELECT 1 {_OTHER_BUNDLES} AND worst > l.level),
        open.count, open.last, EXISTS (SELECT 1 FROM offers WHERE job = l.head)
    FROM (SELECT * FROM lanes WHERE {NAMED}) l
    CROSS JOIN (
        SELECT count(*), max(job) AS last FROM offers WHERE lane = ? AND runner IS NULL) open
    JOIN fronts own ON own.project = l.project AND own.runs_on = '' AND own.key = ''
    WHERE own.running <= own.max_running
    AND NOT EXISTS (SELECT 1 FROM projects WHERE name = l.project AND paused = 1)
    AND NOT EXISTS (SELECT 1 FROM job_groups WHERE name = l.limited_group AND running > max_running)
    AND NOT EXISTS (SELECT 1 FROM job_groups WHERE failures >= max_failures AND queued > 0)
    AND NOT EXISTS ({_OTHER_LANE_OF_ITS_GROUP})
    AND NOT EXISTS (SELECT 1 {_OTHER_LANES} AND o.level < l.level) AND NOT EXISTS ({_RIVAL})"""
# A job that was queued before its group had a limit is not yet in the lane that enforces it.
_OFFER = """
    INSERT INTO offers (job, lane, level) SELECT job, ?, ? FROM (
        SELECT job FROM line WHERE lane = ? AND job > ? AND job < ? ORDER BY job LIMIT ?
    ) AS next WHERE (
        SELECT g.max_running IS NULL OR j.limited_group <> ''
        FROM jobs j LEFT JOIN job_groups g ON g.name = j.group_name WHERE j.id = job)
    ON CONFLICT DO NOTHING"""
_NO_BOUND = 2**62


class _Pace(NamedTuple):
    run_time: float  # of its latest jobs
    seen_at: float


def _wake_rivals(db: Database) -> None:
    """Jobs that ask for labels are dormant until a runner with those looks for work, and one that
    lives on offers never does."""
    if dormant := db.column("SELECT DISTINCT runs_on FROM backlogs WHERE dormant = 1"):
        working = db.column("SELECT labels FROM runners WHERE state = 'running' AND paused = 0")
        label_sets = [*map(json.loads, working)]
        for runs_on in dormant:
            if any(not labels_lacking(runs_on, labels) for labels in label_sets):
                bundles.wake(db, runs_on)


class Offering:
    def __init__(self) -> None:
        self._is_passing: bool | None = None
        self._paces: dict[LaneName, _Pace] = {}
        self._passes_over: dict[LaneName, bool] = {}  # of each lane that has offers

    def renew(self, ledger: Ledger, ended: Sequence[Ended]) -> None:
        """Jobs with keys or resources get no offers: each start gives them a slot or a card."""
        self._note_paces(ended)
        state, db = ledger.state, ledger.db
        lanes = [] if state.paused or state.shaped else list(self._paces)[-_MOST_LANES:]
        if lanes:
            _wake_rivals(db)
        offered = [lane for lane in lanes if self._offer(ledger, lane)]
        is_first = self._is_passing is None  # an earlier leader may have offered any lane
        if state.offering and (is_first or set(offered) != self._passes_over.keys() or not offered):
            names = ",".join("?" * len(offered)) or "''"
            db.execute(
                f"DELETE FROM offers WHERE runner IS NULL AND lane NOT IN ({names})",
                [*map(offer_name, offered)],
            )
        self._passes_over = {lane: self._passes_over[lane] for lane in offered}
        if (passing := any(self._passes_over.values())) != self._is_passing:
            db.execute("UPDATE leader SET passes_over = ?", (int(passing),))
        self._is_passing = passing
        # What has been taken must be absorbed before writers can stop looking out for offers.
        state.offering = int(
            bool(offered or (state.offering and db.query("SELECT 1 FROM offers LIMIT 1")))
        )

    def _note_paces(self, ended: Sequence[Ended]) -> None:
        run_times, now = defaultdict(list), time.monotonic()
        for each in ended:
            if each.stage == "succeeded" and not (each.row.key or each.row.shape):
                run_times[lane_name(each.row)].append(each.run_time)
        for lane, times in run_times.items():
            self._paces.pop(lane, None)
            self._paces[lane] = _Pace(max(0.01, sum(times) / len(times)), now)
        self._paces = {lane: p for lane, p in self._paces.items() if now - p.seen_at < 2 * LEAD}

    def _offer(self, ledger: Ledger, lane: LaneName) -> bool:
        """False if the lane is to have no offers."""
        name = offer_name(lane)
        if not (found := ledger.db.query(_PROSPECT, (*lane, name))):
            return False
        [(lane_id, running, head, next_lanes_head, passes_over, has, last, head_is_offered)] = found
        wanted = min(_MOST_OFFERS, int(LEAD * running / self._paces[lane].run_time))
        bound = next_lanes_head or _NO_BOUND
        if not wanted or bound < head:
            return False
        if next_lanes_head:
            ledger.db.execute(
                "DELETE FROM offers WHERE lane = ? AND runner IS NULL AND job > ?", (name, bound)
            )
        self._passes_over[lane] = passes_over
        # A job that is retried, released or given back joins its lane ahead of the latest offers.
        after = last if has and head_is_offered else 0
        if not after or has < 0.8 * wanted:
            more = wanted - has if after else wanted
            ledger.db.execute(_OFFER, (name, lane.level, lane_id, after, bound, more))
        return True
