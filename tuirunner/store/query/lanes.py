"""The lanes and their groups, as they are stored. `jobs/lanes.py` keeps them up to date."""

from collections.abc import Collection
from typing import NamedTuple

from tuirunner.store.query.rows import JobRow


class LaneName(NamedTuple):
    """What the jobs of one lane have in common."""

    project: str
    runs_on: str
    level: int
    key: str


def lane_name(row: JobRow) -> LaneName:
    return LaneName(row.project, row.runs_on, -row.priority, row.key)


class LaneGroup(NamedTuple):
    """The lanes of a project that ask for the same labels and have the same crowded key, if any."""

    project: str
    runs_on: str = ""
    key: str = ""  # a crowded one

    @property
    def is_plain(self) -> bool:
        return not (self.runs_on or self.key)


class Lane(NamedTuple):
    id: int
    project: str
    runs_on: str
    level: int
    key: str
    size: int
    head: int
    served: int
    front_key: str

    @property
    def name(self) -> LaneName:
        return LaneName(self.project, self.runs_on, self.level, self.key)

    @property
    def group(self) -> LaneGroup:
        return LaneGroup(self.project, self.runs_on, self.front_key)


LANE_COLUMNS = ", ".join(f"l.{column}" for column in Lane._fields)


def open_lanes(project: str, runs_on: str, key: str) -> str:
    """The FROM and WHERE for a group's open lanes. The arguments are SQL expressions."""
    return f"""FROM lanes WHERE project = {project} AND runs_on = {runs_on}
               AND front_key = {key} AND open = 1"""


def of_project(column: str, project: str) -> str:
    """SQL for a column of `fronts` that is about the whole project, read from its plain group."""
    return f"""(SELECT {column} FROM fronts plain
                WHERE plain.project = {project} AND plain.runs_on = '' AND plain.key = '')"""


def label_sets(labels: Collection[str]) -> str:
    """SQL that defines the table `met (runs_on)`, of the sets of labels that a runner with these
    labels could be asked for. Its parameters are the labels, each as `label_text` gives it.

    Starting from the empty set, a label is added only if some backlog's set begins that way. So the
    backlogs that ask for other labels are never read, however many they are.
    """
    offered = ", ".join(["(CAST(? AS TEXT))"] * len(labels))
    if not offered:
        return "WITH met (runs_on) AS (SELECT CAST('' AS TEXT))"
    # Whatever follows in a longer set begins with "[", which sorts before "]".
    return f"""
        WITH RECURSIVE offered (label) AS (VALUES {offered}), met (runs_on) AS (
            SELECT CAST('' AS TEXT)
            UNION SELECT met.runs_on || label FROM met, offered WHERE (
                SELECT 1 FROM backlogs b WHERE b.runs_on >= met.runs_on || label
                AND b.runs_on < met.runs_on || label || ']'
                ORDER BY b.runs_on, b.key, b.project LIMIT 1
            ) = 1)"""
