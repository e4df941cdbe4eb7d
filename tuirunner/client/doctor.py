"""Checks on a store and its home, each with what to do about it."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from tuirunner.client.base import look_after_orphans
from tuirunner.client.restart import drifts, own_record
from tuirunner.config.addresses import address_problems
from tuirunner.keeper.private_files import open_private
from tuirunner.model.errors import Interrupted, StoreError
from tuirunner.model.settings import Settings
from tuirunner.model.units import format_size
from tuirunner.present.health import fault_text, loss_text, troubles_text
from tuirunner.present.text import migrated_text
from tuirunner.store.admin import audit
from tuirunner.store.db.connect import open_database
from tuirunner.store.db.database import Database
from tuirunner.store.jobs import inbox
from tuirunner.store.query import health, runners, schedules
from tuirunner.store.query.finder import find
from tuirunner.store.query.reports import status

LOW_DISK = 200_000_000
_PATIENCE = 2.0  # seconds; a write normally takes a small part of one


class Finding(NamedTuple):
    ok: bool
    text: str
    advice: str | None = None


def examine(settings: Settings, *, repair: bool = False) -> list[Finding]:
    """With `repair`, counts that are wrong are worked out afresh from the jobs."""
    findings = list(_permissions(settings.home))  # first, since opening the store mends some
    try:
        with closing(open_database(settings)) as db:
            if writer := db.stuck_writer(_PATIENCE):
                text = f"{writer.who} keeps the store locked, so nobody else can write to it"
                findings.append(Finding(False, text, f"{writer.remedy}."))
            findings += _store(db, repair and not writer)
            findings += _runners(db)
            findings += _health(db)
            findings += _addresses(settings)
    except Interrupted:
        raise
    except (StoreError, OSError) as error:
        findings.append(Finding(False, str(error)))
    return findings + list(_disk(settings.home))


def _permissions(home: str) -> Iterator[Finding]:
    if not os.path.isdir(home):
        return
    if os.stat(home).st_mode & 0o077:
        advice = "It holds jobs' environments; tuirunner closes it again whenever it opens it."
        yield Finding(False, f"{home} was open to other users", advice)
    elif not os.access(home, os.W_OK):
        yield Finding(False, f"{home} cannot be written to", "Make it writable, or move it.")
    else:
        yield Finding(True, f"{home} is private")


def _store(db: Database, repair: bool) -> Iterator[Finding]:
    if damage := db.damage():
        advice = "Stop the runner and put a backup in its place; `sqlite3 .recover` may save more."
        yield Finding(False, f"the store is damaged: {damage[0]}", advice)
        return
    yield Finding(True, f"the store is sound (format {db.version()})")
    wrong = audit.miscounts(db)
    if wrong and repair:
        with open(f"{db.settings.home}/repair.lock", "w", opener=open_private) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            audit.repair(db)
        yield Finding(True, f"counted afresh, since {wrong[0]}")
        wrong = audit.miscounts(db)
    if wrong:
        more = f", and {len(wrong) - 1} more" if len(wrong) > 1 else ""
        yield Finding(False, f"{wrong[0]}{more}", "Run `tuirunner doctor --repair`.")
    else:
        yield Finding(True, "the kept counts equal the real ones")


def _runners(db: Database) -> Iterator[Finding]:
    if not db.read_only:
        inbox.admit_all(db)
    with find(db) as finder:
        now, registered = status(finder.obstacles), runners.registered(db)
        due = schedules.any_active(db)
    if now.migrated_to:
        yield Finding(False, migrated_text(now.migrated_to))
        return
    for runner, live in registered:
        text = f"runner {runner.name} (pid {runner.pid})"
        if live and (problem := own_record(db.settings, runner).problem):
            advice = "It keeps trying, and starts nothing meanwhile."
            yield Finding(False, f"{text} cannot use the store: {problem}", advice)
        elif live:
            yield Finding(True, f"{text} is {runner.condition}")
        else:
            advice = "Start one with `tuirunner serve --detach`; it adopts that one's jobs."
            yield Finding(False, f"{text} has died", advice)
    for drift in drifts(db.settings, [runner for runner, live in registered if live]):
        advice = (
            f"`tuirunner restart --runner {drift.runner.name}` replaces it, and its jobs go on."
        )
        yield Finding(False, f"runner {drift}", advice)
    if not registered:
        wanted = bool(due or now.counts["queued"] or now.counts["scheduled"])
        text = "no runner is live" + (", and work is waiting for one" if wanted else "")
        yield Finding(
            not wanted, text, "Start one with `tuirunner serve --detach`." if wanted else None
        )


def _health(db: Database) -> Iterator[Finding]:
    look_after_orphans(db)
    with db.snapshot():
        now = db.now()
        concerns, has_any = health.concerns(db, now, runners.live(db)), schedules.any_active(db)
        dead = {runner.name for runner, live in runners.registered(db) if not live}
    if concerns.troubles:
        *others, last = troubles_text(concerns)
        yield from (Finding(False, line) for line in others)
        yield Finding(False, last, "A success ends that: `tuirunner schedule run NAME` tries now.")
    elif has_any:
        yield Finding(True, "every active schedule is ok")
    for fault in concerns.faults:
        advice = "This ends once it works. A changed setting needs `tuirunner restart`."
        yield Finding(False, fault_text(fault, now), advice)
    for lost in concerns.lost_runners:
        if lost.name not in dead:  # it has been dealt with, so it is no fault any more
            yield Finding(True, loss_text(lost, now))


def _addresses(settings: Settings) -> Iterator[Finding]:
    for name, problem in address_problems(settings):
        yield Finding(False, f"{name}: {problem}")


def _disk(home: str) -> Iterator[Finding]:
    if os.path.isdir(home):
        free = shutil.disk_usage(home).free
        advice = "Free some, or `tuirunner discard --state succeeded`." if free < LOW_DISK else None
        yield Finding(not advice, f"{format_size(free)} of disk is free", advice)
