"""Copying a home's store into an empty shared one. Ids, attempts and dependencies are kept."""

from itertools import islice
from typing import NamedTuple

from tuirunner.model.errors import Refused
from tuirunner.model.states import STAGES, WAITING
from tuirunner.store.db.database import Database, literals
from tuirunner.store.jobs import schedules, stored_stdin
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import runners
from tuirunner.store.query.schedules import select_schedules

_TABLES = (
    *("jobs", "attempts", "tags", "dependencies", "untold", "superseding"),
    *("job_groups", "group_loads", "last_submission"),
    *("projects", "limits", "boots", "stdin_uses", "stdin_data"),
    *("last_runs", "verdicts"),
    *("history", "health", "alerts"),
)
_CHUNK = 5000
_NOT_HELD = [stage for stage in WAITING if stage != "held"]


class Moved(NamedTuple):
    jobs: int
    held: int
    schedules: int
    limits: int
    left_behind: list[str]


def transfer(source: Database, target: Database, *, dry_run: bool) -> Moved:
    with Ledger(source) as old:
        was_paused = old.state.paused
        # Before the copy, so that no crash leaves the same jobs ready to run in both stores.
        old.state.paused = was_paused if dry_run else 1
    may_have_moved = False
    try:
        # Both stay locked throughout, so that nothing is accepted by one and missed by the other.
        with Ledger(source) as old, Ledger(target) as new:
            _check(source, new)
            if not dry_run:
                _copy(old, new)
                new.state.paused = was_paused
            moved = _describe(old)
            may_have_moved = True
    finally:
        if not may_have_moved:
            with Ledger(source) as old:
                old.state.paused = was_paused
    return moved


def _check(source: Database, new: Ledger) -> None:
    if runners.live(source) or runners.markers(source):
        raise Refused(
            "the SQLite store has a runner or running jobs: with database_url unset, "
            "start a runner if none is live and run `tuirunner drain`"
        )
    if new.state.last_id or new.db.query("SELECT 1 FROM schedules") or new.db.inbox(1):
        raise Refused("the PostgreSQL store has been used already; copy into an empty database")


def _describe(old: Ledger) -> Moved:
    source = old.db

    def count(rows: str) -> int:
        return int(source.value(f"SELECT count(*) FROM {rows}"))

    held, recurring = old.state.waiting, count("schedules")
    left = [
        f"the SQLite store and the logs of past attempts, in {source.settings.home}; "
        "that store is left paused"
    ]
    if held:
        left.append(
            f"the environments of {held:,} waiting jobs, which are held until you release them"
        )
    if recurring:
        left.append(
            f"the environments of {recurring:,} schedules, which are paused until you resume them"
        )
    jobs = source.value(f"SELECT coalesce(sum({' + '.join(STAGES)}), 0) FROM projects")
    return Moved(jobs, held, recurring, count("limits WHERE set_at IS NOT NULL"), left)


def _copy(old: Ledger, new: Ledger) -> None:
    source, target = old.db, new.db
    target.allow_long_transaction()
    for table in _TABLES:
        new.write(f"DELETE FROM {table}")
        columns = source.columns(table)
        rows = source.stream(f"SELECT {', '.join(columns)} FROM {table}")
        while chunk := list(islice(rows, 1 if table == "stdin_data" else _CHUNK)):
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
    for stored in select_schedules(source):
        spec = schedules.with_zone(stored.spec)
        schedules.add(new, stored._replace(spec=spec, environment=None, paused=1))
        stored_stdin.count_uses(
            new, spec.job.stdin, -1
        )  # the count that was copied included this one
    new.write("DELETE FROM limits WHERE scope = 'max_workers' AND set_at IS NULL")
    target.skip_ids(old.state.last_id)
    for column in ("last_id", "last_submitted", "turn", "waiting"):
        setattr(new.state, column, getattr(old.state, column))
    new.due(0)
