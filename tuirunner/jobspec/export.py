"""Jobs and schedules written out as TOML: many for a job file, or one job for an editor.

A spec holds only the variables that its job names, so an inherited environment cannot be written.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import tomli_w

from tuirunner.jobspec.faults import Faults, FieldError
from tuirunner.jobspec.fields import PARSERS, parse_fields
from tuirunner.jobspec.files import parse_toml
from tuirunner.jobspec.jobs import build_jobs
from tuirunner.jobspec.values import as_bytes
from tuirunner.model.calls import to_json
from tuirunner.model.errors import BadInput
from tuirunner.model.fields import Field
from tuirunner.model.groups import MARK, group_in, is_automatic
from tuirunner.model.spec import OF_SCHEDULE, SCHEDULE_FIELDS, STORED_FIELDS, JobSpec, ScheduleSpec
from tuirunner.model.stored_input import StoredInput
from tuirunner.model.units import exact_size, format_duration, format_priority

_ALWAYS_WRITTEN = ("project", "cwd")  # their defaults depend on where a file is
_EDITABLE = {field.name: field for field in STORED_FIELDS}
_UNSET = JobSpec("")
_UNSET_SCHEDULE = ScheduleSpec("", _UNSET)


def export_jobs(jobs: Iterable[tuple[int, JobSpec]]) -> Iterator[str]:
    """A job file that submits these jobs again, in pieces.

    Where one of them waits for another, the copy waits for the copy. For that the other needs a
    name of its own, so one that has none or shares it is given its old id, as in `build#12`.
    Stored input is written out for the first job that has it, and the others give its name.
    """
    specs = dict(jobs)
    groups = _names_of_copied_groups(specs.values())
    names = _names_to_wait_by(specs) | {
        MARK + old: MARK + new for old, new in groups.items() if new
    }

    def renewed(references: tuple[int | str, ...]) -> tuple[int | str, ...]:
        return tuple(dict.fromkeys(names.get(each, each) for each in references))

    written: set[str] = set()
    for place, (job_id, spec) in enumerate(specs.items()):
        if spec.group in groups:
            spec = spec._replace(group=groups[spec.group])
        if names:
            name = names.get(job_id, spec.name)
            spec = spec._replace(name=name, needs=renewed(spec.needs), after=renewed(spec.after))
        table = _table(spec)
        if isinstance(spec.stdin, StoredInput) and spec.stdin not in written:
            written.add(spec.stdin)
            table["stdin"] = _written_out(spec.stdin)
        yield ("\n" if place else "") + _under_heading("job", table)


def export_schedules(specs: Iterable[ScheduleSpec]) -> str:
    """Each table stands alone, with its own stored input, since any may later be taken out."""
    tables = []
    for spec in specs:
        table = {"name": spec.name} | _written(spec, SCHEDULE_FIELDS, _UNSET_SCHEDULE)
        of_job = _table(spec.job._replace(name=None))
        table |= {name: value for name, value in of_job.items() if name in OF_SCHEDULE}
        if isinstance(spec.job.stdin, StoredInput):
            table["stdin"] = _written_out(spec.job.stdin)
        tables.append(_under_heading("schedule", table))
    return "\n".join(tables)


def _written_out(stdin: StoredInput) -> dict[str, object]:
    return {"text": _storable(stdin.data.decode(errors="surrogateescape"))}


def _under_heading(heading: str, table: dict[str, Any]) -> str:
    """tomli-w would put a short table in a list on one line, so the heading is made here."""
    return f"[[{heading}]]" + _dumps({heading: table}).removeprefix(f"[{heading}]")


def _names_of_copied_groups(specs: Collection[JobSpec]) -> dict[str, str | None]:
    """A group that was named for an id is not added to. If it is all that is exported, the copies
    are a new one, named in the same way. If it is one of several, it needs a name."""
    names = {spec.group for spec in specs}
    return {
        name: f"group-{name}" if len(names) > 1 else None
        for name in names
        if name and is_automatic(name)
    }


def _names_to_wait_by(specs: dict[int, JobSpec]) -> dict[int | str, str]:
    sharing = Counter(spec.name for spec in specs.values())
    awaited: dict[int, None] = {}
    # A name cannot be used if it is shared with a job that is not waited for.
    partly_awaited: set[str | None] = {None}
    for references in {each for spec in specs.values() for each in (spec.needs, spec.after)}:
        ids = {each: None for each in references if isinstance(each, int) and each in specs}
        awaited |= ids
        counts = Counter(specs[job_id].name for job_id in ids)
        partly_awaited.update(name for name, count in counts.items() if count < sharing[name])
    names: dict[int | str, str] = {}
    for job_id in awaited:
        name = specs[job_id].name
        if name is None or name in partly_awaited:
            name = f"{name or 'job'}#{job_id}"
            while name in sharing:
                name += "'"
        names[job_id] = name
    return names


def job_to_toml(spec: JobSpec) -> str:
    """One job's fields, for a person to edit."""
    return _dumps(_table(spec))


