"""TOML job files: `[defaults]`, `[[job]]` and `[[schedule]]`, checked whole."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from operator import length_hint
from typing import Any, NamedTuple

from tuirunner.jobspec.faults import Faults, FieldError, FileError, key_name, suggestion
from tuirunner.jobspec.fields import JobName, parse_fields
from tuirunner.jobspec.files import file_name, parse_toml, read_text
from tuirunner.jobspec.graph import (
    MAX_DEPENDENCIES,
    TOO_MANY_DEPENDENCIES,
    in_dependency_order,
    is_unknown,
    names_waited_for,
    unknown_name,
)
from tuirunner.jobspec.jobs import (
    build_jobs,
    build_schedule,
    defaults_for_file,
    overlay,
    read_overrides,
)
from tuirunner.jobspec.origins import digest_of, origin_of
from tuirunner.jobspec.values import POINTER
from tuirunner.model.errors import BadInput
from tuirunner.model.fields import Field
from tuirunner.model.schedule_sets import ScheduleSet
from tuirunner.model.spec import OF_JOB, OF_SCHEDULE, JobSpec, ScheduleSpec
from tuirunner.model.units import shown

MAX_JOB_FILE = 50_000_000  # bytes
MAX_JOBS = 1_000_000  # once `each` and `matrix` are expanded
MAX_JOBS_TEXT = 300_000_000  # characters in their commands, values and variables
MAX_SCHEDULES = 10_000

_SECTIONS = ("defaults", "job", "schedule")

Table = dict[str, Any]


class JobFile(NamedTuple):
    jobs: list[JobSpec]
    schedules: list[ScheduleSpec]


def read_job_file(
    path: str | os.PathLike[str], overrides: Mapping[str, object] | None = None
) -> JobFile:
    """Raises a FileError with every fault. `overrides` are job fields that beat the file's."""
    path = os.fspath(path)
    jobs, schedules, _ = parse_job_file(read_text(path, MAX_JOB_FILE), path, overrides)
    return JobFile(jobs, list(schedules.specs))


def parse_job_file(
    text: str, path: str, overrides: Mapping[str, object] | None = None
) -> tuple[list[JobSpec], ScheduleSet, Mapping[str, Iterable[str]]]:
    """The last has the names that each name as written was expanded to."""
    reader = _Reader(file_name(path), defaults_for_file(path), read_overrides(overrides or {}))
    jobs, schedules = reader.read(parse_toml(text, file_name(path)))
    return jobs, ScheduleSet(schedules, origin_of(path), reader.digests), reader.names


