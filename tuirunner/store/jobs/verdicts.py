"""Recording which jobs were up to date, why the others ran, and how each target's last run went."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from tuirunner.model.fingerprint import target_of
from tuirunner.store.db.database import Database, marks
from tuirunner.store.jobs.lanes import lane_name
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import rows
from tuirunner.store.query.rows import JobRow
from tuirunner.store.query.verdicts import Case, cases

_USE_NOTED_EVERY = 86_400.0  # so that settling many jobs seldom rewrites their fingerprints
_LARGEST_IN_BULK = 20_000  # characters in a fingerprint and a result; some 150 files
_UNSTARTED = {"runner": None, "slot": None, "started_at": None, "frozen": 0, "message": None}


class UpToDate(NamedTuple):
    case: Case
    restamped: str | None = None  # its fingerprint, if files were touched but hold the same


class Kept(NamedTuple):
    """What a job that is up to date takes from the run that it stands on."""

    run_time: float
    peak_memory: int | None
    last_line: str | None
    result: str | None


class Remembered(NamedTuple):
    """One of the two is set."""

    fingerprint: str | None
    doubt: str | None  # a clause that says why no later job is up to date with this run


_KEPT = ", ".join(Kept._fields)
_NOTE_RUN = f"""
    INSERT INTO last_runs (target, job, used_at, doubt, fingerprint, {_KEPT})
    VALUES (?, ?, ?, ?, ?, {marks(Kept._fields)}) ON CONFLICT (target) DO UPDATE SET
        {", ".join(f"{name} = excluded.{name}" for name in Kept._fields)},
        job = excluded.job, used_at = excluded.used_at, doubt = excluded.doubt,
        fingerprint = coalesce(excluded.fingerprint, last_runs.fingerprint)"""


def cases_behind(db: Database, row: JobRow, most: int) -> list[Case]:
    """The jobs with inputs or outputs that come next in a claimed job's lane."""

    def is_alike(other: JobRow) -> bool:
        return lane_name(other) == lane and rows.options_of(other.options).has_files

    lane = lane_name(row)
    line = rows.select(
        db,
        "project = ? AND stage = 'queued' AND sort_key = ? AND id > ? ORDER BY id LIMIT ?",
        (row.project, -row.priority, row.id, most),
    )
    return cases(db, takewhile(is_alike, line), largest=_LARGEST_IN_BULK)


def settle(ledger: Ledger, claimed: JobRow, verdicts: Sequence[UpToDate]) -> list[JobRow]:
    """End a claimed job, which the first verdict is on, and those that were judged with it, unless
    they have changed since. Returns the rows of all that it ended."""
    own, *others = verdicts
    unchanged = set(ledger.unstarted(rows.by_ids(ledger.db, [each.case.row.id for each in others])))
    settled = [own, *(each for each in others if each.case.row in unchanged)]
    queued = [each.case.row for each in settled[1:]]
    ended = {"exit_code": 0, "finished_at": ledger.now, **_UNSTARTED}
    ledger.move(claimed, "succeeded", attempt=claimed.attempt - 1, **ended)
    for row in queued:
        ledger.move(row, "succeeded", **ended)
    forget(ledger, [claimed, *queued])
    ledger.db.insert(
        "verdicts",
        ("job", "kept_from", *Kept._fields),
        [(case.row.id, case.last_run, *case.kept) for case, _ in settled],
    )
    ledger.db.execute_many(
        """UPDATE last_runs SET used_at = ?, fingerprint = coalesce(?, fingerprint)
           WHERE target = ? AND fingerprint = ?""",
        [
            (ledger.now, restamped, case.target, case.fingerprint)
            for case, restamped in settled
            if restamped or case.used_at < ledger.now - _USE_NOTED_EVERY
        ],
    )
    return [claimed._replace(attempt=claimed.attempt - 1), *queued]


def note_why_it_runs(ledger: Ledger, row: JobRow, why: str) -> None:
    ledger.write(
        """INSERT INTO verdicts (job, why_ran) VALUES (?, ?)
           ON CONFLICT (job) DO UPDATE SET why_ran = excluded.why_ran""",
        (row.id, rows.storable(why)),
    )


def note_run(ledger: Ledger, row: JobRow, remembered: Remembered, kept: Kept) -> None:
    """An attempt has ended. One with a doubt keeps the old fingerprint, for its digests."""
    doubt = remembered.doubt and rows.storable(remembered.doubt)
    target = target_of(rows.spec_of(row))
    if doubt:
        kept = kept._replace(last_line=None, result=None)
    ledger.write(_NOTE_RUN, (target, row.id, ledger.now, doubt, remembered.fingerprint, *kept))
    if doubt:
        ledger.write("UPDATE verdicts SET doubt = ? WHERE job = ?", (doubt, row.id))


def note_retries(ledger: Ledger, jobs: Sequence[JobRow]) -> None:
    """These jobs are to run, whether or not they are up to date."""
    if with_files := [row for row in jobs if rows.options_of(row.options).has_files]:
        forget(ledger, with_files)
        ledger.db.insert("verdicts", ("job", "retried"), [(row.id, 1) for row in with_files])


def forget(ledger: Ledger, jobs: Sequence[JobRow]) -> None:
    ids = [row.id for row in jobs]
    ledger.write(f"DELETE FROM verdicts WHERE job IN ({marks(ids)})", ids)
