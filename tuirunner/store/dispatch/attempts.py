"""Claiming jobs and finishing their attempts."""

import time
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

from tuirunner.model.backoff import backoff_delay
from tuirunner.model.states import FINAL, WAITING, Cause, Stage, stage_after
from tuirunner.store.dispatch.lanes import ReachableLanes
from tuirunner.store.jobs import groups, max_failures, placement, verdicts
from tuirunner.store.jobs.lanes import Lane
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.jobs.verdicts import Kept, Remembered, UpToDate
from tuirunner.store.query import rows
from tuirunner.store.query.groups import by_names
from tuirunner.store.query.rows import JobRow

CLAIMS_IN_ONE_STEP = 64  # for one runner, which attends to nothing else while it starts them
_LOCKED_RETRY = 1.0


class _AttemptRow(NamedTuple):
    job: int
    number: int
    runner: str
    slot: int | None
    cause: Cause | None
    message: str | None
    exit_code: int | None
    started_at: float
    finished_at: float
    cpu_time: float | None
    peak_memory: int | None
    last_line: str | None
    output: bytes | None
    log_size: int | None
    result: str | None


class Result(NamedTuple):
    """How an attempt ended, as its runner saw it."""

    job_id: int
    attempt: int
    cause: Cause | None = None
    message: str | None = None
    exit_code: int | None = None
    ended: float | None = None  # on the monotonic clock; the store turns it into its own time
    run_time: float | None = None
    cpu_time: float | None = None
    peak_memory: int | None = None
    last_line: str | None = None
    output: bytes | None = None  # all of it, if it was so little that it has no file
    log_size: int | None = None
    started: bool = True  # False gives the claim back, as if it had not been made
    result: str | None = None  # JSON
    up_to_date: Sequence[UpToDate] = ()  # the job, which did not start, and others judged with it
    remembered: Remembered | None = None  # of a job with inputs or outputs that succeeded


_UP_TO_DATE = Result(0, 0, exit_code=0, started=False)
_UNSUCCESSFUL = Remembered(None, "it did not succeed")
_UNSEEN = Remembered(None, "no runner looked at its files when it ended")


def lost_with_its_keeper(runner: str) -> Result:
    """With no job and no attempt filled in."""
    return Result(0, 0, "lost", f"its runner, {runner}, died, and so did its keeper")


class Note(NamedTuple):
    """What a running attempt is waiting for, which people see as its job's `note` and `why`."""

    job_id: int
    attempt: int
    message: str
    why_ran: str | None = None  # though it might have been up to date


class Seat(NamedTuple):
    """A free worker."""

    runner: str
    slot: int


class Claimed(NamedTuple):
    row: JobRow  # as it was before the claim
    runner: str
    slot: int
    key_slot: int | None = None
    cards: tuple[str, ...] = ()


class Ended(NamedTuple):
    """A job that has become final."""

    row: JobRow  # as it was while running
    stage: Stage
    result: Result
    run_time: float

    @property
    def runner(self) -> str | None:
        return self.row.runner

    def facts(self, runner: str) -> dict[str, object]:
        """What `on_finish` is told."""
        return {
            "RUNNER": runner,
            "JOB_ID": self.row.id,
            "JOB_NAME": self.row.name,
            "PROJECT": self.row.project,
            "ATTEMPT": self.row.attempt,
            "STATE": self.stage,
            "CAUSE": self.result.cause,
            "EXIT_CODE": self.result.exit_code,
            "MESSAGE": self.result.message,
            "RUN_TIME": round(self.run_time, 3),
        }


