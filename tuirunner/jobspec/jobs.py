"""From fields, however they were given, to jobs and schedules."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from tuirunner.jobspec import values
from tuirunner.jobspec.calls import check_call
from tuirunner.jobspec.faults import FieldError
from tuirunner.jobspec.fields import PARSERS, checked_fields
from tuirunner.model.errors import BadInput
from tuirunner.model.groups import group_in
from tuirunner.model.inheritance import from_locale
from tuirunner.model.spec import (
    CALL_FIELDS,
    EXPANDS,
    OF_JOB,
    OF_SCHEDULE,
    SCHEDULE_FIELDS,
    JobSpec,
    ScheduleSpec,
)
from tuirunner.model.units import shown

# The position in a spec, and the parser, of each field that can be read without looking at any
# other field or default.
_INDEPENDENT = {
    name: (place, PARSERS[name])
    for place, name in enumerate(JobSpec._fields)
    if name not in ("args", "on_conflict", "delay", "at", "cwd", "env", "tty", "interactive")
    and name not in CALL_FIELDS
}
# The fields whose parsed value may be reused for a later job. `at` is not one, because "18:30"
# comes to mean another day while a stream stays open.
_REUSABLE = set(JobSpec._fields) - {"args", "at"}
_OWN: tuple[str, ...] = ("command", "name", "params", "unique")
# The shortcut may read a value twice, and knows it by its `repr`. Neither will do for a generator.
_PLAIN_TYPES = frozenset({str, int, float, bool, list, tuple, dict, type(None)})
_ADDING_UP = ("env", "params")
_GOES_WITH = {"batch": "each", "no_header": "table", "separator": "table"}
_SHAPES_KEPT = 1000
_FOLDERS_OF_STREAMS = ("/dev", "/dev/fd", "/proc/self/fd")  # of /dev/stdin, and a shell's <(...)


def defaults_here() -> JobSpec:
    """The defaults for a job that is typed here: this directory, its project and the user's
    shell."""
    try:
        folder = os.getcwd()
    except FileNotFoundError:
        raise BadInput("the current directory no longer exists") from None
    return _defaults_in(folder)._replace(shell=from_locale(os.environ.get("SHELL") or "/bin/sh"))


def defaults_for_file(path: str) -> JobSpec:
    """The defaults for a file's jobs. They depend only on where the file is, so that it means the
    same whoever submits it."""
    if is_stream(path):
        return defaults_here()._replace(shell="/bin/sh")
    return _defaults_in(os.path.dirname(os.path.abspath(path)))


def is_stream(path: str) -> bool:
    return path == "-" or os.path.dirname(os.path.abspath(path)) in _FOLDERS_OF_STREAMS


def _defaults_in(folder: str) -> JobSpec:
    project = values.label(os.path.basename(work_tree_of(folder) or "").strip() or "default")
    return JobSpec("", cwd=from_locale(folder), project=project)


def work_tree_of(folder: str) -> str | None:
    """The top of the git work tree that the folder is in."""
    while folder != os.path.dirname(folder):
        if os.path.exists(os.path.join(folder, ".git")):
            return folder
        folder = os.path.dirname(folder)
    return None


def read_job(fields: Mapping[str, object], defaults: JobSpec) -> Iterator[JobSpec]:
    """The jobs that these fields ask for. Faults are raised at once, except that a bad value of
    `each` is found only when it is reached."""
    return filter(None, build_jobs(checked_fields(fields, OF_JOB), defaults))


def read_jobs(
    items: Iterable[JobSpec | Mapping[str, object] | str | None],
    defaults: JobSpec,
    complete_call: Callable[[JobSpec], JobSpec] | None = None,
) -> Iterator[JobSpec | None]:
    """Jobs in bulk. A None here or in an `each` means "no more for now", and is passed on."""
    new, rest, shortcut = tuple.__new__, defaults[1:], Shortcut(defaults)
    for item in items:
        if (
            type(item) is dict
            and _PLAIN_TYPES.issuperset(map(type, item.values()))
            and (spec := shortcut.job(item))
        ):
            yield spec
        elif isinstance(item, str):
            try:
                yield new(JobSpec, (values.filled_word(item), *rest))
            except BadInput as error:
                raise FieldError("command", str(error)) from None
        elif item is None or isinstance(item, JobSpec):
            yield item
        elif isinstance(item, Mapping):
            jobs = build_jobs(parsed := checked_fields(item, OF_JOB), defaults)
            if complete_call and "call" in parsed:
                jobs = (job and complete_call(job) for job in jobs)
            yield from jobs
        else:
            raise BadInput(f"a job is a command line or a table of fields, not {shown(item)}")


class Shortcut:
    """Speeds up a bulk load, whose jobs mostly differ only in their commands and names, by parsing
    the fields that they share once."""

    def __init__(self, defaults: JobSpec) -> None:
        self._defaults = defaults
        self._alike: dict[str, JobSpec] = {}

    def job(self, fields: dict[str, object]) -> JobSpec | None:
        """None if the job must be parsed in full, as it must to report a fault."""
        if len(fields) <= 3 and (spec := _plain_job(fields, self._defaults)):
            return spec
        if "command" not in fields or not fields.keys() <= _REUSABLE:
            return None
        shared = fields.copy()
        own = {name: shared.pop(name) for name in _OWN if name in shared}
        # Keyed by its text, since lists are not hashable and True would equal 1.
        if (like := self._alike.get(text := repr(shared))) is None:
            if len(self._alike) >= _SHAPES_KEPT:
                self._alike.clear()
            try:
                [like] = read_job({"command": "-", **shared}, self._defaults)
            except BadInput:
                return None
            self._alike[text] = like
        return _plain_job(own, like)


def _plain_job(fields: Mapping[str, object], defaults: JobSpec) -> JobSpec | None:
    row = list(defaults)
    try:
        for key, value in fields.items():
            if value is None:  # it is not given, though its parser may read it as "none"
                return None
            place, parse = _INDEPENDENT[key]
            row[place] = parse(value)
    except (KeyError, BadInput):
        return None
    return tuple.__new__(JobSpec, row) if row[0] and not row[1] else None


def read_schedule(fields: Mapping[str, object], defaults: JobSpec) -> ScheduleSpec:
    return build_schedule(checked_fields(fields, OF_SCHEDULE), defaults)


def read_overrides(fields: Mapping[str, object]) -> dict[str, Any]:
    """Job fields that were given as options beside a file. Their relative `cwd` starts from the
    current directory, not from the file's."""
    overrides = checked_fields(fields, OF_JOB)
    if "cwd" in overrides:
        overrides["cwd"] = os.path.join(from_locale(os.getcwd()), overrides["cwd"])
    return overrides


