"""What `schedule apply` reads: a job file or a crontab, from a file or from a stream."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tuirunner.jobspec.crontab import Stored, read_crontab
from tuirunner.jobspec.faults import FileError
from tuirunner.jobspec.files import MAX_SMALL_FILE, file_name, read_text
from tuirunner.jobspec.jobfile import MAX_JOB_FILE, parse_job_file
from tuirunner.jobspec.origins import origin_of
from tuirunner.model.errors import BadInput
from tuirunner.model.schedule_sets import ScheduleSet
from tuirunner.model.units import format_size

# No line of a crontab starts in either of these ways.
_OF_TOML = re.compile(r"^[ \t]*+(\[|schedule[ \t]*+=[ \t]*+\[)", re.MULTILINE)


class ScheduleFile(NamedTuple):
    schedules: ScheduleSet
    refused: Sequence[str]  # for each line of a crontab that could not be taken, its place and why
    notes: Sequence[str]

    def whole(self) -> ScheduleSet:
        if self.refused:
            raise FileError(list(self.refused))
        return self.schedules


def read_schedule_file(
    path: str,
    stored: Stored = (),
    source: str | None = None,
    crontab_fields: Mapping[str, object] | None = None,
) -> ScheduleFile:
    """With `crontab_fields`, which are given to each line, it must be a crontab."""
    limit = MAX_JOB_FILE if crontab_fields is None else MAX_SMALL_FILE
    text, origin = read_text(path, limit), origin_of(path, source)
    if path.lower().endswith(".toml") or _OF_TOML.search(text):
        if crontab_fields is not None:
            raise BadInput(f"{file_name(path)} is a job file: give it to `schedule apply`")
        jobs, schedules, _ = parse_job_file(text, path)
        notes = ["Its [[job]] tables were left out; `add --file` submits those."] * bool(jobs)
        return ScheduleFile(schedules._replace(origin=origin), [], notes)
    if len(text) > MAX_SMALL_FILE:
        raise BadInput(f"{file_name(path)}: larger than the limit of {format_size(MAX_SMALL_FILE)}")
    return ScheduleFile(*read_crontab(text, path, origin, stored, crontab_fields))