class _Reader:
    def __init__(self, file: str, base: JobSpec, overrides: Mapping[str, Any]) -> None:
        self.file = file
        self.base = base
        self.overrides = overrides
        self.defaults: Table = {}
        self.defaults_are_right = True
        self.digests: dict[str, str] = {}
        # Maps each name as written, such as `test-{suite}`, to the names that it was expanded to.
        self.names: dict[str, dict[str, None]] = {}
        self.faults = Faults()
        self.jobs_made = self.text_made = 0

    def read(self, document: Table) -> JobFile:
        sections = self._sections(document)
        for table in sections["defaults"]:
            defaults = self._parse(f"{self.file}: [defaults]", table, OF_JOB)
            self.defaults, self.defaults_are_right = defaults or {}, defaults is not None
        shared = digest_of(sections["defaults"], self.overrides)
        found = JobFile(self._jobs(sections["job"]), self._schedules(sections["schedule"], shared))
        self.faults.raise_any()
        if not (sections["job"] or sections["schedule"] or document.get("schedule") == []):
            # An empty file may be the remains of a failed write. Accepting it would remove the
            # schedules that it gave before.
            raise FileError([f"{self.file}: has no [[job]] or [[schedule]]"])
        return found

    def _sections(self, document: Table) -> dict[str, list[Table]]:
        sections: dict[str, list[Table]] = {name: [] for name in _SECTIONS}
        for key, value in document.items():
            name = key_name(key)
            tables = value if isinstance(value, list) and name != "defaults" else [value]
            if name in OF_JOB or name in OF_SCHEDULE:
                self.faults.add(self.file, f"{name}: belongs under a heading such as [[job]]")
            elif name not in sections:
                self.faults.add(
                    self.file, FieldError(key, "unknown key" + suggestion(name, sections))
                )
            elif not all(isinstance(table, dict) for table in tables):
                heading = "[defaults]" if name == "defaults" else f"[[{name}]]"
                self.faults.add(self.file, f"{name}: write it as {heading}, with its fields below")
            elif sections[name]:
                self.faults.add(self.file, f"{name}: is spelled in two ways; keep to one")
            else:
                sections[name] = [
                    table if name == "defaults" else _with_proper_name(table) for table in tables
                ]
        return sections

    def _places(self, noun: str, tables: list[Table]) -> Iterator[tuple[str, Table]]:
        for number, table in enumerate(tables, 1):
            name = f" ({shown(table['name'])})" if "name" in table else ""
            yield f"{self.file}: {noun} {number}{name}", table

    def _parse(self, place: str, table: Table, fields: Mapping[str, Field]) -> Table | None:
        parsed, faults = parse_fields(_keep_names(table), fields)
        for fault in faults:
            self.faults.add(place, fault)
        return None if faults else parsed

    def _complete(self, place: str, table: Table, fields: Mapping[str, Field]) -> Table | None:
        """A table's fields, laid over the defaults and under the overrides. None if any is
        wrong."""
        parsed = self._parse(place, table, fields)
        if parsed is None or not self.defaults_are_right:
            return None
        defaults, overrides = (
            {name: value for name, value in layer.items() if name in fields}
            for layer in (self.defaults, self.overrides)
        )
        return overlay(overlay(defaults, parsed), overrides)

    def _jobs(self, tables: list[Table]) -> list[JobSpec]:
        names = self.names = {str(table["name"]).strip(): {} for table in tables if "name" in table}
        groups: list[tuple[str, list[JobSpec]]] = []
        for place, table in self._places("job", tables):
            if (parsed := self._complete(place, table, OF_JOB)) is None:
                continue
            try:
                specs = list(self._counted(parsed))
            except FieldError as error:
                self.faults.add(place, error)
                continue
            groups.append((place, specs))
            if "name" in parsed:
                made = dict.fromkeys(spec.name for spec in specs if spec.name)
                names.setdefault(parsed["name"], {}).update(made)
        return self._linked(groups, names)

    def _counted(self, parsed: Table) -> Iterator[JobSpec]:
        """Count jobs against the limits as they are made, because a short file can expand to more
        than memory holds."""
        batches = length_hint(parsed.get("each", [None])) // parsed.get("batch", 1)
        foreseen = self.jobs_made + batches * math.prod(map(len, parsed.get("matrix", {}).values()))
        for spec in filter(None, build_jobs(parsed, self.base)):
            self.jobs_made += 1
            words = (spec.command, *spec.args) if isinstance(spec.command, str) else spec.command
            self.text_made += sum(map(len, words)) + POINTER * len(words)
            self.text_made += sum(len(text) for _, text in spec.env + spec.params)
            self.text_made += len(spec.call_args) + len(spec.call_kwargs)
            if max(self.jobs_made, foreseen) > MAX_JOBS or self.text_made > MAX_JOBS_TEXT:
                raise BadInput(
                    f"{self.file}: makes more than the limit of {MAX_JOBS:,} jobs or "
                    f"{MAX_JOBS_TEXT:,} characters; --each, --table and JSON Lines have none"
                )
            yield spec

    def _linked(
        self, groups: list[tuple[str, list[JobSpec]]], names: dict[str, dict[str, None]]
    ) -> list[JobSpec]:
        """The jobs, with the names in `needs` and `after` checked, and each name that has
        placeholders replaced by all those that it was expanded to."""
        known = {name: {name: None} for made in names.values() for name in made} | names
        jobs: list[JobSpec] = []
        pairs = 0
        for place, specs in groups:
            unknown: dict[str, str] = {}
            for spec in specs:
                if waited_for := names_waited_for(spec):
                    # The jobs of one table mostly share a fault, so only the first's are reported.
                    unknown = unknown or {
                        name: "needs" if name in spec.needs else "after"
                        for name in waited_for
                        if is_unknown(name, known)
                    }
                    spec = spec._replace(
                        needs=_whole(spec.needs, known), after=_whole(spec.after, known)
                    )
                    if (pairs := pairs + len(spec.needs + spec.after)) > MAX_DEPENDENCIES:
                        raise FileError([f"{place}: {TOO_MANY_DEPENDENCIES}"])
                jobs.append(spec)
            for name, field in unknown.items():
                self.faults.add(place, f"{field}: {unknown_name(name, list(known))}")
        try:
            if pairs:
                in_dependency_order(jobs)
        except BadInput as error:
            self.faults.add(self.file, error)
        return jobs

    def _schedules(self, tables: list[Table], shared: str) -> list[ScheduleSpec]:
        if len(tables) > MAX_SCHEDULES:
            raise FileError([f"{self.file}: more than the limit of {MAX_SCHEDULES:,} schedules"])
        schedules: dict[str, ScheduleSpec] = {}
        for place, table in self._places("schedule", tables):
            if (parsed := self._complete(place, table, OF_SCHEDULE)) is None:
                continue
            try:
                schedule = build_schedule(parsed, self.base)
            except BadInput as error:
                self.faults.add(place, error)
                continue
            if schedules.setdefault(schedule.name, schedule) is not schedule:
                self.faults.add(place, "name: an earlier schedule has it too")
            self.digests[schedule.name] = digest_of(shared, sorted(table.items()))
        return list(schedules.values())


def _with_proper_name(table: Table) -> Table:
    if "name" in table:
        return table
    return {"name" if key_name(key) == "name" else key: value for key, value in table.items()}


def _keep_names(table: Table) -> Table:
    """In a file an id is a number, so text in `needs` is a name even if it reads "2024"."""

    def marked(value: object) -> object:
        if isinstance(value, str):
            value = value.split(",")
        if isinstance(value, list):
            return [JobName(item) if isinstance(item, str) else item for item in value]
        return value

    return {
        key: marked(value) if key_name(key) in ("needs", "after") else value
        for key, value in table.items()
    }


def _whole(
    references: tuple[int | str, ...], known: Mapping[str, Mapping[str, None]]
) -> tuple[int | str, ...]:
    """Expand the names that have placeholders. Unknown ones are left out, and reported
    separately."""
    found: list[int | str] = []
    for each in references:
        if isinstance(each, int) or not is_unknown(each, known):
            found += known.get(each, (each,)) if isinstance(each, str) else (each,)
    return tuple(dict.fromkeys(found))
