"""Keeping each schedule's health in step with it and with its runs, and telling of what goes wrong.

The ledger calls `review` before it commits, so no way of changing a run can leave health behind.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from math import inf
from typing import NamedTuple

from tuirunner.model import lateness
from tuirunner.model.alerts import Alert, Kind
from tuirunner.model.health import Health, Record, Trouble
from tuirunner.model.ids import Ids
from tuirunner.model.spec import AT_BOOT
from tuirunner.model.states import FINAL, UNFINISHED
from tuirunner.present.health import trouble_text, why_unwell
from tuirunner.present.reasons import why_ended
from tuirunner.store.db.database import Database, marks
from tuirunner.store.jobs import alerts, history
from tuirunner.store.jobs.transaction import Remark, Transaction
from tuirunner.store.query import health, rows
from tuirunner.store.query.rows import JobRow
from tuirunner.store.query.schedules import ScheduleRow, select_schedules

_LATE_IN_A_CHUNK = 100
_FADE = 0.9  # each success leaves this much of the longest run before it
_KIND_OF: dict[Health, Kind] = {"ok": "recovered", "failing": "failed", "late": "late"}


class _Change(NamedTuple):
    to: Trouble
    job: int | None

    def alert(self) -> Alert:
        name, now_is, _ = self.to
        text = f"schedule {name} has recovered" if now_is == "ok" else trouble_text(self.to)
        return Alert(_KIND_OF[now_is], text, name, job=self.job)


def review(ledger: Transaction, moved: Collection[int], named: Mapping[str, Remark | None]) -> None:
    """`moved` has the runs whose stage has changed and the jobs that have failed."""
    runs: dict[str, list[JobRow]] = {name: [] for name in named}
    dead_letters = []
    for row in rows.by_ids(ledger.db, sorted(moved)) if moved else ():
        if row.schedule:
            runs.setdefault(row.schedule, []).append(row)
        elif row.stage == "failed":
            dead_letters.append(row)
    news: list[_Change] = []
    names = list(runs)
    for start in range(0, len(names), rows.MOST_LISTED):
        some = {name: runs[name] for name in names[start : start + rows.MOST_LISTED]}
        dead_letters += _review_some(ledger, some, named, news)
    _record(ledger, news)
    history.record_in_a_burst(ledger, "failed", Ids(row.id for row in dead_letters), "dead letters")
    alerts.store(ledger, [change.alert() for change in news], dead_letters)


def _review_some(
    ledger: Transaction,
    runs: Mapping[str, Sequence[JobRow]],
    remarks: Mapping[str, Remark | None],
    news: list[_Change],
) -> list[JobRow]:
    """Returns the failed runs of schedules that are gone, for which no health speaks."""
    db, names = ledger.db, list(runs)
    among = f"WHERE name IN ({marks(names)})"
    records, unfinished = health.records(db, among, *names), _first_unfinished(db, names)
    gone, changed = set(names), []
    for stored in select_schedules(db, among, *names):
        gone.remove(name := stored.name)
        before = records.get(name, Record(name))
        record, proof = _after_runs(before, stored, runs[name])
        record = _after_turn(ledger, record, stored, runs[name], remarks.get(name))
        record = _with_deadline(ledger, record, stored, unfinished.get(name))
        record = _tell(ledger, record, proof, news)
        if record != records.get(name):
            changed.append(record)
        if record.late_at is not None and record.told != "late":
            ledger.due(record.late_at)
    if stale := [*gone, *(record.name for record in changed)]:
        ledger.write(f"DELETE FROM health WHERE name IN ({marks(stale)})", stale)
    if changed:
        db.insert("health", Record._fields, changed)
    return [row for name in sorted(gone) for row in runs[name] if row.stage == "failed"]


def _first_unfinished(db: Database, names: Sequence[str]) -> dict[str, JobRow]:
    ids = db.column(
        f"""SELECT min(id + 0) FROM jobs WHERE schedule IN ({marks(names)})
            AND stage IN ({marks(UNFINISHED)}) GROUP BY schedule""",
        (*names, *UNFINISHED),
    )
    return {row.schedule or "": row for row in rows.by_ids(db, ids)} if ids else {}


def _after_runs(
    record: Record, stored: ScheduleRow, runs: Iterable[JobRow]
) -> tuple[Record, JobRow | None]:
    """Also returns the run that has shown the schedule to work, if one has."""
    # What is started at boot is often a server, which never succeeds and is stopped at shutdown.
    serves, proof = stored.spec.cron == AT_BOOT, None
    cut_short = ("dependency",) if serves else ("dependency", "drain")
    for row in sorted(runs, key=lambda row: (row.stage not in FINAL, row.finished_at or 0)):
        if row.stage == "succeeded" or (serves and row.stage == "running"):
            record, proof = record._replace(failed_job=None, failure=None, late_at=None), row
        elif row.stage == "failed" or (row.stage == "cancelled" and row.cause in cut_short):
            record = _failed(record, row)
        if row.stage == "succeeded" and row.finished_at is not None:
            took = row.finished_at - (row.started_at or row.finished_at)
            longest = max(took, _FADE * (record.longest_run or 0))
            record = record._replace(last_success_at=row.finished_at, longest_run=longest)
        if row.stage in FINAL:
            skipped_at = (record.skipped_at or row.finished_at) if row.cause == "skipped" else None
            record = record._replace(skipped_at=skipped_at)
        else:
            record = record._replace(needless=0)
    return record, proof


def _failed(record: Record, row: JobRow) -> Record:
    failure = why_ended(row.cause, row.message, row.exit_code)
    return record._replace(failed_job=row.id, failure=failure, late_at=None)


def _after_turn(
    ledger: Transaction,
    record: Record,
    stored: ScheduleRow,
    runs: Sequence[JobRow],
    remark: Remark | None,
) -> Record:
    match remark:
        case "missed" if not record.failed_job:
            return record._replace(late_at=ledger.now, lateness="unfired", late_job=None)
        case "needless":
            if not record.needless:
                why = "another job has its `unique` value; later turns are skipped while it does"
                history.record(ledger, "skipped", stored.name, why)
            return record._replace(needless=1, late_at=None, skipped_at=None)
        case "afresh":
            return record._replace(late_at=None, skipped_at=None)
        case "given_up":
            return _failed(record, runs[-1])
    return record


def _with_deadline(
    ledger: Transaction, record: Record, stored: ScheduleRow, row: JobRow | None
) -> Record:
    spec, next_due = stored.spec, stored.next_due if stored.next_due < inf else None
    if stored.paused or not (next_due or row or spec.cron == AT_BOOT):
        return record._replace(active_since=None, late_at=None, skipped_at=None)
    record = record._replace(active_since=record.active_since or ledger.now)
    # Only the end of a run ends lateness, so that health holds still while one is in progress.
    if record.health(ledger.now) == "late" and spec.expect is None:
        return record
    # A run's time is counted from when it began to wait or first started, whatever comes between.
    counted = ("running",) if row and row.stage == "running" else ("waiting", "running")
    same_run = row and record.late_job == row.id and record.lateness in counted
    if same_run and record.late_at is not None and spec.expect is None:
        return record
    run = lateness.Run(row.id, row.stage == "running") if row else None
    if found := lateness.deadline(spec, record, run, next_due, ledger.now):
        return record._replace(late_at=found.at, lateness=found.lateness, late_job=found.job)
    return record._replace(late_at=None)


def _tell(ledger: Transaction, record: Record, proof: JobRow | None, news: list[_Change]) -> Record:
    now_is = record.health(ledger.now)
    if now_is == record.told:
        return record
    if now_is != "ok":
        job = record.late_job if now_is == "late" else record.failed_job
    elif proof:
        job = proof.id
    else:
        return record._replace(told="lapsed") if record.told == "late" else record
    news.append(_Change(Trouble(record.name, now_is, why_unwell(record, ledger.now)), job))
    return record._replace(told=now_is)


def _record(ledger: Transaction, news: Iterable[_Change]) -> None:
    alike = defaultdict(list)
    for (name, now_is, why), _ in news:
        alike[_KIND_OF[now_is], why].append(name)
    for (kind, why), names in alike.items():
        history.record_in_a_burst(ledger, kind, names, why)


def turning_late(db: Database, now: float) -> list[str]:
    """Some of those whose time has passed, and of which that has not been told."""
    return db.column(
        "SELECT name FROM health WHERE told <> 'late' AND late_at <= ? ORDER BY late_at LIMIT ?",
        (now, _LATE_IN_A_CHUNK),
    )
