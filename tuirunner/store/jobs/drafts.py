"""Keeping a job from starting while someone edits it, and a group from ending while it is loaded.

An editor may be killed, so a draft expires. It lasts while the runner can see the editor's process
on its own machine, even a stopped one. An editor on another machine must keep renewing it.
"""

import os
import time

from tuirunner.model.errors import Refused
from tuirunner.model.operations import EDIT
from tuirunner.model.states import WAITING
from tuirunner.store.db.database import Database
from tuirunner.store.jobs import groups, placement, submitter
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import rows
from tuirunner.store.query.rows import HELD_BY_EDITOR, JobRow

_LOCAL_LEASE = 2.0
_NO_JOB = 0


def lease(db: Database) -> float:
    return db.lease or _LOCAL_LEASE


def refuse_if_running(row: JobRow) -> None:
    if row.stage == "running":
        raise Refused(f"job {row.id} {EDIT.refusal(row)}")


def begin(ledger: Ledger, row: JobRow) -> int:
    """Hold the job and return the draft's id. A final job is held too, as it may be retried."""
    refuse_if_running(row)
    draft = _open(ledger, ledger.state.next_turn(), row.id)
    _set_hold(ledger, row, row.hold | HELD_BY_EDITOR)
    return draft


def keep_loading(ledger: Ledger, draft: int | None) -> int:
    """Begin or renew the draft that keeps groups from ending while a submission adds to them, and
    return its id. One that expired, as in an outage, goes on."""
    if not draft:
        return _open(ledger, ledger.state.next_turn(), _NO_JOB)
    if not renew(ledger, draft):
        _open(ledger, draft, _NO_JOB)
        groups.review_load(ledger, draft)
    return draft


def end_load(ledger: Ledger, draft: int) -> None:
    ledger.write("DELETE FROM drafts WHERE id = ?", (draft,))
    groups.review_load(ledger, draft)


def _open(ledger: Ledger, draft: int, job_id: int) -> int:
    expires_at = ledger.now + lease(ledger.db)
    ledger.write(
        "INSERT INTO drafts (id, job, host, pid, opened_at, expires_at) VALUES (?, ?, ?, ?, ?, ?)",
        (draft, job_id, *submitter.host_and_pid(), time.time(), expires_at),
    )
    ledger.due(expires_at)
    return draft


def renew(ledger: Ledger, draft: int) -> bool:
    """False if it has expired already."""
    expires_at = ledger.now + lease(ledger.db)
    ledger.db.execute("UPDATE drafts SET expires_at = ? WHERE id = ?", (expires_at, draft))
    return bool(ledger.db.query("SELECT 1 FROM drafts WHERE id = ?", (draft,)))


def end(ledger: Ledger, draft: int, job_id: int) -> None:
    ledger.write("DELETE FROM drafts WHERE id = ?", (draft,))
    for row in rows.by_ids(ledger.db, [job_id]):
        if row.hold & HELD_BY_EDITOR and not editor_of(ledger.db, job_id):
            _set_hold(ledger, row, row.hold & ~HELD_BY_EDITOR)


def _set_hold(ledger: Ledger, row: JobRow, hold: int) -> None:
    if row.stage not in WAITING:
        ledger.update(row, hold=hold)
    elif row.queued_at is None:
        placement.place(ledger, row, hold=hold)
    else:  # it keeps the time at which it was queued
        placement.place(ledger, row, hold=hold, queued_at=row.queued_at)


def editor_of(db: Database, job_id: int) -> str | None:
    found = db.query("SELECT pid, host FROM drafts WHERE job = ? LIMIT 1", (job_id,))
    return "pid {} on {}".format(*found[0]) if found else None


def expire(ledger: Ledger) -> None:
    expired = "SELECT id, job, host, pid, opened_at FROM drafts WHERE expires_at <= ?"
    for draft, job_id, host, pid, opened_at in ledger.db.query(expired, (ledger.now,)):
        if host == os.uname().nodename and _has_lived_since(pid, opened_at):
            renew(ledger, draft)
        elif job_id == _NO_JOB:
            end_load(ledger, draft)
        else:
            end(ledger, draft, job_id)


def _has_lived_since(pid: int, moment: float) -> bool:
    import psutil

    try:
        process = psutil.Process(pid)
        # Linux gives a start time only to within a second, since it counts from the boot.
        return process.create_time() <= moment + 1 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
