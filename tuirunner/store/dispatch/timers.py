"""What falls due with time. Any runner may do it, as only one writes at a time."""

from tuirunner.model.states import DUE_LATER
from tuirunner.store.jobs import (
    dependencies,
    drafts,
    health,
    max_failures,
    placement,
    schedules,
    supersession,
)
from tuirunner.store.jobs.ledger import CHUNK, NEVER, Ledger
from tuirunner.store.query import rows

_NEXT_DUE = """
    SELECT (SELECT min(sort_key) FROM jobs WHERE stage = 'scheduled'),
           (SELECT min(sort_key) FROM jobs WHERE stage = 'backoff'),
           (SELECT min(next_due) FROM schedules WHERE paused = 0),
           (SELECT min(late_at) FROM health WHERE told <> 'late'),
           (SELECT min(expires_at) FROM drafts)"""
_DUE = "stage = ? AND sort_key <= ? ORDER BY sort_key, id LIMIT ?"


def run_due(ledger: Ledger) -> None:
    """Do one chunk of each thing that is due, and set `next_due` to when there will be more."""
    for stage in DUE_LATER:
        for row in rows.select(ledger.db, _DUE, (stage, ledger.now, CHUNK)):
            placement.place(ledger, row)
    schedules.fire_due(ledger)
    for name in health.turning_late(ledger.db, ledger.now):
        ledger.review(name)
    drafts.expire(ledger)
    more = (
        max_failures.hold_halted(ledger) | supersession.go_on(ledger) | dependencies.settle(ledger)
    )
    [times] = ledger.db.query(_NEXT_DUE)
    ledger.state.next_due = 0 if more else min(NEVER if at is None else at for at in times)


def follow_clock(ledger: Ledger, jump: float) -> None:
    """Backoffs, drains and the time that a run or an alert is given are lengths of time, so they
    move with a wall clock that has jumped."""
    ledger.write(
        "UPDATE jobs SET due_at = due_at + ?, sort_key = sort_key + ? WHERE stage = 'backoff'",
        (jump, jump),
    )
    ledger.group_counts.moved.update(
        ledger.db.column("SELECT name FROM job_groups WHERE backoff > 0")
    )
    ledger.write(
        "UPDATE jobs SET due_at = due_at + ? WHERE stage = 'held' AND failures > 0", (jump,)
    )
    ledger.write(
        """UPDATE runners SET drain_started_at = drain_started_at + ?,
           drain_deadline = drain_deadline + ?""",
        (jump, jump),
    )
    ledger.write("UPDATE drafts SET expires_at = expires_at + ?", (jump,))
    ledger.write(
        """UPDATE health SET late_at = late_at + ?
           WHERE told <> 'late' AND lateness IN ('waiting', 'running')""",
        (jump,),
    )
    ledger.write("UPDATE channels SET send_at = send_at + ?, sent_at = sent_at + ?", (jump, jump))
    schedules.bring_back(ledger)
    ledger.order()
    ledger.due(0)
