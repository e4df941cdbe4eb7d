"""Which runner of a cluster leads. Changing that takes one statement, and not the writers' lock."""

from typing import NamedTuple

from tuirunner.store.db.database import NEAR, Database

BEAT = 1.0  # the leader takes a step at least this often, by which the others know that it lives


class Term(NamedTuple):
    """The row of the table `leader`."""

    token: str | None  # None with no row
    distance: float
    led_at: float

    def ends_for(self, distance: float) -> float:
        """When a runner at this distance may take over. The nearest may do so first."""
        if not self.token or 2 * distance + NEAR < self.distance:
            return 0
        return self.led_at + 2.5 * BEAT + 50 * distance


def take_over(db: Database, term: Term, token: str, distance: float) -> bool:
    """False if another runner was quicker, or the leader has shown since that it lives. One that is
    in the middle of a step has the row locked."""
    now = db.now_sql()
    if not term.token:
        sql = f"""INSERT INTO leader (token, distance, led_at) VALUES (?, ?, {now})
                  ON CONFLICT DO NOTHING RETURNING 1"""
        return bool(db.query(sql, (token, distance)))
    sql = f"""UPDATE leader SET token = ?, distance = ?, led_at = {now} WHERE token = (
                  SELECT token FROM leader WHERE token = ? AND led_at = ? FOR UPDATE SKIP LOCKED)
              RETURNING 1"""
    return bool(db.query(sql, (token, distance, term.token, term.led_at)))
