"""Counting the running jobs of each key, and keeping a full key's lanes from starting more.

When a key with a few lanes fills, each of its lanes is closed, and when it has room each is opened.
With many lanes that would slow every start, so such a key is marked as *crowded*. Its lanes then
stay open, in bundles of their own, and only the key's one row in `crowded_keys` is closed.
"""

from collections import Counter

from tuirunner.store.db.database import Database
from tuirunner.store.jobs import bundles
from tuirunner.store.jobs.bundles import Bundle

# Each crowded key costs a runner one more query for each start, as much as updating this many lanes
# does. So the more keys are crowded already, the more lanes the next one must have.
_FEW_LANES = 8

_OF_KEY = "key = ? AND key <> ''"


def has_room(key: str) -> str:
    """SQL for 1 if a key has room, or else 0. `key` is an expression, and is used twice."""
    return f"""CASE WHEN EXISTS (
        SELECT 1 FROM keys k WHERE k.name = {key} AND k.running >= coalesce(
            (SELECT value FROM limits WHERE scope = 'key_limits' AND name = k.name), 1)
        UNION ALL SELECT 1 FROM superseding s WHERE s.key = {key}
        ) THEN 0 ELSE 1 END"""


def front_key(key: str) -> str:
    """SQL for a lane's `front_key` column: its key if that is crowded, or else ''."""
    return f"coalesce((SELECT name FROM crowded_keys WHERE name = {key}), '')"


def lane_is_open(key: str, group: str) -> str:
    """SQL for a lane's `open` column. Both are expressions, and `key` is used three times."""
    by_key = f"coalesce((SELECT 1 FROM crowded_keys WHERE name = {key}), {has_room(key)})"
    return f"{by_key} * {_group_is_open(group)}"


def _group_is_open(group: str) -> str:
    return f"coalesce((SELECT g.open FROM job_groups g WHERE g.name = {group}), 1)"


_BY_GROUP = _group_is_open("lanes.limited_group")
_STATUS = f"SELECT {has_room('?')}, {front_key('?')}, (SELECT count(*) FROM crowded_keys)"


def count(db: Database, key: str, change: int) -> None:
    """Change the number of running jobs that hold a key."""
    db.execute(
        """INSERT INTO keys (name, running) VALUES (?, ?) ON CONFLICT (name)
           DO UPDATE SET running = keys.running + excluded.running""",
        (key, change),
    )
    if change < 0:
        db.execute("DELETE FROM keys WHERE name = ? AND running = 0", (key,))
    refresh(db, key)


def refresh(db: Database, key: str) -> None:
    """Open or close a key's lanes. Call it after a change to its lanes, its limit, its running jobs
    or whether it is being superseded."""
    [(is_open, is_crowded, crowded_keys)] = db.query(_STATUS, (key,) * 3)
    if is_crowded:
        db.execute("UPDATE crowded_keys SET open = ? WHERE name = ?", (is_open, key))
        any_lane = f"SELECT 1 FROM lanes WHERE {_OF_KEY} ORDER BY open DESC LIMIT 1"
        db.execute(f"DELETE FROM crowded_keys WHERE name = ? AND ({any_lane}) IS NULL", (key, key))
        return
    lanes = db.query(
        f"SELECT project, runs_on, size, open <> ? * {_BY_GROUP} FROM lanes WHERE {_OF_KEY}",
        (is_open, key),
    )
    if len(lanes) > _FEW_LANES * (1 + crowded_keys):
        db.execute("INSERT INTO crowded_keys (name, open) VALUES (?, ?)", (key, is_open))
        db.execute(f"UPDATE lanes SET front_key = key, open = {_BY_GROUP} WHERE {_OF_KEY}", (key,))
        moved = Counter[Bundle]()
        for project, runs_on, size, _ in lanes:
            moved[Bundle(project, runs_on)] -= size
            moved[Bundle(project, runs_on, key)] += size
        bundles.resize_backlogs(db, moved)
        bundles.sum_up(db, moved)
    elif stale := {Bundle(project, runs_on) for project, runs_on, _, differs in lanes if differs}:
        db.execute(f"UPDATE lanes SET open = ? * {_BY_GROUP} WHERE {_OF_KEY}", (is_open, key))
        bundles.sum_up(db, stale)
