"""Bundles: a row of the table `fronts` sums up some of one project's lanes, so that a runner
finds the best lane without reading them all.

Most jobs are in their project's *plain* bundle. Those that ask for labels, or whose key is crowded
(see `keys.py`), are in other bundles, whose sizes are kept in `backlogs`. A runner can then pass
over every bundle with a full key, or with labels that it lacks, without reading one.

Every start and finish rewrites all of its project's rows in `fronts`. So a bundle that asks for
labels is *dormant*, and has no row there, until a runner with those labels looks for work.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tuirunner.store.db.database import Database, marks
from tuirunner.store.query.lanes import of_project, open_lanes


class Bundle(NamedTuple):
    """The lanes of a project that ask for the same labels and have the same crowded key, if any."""

    project: str
    runs_on: str = ""
    key: str = ""  # a crowded one

    @property
    def is_plain(self) -> bool:
        return not (self.runs_on or self.key)


def _project_limit(project: str) -> str:
    return f"""coalesce(
        (SELECT value FROM limits WHERE scope = 'project_limits' AND name = {project}),
        (SELECT value FROM limits WHERE scope = 'max_per_project' AND name = ''),
        1000000000)"""


OPEN = open_lanes("fronts.project", "fronts.runs_on", "fronts.key")
BEST_LANE = f"""FROM lanes WHERE id = (SELECT id {OPEN} ORDER BY level, head LIMIT 1)
    AND NOT EXISTS (SELECT 1 FROM projects WHERE name = fronts.project AND paused = 1)"""
LIMIT = _project_limit("fronts.project")

_NAMED = "project = ? AND runs_on = ? AND key = ?"
# Not min() and max(), for which PostgreSQL may read every lane if it expects few.
_BEST_AND_OLDEST = f"""(top, head, lane) = (SELECT level, head, id {BEST_LANE}),
                       oldest = (SELECT served {OPEN} ORDER BY served LIMIT 1)"""
_SUM_UP = f"""UPDATE fronts SET {_BEST_AND_OLDEST},
              worst = (SELECT level {OPEN} ORDER BY level DESC, head DESC LIMIT 1)"""
_STARTED = f"""UPDATE fronts SET running = running + ?, served = ?, {_BEST_AND_OLDEST}
               WHERE project = ?"""
_ADD_PLAIN = f"""INSERT INTO fronts (project, runs_on, key, max_running)
                 VALUES (?, '', '', {_project_limit("?")}) ON CONFLICT DO NOTHING"""
_OF_PROJECT = ("running", "served", "max_running")
_ADD_FOR_BACKLOG = f"""
    INSERT INTO fronts (project, runs_on, key, {", ".join(_OF_PROJECT)})
    SELECT project, runs_on, key,
        {", ".join(of_project(column, "backlogs.project") for column in _OF_PROJECT)}
    FROM backlogs WHERE {_NAMED} AND dormant + 0 = 0 ON CONFLICT DO NOTHING"""


def add_plain(db: Database, projects: Iterable[str]) -> None:
    """Give each of these projects its plain bundle, if it has none."""
    db.execute_many(_ADD_PLAIN, [(project, project) for project in projects])


def copy_limits(db: Database, projects: Iterable[str] | None = None) -> None:
    """Copy the limits of these projects, or of all, to their bundles."""
    update = f"UPDATE fronts SET max_running = {LIMIT} WHERE max_running <> {LIMIT}"
    if projects is None:
        db.execute(update)
    else:
        db.execute_many(f"{update} AND project = ?", [(project,) for project in projects])


def sum_up(db: Database, bundles: Iterable[Bundle]) -> None:
    """Find each bundle's best, oldest and worst lanes again, after its lanes have changed."""
    db.execute_many(f"{_SUM_UP} WHERE {_NAMED}", bundles)


def sum_up_projects(db: Database, projects: Iterable[str]) -> None:
    """The same for all bundles of these projects, after a pause or a resume."""
    db.execute_many(f"{_SUM_UP} WHERE project = ?", [(project,) for project in projects])


def count_started(db: Database, project: str, started: int, turn: int) -> None:
    db.execute(_STARTED, (started, turn, project))


def count_released(db: Database, projects: Mapping[str, int]) -> None:
    db.execute_many(
        "UPDATE fronts SET running = running - ? WHERE project = ?",
        [(released, project) for project, released in projects.items()],
    )


def resize_backlogs(db: Database, changes: Mapping[Bundle, int]) -> None:
    """Change the number of jobs in each bundle. Its project must have a plain bundle already."""
    labelled: dict[str, int] = {}
    for bundle, change in changes.items():
        if bundle.is_plain:
            continue
        db.execute(
            """INSERT INTO backlogs (project, runs_on, key, size, dormant) VALUES (?, ?, ?, ?, ?)
               ON CONFLICT (runs_on, key, project)
               DO UPDATE SET size = backlogs.size + excluded.size""",
            (*bundle, change, int(bool(bundle.runs_on))),
        )
        if change < 0:
            size = f"(SELECT size FROM backlogs WHERE {_NAMED})"
            db.execute(f"DELETE FROM fronts WHERE {_NAMED} AND {size} = 0", bundle * 2)
            db.execute(f"DELETE FROM backlogs WHERE {_NAMED} AND size = 0", bundle)
        elif not bundle.runs_on:
            db.execute(_ADD_FOR_BACKLOG, bundle)
        if bundle.runs_on:
            labelled[bundle.project] = labelled.get(bundle.project, 0) + change
    for project, change in labelled.items():
        db.execute(
            f"UPDATE fronts SET labelled = labelled + ? WHERE {_NAMED}",
            (change, *Bundle(project)),
        )


def wake(db: Database, runs_on: str) -> None:
    """Give the dormant bundles that ask for these labels their rows in `fronts`."""
    dormant = "runs_on = ? AND dormant = 1"
    found = db.query(f"SELECT project, runs_on, key FROM backlogs WHERE {dormant}", (runs_on,))
    db.execute(f"UPDATE backlogs SET dormant = 0 WHERE {dormant}", (runs_on,))
    db.execute_many(_ADD_FOR_BACKLOG, found)
    sum_up(db, found)


def rebuild(db: Database, projects: Sequence[str]) -> None:
    """Work out these projects' bundles afresh from their lanes. They must have plain bundles."""
    theirs = f"project IN ({marks(projects)})"
    copy_limits(db, projects)
    db.execute(f"DELETE FROM backlogs WHERE {theirs}", projects)
    db.execute(f"DELETE FROM fronts WHERE {theirs} AND runs_on || key <> ''", projects)
    db.execute(f"UPDATE fronts SET labelled = 0 WHERE {theirs}", projects)
    sizes = db.query(
        f"SELECT project, runs_on, front_key, sum(size) FROM lanes WHERE {theirs} GROUP BY 1, 2, 3",
        projects,
    )
    resize_backlogs(db, {Bundle(*name): int(size) for *name, size in sizes})
    sum_up_projects(db, projects)
