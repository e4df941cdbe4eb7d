"""Runners that are gone, and the jobs that they leave.

On a shared store a runner renews its lease with a heartbeat. Counting from its last one:

    lease + heartbeat                  its keepers stop its jobs
    that + kill_grace + heartbeat      they are surely gone, so another runner may prune it
"""

from tuirunner.model.settings import Settings
from tuirunner.store.db.database import Database
from tuirunner.store.dispatch import attempts, mail, registry
from tuirunner.store.dispatch.attempts import Ended, Result
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import runners

CLOCK_JUMP = 2.0  # a wall clock that leaves the monotonic one by more has jumped


def heartbeat(settings: Settings) -> float:
    return settings.lease / 8


def holds_for(settings: Settings) -> float:
    """An outage may begin just before a heartbeat, and still has a whole lease to end in."""
    return settings.lease + heartbeat(settings)


def expiry(ledger: Ledger) -> float | None:
    settings = ledger.settings
    if ledger.db.lease is None:
        return None
    return ledger.now + _lasts(settings)


def _lasts(settings: Settings) -> float:
    return holds_for(settings) + settings.kill_grace + heartbeat(settings)


def renew_unlocked(db: Database, token: str) -> bool:
    """Without the writers' lock. It is refused where a writer might be pruning the runner."""
    now, settings = db.now_sql(), db.settings
    return bool(
        db.query(
            f"""UPDATE runners SET seen_at = {now}, expires_at = {now} + ?
                WHERE token = ? AND expires_at > {now} + ? RETURNING 1""",
            (float(_lasts(settings)), token, float(heartbeat(settings))),
        )
    )


def renew(ledger: Ledger, token: str, longer_by: float = 0) -> None:
    expires_at = expiry(ledger)
    ledger.db.execute(
        "UPDATE runners SET seen_at = ?, expires_at = ? WHERE token = ?",
        (ledger.now, expires_at and expires_at + longer_by, token),
    )


def prune(ledger: Ledger) -> list[Ended]:
    """Remove the runners that are gone, and end their jobs' attempts.

    A runner with no lease is always gone, since only the holder of the home's lock calls this.
    """
    gone = ledger.db.query(
        "SELECT name, token, expires_at FROM runners WHERE expires_at IS NULL OR expires_at < ?",
        (ledger.now,),
    )
    ended = []
    for name, token, expires_at in gone:
        lost = Result(0, 0, "lost", f"its runner, {name}, died")
        if expires_at is not None and ledger.db.attending([token]):
            lost = Result(0, 0, "lease_lost", f"its runner, {name}, missed its lease")
        mail.fence(ledger, token)
        results = [
            lost._replace(job_id=row.id, attempt=row.attempt)
            for row in runners.jobs_of(ledger.db, name)
        ]
        ended += attempts.finish(ledger, name, results)
        registry.note_death(ledger, token)
        registry.remove(ledger, token)
    return ended
