"""Taking back offers. `dispatch/leader.py` makes them.

An *offer* is a queued job that a runner on a cluster may start without the writers' lock. It stays
in its lane until a writer records that start. So a writer that is to change a queued job must first
withdraw its offer, and if it is too late for that, treat the job as running.
"""

from collections.abc import Collection

from tuirunner.store.db.database import Database, marks

ANY_LEVEL = -(2**62)


def withdraw(db: Database, ids: Collection[int]) -> set[int]:
    """Returns those of these jobs that a runner has taken already."""
    among = f"job IN ({marks(ids)})"
    return set(
        db.column(
            f"""WITH withdrawn AS (
                    DELETE FROM offers WHERE {among} AND runner IS NULL RETURNING job)
                SELECT job FROM offers WHERE {among} AND job NOT IN (SELECT job FROM withdrawn)""",
            [*ids, *ids],
        )
    )


def withdraw_below(db: Database, level: int) -> None:
    """Those of every lane whose priority is lower than this level's."""
    db.execute("DELETE FROM offers WHERE runner IS NULL AND level > ?", (level,))


def first_untaken(db: Database, lane: int, name: str, wanted: int) -> list[int]:
    """The first jobs of a lane, with their offers withdrawn. A writer competes for them just as
    the runners do, so there may be none."""
    return db.column(
        """WITH withdrawn AS (
               DELETE FROM offers WHERE job = ANY (ARRAY(
                   SELECT job FROM offers WHERE lane = ? AND runner IS NULL
                   ORDER BY job LIMIT ? FOR UPDATE SKIP LOCKED))
               RETURNING job)
           SELECT job FROM withdrawn UNION ALL (
               SELECT job FROM line WHERE lane = ?
               AND NOT EXISTS (SELECT 1 FROM offers WHERE job = line.job OFFSET 0)
               ORDER BY job LIMIT ? - (SELECT count(*) FROM withdrawn))
           ORDER BY 1""",
        (name, wanted, lane, wanted),
    )
