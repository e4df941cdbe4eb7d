"""What an edit changes of a stored job, checked by the same rules as a new job's fields."""

from typing import Any

from tuirunner.jobspec.faults import FieldError
from tuirunner.jobspec.jobs import read_job
from tuirunner.model.errors import BadInput
from tuirunner.model.groups import group_in
from tuirunner.model.spec import NO_TIMEOUT, JobSpec
from tuirunner.model.units import shown
from tuirunner.model.views import UNREAD


def changed_fields(stored: JobSpec, edited: JobSpec) -> dict[str, Any]:
    """The fields that differ, with their checked values. None gives a field its default."""
    if not isinstance(edited, JobSpec):
        raise BadInput(f"expected a job's `spec`, changed with `_replace`, not {shown(edited)}")
    given: dict[str, Any] = {
        name: new
        for name, old, new in zip(JobSpec._fields, stored, edited, strict=True)
        if new is not UNREAD and new != old
    }
    if given.get("timeout") == NO_TIMEOUT:
        given["timeout"] = "none"
    unset = JobSpec("", cwd=stored.cwd)
    [spec] = read_job(given, stored._replace(**{name: getattr(unset, name) for name in given}))
    for name in ("needs", "after"):
        if any(isinstance(each, str) and not group_in(each) for each in getattr(spec, name)):
            raise FieldError(name, "a stored job names others by their ids or as @GROUP")
    affected = {*given, "tty"}  # `interactive` implies it
    return {name: new for name in affected if (new := getattr(spec, name)) != getattr(stored, name)}
