"""What an edit changes of a stored job, checked by the same rules as a new job's fields."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from tuirunner.jobspec.faults import FieldError, key_name
from tuirunner.jobspec.fields import checked_fields
from tuirunner.jobspec.jobs import build_jobs
from tuirunner.jobspec.refill import refilled
from tuirunner.model.errors import BadInput
from tuirunner.model.groups import group_in
from tuirunner.model.inheritance import from_locale
from tuirunner.model.spec import NO_TIMEOUT, STORED_FIELDS, JobSpec
from tuirunner.model.units import shown
from tuirunner.model.views import UNREAD

_EDITABLE = {field.name: field for field in STORED_FIELDS}


def changed_fields(stored: JobSpec, edited: JobSpec) -> dict[str, Any]:
    """The fields that differ, with their checked values. None gives a field its default."""
    if not isinstance(edited, JobSpec):
        raise BadInput(f"expected a job's `spec`, changed with `_replace`, not {shown(edited)}")
    given: dict[str, Any] = {
        name: new
        for name, old, new in zip(JobSpec._fields, stored, edited, strict=True)
        if new is not UNREAD and new != old
    }
    if edited.group_limit is None:  # a listed job's spec lacks it, since it is the whole group's
        given.pop("group_limit", None)
    if given.get("timeout") == NO_TIMEOUT:
        given["timeout"] = "none"
    return _changes(stored, _parsed(given), replaced=given)


def parse_settings(given: Mapping[str, object]) -> dict[str, Any]:
    """Values for any number of jobs. A relative `cwd` starts from the current directory."""
    if not (parsed := _parsed(given)):
        raise BadInput("no field was given")
    if parsed.get("cwd") and not os.path.isabs(parsed["cwd"]):
        parsed["cwd"] = os.path.join(from_locale(os.getcwd()), parsed["cwd"])
    return parsed


def changes_from(stored: JobSpec, settings: Mapping[str, Any]) -> dict[str, Any]:
    """What `parse_settings` would change of one job. Variables and parameters are added to its."""
    if stored.params:
        settings = refilled(stored, settings)
    return _changes(stored, settings, [name for name, value in settings.items() if not value])


def _parsed(given: Mapping[str, object]) -> dict[str, Any]:
    cleared = [key_name(key) for key, value in given.items() if value is None]
    parsed = dict.fromkeys(cleared) | checked_fields(given, _EDITABLE)
    for name in parsed.keys() - _EDITABLE.keys():
        raise FieldError(name, "is not a field of a stored job")
    for name in ("needs", "after"):
        if any(isinstance(each, str) and not group_in(each) for each in parsed.get(name) or ()):
            raise FieldError(name, "a stored job names others by their ids or as @GROUP")
    return parsed


def _changes(stored: JobSpec, parsed: Mapping[str, Any], replaced: Iterable[str]) -> dict[str, Any]:
    unset = JobSpec("", cwd=stored.cwd)
    base = stored._replace(**{name: getattr(unset, name) for name in replaced})
    [spec] = filter(None, build_jobs({k: v for k, v in parsed.items() if v is not None}, base))
    # One field may move another: `interactive` implies `tty`, and `at` ends a `delay`.
    return {
        name: new for name, old, new in zip(spec._fields, stored, spec, strict=True) if new != old
    }
