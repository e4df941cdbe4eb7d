"""The JSON that scripts depend on. No variable's value is ever in it."""

import json
import sys
from collections.abc import Iterable
from datetime import UTC, datetime

from tuirunner.model.fields import Field
from tuirunner.model.history import Entry
from tuirunner.model.spec import NO_TIMEOUT, STORED_FIELDS, JobSpec
from tuirunner.model.states import STATES
from tuirunner.model.views import (
    Attempt,
    Details,
    Group,
    Job,
    ProjectSummary,
    Schedule,
    Status,
    Times,
)
from tuirunner.present.text import command_text

Object = dict[str, object]


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_json_array(values: Iterable[object]) -> None:
    """Streamed, with a value on each line."""
    before = "[\n"
    for value in values:
        sys.stdout.write(before + json.dumps(value))
        before = ",\n"
    print("[]" if before == "[\n" else "\n]")


def iso_time(moment: float | None) -> str | None:
    if moment is None:
        return None
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="microseconds")


def _work_json(spec: JobSpec) -> Object:
    """A call has its text as its `command`, for a script that only shows that."""
    return {
        "command": command_text(spec) if spec.call else spec.command,
        "call": spec.call,
        "call_args": json.loads(spec.call_args) if spec.call else None,
        "call_kwargs": json.loads(spec.call_kwargs) if spec.call else None,
    }


def job_json(job: Job) -> Object:
    return {
        "id": job.id,
        "name": job.name,
        "project": job.project,
        **_work_json(job.spec),
        "args": job.spec.args,
        "priority": job.priority,
        "state": job.state,
        "reason": job.reason,
        "cause": job.cause,
        "message": job.message,
        "exit_code": job.exit_code,
        "attempt": job.attempt,
        "runner": job.runner,
        "gpu_devices": job.gpus,
        "submitted_at": iso_time(job.submitted_at),
        "due_at": iso_time(job.due_at),
        "started_at": iso_time(job.started_at),
        "finished_at": iso_time(job.finished_at),
        "tags": job.spec.tags,
        "key": job.spec.key,
        "group": job.group,
        "schedule": job.schedule,
        "frozen": job.frozen,
        "up_to_date": job.up_to_date,
        "last_line": job.last_line,
        "cancelled_by": job.cancelled_by,
        "params": job.params,
        "result": job.result,
    }


def details_json(details: Details) -> Object:
    job = details.job
    return job_json(job) | {
        "why": job.why or None,
        "place": details.place,
        "why_ran": details.verdict.why_ran,
        **{field.name: _field_json(job.spec, field) for field in STORED_FIELDS},
        **_work_json(job.spec),
        "attempts": [_attempt_json(attempt) for attempt in details.attempts],
    }


def _field_json(spec: JobSpec, field: Field) -> object:
    value = getattr(spec, field.name)
    if field.name == "env":  # its values may be secrets
        return [name for name, _ in value]
    if field.kind == "table":
        return dict(value)
    return iso_time(value) if field.kind == "time" else None if value == NO_TIMEOUT else value


def _attempt_json(attempt: Attempt) -> Object:
    return {
        "attempt": attempt.number,
        "state": attempt.state,
        "cause": attempt.cause,
        "message": attempt.message,
        "exit_code": attempt.exit_code,
        "runner": attempt.runner,
        "slot": attempt.slot,
        "started_at": iso_time(attempt.started_at),
        "finished_at": iso_time(attempt.finished_at),
        "cpu_time": attempt.cpu_time,
        "peak_memory": attempt.peak_memory,
    }


def status_json(status: Status) -> Object:
    return {
        "runners": [
            {
                "name": runner.name,
                "pid": runner.pid,
                "state": runner.state,
                "paused": runner.paused,
                "max_workers": runner.max_workers,
                "running": runner.running,
                "host": runner.host,
                "labels": runner.labels,
                "projects": runner.projects,
                "drain_deadline": iso_time(runner.drain_deadline),
                "version": runner.version,
                "resources": {name: use._asdict() for name, use in runner.resources.items()},
                "gpu_devices": dict(runner.cards),
                "foreign_gpus": runner.foreign_gpus,
                "low_memory": runner.low_memory,
            }
            for runner in status.runners
        ],
        "projects": [
            {"name": project.name, "limit": project.limit, "paused": project.paused}
            | {state: project.counts[state] for state in STATES}
            for project in status.projects
        ],
        "paused": status.paused,
        "migrated_to": status.migrated_to,
        "max_workers": status.max_workers,
        "lost_runners": [
            {"name": lost.name, "host": lost.host, "seen_at": iso_time(lost.seen_at)}
            for lost in status.concerns.lost_runners
        ],
        "schedules_late": status.concerns.late,
        "schedules_failing": status.concerns.failing,
        "faults": [
            fault._asdict() | {"at": iso_time(fault.at)} for fault in status.concerns.faults
        ],
    }


def group_json(group: Group) -> Object:
    return {
        "name": group.name,
        "project": group.project,
        **{state: group.counts[state] for state in STATES},
        "limit": group.limit,
        "max_failures": group.max_failures,
        "halted": group.halted,
        "loading": group.loading,
        "cut_short": group.cut_short,
        "time_left": group.time_left,
    }


def summary_json(projects: list[ProjectSummary]) -> Object:
    return {
        "projects": [
            {"name": project.name, "limit": project.limit, "peak": project.peak}
            | {state: project.counts.get(state, 0) for state in STATES}
            | {
                "causes": dict(project.causes),
                "wait": _times_json(project.wait),
                "run": _times_json(project.run),
                "demands": [demand._asdict() for demand in project.demands],
                "errors": [job_json(job) for job, _ in project.errors],
            }
            for project in projects
        ]
    }


def _times_json(times: Times | None) -> Object | None:
    return times._asdict() if times else None


def schedule_json(schedule: Schedule) -> Object:
    spec = schedule.spec
    return {
        "name": spec.name,
        "project": spec.job.project,
        **_work_json(spec.job),
        "cron": spec.cron,
        "every": spec.every,
        "timezone": spec.timezone,
        "catch_up": spec.catch_up,
        "overlap": spec.overlap,
        "expect": spec.expect,
        "until": iso_time(spec.until),
        "source": schedule.source,
        "paused": schedule.paused,
        "next_due_at": iso_time(schedule.next_due_at),
        "ended": schedule.ended,
        "overdue": schedule.overdue,
        "health": schedule.health,
        "why": schedule.trouble or None,
        "last_success_at": iso_time(schedule.last_success_at),
        "last_job": job_json(schedule.last_job) if schedule.last_job else None,
    }


def entry_json(entry: Entry) -> Object:
    return {
        "at": iso_time(entry.at),
        "by": entry.by,
        "action": entry.action,
        "target": entry.target,
        "count": entry.targets,
        "detail": entry.detail or None,
    }