def claim(ledger: Ledger, lanes: ReachableLanes, seats: Sequence[Seat]) -> list[Claimed]:
    """Start a job in each of the seats, for as long as the rules find one."""
    db = ledger.db
    chosen: list[JobRow] = []
    passed: dict[int, Lane] = {}
    while wanted := len(seats) - len(chosen):
        if not (taken := lanes.take(wanted)):
            break
        unlocked = rows.by_ids(db, list(taken), db.dialect.skip_locked)
        for row in _as_their_groups_allow(ledger, unlocked):
            chosen.append(row)
            del taken[row.id]
        passed |= taken
        if len(unlocked) == wanted or not taken:
            break
    key_slots = {key: _free_key_slots(ledger, key) for key in {row.key for row in chosen} if key}
    claimed = []
    for row, seat in zip(chosen, seats, strict=False):
        key_slot = next(key_slots[row.key]) if row.key else None
        claimed.append(Claimed(row, *seat, key_slot, lanes.cards.get(row.id, ())))
        start(ledger, claimed[-1], ledger.now)
    for job_id, lane in passed.items():
        ledger.unclaim(lane.name, job_id)
        ledger.due(ledger.now + _LOCKED_RETRY)
    if passed:
        groups.set_apart(ledger, rows.by_ids(ledger.db, list(passed), db.dialect.skip_locked))
    return claimed


def start(ledger: Ledger, claimed: Claimed, at: float) -> None:
    """The job has left its lane already."""
    row, runner, slot, key_slot, cards = claimed
    columns: dict[str, Any] = {"runner": runner, "slot": slot, "started_at": at}
    if row.key:
        columns["key_slot"] = key_slot
    if row.message:
        columns["message"] = None
    if cards or row.cards:
        columns["cards"] = ",".join(cards) or None
    ledger.move(row, "running", attempt=row.attempt + 1, **columns)


def nothing_is_due(ledger: Ledger) -> bool:
    due = "SELECT 1 FROM jobs WHERE stage IN ('running', 'queued', 'backoff') LIMIT 1"
    return not ledger.db.query(due)


def _as_their_groups_allow(ledger: Ledger, jobs: list[JobRow]) -> list[JobRow]:
    """When a large group is halted or is given a limit, its jobs leave their lanes a chunk at a
    time. The others must not start meanwhile."""
    names = {row.group_name for row in jobs} - {""} - ledger.group_counts.unrestricted
    found = by_names(ledger.db, names)
    halted = {group.name for group in found if group.is_halted}
    limited = {group.name for group in found if group.max_running}
    allowed = [
        row
        for row in jobs
        if row.group_name not in halted and (row.limited_group or row.group_name not in limited)
    ]
    if len(allowed) < len(jobs):
        ledger.due(0)
    return allowed


def _free_key_slots(ledger: Ledger, key: str) -> Iterator[int]:
    held = set(
        ledger.db.column(
            "SELECT key_slot FROM jobs WHERE key = ? AND key <> '' AND stage = 'running'", (key,)
        )
    )
    return (slot for slot in count() if slot not in held)


def annotate(ledger: Ledger, runner: str, notes: Sequence[Note]) -> None:
    latest = {note.job_id: note for note in notes}
    reasons = {note.job_id: note.why_ran for note in notes if note.why_ran}
    for row in rows.by_ids(ledger.db, list(latest)):
        note = latest[row.id]
        is_current = (row.stage, row.runner, row.attempt) == ("running", runner, note.attempt)
        if is_current and row.id in reasons:
            verdicts.note_why_it_runs(ledger, row, reasons[row.id])
        # The message of a job that is being cancelled is the canceller's.
        if is_current and not row.cause:
            ledger.update(row, message=rows.storable(note.message) or None)


def finish(ledger: Ledger, runner: str, results: Sequence[Result]) -> list[Ended]:
    """Record each attempt once: a result for one that is no longer this runner's is ignored."""
    return finish_all(ledger, [(runner, result) for result in results], time.monotonic())


