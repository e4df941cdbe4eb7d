"""Keeping a full group's lanes from starting more jobs.

Only a group with a limit has lanes of its own. The jobs of any other share their project's.
"""

from tuirunner.model.eligibility import obstacle_to_start
from tuirunner.store.db.database import Database
from tuirunner.store.jobs import bundles, keys
from tuirunner.store.jobs.bundles import Bundle
from tuirunner.store.query.groups import GroupRow

_OF_GROUP = "limited_group = ? AND limited_group <> ''"
_SET_LANES = f"""UPDATE lanes SET open = {keys.lane_is_open("lanes.key", "lanes.limited_group")}
                 WHERE {_OF_GROUP}"""


def refresh(db: Database, group: GroupRow, claimed: int = 0) -> None:
    """`claimed` counts the jobs that have left its lanes, and are not yet counted as running."""
    is_open = not obstacle_to_start(
        group_running=group.running + claimed, group_limit=group.max_running
    )
    if is_open != bool(group.open):
        db.execute("UPDATE job_groups SET open = ? WHERE id = ?", (int(is_open), group.id))
        db.execute(_SET_LANES, (group.name,))
        theirs = f"SELECT project, runs_on, front_key FROM lanes WHERE {_OF_GROUP}"
        bundles.sum_up(db, set(map(Bundle._make, db.query(theirs, (group.name,)))))
