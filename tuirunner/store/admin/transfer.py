"""Copying a home's store into an empty shared one. Ids, attempts and logs are kept."""

import glob
import os
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from tuirunner.model.errors import Refused
from tuirunner.model.states import STAGES, WAITING
from tuirunner.store.db.database import Database, literals
from tuirunner.store.dispatch import log_shipping
from tuirunner.store.jobs import schedules, stored_stdin
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import rows, runners
from tuirunner.store.query.log_storage import LogFile, path_in_home
from tuirunner.store.query.schedules import select_schedules

COPIED = (
    *("jobs", "attempts", "tags", "dependencies", "stray_dependencies", "untold", "superseding"),
    *("job_groups", "group_loads", "last_submission"),
    *("projects", "limits", "boots", "stdin_uses", "stdin_data"),
    *("last_runs", "verdicts"),
    *("history", "health", "alerts"),
)
NOT_COPIED = (
    *("state", "schedules"),  # these are carried over with changes
    "environments",  # which may hold secrets, and a cluster's readers would see them
    # These index the queued and running jobs, and none arrives so.
    *("line", "lanes", "fronts", "backlogs", "group_backlogs", "keys", "crowded_keys"),
    # These are about the old store's own runners, editors and watchers.
    *("runners", "lost_runners", "channels", "faults", "drafts", "events"),
)
_DRAIN_FIRST = "with database_url unset, start a runner if none is live and run `tuirunner drain`"
_CHUNK = 5000
_NOT_HELD = [stage for stage in WAITING if stage != "held"]


class Moved(NamedTuple):
    jobs: int
    held: int
    schedules: int
    limits: int
    log_bytes: int
    runner: str  # to which the schedules are tied
    must_drain: str | None  # how to, if a dry run has found the store in use


def transfer(source: Database, target: Database, *, dry_run: bool) -> Moved:
    if dry_run:  # it takes no lock, and so holds up no runner
        with source.snapshot(), target.snapshot():
            _check_unused(target)
            return _describe(source, sum(log.size() for *_, log in _logs(source)))
    name = target.value("SELECT current_database()")
    with Ledger(source) as old:
        _check(old.db, target)
        before = old.state.paused, rows.migrated_to(source)
        # Before the copy, so that no crash leaves the same jobs ready to run in both stores.
        _mark(old, 1, name)
    may_have_moved = False
    try:
        # Both stay locked throughout, so that nothing is accepted by one and missed by the other.
        with Ledger(source) as old, Ledger(target) as new:
            _check(old.db, new.db)
            _copy(old, new)
            # A pause that an earlier `migrate` left is no wish of the owner's.
            new.state.paused = 0 if before[1] else before[0]
            moved = _describe(source, _copy_logs(source, new.db))
            may_have_moved = True
    finally:
        if not may_have_moved:
            with Ledger(source) as old:
                _mark(old, *before)
    return moved


def _mark(old: Ledger, paused: int, migrated_to: str | None) -> None:
    old.state.paused = paused
    old.write("UPDATE state SET migrated_to = ?", (migrated_to,))


def _is_in_use(source: Database) -> bool:
    return bool(runners.live(source) or runners.markers(source))


def _check(source: Database, target: Database) -> None:
    _check_unused(target)
    if _is_in_use(source):
        raise Refused(f"the SQLite store has a runner or running jobs: {_DRAIN_FIRST}")


def _check_unused(target: Database) -> None:
    has_had_jobs = target.value("SELECT last_id FROM state") or target.inbox(1)
    if has_had_jobs or target.query("SELECT 1 FROM schedules"):
        raise Refused("the PostgreSQL store has been used already; copy into an empty database")


