"""What the command line and the console both say about a job. None of it is sanitised yet."""

import json
from collections.abc import Iterator
from typing import Any

from tuirunner.model.fields import Field
from tuirunner.model.groups import MARK
from tuirunner.model.spec import OF_JOB, STORED_FIELDS, JobSpec, ScheduleSpec
from tuirunner.model.units import format_duration, format_priority, format_size
from tuirunner.model.views import MAX_PLACE, Attempt, Details

_UNSET = JobSpec("")
# In the heading, the state, the times or the lists of other jobs, or along with another field.
_SAID_ELSEWHERE = (
    *("command", "args", "name", "params", "project", "priority", "needs", "after"),
    *("call", "call_args", "call_kwargs"),
    *("hold", "delay", "at", "backoff", "on_conflict", "interactive"),
)


def job_facts(details: Details) -> Iterator[tuple[str, str]]:
    """Where a job stands in line, and what it was given, each with a label. Some are empty."""
    job, spec = details.job, details.job.spec
    yield "Params", _in_words(OF_JOB["params"], spec.params)
    yield "Result", _result(details)
    yield "Priority", format_priority(spec.priority)
    if details.place:
        beyond = " or later" if details.place >= MAX_PLACE else ""
        yield "In line", f"number {details.place:,}{beyond} of its project"
    for name in ("needs", "after"):  # the jobs among them are listed with their states
        yield name.capitalize(), ", ".join(p for p in getattr(spec, name) if isinstance(p, str))
    yield from spec_facts(spec)
    yield "On GPU", ", ".join(job.gpus)
    kept_from, why_ran, doubt = details.verdict
    yield "Kept from", f"the run of job {kept_from}" if kept_from else ""
    yield "Why it ran", why_ran or ""
    yield "Next time", f"it runs again, as {doubt}" if doubt and job.state == "succeeded" else ""
    yield "Schedule", job.schedule or ""
    yield "Cancelled", f"by {job.cancelled_by}" if job.cancelled_by else ""


def spec_facts(spec: JobSpec) -> Iterator[tuple[str, str]]:
    """Those of a job's facts that a schedule has too."""
    retries = f"{spec.retries}, the first after {format_duration(spec.backoff)}"
    worded = {
        "group": ("Group", MARK + spec.group if spec.group else ""),
        "group_limit": ("At once", f"{spec.group_limit} of its group" if spec.group_limit else ""),
        "cwd": ("Directory", spec.cwd),
        "shell": ("Shell", spec.shell if spec.command and isinstance(spec.command, str) else ""),
        "env": ("Variables", ", ".join(name for name, _ in spec.env)),  # values may be secrets
        "tty": ("Terminal", "interactive" if spec.interactive else "yes" if spec.tty else ""),
        "key": ("Key", f"{spec.key} (on conflict: {spec.on_conflict})" if spec.key else ""),
        "cpus": ("CPUs", f"{spec.cpus or ''}"),
        "gpus": ("GPUs", "" if spec.gpus is None else str(spec.gpus)),
        "retries": ("Retries", retries if spec.retries else ""),
    }
    yield from worded.values()
    for field in STORED_FIELDS:
        value = getattr(spec, field.name)
        if field.name not in (*worded, *_SAID_ELSEWHERE) and value != getattr(_UNSET, field.name):
            yield field.name.replace("_", " ").capitalize(), _in_words(field, value)


def _result(details: Details) -> str:
    if (job := details.job).result is not None:
        return json.dumps(job.result, ensure_ascii=False)
    # All that an attempt which succeeded can have to say is why its result was not kept.
    said = job.state == "succeeded" and details.attempts and details.attempts[-1].message
    return said or ""


def _in_words(field: Field, value: Any) -> str:
    match field.kind:
        case "flag":
            return "yes" if value else "no"
        case "duration":
            return format_duration(value)
        case "size":
            return format_size(value)
        case "list":
            return ", ".join(map(str, value))
        case "table":
            return ", ".join(f"{name}={text}" for name, text in value)
    return str(value)


def ending(attempt: Attempt) -> str | None:
    if attempt.cause != "exit":
        return attempt.cause
    return "exception" if attempt.exit_code is None else f"exit {attempt.exit_code}"


def timing(spec: ScheduleSpec) -> str:
    if spec.every:
        return f"every {format_duration(spec.every)}"
    return " ".join(filter(None, [spec.cron, spec.timezone]))
