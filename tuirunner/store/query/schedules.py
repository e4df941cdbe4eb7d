"""A schedule's row."""

import json
from typing import NamedTuple

from tuirunner.model.errors import Refused
from tuirunner.model.spec import ScheduleSpec
from tuirunner.store.db.database import Database
from tuirunner.store.query import rows


class ScheduleRow(NamedTuple):
    name: str
    source: str | None
    spec: ScheduleSpec
    environment: int | None
    paused: int
    next_due: float


def encode(spec: ScheduleSpec) -> str:
    return rows.to_json(spec._asdict() | {"job": spec.job._asdict()})


def _decode(text: str) -> ScheduleSpec:
    fields = json.loads(text)
    return ScheduleSpec(**fields | {"job": rows.spec_from_fields(fields["job"])})


def select_schedules(
    db: Database, where: str = "ORDER BY name", *params: object
) -> list[ScheduleRow]:
    found = db.query(f"SELECT {', '.join(ScheduleRow._fields)} FROM schedules {where}", params)
    return [
        ScheduleRow(name, source, _decode(spec), environment, paused, next_due)
        for name, source, spec, environment, paused, next_due in found
    ]


def schedule_named(db: Database, name: str) -> ScheduleRow:
    if found := select_schedules(db, "WHERE name = ?", rows.storable(name)):
        return found[0]
    raise Refused(f"there is no schedule named {name}")


def waiting_for_jobs(db: Database) -> list[ScheduleRow]:
    return select_schedules(
        db, """WHERE spec NOT LIKE '%"needs":[]%' OR spec NOT LIKE '%"after":[]%'"""
    )


def any_active(db: Database) -> bool:
    return bool(db.query("SELECT 1 FROM schedules WHERE paused = 0 LIMIT 1"))
