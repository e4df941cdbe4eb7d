"""Making a source's stored schedules equal to those that it gives now."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from tuirunner.model.errors import Refused
from tuirunner.model.schedule_sets import Applied, ScheduleChange, ScheduleSet
from tuirunner.model.spec import SCHEDULE_FIELDS, JobSpec, ScheduleSpec
from tuirunner.store.db.database import Database
from tuirunner.store.jobs import history, schedules
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import rows
from tuirunner.store.query.schedules import ScheduleRow, find_schedule, schedules_from


class Plan(NamedTuple):
    applied: Applied
    to_remove: list[str]
    to_store: list[ScheduleSpec]
    to_adopt: list[str]  # these stay as they are, but for their source and digest

    def chunks(self) -> Iterator["Plan"]:
        """Removals come first, so that a schedule that was renamed never fires under both names."""
        nothing = Plan(self.applied, [], [], [])
        for field in ("to_remove", "to_store", "to_adopt"):
            items = getattr(self, field)
            for start in range(0, len(items), schedules.CHANGED_IN_A_CHUNK):
                chunk = items[start : start + schedules.CHANGED_IN_A_CHUNK]
                yield nothing._replace(**{field: chunk})


def plan(db: Database, wanted: ScheduleSet, *, afresh: bool) -> Plan:
    """Raises whatever storing would. With `afresh`, unchanged schedules are stored again too, and
    so take this process's environment, zone and checkout."""
    found = Plan(Applied([], {}), [], [], [])
    theirs = schedules_from(db, wanted.origin)
    for spec in _staying_with_their_host(db, wanted, theirs):
        old = find_schedule(db, spec.name)
        if old is None:
            change = ScheduleChange("+", spec.name)
        elif old.source and wanted.origin.source and not wanted.origin.gave(old.source):
            raise Refused(
                f"the schedule {old.name} came from {old.source}: give this one another name, or "
                "remove that one first. If the two sources are one, `schedule apply --source` "
                "takes its name"
            )
        elif fields := _changed_fields(db, old, spec, wanted, afresh=afresh):
            change = ScheduleChange("~", spec.name, fields)
        else:
            _leave(found, old, spec, wanted)
            continue
        schedules.check(db, spec := schedules.with_zone(spec))
        found.to_store.append(spec)
        found.applied.changes.append(change)
    staying = {*wanted.spared, *(rows.storable(spec.name) for spec in wanted.specs)}
    for name in sorted({row.name for row in theirs} - staying):
        found.to_remove.append(name)
        found.applied.changes.append(ScheduleChange("-", name))
    return found


def _staying_with_their_host(
    db: Database, wanted: ScheduleSet, stored: list[ScheduleRow]
) -> Iterable[ScheduleSpec]:
    """The file of a source that `migrate` tied to its machine knows nothing of that. So its new and
    edited schedules are tied too, unless they say where they run."""
    runner = db.value("SELECT migrated_from FROM state")
    labels = [row.spec.job.runs_on for row in stored]
    if not (all(labels) and any(runner in each for each in labels)):
        return wanted.specs
    return [spec if spec.job.runs_on else schedules.tied_to(spec, runner) for spec in wanted.specs]


def _changed_fields(
    db: Database, old: ScheduleRow, new: ScheduleSpec, wanted: ScheduleSet, *, afresh: bool
) -> tuple[str, ...]:
    # This machine cannot tell whether a directory is still there on the others of a cluster.
    has_moved = old.spec.job.cwd != new.job.cwd and not (
        db.shared or os.path.isdir(old.spec.job.cwd)
    )
    if old.digest and old.digest == wanted.digests.get(new.name) and not (afresh or has_moved):
        return ()
    # With no digest, nothing shows whether the stored zone was written or was somebody's own.
    takes_old_zone = new.timezone is None and old.digest is None and not afresh
    new = new._replace(timezone=old.spec.timezone) if takes_old_zone else schedules.with_zone(new)
    return (
        *_differing(old.spec, new, (field.name for field in SCHEDULE_FIELDS)),
        *_differing(old.spec.job, new.job, JobSpec._fields),
        *(["environment"] if afresh else []),
    )


def _differing(old: object, new: object, fields: Iterable[str]) -> list[str]:
    return [field for field in fields if getattr(old, field) != getattr(new, field)]


def _leave(found: Plan, old: ScheduleRow, new: ScheduleSpec, wanted: ScheduleSet) -> None:
    if old.spec.job.cwd != new.job.cwd:
        found.applied.other_directories[old.name] = old.spec.job.cwd
    if wanted.origin.source and (old.source, old.digest) != _label(wanted, old.name):
        found.to_adopt.append(old.name)


def _label(wanted: ScheduleSet, name: str) -> tuple[str | None, str | None]:
    return wanted.origin.source, wanted.digests.get(name)


def record(ledger: Ledger, action: str, planned: Plan, wanted: ScheduleSet) -> None:
    """Write the history's one entry for the whole plan. Its end may be cut, so removals lead."""
    applied, source = planned.applied, wanted.origin.source
    parts = [f"from {source}"] if source else []
    for mark, word in ("-", "removed"), ("~", "changed"), ("+", "added"):
        if names := applied.marked(mark):
            parts.append(f"{word} {', '.join(names)}")
    history.record(ledger, action, [change.name for change in applied.changes], "; ".join(parts))


def carry_out(
    ledger: Ledger, planned: Plan, wanted: ScheduleSet, environ: Mapping[str, str] | None
) -> None:
    for name in planned.to_remove:
        if stored := find_schedule(ledger.db, name):
            schedules.remove(ledger, stored)
    schedules.replace(ledger, wanted._replace(specs=planned.to_store), environ)
    for name in planned.to_adopt:
        ledger.write(
            "UPDATE schedules SET source = ?, digest = ? WHERE name = ?",
            (*_label(wanted, name), name),
        )
