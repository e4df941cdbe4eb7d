"""Filling a stored job's parameters into the placeholders of the fields that an edit gives it."""

from collections.abc import Mapping
from typing import Any

from tuirunner.jobspec.expansion import texts_of
from tuirunner.jobspec.faults import FieldError
from tuirunner.jobspec.jobs import build_jobs
from tuirunner.jobspec.placeholders import FORMS, NUMBER, in_braces, placeholder_pattern, readings
from tuirunner.model.params import EACH, loose
from tuirunner.model.spec import OF_JOB, JobSpec

# In `needs` and `after` a stored job has only ids and groups, and `params` are the values.
_FILLED = {"command", *(name for name, field in OF_JOB.items() if field.placeholders)}
_FILLED -= {"needs", "after", "params"}


def refilled(stored: JobSpec, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings, with the job's values where `add` would have put them."""
    params = dict(stored.params + (settings.get("params") or ()))
    defaults = JobSpec("", cwd=stored.cwd, shell=settings.get("shell") or stored.shell)
    filled = dict(settings)
    for name in filter(settings.get, settings.keys() & _FILLED):
        if not (sources := _sources(name, settings[name], params)):
            continue
        # Each field is expanded alone, so that a value which it leaves out is added to no other.
        other = {"call": "any:function"} if name.startswith("call_") else {"command": ("true",)}
        [job] = filter(None, build_jobs({**other, name: settings[name], **sources}, defaults))
        filled[name] = getattr(job, name)
        if name == "command":
            filled["args"] = job.args
    return filled


def _sources(field: str, value: Any, params: Mapping[str, str]) -> dict[str, Any]:
    """The `matrix` and `each` that give this field's placeholders their values."""
    texts = [value] if field == "command" and isinstance(value, str) else texts_of(field, value)
    keys = {key for text in texts for key in in_braces(text)}
    if NUMBER in keys:
        raise FieldError(field, "a stored job has no number to put at {#}; use a parameter")
    alike = {loose(name): text for name, text in params.items()}
    matrix = {
        name: (params.get(name, alike[loose(name)]),)
        for key in keys
        for name, _ in readings(key)
        if loose(name) in alike
    }
    sources: dict[str, Any] = {"matrix": matrix} if matrix else {}
    if EACH in params and any(map(placeholder_pattern(FORMS).search, texts)):
        sources["each"] = [params[EACH]]
    return sources
