"""How much of the work in hand has ended, leaving out what a project did before that."""

from collections import Counter, defaultdict

from tuirunner.model.states import FINAL, WAITING, Stage
from tuirunner.store.db.database import Database

_MOST_COUNTED = 5000  # jobs of one project and stage


def ended_lately(db: Database) -> dict[str, Counter[Stage]]:
    """For each project, the final jobs that belong with its unfinished ones, by stage.

    Those are the jobs of its unfinished groups or, if they are more, the jobs that have ended
    since the newest of its running jobs was submitted.
    """
    ended: defaultdict[str, Counter[Stage]] = defaultdict(Counter)
    for project, *sums in db.query(
        f"""SELECT project, {", ".join(f"sum({stage})" for stage in FINAL)} FROM job_groups
            WHERE {" + ".join(FINAL)} > 0 AND running + {" + ".join(WAITING)} > 0 GROUP BY 1"""
    ):
        ended[project].update(dict(zip(FINAL, map(int, sums), strict=True)))
    running = "SELECT project || '', max(submitted_at) FROM jobs WHERE stage = 'running' GROUP BY 1"
    for project, since in db.query(running):
        ended[project] |= Counter({stage: _since(db, project, stage, since) for stage in FINAL})
    return dict(ended)


def _since(db: Database, project: str, stage: Stage, since: float) -> int:
    """If they are too many to count, the count that is kept of all time stands in for them."""
    count: int = db.value(
        f"""SELECT count(*) FROM (
                SELECT 1 FROM jobs WHERE project = ? AND stage = '{stage}' AND sort_key <= ?
                LIMIT {_MOST_COUNTED}
            ) AS latest""",
        (project, -since),
    )
    if count < _MOST_COUNTED:
        return count
    return int(db.value(f"SELECT {stage} FROM projects WHERE name = ?", (project,)))