def overlay(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Parsed fields laid over others: variables and parameters add up, and either start time
    replaces both."""
    merged = dict(under)
    if "delay" in over or "at" in over:
        merged.update(delay=None, at=None)
    merged.update(over)
    for name in _ADDING_UP:
        if name in over and under.get(name):
            merged[name] = tuple(dict(under[name] + over[name]).items())
    return merged


def build_jobs(parsed: Mapping[str, Any], defaults: JobSpec) -> Iterator[JobSpec | None]:
    """The jobs for fields that `parse_fields` has passed."""
    if parsed.get("matrix") == {}:  # which is how a job does without the matrix of its defaults
        parsed = {name: value for name, value in parsed.items() if name != "matrix"}
    spec = _build_spec(parsed, defaults)
    for name, other in _GOES_WITH.items():
        if parsed.get(name) and other not in parsed:
            raise FieldError(name, f"needs `{other}`, which it applies to")
    if parsed.keys().isdisjoint(EXPANDS):
        return iter((spec,))
    from tuirunner.jobspec.expansion import Expansion

    return Expansion(spec, parsed, defaults.cwd).jobs()


def _build_spec(parsed: Mapping[str, Any], defaults: JobSpec) -> JobSpec:
    merged = overlay({name: getattr(defaults, name) for name in _ADDING_UP}, parsed)
    if "cwd" in parsed:
        merged["cwd"] = values.within(defaults.cwd, parsed["cwd"])
    spec = JobSpec._make(map(merged.get, JobSpec._fields, defaults))
    check_call(spec)
    if not (spec.command or spec.call or "commands" in parsed):
        raise FieldError("command", "is missing")
    if spec.delay is not None and spec.at is not None:
        raise FieldError("at", "cannot be given with `delay`: choose one")
    if spec.args and not isinstance(spec.command, str):
        raise FieldError("args", "is for a command given as one line; add them to its list")
    if spec.on_conflict != "block" and spec.key is None:
        raise FieldError("on_conflict", "needs a `key` for jobs to conflict over")
    return spec._replace(tty=True) if spec.interactive else spec


def build_schedule(parsed: Mapping[str, Any], defaults: JobSpec) -> ScheduleSpec:
    if "name" not in parsed:
        raise FieldError("name", "is missing; a schedule is known by its name")
    if len(parsed["name"]) > values.MAX_LABEL:
        raise FieldError("name", f"is longer than the limit of {values.MAX_LABEL} characters")
    if ("cron" in parsed) == ("every" in parsed):
        raise FieldError("cron", "give either `cron` or `every`, to say when it falls due")
    for field in ("needs", "after"):
        for parent in parsed.get(field, ()):
            if isinstance(parent, str) and not group_in(parent):
                why = f"a schedule waits only for job ids and @GROUP, not {shown(parent)}"
                raise FieldError(field, why)
    timing = {field.name: parsed[field.name] for field in SCHEDULE_FIELDS if field.name in parsed}
    return ScheduleSpec(parsed["name"], _build_spec(parsed, defaults), **timing)