def finish_all(ledger: Ledger, results: Sequence[tuple[str, Result]], now: float) -> list[Ended]:
    """The same for any runners' results. `now` is on the clock of their `ended`."""
    by_attempt = {(runner, result.job_id, result.attempt): result for runner, result in results}
    attempts, ended = [], []
    jobs = rows.by_ids(ledger.db, list({result.job_id: None for _, result in results}))
    for row in jobs:
        runner = row.runner or ""
        if row.stage != "running" or not (result := by_attempt.get((runner, row.id, row.attempt))):
            continue
        if result.up_to_date and not row.cause:
            settled = verdicts.settle(ledger, row, result.up_to_date)
            ended += [
                Ended(each._replace(runner=runner), "succeeded", _UP_TO_DATE, 0) for each in settled
            ]
            continue
        if not result.started:
            _give_back(ledger, row, result.message)
            continue
        assert row.started_at is not None
        ended_at = ledger.now - (now - (result.ended or now))
        finished_at = max(ended_at, row.started_at)  # the clock may have been set back
        result = _first_cause(row, result)
        stage = _move_on(ledger, row, result, ended_at, finished_at)
        run_time = finished_at - row.started_at if result.run_time is None else result.run_time
        wait = max(0.0, row.started_at - (row.queued_at or row.submitted_at))
        ledger.counters.time(row.project, wait, run_time)
        if row.group_name and stage == "succeeded":
            ledger.group_counts.time(row.group_name, run_time)
        attempts.append(
            _AttemptRow(
                job=row.id,
                number=row.attempt,
                runner=runner,
                slot=row.slot,
                cause=result.cause,
                message=result.message,
                exit_code=result.exit_code,
                started_at=row.started_at,
                finished_at=finished_at,
                cpu_time=result.cpu_time,
                peak_memory=result.peak_memory,
                last_line=result.last_line and rows.storable(result.last_line),
                output=result.output,
                log_size=result.log_size,
                result=result.result and rows.storable(result.result),
            )
        )
        if rows.options_of(row.options).has_files:
            remembered = _UNSUCCESSFUL if result.cause else result.remembered or _UNSEEN
            kept = Kept(run_time, result.peak_memory, attempts[-1].last_line, attempts[-1].result)
            verdicts.note_run(ledger, row, remembered, kept)
        if stage in FINAL:
            ended.append(Ended(row, stage, result, run_time))
    if attempts:
        ledger.db.insert("attempts", _AttemptRow._fields, attempts)
        max_failures.count_failures(ledger, [end.row for end in ended if end.stage == "failed"])
    # While a job ran, what it needs may have been retried.
    if put_back := {row.id for row in jobs if row.has_needs} - {end.row.id for end in ended}:
        for row in rows.by_ids(ledger.db, sorted(put_back)):
            if row.stage in WAITING:
                placement.place(ledger, row)
    return ended


def _first_cause(row: JobRow, result: Result) -> Result:
    """A stored cancel beats the attempt's own result, since the canceller was told that it took.
    The exception is a job that the runner was already stopping for a reason of its own."""
    if row.cause and result.cause not in ("timeout", "memory", "drain", "lease_lost"):
        return result._replace(cause=row.cause, message=row.message)
    return result._replace(message=rows.storable(result.message)) if result.message else result


def _move_on(
    ledger: Ledger, row: JobRow, result: Result, ended_at: float, finished_at: float
) -> Stage:
    options = rows.options_of(row.options)
    stage = stage_after(result.cause, 0 if row.cause else options.retries, row.failures)
    columns: dict[str, Any] = {"frozen": 0} if row.frozen else {}
    if row.message:
        columns["message"] = None
    if stage == "backoff":
        columns["failures"] = row.failures + 1
        columns["due_at"] = ended_at + backoff_delay(options.backoff, row.failures + 1)
    elif stage in FINAL:
        columns |= {"exit_code": result.exit_code, "finished_at": finished_at}
        if result.cause:
            columns |= {"cause": result.cause, "message": result.message}
    ledger.move(row, stage, **columns)
    return stage


def _give_back(ledger: Ledger, row: JobRow, message: str | None) -> None:
    unstarted = {"attempt": row.attempt - 1, "runner": None, "started_at": None, "frozen": 0}
    if row.cause:
        ledger.move(row, "cancelled", finished_at=ledger.now, **unstarted)
    else:
        ledger.move(row, "queued", message=message, **unstarted)
