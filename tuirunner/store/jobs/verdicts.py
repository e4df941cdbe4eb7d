"""Recording which jobs were up to date, why the others ran, and how each target's last run went."""

from collections.abc import Sequence
from typing import NamedTuple

from tuirunner.model.fingerprint import target_of
from tuirunner.store.db.database import marks
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import rows
from tuirunner.store.query.rows import JobRow
from tuirunner.store.query.verdicts import Case

_USE_NOTED_EVERY = 86_400.0  # so that settling many jobs seldom rewrites their fingerprints
_UNSTARTED = {"runner": None, "slot": None, "started_at": None, "frozen": 0, "message": None}


class UpToDate(NamedTuple):
    case: Case
    restamped: str | None = None  # its fingerprint, if files were touched but hold the same


class Remembered(NamedTuple):
    """One of the two is set."""

    fingerprint: str | None
    doubt: str | None  # a clause that says why no later job is up to date with this run


def settle(ledger: Ledger, claimed: JobRow, verdicts: Sequence[UpToDate]) -> list[JobRow]:
    """End a claimed job, which the first verdict is on, and those that were judged with it, unless
    they have changed since. Returns the rows of all that it ended."""
    own, *others = verdicts
    unchanged = set(rows.by_ids(ledger.db, [each.case.row.id for each in others]))
    settled = [own, *(each for each in others if each.case.row in unchanged)]
    queued = [each.case.row for each in settled[1:]]
    ended = {"exit_code": 0, "finished_at": ledger.now, **_UNSTARTED}
    ledger.move(claimed, "succeeded", attempt=claimed.attempt - 1, **ended)
    for row in queued:
        ledger.move(row, "succeeded", **ended)
    forget(ledger, [claimed, *queued])
    ledger.db.execute_many(
        """INSERT INTO verdicts (job, kept_from, result, last_line)
           SELECT CAST(? AS BIGINT), job, result, last_line FROM last_runs WHERE target = ?""",
        [(case.row.id, case.target) for case, _ in settled],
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


def note_run(
    ledger: Ledger, row: JobRow, remembered: Remembered, result: str | None, last_line: str | None
) -> None:
    """An attempt has ended. One with a doubt keeps the old fingerprint, for its digests."""
    doubt = remembered.doubt and rows.storable(remembered.doubt)
    target = target_of(rows.spec_of(row))
    ledger.write(
        """INSERT INTO last_runs (target, job, used_at, doubt, result, last_line, fingerprint)
           VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (target) DO UPDATE SET job = excluded.job,
               used_at = excluded.used_at, doubt = excluded.doubt, result = excluded.result,
               last_line = excluded.last_line,
               fingerprint = coalesce(excluded.fingerprint, last_runs.fingerprint)""",
        (target, row.id, ledger.now, doubt, result, last_line, remembered.fingerprint),
    )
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
