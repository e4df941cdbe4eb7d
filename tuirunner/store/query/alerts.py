"""Reading the alerts that wait, and what their messages quote."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from tuirunner.model.alerts import Alert, leading
from tuirunner.model.errors import StoreError
from tuirunner.present.alerts import LAST_BYTES, MOST_DESCRIBED, Evidence
from tuirunner.store.db.database import Database
from tuirunner.store.query import job_views
from tuirunner.store.query.logs import Log
from tuirunner.store.query.obstacles import Obstacles

_MOST_IN_A_MESSAGE = 10_000


class Channel(NamedTuple):
    """The hook `on_alert`, or an address of `notify`."""

    name: str
    send_at: float | None = None  # when a runner may next begin a message; None if no alert waits
    sender: str = ""  # the marker of the process that is sending one
    sending: str = ""  # the ids of the alerts in it
    failures: int = 0  # in a row
    sent_at: float = 0  # of the last message
    last_kind: str = ""
    gap: float = 0


def channels(db: Database, where: str = "", *params: object) -> list[Channel]:
    found = db.query(f"SELECT {', '.join(Channel._fields)} FROM channels {where}", params)
    return [*map(Channel._make, found)]


def waiting(db: Database, channel: str) -> list[Alert]:
    found = db.query(
        f"SELECT {', '.join(Alert._fields)} FROM alerts WHERE channel = ? ORDER BY id LIMIT ?",
        (channel, _MOST_IN_A_MESSAGE),
    )
    return [*map(Alert._make, found)]


def evidence(db: Database, message: Sequence[Alert]) -> dict[int, Evidence]:
    """By the alert's id, for the first few whose jobs are still there."""
    found = {}
    with db.snapshot():
        obstacles = Obstacles(db)
        for alert in {leading(message), *message[:MOST_DESCRIBED]}:
            for job in job_views.describe_ids(obstacles, [alert.job]) if alert.job else ():
                found[alert.id] = Evidence(job, _end_of_output(db, job.id, alert.attempt))
    return found


def _end_of_output(db: Database, job_id: int, attempt: int) -> bytes:
    with suppress(StoreError):  # a log that cannot be read is no reason to tell nobody
        log = Log(db, job_id, attempt)
        return log.read(max(0, log.size() - LAST_BYTES), LAST_BYTES)
    return b""