def job_from_toml(text: str, original: JobSpec, name: str = "the edited job") -> JobSpec:
    """What `job_to_toml` gave, after the edit. A deleted field goes back to its default, and one
    that was left alone keeps its exact value, however TOML rounded it."""
    before, after = (
        parse_toml(job_to_toml(original), name),
        parse_toml(text.removeprefix("\ufeff"), name),
    )
    untouched = {key for key, value in before.items() if repr(after.get(key)) == repr(value)}
    kept = JobSpec("", cwd=original.cwd)._replace(
        **{key: getattr(original, key) for key in untouched}
    )
    parsed, found = parse_fields(
        {key: after[key] for key in after if key not in untouched}, _EDITABLE
    )
    faults = Faults()
    for fault in found:
        faults.add(name, fault)
    faults.raise_any()
    try:
        for field in ("needs", "after"):
            if any(isinstance(each, str) and not group_in(each) for each in parsed.get(field, ())):
                raise FieldError(field, "a stored job names others by their ids or as @GROUP")
        (spec,) = filter(None, build_jobs(parsed, kept))
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from None
    return spec


def _dumps(table: dict[str, Any]) -> str:
    # In a multi-line string TOML would not keep a carriage return.
    text = tomli_w.dumps(table, multiline_strings="\\r" not in repr(table))
    if not _is_utf8(text):
        raise BadInput("the name of one of a job's variables is not UTF-8, so TOML cannot hold it")
    return text


def _table(spec: JobSpec) -> dict[str, Any]:
    return _written(spec, _EDITABLE.values(), _UNSET)


def _written(spec: object, fields: Iterable[Field], unset: object) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for field in fields:
        value = getattr(spec, name := field.name)
        if name not in _ALWAYS_WRITTEN and value == getattr(unset, name):
            continue
        if field.kind == "duration" and PARSERS[name](format_duration(value)) == value:
            value = format_duration(value)
        elif field.kind == "priority" and format_priority(value).isalpha():
            value = format_priority(value)
        elif field.kind == "size":
            value = exact_size(value)
        elif field.kind == "time":
            value = datetime.fromtimestamp(value, UTC).astimezone()
        elif field.kind == "json":
            value = _as_toml_if_exact(value)
        elif field.kind == "table":
            value = {key: _storable(text) for key, text in value}
        table[name] = _storable(value)
    return table


def _as_toml_if_exact(text: str) -> object:
    """TOML has no null, and writes a table's keys in an order of its own. So some values stay JSON
    text, which these fields take too."""
    value = json.loads(text)
    with suppress(TypeError, BadInput):
        if to_json(parse_toml(_dumps({"value": value}), "")["value"]) == text:
            return value
    return text if _is_utf8(text) else json.dumps(value)


def _storable(value: object) -> object:
    if isinstance(value, tuple):
        return [_storable(item) for item in value]
    if isinstance(value, str) and not _is_utf8(value):
        return {"hex": as_bytes(value).hex()}
    return value


def _is_utf8(text: str) -> bool:
    return text.isascii() or not any("\ud800" <= char <= "\udfff" for char in text)
