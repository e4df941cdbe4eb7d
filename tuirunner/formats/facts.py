"""What the command line and the console both say about a job. None of it is sanitised yet."""

from collections.abc import Iterator

from tuirunner.model.spec import ScheduleSpec
from tuirunner.model.units import format_duration, format_priority
from tuirunner.model.views import MAX_PLACE, Attempt, Details


def job_facts(details: Details) -> Iterator[tuple[str, str]]:
    """Where a job stands in line, and what it was given, each with a label. Some are empty."""
    job, spec = details.job, details.job.spec
    yield "Priority", format_priority(spec.priority)
    if details.place:
        beyond = " or later" if details.place >= MAX_PLACE else ""
        yield "In line", f"number {details.place:,}{beyond} of its project"
    yield "Directory", spec.cwd
    yield "Shell", spec.shell if isinstance(spec.command, str) else ""
    yield "Variables", ", ".join(name for name, _ in spec.env)  # values may be secrets
    yield "Tags", ", ".join(spec.tags)
    yield "Key", f"{spec.key} (on conflict: {spec.on_conflict})" if spec.key else ""
    yield "Unique", spec.unique or ""
    yield "Runs on", ", ".join(spec.runs_on)
    yield "Timeout", format_duration(spec.timeout) if spec.timeout else ""
    yield "Background", "" if spec.background == "wait" else spec.background
    if spec.retries:
        yield "Retries", f"{spec.retries}, the first after {format_duration(spec.backoff)}"
    yield "Schedule", job.schedule or ""


def ending(attempt: Attempt) -> str | None:
    return f"exit {attempt.exit_code}" if attempt.cause == "exit" else attempt.cause


def timing(spec: ScheduleSpec) -> str:
    if spec.every:
        return f"every {format_duration(spec.every)}"
    return " ".join(filter(None, [spec.cron, spec.timezone]))
