"""Adding, changing and firing recurring jobs."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from tuirunner.model import calendar
from tuirunner.model.errors import BadInput
from tuirunner.model.groups import MARK, job_or_group
from tuirunner.model.inheritance import UNDER_CRON
from tuirunner.model.lateness import TO_FIRE
from tuirunner.model.schedule_sets import ScheduleSet
from tuirunner.model.spec import AT_BOOT, JobSpec, ScheduleSpec
from tuirunner.model.zones import local_zone_name
from tuirunner.store.db.database import Database, marks
from tuirunner.store.jobs import admission, environments, history, placement, stored_stdin
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import groups, rows
from tuirunner.store.query.dependencies import parent_stages
from tuirunner.store.query.rows import JobRow
from tuirunner.store.query.schedules import (
    ScheduleRow,
    encode,
    find_schedule,
    select_schedules,
    waiting_for_jobs,
)

_FAR = 2 * 86400  # more than any two time zones differ
_FIRED_IN_A_CHUNK = 50
CHANGED_IN_A_CHUNK = 200


def replace(ledger: Ledger, wanted: ScheduleSet, environ: Mapping[str, str] | None) -> None:
    """Add or replace by name. One that was paused stays so."""
    kept = {
        inherits: environments.keep(ledger, environ)
        if inherits
        else environments.keep_no_variables(ledger, UNDER_CRON if wanted.is_crontab else None)
        for inherits in {spec.job.inherit_env for spec in wanted.specs}
    }
    # This extra use keeps an environment while the schedules that had it are removed.
    for environment in kept.values():
        environments.count_uses(ledger, environment, 1)
    for spec in map(with_zone, wanted.specs):
        check(ledger.db, spec)
        next_due, paused = calendar.next_due(spec, ledger.now, ledger.now), 0
        if old := find_schedule(ledger.db, spec.name):
            paused = old.paused
            if _keeps_timing(old, spec):
                next_due = math.inf if calendar.has_ended(spec, old.next_due) else old.next_due
            remove(ledger, old)
        name, environment = rows.storable(spec.name), kept[spec.job.inherit_env]
        source, digest = wanted.origin.source, wanted.digests.get(spec.name)
        add(ledger, ScheduleRow(name, source, spec, environment, paused, next_due, digest))
    for environment in kept.values():
        environments.count_uses(ledger, environment, -1)


def check(db: Database, spec: ScheduleSpec) -> None:
    rows.check_storable(spec.job)
    parent_stages(db, spec.job)


def with_zone(spec: ScheduleSpec) -> ScheduleSpec:
    """The zone of whoever adds a schedule is stored with it, as its runner may be in another."""
    if spec.cron in (None, AT_BOOT) or spec.timezone:
        return spec
    return spec._replace(timezone=local_zone_name())


def tied_to(spec: ScheduleSpec, runner: str) -> ScheduleSpec:
    """On a cluster, a runner's name is one of its labels."""
    labels = tuple(dict.fromkeys([*spec.job.runs_on, runner]))
    return spec._replace(job=spec.job._replace(runs_on=labels))


def _keeps_timing(old: ScheduleRow, new: ScheduleSpec) -> bool:
    """Whether the old due time still holds. Keeping it means that replacing a schedule loses no run
    that was overdue."""
    if (old.spec.cron, old.spec.every) != (new.cron, new.every) or old.next_due == math.inf:
        return False
    if new.cron and old.spec.timezone is None:  # it followed its runner's zone
        return calendar.next_due(new, old.next_due - 1, 0) == old.next_due
    return old.spec.timezone == new.timezone


def add(ledger: Ledger, stored: ScheduleRow) -> None:
    ledger.write(
        f"INSERT INTO schedules ({', '.join(ScheduleRow._fields)}) VALUES ({marks(stored)})",
        [*(stored._asdict() | {"spec": encode(stored.spec)}).values()],
    )
    environments.count_uses(ledger, stored.environment, 1)
    stored_stdin.count_uses(ledger, stored.spec.job.stdin, 1)
    ledger.due(stored.next_due)
    ledger.review(stored.name)


def remove(ledger: Ledger, stored: ScheduleRow) -> None:
    ledger.write("DELETE FROM schedules WHERE name = ?", (stored.name,))
    ledger.review(stored.name)
    environments.count_uses(ledger, stored.environment, -1)
    stored_stdin.count_uses(ledger, stored.spec.job.stdin, -1)


def stop_waiting_for(ledger: Ledger, deleted: Sequence[JobRow]) -> None:
    """Remove from schedules the dependencies that these jobs have met, since once the jobs are
    deleted nothing would show that."""
    if not (waiting := waiting_for_jobs(ledger.db)):
        return
    ended: set[int | str] = {row.id for row in deleted}
    succeeded: set[int | str] = {row.id for row in deleted if row.stage == "succeeded"}
    members = Counter(row.group_name for row in deleted)
    for group in groups.by_names(ledger.db, members):
        if group.size == members[group.name]:
            ended.add(MARK + group.name)
            if group.stage == "succeeded":
                succeeded.add(MARK + group.name)
    for stored in waiting:
        job = stored.spec.job._replace(
            needs=tuple(parent for parent in stored.spec.job.needs if parent not in succeeded),
            after=tuple(parent for parent in stored.spec.job.after if parent not in ended),
        )
        if job != stored.spec.job:
            spec = encode(stored.spec._replace(job=job))
            ledger.write("UPDATE schedules SET spec = ? WHERE name = ?", (spec, stored.name))


