"""Reading schedules' health, the hooks that fail and the runners that were lost."""

from collections.abc import Collection

from tuirunner.keeper.directory import Directory
from tuirunner.model.health import LOST_FOR, Concerns, Fault, LostRunner, Record, Trouble
from tuirunner.model.runner import HANDOVER_LEASE, Runner
from tuirunner.present.health import why_unwell
from tuirunner.store.db.database import Database

TROUBLES_NAMED = 10
_LATE = "WHERE late_at <= ?"
_FAILING = """WHERE failed_job IS NOT NULL AND active_since IS NOT NULL
              AND (late_at IS NULL OR late_at + 0 > ?)"""
_ANY = f"""SELECT (SELECT count(*) FROM health {_LATE}), (SELECT count(*) FROM health {_FAILING}),
           (SELECT count(*) FROM faults), (SELECT count(*) FROM runners),
           (SELECT count(*) FROM lost_runners WHERE found_at > ?)"""


def records(db: Database, where: str = "", *params: object) -> dict[str, Record]:
    found = db.query(f"SELECT {', '.join(Record._fields)} FROM health {where}", params)
    return {record.name: record for record in map(Record._make, found)}


def concerns(db: Database, now: float, live: Collection[Runner]) -> Concerns:
    """While all is well this is one query."""
    [(late, failing, faults, registered, lost)] = db.query(_ANY, (now, now, now - LOST_FOR))
    first: dict[str, Record] = {}
    if late:
        first |= records(db, f"{_LATE} ORDER BY late_at LIMIT ?", now, TROUBLES_NAMED)
    if failing:
        first |= records(db, f"{_FAILING} ORDER BY name LIMIT ?", now, TROUBLES_NAMED - len(first))
    return Concerns(
        late,
        failing,
        [Trouble(name, each.health(now), why_unwell(each, now)) for name, each in first.items()],
        _faults(db, now) if faults else [],
        _lost(db, now, {each.name for each in live}) if lost or registered > len(live) else [],
    )


def _faults(db: Database, now: float) -> list[Fault]:
    """That of a hook whose runner has left is shown for as long as a lost runner is."""
    found = db.query(
        """SELECT name, runner, at, problem FROM faults WHERE at > ?
           OR runner IN (SELECT name FROM runners) OR name IN (SELECT name FROM channels)
           ORDER BY name, runner""",
        (now - LOST_FOR,),
    )
    return [*map(Fault._make, found)]


def _lost(db: Database, now: float, live: Collection[str]) -> list[LostRunner]:
    """A death is stored only once another runner finds it, and there may be no other."""
    stored = "SELECT name, host, seen_at, is_back FROM lost_runners WHERE found_at > ?"
    found = {
        name: LostRunner(name, host, seen_at, bool(is_back))
        for name, host, seen_at, is_back in db.query(stored, (now - LOST_FOR,))
    }
    for name, host, seen_at, token, expires_at in db.query(
        "SELECT name, host, seen_at, token, expires_at FROM runners"
    ):
        if name not in live and not _hands_over(db, token, (expires_at or 0) - seen_at):
            found[name] = LostRunner(name, host, last_seen(db, seen_at), False)
    return sorted(found.values(), key=lambda lost: -lost.seen_at)


def _hands_over(db: Database, token: str, lease: float) -> bool:
    record = Directory(db.settings.home, token).read()
    return lease >= HANDOVER_LEASE or bool(record and record.handover)


def last_seen(db: Database, seen_at: float) -> float:
    """A runner with no lease sends no heartbeat, so the latest job that it started must do."""
    if db.lease:
        return seen_at
    started: float | None = db.value(
        """SELECT max(at) FROM (SELECT at, stage FROM events ORDER BY id DESC LIMIT 1000) AS latest
           WHERE stage = 'running'"""
    )
    return max(seen_at, started or 0)
