"""A schedule's row."""

import json
import math
from typing import NamedTuple

from tuirunner.model.errors import Refused
from tuirunner.model.schedule_sets import Origin
from tuirunner.model.spec import AT_BOOT, ScheduleSpec
from tuirunner.store.db.database import Database
from tuirunner.store.query import rows


class ScheduleRow(NamedTuple):
    name: str
    source: str | None
    spec: ScheduleSpec
    environment: int | None
    paused: int
    next_due: float  # infinite if it has ended, or fires only at a boot
    digest: str | None = None  # of how its source wrote it

    def has_ended(self, now: float) -> bool:
        if self.spec.cron == AT_BOOT:
            return self.spec.until is not None and now > self.spec.until
        return self.next_due == math.inf


def encode(spec: ScheduleSpec) -> str:
    return rows.to_json(spec._asdict() | {"job": spec.job._asdict()})


def _decode(text: str) -> ScheduleSpec:
    fields = json.loads(text)
    return ScheduleSpec(**fields | {"job": rows.spec_from_fields(fields["job"])})


def select_schedules(
    db: Database, where: str = "ORDER BY name", *params: object
) -> list[ScheduleRow]:
    found = db.query(f"SELECT {', '.join(ScheduleRow._fields)} FROM schedules {where}", params)
    return [ScheduleRow(name, source, _decode(spec), *rest) for name, source, spec, *rest in found]


def find_schedule(db: Database, name: str) -> ScheduleRow | None:
    return next(iter(select_schedules(db, "WHERE name = ?", rows.storable(name))), None)


def schedule_named(db: Database, name: str) -> ScheduleRow:
    if found := find_schedule(db, name):
        return found
    raise Refused(f"there is no schedule named {name}")


def schedules_from(db: Database, origin: Origin) -> list[ScheduleRow]:
    sources = filter(origin.gave, db.column("SELECT DISTINCT source FROM schedules"))
    return [row for source in sources for row in select_schedules(db, "WHERE source = ?", source)]


def active_at_boot(db: Database, now: float) -> list[ScheduleRow]:
    timeless = select_schedules(db, "WHERE paused = 0 AND next_due = ? ORDER BY name", math.inf)
    return [stored for stored in timeless if not stored.has_ended(now)]


def waiting_for_jobs(db: Database) -> list[ScheduleRow]:
    return select_schedules(
        db, """WHERE spec NOT LIKE '%"needs":[]%' OR spec NOT LIKE '%"after":[]%'"""
    )


def any_active(db: Database) -> bool:
    return bool(db.query("SELECT 1 FROM schedules WHERE paused = 0 LIMIT 1"))
