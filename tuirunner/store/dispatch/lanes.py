"""Choosing the next jobs from the lanes, by the rules in `model/turns.py`.

A start takes a few index seeks, however many jobs, priorities, projects, keys and labels there are.
The lanes are an index of `model/eligibility.py`: `jobs/bundles.py` and `jobs/keys.py` keep
those that may not start out of these queries' way.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from heapq import merge
from itertools import count
from typing import Any

from tuirunner.model.turns import RANK
from tuirunner.store.db.database import Database, Params, marks
from tuirunner.store.jobs import bundles, offers
from tuirunner.store.jobs.lanes import LANE_COLUMNS, Lane, Lanes, offer_name
from tuirunner.store.jobs.ledger import State
from tuirunner.store.query.lanes import label_sets, of_project, open_lanes
from tuirunner.store.query.rows import label_text, storable

# A *section* is the bundles, of all projects, that have the same `runs_on` and crowded key.
Section = tuple[str, str]


_FEW_LEVELS = 6
_FEW_BELOW = 16
_PLAIN: Section = ("", "")
_LANE_PART = slice(1, 1 + len(Lane._fields))  # of a row of `Reach.first` or `Reach.contest`
# The longest unserved of a bundle's lanes that are worse than a level, which is given as three
# parameters. If such lanes are few they are simply sorted, because a walk in order of `served`
# might first pass any number of lanes that are at that level.
_BELOW = f"{bundles.OPEN} AND level > ? ORDER BY level, head"
_LONGEST_UNSERVED_BELOW = f"""CASE WHEN (SELECT 1 {_BELOW} LIMIT 1 OFFSET {_FEW_BELOW}) IS NULL
    THEN (SELECT id FROM (SELECT id, served {_BELOW} LIMIT {_FEW_BELOW}) AS few
          ORDER BY served LIMIT 1)
    ELSE (SELECT id {bundles.OPEN} AND level + 0 > ? ORDER BY served LIMIT 1) END"""


class Reach:
    """The queries for the bundles that one runner may take from. Most read one section."""

    def __init__(self, labels: Collection[str], projects: Collection[str]) -> None:
        self.labels = [label_text([label]) for label in labels]
        self.projects = [*map(storable, projects)]
        # `+ 0` keeps the planners off an index. Here it makes them look up the runner's own
        # projects, and not walk past all the others in order of rank.
        whose = f"project IN ({marks(projects)}) AND top + 0" if projects else "top"
        self.section = section = f"""FROM fronts WHERE runs_on = ? AND key = ?
                      AND {whose} IS NOT NULL AND running < max_running"""

        self.sections = f"""{label_sets(labels)}
            SELECT runs_on, key, dormant FROM (
                SELECT met.runs_on, k.name AS key,
                    (SELECT 1 FROM backlogs b WHERE b.dormant = 1 AND b.runs_on = met.runs_on
                     ORDER BY b.dormant, b.runs_on LIMIT 1) AS dormant,
                    (SELECT 1 FROM backlogs b WHERE b.runs_on = met.runs_on AND b.key = k.name
                     ORDER BY b.project LIMIT 1) AS any_job
                FROM met,
                    (SELECT '' AS name UNION ALL SELECT name FROM crowded_keys WHERE open = 1) k
            ) AS sections WHERE any_job = 1"""

        # `first` gives a section's best lane and its worst level. `contest` gives the best lane,
        # its project's free room and a rival lane, if any. Each always gives one row, whose first
        # column says whether there may be other sections, so that a queue of plain jobs needs no
        # second query.
        beyond_plain = "backlogs" if labels else "crowded_keys WHERE open = 1"
        self.first, self.contest = (
            f"""SELECT EXISTS (SELECT 1 FROM {beyond_plain}), {LANE_COLUMNS}, {columns}
                FROM (SELECT 1) AS one LEFT JOIN lanes l
                ON l.id = (SELECT lane {section} ORDER BY {", ".join(RANK)} LIMIT 1)"""
            for columns in (
                f"(SELECT worst {section} ORDER BY worst DESC LIMIT 1)",
                f"""{of_project("max_running - running", "l.project")}, coalesce(
                    (SELECT lane {section} ORDER BY top LIMIT 1 OFFSET 1),
                    (SELECT id {open_lanes("l.project", "l.runs_on", "l.front_key")}
                     ORDER BY level, head LIMIT 1 OFFSET 1))""",
            )
        )

        self.next_worst = f"SELECT worst {section} AND worst > ? ORDER BY worst LIMIT 1"
        # Given `worst = ?`, PostgreSQL may walk every project in order of `oldest`.
        self.below_at_any_level, self.below_at_one_level = (
            f"""SELECT f.oldest, {LANE_COLUMNS} FROM (
                    SELECT oldest, {_LONGEST_UNSERVED_BELOW} AS lane
                    {section} AND {which} LIMIT ? OFFSET ?
                ) f JOIN lanes l ON l.id = f.lane ORDER BY f.oldest"""
            for which in (
                "worst + 0 > ? ORDER BY oldest",
                "worst BETWEEN ? AND ? ORDER BY worst, oldest",
            )
        )

    def params(self, section: Section) -> tuple[str, ...]:
        return *section, *self.projects


class _AllTaken(Exception):
    """Runners have taken every job of a lane on its offer. The next step will find it empty."""


class ReachableLanes(Lanes):
    """The lanes as one runner sees them."""

    def __init__(self, db: Database, turns: State, reach: Reach) -> None:
        super().__init__(db, turns)
        self._reach = reach
        self._state = turns
        self.cards: dict[int, tuple[str, ...]] = {}  # the GPUs of the jobs that have been taken
        self._other_sections: list[Section] | None = None  # None until they have been looked for
        self._worst: dict[Section, int] = {}  # as `first` last found them

    def take(self, wanted: int) -> dict[int, Lane]:
        """Up to so many jobs, in the order that the rules give them."""
        taken: dict[int, Lane] = {}
        self._other_sections = None
        if wanted > 1:
            if not (found := self._best_of_each_section(self._reach.contest)):
                return taken
            (lane, (room, rival)), *others = found
            if not others and rival is None and not (lane.key or lane.limited_group):
                return self._take_uncontested(lane, min(wanted, room))
        fair_share = self._db.settings.fair_share
        with suppress(_AllTaken):
            while len(taken) < wanted and (chosen := self._turns.take(self, fair_share)):
                lane, job_id = chosen
                taken[job_id] = lane
        return taken

    def _take_uncontested(self, lane: Lane, wanted: int) -> dict[int, Lane]:
        """With one lane to choose from there is nothing to decide, and nothing is passed over."""
        if ids := self._first_jobs(lane, wanted):
            self._turns.streak = 0
            self._serve(lane, ids)
        return dict.fromkeys(ids, lane)

    def _first_jobs(self, lane: Lane, wanted: int) -> list[int]:
        if self._state.offering:
            return offers.first_untaken(self._db, lane.id, offer_name(lane.name), wanted)
        if wanted == 1:
            return [lane.head]
        return self._db.column(
            "SELECT job FROM line WHERE lane = ? AND job >= ? ORDER BY job LIMIT ?",
            (lane.id, lane.head, wanted),
        )

    def _best_of_each_section(self, sql: str) -> list[tuple[Lane, Sequence[Any]]]:
        """Each section's best lane, with the columns that follow the lane's in this query."""
        rows = self._db.query(sql, self._reach.params(_PLAIN) * 2)
        [(has_other_sections, *_)] = rows
        if has_other_sections:
            if self._other_sections is None:
                self._other_sections = self._find_sections()
            for section in self._other_sections:
                rows += self._db.query(sql, self._reach.params(section) * 2)
        found = ((Lane._make(row[_LANE_PART]), row[_LANE_PART.stop :]) for row in rows)
        return [(lane, following) for lane, following in found if lane.id is not None]

    def _find_sections(self) -> list[Section]:
        found = self._db.query(self._reach.sections, self._reach.labels)
        for runs_on in {runs_on for runs_on, _, dormant in found if dormant}:
            bundles.wake(self._db, runs_on)
        return [(runs_on, key) for runs_on, key, _ in found]

    def first(self) -> tuple[Lane, int] | None:
        found = self._best_of_each_section(self._reach.first)
        if not found:
            return None
        self._worst = {(lane.runs_on, lane.front_key): worst for lane, (worst,) in found}
        return self._first_by_rank([lane for lane, _ in found]), max(self._worst.values())

    def _first_by_rank(self, best_lanes: list[Lane]) -> Lane:
        """Which of several sections' best lanes goes first."""
        if len(best_lanes) == 1:
            return best_lanes[0]
        by_id = {lane.id: lane for lane in best_lanes}
        projects = [*{lane.project for lane in best_lanes}]
        ranked = self._db.column(
            f"""SELECT lane FROM fronts WHERE project IN ({marks(projects)})
                ORDER BY {", ".join(RANK)}""",
            projects,
        )
        return next(by_id[lane] for lane in ranked if lane in by_id)

    def below(self, level: int) -> Iterable[tuple[int, Lane]]:
        sections = [section for section, worst in self._worst.items() if worst > level]
        return merge(*(walk for section in sections for walk in self._walks(section, level)))

    def _walks(self, section: Section, level: int) -> list[Iterator[tuple[int, Lane]]]:
        # Going level by level skips the bundles that have no worse lane, however many they are.
        reach, params, worsts = self._reach, self._reach.params(section), [level]
        while worsts[-1] < self._worst[section]:
            if len(worsts) == _FEW_LEVELS:
                return [self._walk(reach.below_at_any_level, level, (*params, level))]
            worsts.append(self._db.value(reach.next_worst, (*params, worsts[-1])))
        sql = reach.below_at_one_level
        return [self._walk(sql, level, (*params, each, each)) for each in worsts[1:]]

    def _walk(self, sql: str, level: int, params: Params) -> Iterator[tuple[int, Lane]]:
        offset = 0
        for size in (2 * 4**step for step in count()):
            rows = self._db.query(sql, (level, level, level, *params, size, offset))
            yield from ((oldest, Lane._make(lane)) for oldest, *lane in rows)
            if len(rows) < size:
                return
            offset += size

    def pop(self, lane: Lane, job_id: int | None = None) -> int:
        if not (ids := [job_id] if job_id else self._first_jobs(lane, 1)):
            raise _AllTaken
        self._serve(lane, ids)
        if lane.key:  # it may now be full, or crowded
            self._other_sections = None
        return ids[0]
