"""Typing into a running job, through the keeper of its terminal. Nothing typed is stored."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from tuirunner.client.waiting import polls
from tuirunner.keeper import client
from tuirunner.keeper.client import Attachment
from tuirunner.model.errors import BadInput, Refused
from tuirunner.model.states import FINAL
from tuirunner.store.db.database import Database
from tuirunner.store.query import rows, runners
from tuirunner.store.query.rows import JobRow

T = TypeVar("T")

LONGEST_LINE = 1000  # bytes; a terminal drops the rest of a line, from 1,024 on some systems
_TIME_TO_START = 2.0  # so that a job can be typed into straight after it is added
_ENTER = b"\r"


def send(db: Database, job_id: int, text: str | bytes, *, enter: bool) -> None:
    data = os.fsencode(text)
    if max(map(len, data.splitlines()), default=0) > LONGEST_LINE:
        raise BadInput(
            f"a line is longer than a terminal's limit of {LONGEST_LINE:,} bytes: "
            "give the job that much as its `stdin`"
        )
    _reach(db, job_id, partial(client.send, data=data + _ENTER if enter else data))


def attach(db: Database, job_id: int) -> Attachment:
    return _reach(db, job_id, Attachment)


def _reach(db: Database, job_id: int, use: Callable[[str, str], T]) -> T:
    """`use` is given the home and the marker of the job's processes."""
    db.check_writable()
    why = "it is not running"
    with suppress(TimeoutError):
        for _ in polls(_TIME_TO_START):
            row = rows.one(db, job_id)
            _check_could_be_running(db, row)
            if not (marker := runners.markers(db, [job_id]).get(job_id)):
                why = f"it has not started; `tuirunner show {job_id}` says why"
                continue
            try:
                return use(db.settings.home, marker)
            except Refused as refusal:
                _check_host(db, row)
                # The store says that a job runs a moment before its keeper has heard of it.
                if (why := str(refusal)) != "it is not running":
                    break
    raise Refused(f"cannot type into job {job_id}: {why}")


def _check_could_be_running(db: Database, row: JobRow) -> None:
    if not rows.options_of(row.options).interactive:
        raise Refused(
            f"job {row.id} is not interactive: `add --interactive`, or `interactive = true` in a "
            "job file, makes one that can be typed into"
        )
    if row.stage in FINAL:
        raise Refused(f"job {row.id} is not running: `tuirunner retry {row.id}` runs it again")
    if row.stage != "running" and not (row.stage == "queued" and runners.live(db)):
        raise Refused(f"job {row.id} is not running yet: `tuirunner show {row.id}` says why")


def _check_host(db: Database, row: JobRow) -> None:
    for runner, _ in runners.registered(db):
        if runner.name == row.runner and runner.host != os.uname().nodename:
            raise Refused(f"job {row.id} runs on {runner.host}: type into it from there")
