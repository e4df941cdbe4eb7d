"""Changing some of the fields that a job was submitted with."""

from collections.abc import Mapping
from typing import Any

from tuirunner.model.errors import Refused
from tuirunner.model.spec import NO_TIMEOUT, JobSpec
from tuirunner.model.states import WAITING
from tuirunner.store.jobs import (
    dependencies,
    drafts,
    groups,
    max_failures,
    operations,
    placement,
    stored_stdin,
)
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import rows
from tuirunner.store.query.dependencies import refuse_group_cycle
from tuirunner.store.query.rows import HELD_BY_USER, JobRow


def is_allowed(row: JobRow, changes: Mapping[str, Any]) -> bool:
    return row.stage != "running" or changes.keys() <= {"timeout"}


def edit(ledger: Ledger, row: JobRow, changes: Mapping[str, Any]) -> None:
    """The caller has checked the fields, and that the new parents make no cycle."""
    if not is_allowed(row, changes):
        drafts.refuse_if_running(row)
    db, old = ledger.db, rows.spec_of(row)
    if row.stage == "running":
        spec = old._replace(timeout=changes["timeout"] or ledger.settings.timeout or NO_TIMEOUT)
        columns = rows.shared_columns(spec, ledger.now)
        ledger.update(row, options=columns["options"], time_limit=columns["time_limit"])
        ledger.order()
        return
    holder = changes.get("unique") and rows.holder_of(db, changes["unique"])
    if holder and holder != row.id:
        raise Refused(f"job {holder} already has that `unique` value")
    spec = old._replace(**changes)
    columns = rows.shared_columns(spec, ledger.now)
    columns.update(zip(rows.OWN_COLUMNS, rows.own_values(spec), strict=True))
    # These columns depend on more than the spec, so they are set only if their fields changed.
    del columns["hold"], columns["has_needs"]
    if not changes.keys() & {"delay", "at"}:
        del columns["due_at"]
    elif row.stage not in WAITING:
        # Otherwise a retry would take the new time for a backoff, and drop it.
        columns["failures"] = 0
    if changes.get("hold"):
        columns["hold"] = row.hold | HELD_BY_USER
    elif "hold" in changes:
        max_failures.overrule(ledger, [row])
        columns |= operations.released(ledger, row)
    if changes.keys() & {"group", "group_limit"}:
        refuse_group_cycle(db, rows.with_parents(db, row.id, old)._replace(**changes))
        columns["group_name"] = _regroup(ledger, row, spec, changes)
        row = rows.one(ledger.db, row.id)  # a new limit moves it to another lane
    if changes.keys() & {"needs", "after"}:
        linked = rows.with_parents(db, row.id, old)
        wanted = linked._replace(**changes)
        dependencies.relink(db, row.id, linked, wanted)
        columns["has_needs"] = int(bool(wanted.needs or wanted.after))
    if "stdin" in changes:
        stored_stdin.count_uses(ledger, spec.stdin, 1)
        stored_stdin.count_uses(ledger, old.stdin, -1)
    if "tags" in changes:
        operations.untag(db, [row])
        ledger.tag([row.id], spec.tags)
    if row.stage in WAITING:
        placement.place(ledger, row, **columns)
    else:
        ledger.revise(row, **columns)
    if "group" in changes:
        if row.group_name:
            ledger.review_group(row.group_name)
        if spec.group:
            ledger.review_group(columns["group_name"])
        groups.forget_unused(ledger, [row.group_name])
    if "project" in changes:
        operations.forget_empty_projects(ledger, [row.project])


def _regroup(ledger: Ledger, row: JobRow, spec: JobSpec, changes: Mapping[str, Any]) -> str:
    """Give the job's new group, or its present one, the limit. Returns the group's name."""
    groups.check_names(ledger.db, [changes.get("group")])
    if name := groups.Membership(first_job=row.id).group_of(spec):
        groups.join(ledger, name, spec, [row.id])
        if "group_limit" in changes:
            groups.set_limit(ledger, name, spec.group_limit)
    return name