def pause(ledger: Ledger, stored: ScheduleRow, paused: bool) -> None:
    """Times that pass during a pause were skipped on purpose, so they are not caught up."""
    next_due = stored.next_due
    if stored.paused and next_due <= ledger.now:
        next_due = calendar.next_due(stored.spec, ledger.now, next_due)
    ledger.write(
        "UPDATE schedules SET paused = ?, next_due = ? WHERE name = ?",
        (int(paused), next_due, stored.name),
    )
    ledger.due(next_due)
    ledger.review(stored.name)


def bring_back(ledger: Ledger) -> None:
    """Correct due times that were worked out while the clock was far ahead. Otherwise such a
    schedule would be silent until that date really came."""
    now = ledger.now
    for stored in select_schedules(ledger.db, "WHERE next_due > ?", now + _FAR):
        with suppress(*calendar.CANNOT_TIME):
            if stored.next_due > calendar.next_due(stored.spec, now + _FAR, now) + _FAR:
                due = calendar.next_due(stored.spec, now, now)
                ledger.write("UPDATE schedules SET next_due = ? WHERE name = ?", (due, stored.name))
                ledger.due(due)
                ledger.review(stored.name)


def fire_due(ledger: Ledger) -> None:
    due = "WHERE paused = 0 AND next_due <= ? ORDER BY next_due LIMIT ?"
    for stored in select_schedules(ledger.db, due, ledger.now, _FIRED_IN_A_CHUNK):
        spec = stored.spec
        try:
            latest = max(stored.next_due, calendar.latest_due(spec, ledger.now, stored.next_due))
            next_due = calendar.next_due(spec, ledger.now, stored.next_due)
        except calendar.CANNOT_TIME as error:
            _give_up(ledger, stored, f"the runner cannot time it: {error}")
            continue
        catches_up = spec.catch_up == "once" and not calendar.has_ended(spec, ledger.now)
        wanted = catches_up or ledger.now - latest <= TO_FIRE
        _note_missed_turns(ledger, stored, latest, fires=wanted)
        ledger.review(stored.name, None if wanted else "missed")
        fired = "SELECT 1 FROM jobs WHERE schedule = ? AND fired_for = ?"
        if wanted and not ledger.db.query(fired, (stored.name, latest)):
            fire(ledger, stored, latest, may_skip=True)
        ledger.write(
            "UPDATE schedules SET next_due = ? WHERE name = ?",
            (next_due, stored.name),
        )


def _note_missed_turns(ledger: Ledger, stored: ScheduleRow, latest: float, *, fires: bool) -> None:
    """Of the turns from the stored due time to `latest`, at most the last is fired."""
    if latest > stored.next_due or not fires:
        why_not = "`catch_up` is none" if stored.spec.catch_up == "none" else "it has since ended"
        outcome = "one run makes up for that" if fires else why_not
        why = f"no runner was there in time; {outcome}"
        history.record_in_a_burst(ledger, "missed", [stored.name], why)


def _give_up(ledger: Ledger, stored: ScheduleRow, why: str) -> int:
    pause(ledger, stored, True)
    ledger.review(stored.name, "given_up")
    return _skip(ledger, stored, ledger.now, f"the schedule is paused: {why}")


def _skip(ledger: Ledger, stored: ScheduleRow, due: float, why: str) -> int:
    columns = placement.cancelled(ledger, "skipped", rows.storable(why))
    job = stored.spec.job._replace(needs=(), after=())
    return _admit(ledger, stored, job, fired_for=due, **columns)


def _admit(ledger: Ledger, stored: ScheduleRow, job: JobSpec, **columns: Any) -> int:
    job = job._replace(name=job.name or stored.spec.name)
    return admission.admit_unattended(
        ledger, job, stored.environment, schedule=stored.name, **columns
    )


def fire(ledger: Ledger, stored: ScheduleRow, due: float, *, may_skip: bool) -> int:
    """Add a run. If the one before is unfinished, the new one is skipped or waits for it."""
    job = stored.spec.job
    try:
        stages = parent_stages(ledger.db, job)
    except BadInput as error:
        return _give_up(ledger, stored, f"{error} any more; add the schedule again without it")
    failed = [parent for parent in job.needs if stages[parent] in ("failed", "cancelled")]
    # Were the run cancelled for its dependency, a retry of that job would bring back every run.
    if failed and may_skip:
        return _skip(ledger, stored, due, f"needs {job_or_group(failed[0])}, which did not succeed")
    machine = rows.label_text(job.runs_on) if stored.spec.cron == AT_BOOT else None
    if previous := rows.unfinished_run(ledger.db, stored.name, runs_on=machine):
        if may_skip and stored.spec.overlap == "skip":
            return _skip(ledger, stored, due, f"job {previous} had not finished")
        job = job._replace(after=(*job.after, previous))
    if job.unique and rows.holder_of(ledger.db, job.unique):
        ledger.review(stored.name, "needless")
    return _admit(ledger, stored, job, fired_for=due)