def _describe(source: Database, log_bytes: int) -> Moved:
    return Moved(
        jobs=source.value(f"SELECT coalesce(sum({' + '.join(STAGES)}), 0) FROM projects"),
        held=rows.count_waiting(source),
        schedules=source.value("SELECT count(*) FROM schedules"),
        limits=source.value("SELECT count(*) FROM limits WHERE set_at IS NOT NULL"),
        log_bytes=log_bytes,
        runner=runners.usual_name(source.settings),
        must_drain=_DRAIN_FIRST if _is_in_use(source) else None,
    )


def _logs(source: Database) -> Iterator[tuple[int, int, LogFile]]:
    """Each with its job and attempt. Most short jobs have no file, so it goes by the files."""
    has_ended = "SELECT 1 FROM attempts WHERE job = ? AND number = ?"
    for path in glob.iglob(f"{glob.escape(source.settings.home)}/logs/*/*.*.log"):
        numbers = os.path.basename(path).split(".")[:-1]
        if len(numbers) == 2 and all(map(str.isdecimal, numbers)):
            job_id, attempt = map(int, numbers)
            is_ours = path == path_in_home(source.settings, job_id, attempt)
            if is_ours and source.query(has_ended, (job_id, attempt)):
                yield job_id, attempt, LogFile(path)


def _copy_logs(source: Database, target: Database) -> int:
    """Returns their size."""
    total = 0
    for job_id, attempt, log in _logs(source):
        progress = log_shipping.Shipped(job_id, attempt)
        while progress != (progress := log_shipping.ship(target, progress, log)):
            pass
        total += progress.size
    return total


def _copy(old: Ledger, new: Ledger) -> None:
    source, target = old.db, new.db
    target.allow_long_transaction()
    for table in COPIED:
        new.write(f"DELETE FROM {table}")
        columns = source.columns(table)
        found = source.stream(f"SELECT {', '.join(columns)} FROM {table}")
        while chunk := list(islice(found, 1 if table == "stdin_data" else _CHUNK)):
            target.insert(table, columns, chunk)
    new.write(
        f"""UPDATE jobs SET stage = 'held', hold = 1, sort_key = -priority, environment = NULL,
            message = 'held: its environment was not copied' WHERE stage IN ({literals(WAITING)})"""
    )
    emptied = ", ".join(f"{stage} = 0" for stage in _NOT_HELD)
    new.write(f"UPDATE projects SET held = {' + '.join(WAITING)}, {emptied}")
    new.write(f"UPDATE job_groups SET held = {' + '.join(WAITING)}, {emptied}")
    new.group_counts.moved.update(target.column("SELECT name FROM job_groups"))
    # A retry of its parent must not start a dependant without its environment either.
    new.write(
        """UPDATE jobs SET environment = NULL, hold = CASE WHEN cause = 'dependency' THEN 1
           ELSE hold END WHERE environment IS NOT NULL"""
    )
    _copy_schedules(source, new)
    forgotten = source.value("SELECT forgotten_attempts FROM state")
    new.write("UPDATE state SET forgotten_attempts = ?", (forgotten,))
    new.write("DELETE FROM limits WHERE scope = 'max_workers' AND set_at IS NULL")
    target.skip_ids(old.state.last_id)
    for column in ("last_id", "last_submitted", "turn", "waiting"):
        setattr(new.state, column, getattr(old.state, column))
    new.due(0)


def _copy_schedules(source: Database, new: Ledger) -> None:
    """They were written for this machine, so they and their waiting runs are tied to its runner."""
    runner = runners.usual_name(source.settings)
    new.write("UPDATE state SET migrated_from = ?", (runner,))
    for stored in select_schedules(source):
        spec = schedules.tied_to(schedules.with_zone(stored.spec), runner)
        schedules.add(new, stored._replace(spec=spec, environment=None, paused=1))
        # The count that was copied included this use.
        stored_stdin.count_uses(new, spec.job.stdin, -1)
    for row in rows.select(new.db, "schedule IS NOT NULL AND stage = 'held'"):
        new.update(row, runs_on=rows.label_text([*rows.spec_of(row).runs_on, runner]))
