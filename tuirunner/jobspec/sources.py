"""Where a submission's jobs come from: a command line, a TOML job file or JSON Lines."""

import os
import stat
from collections.abc import Iterable, Mapping
from typing import IO, TYPE_CHECKING

from tuirunner.jobspec.faults import FieldError
from tuirunner.jobspec.files import OpenFile, file_name, open_input, read_text
from tuirunner.jobspec.jobs import (
    build_jobs,
    defaults_for_file,
    defaults_here,
    read_jobs,
    read_overrides,
)
from tuirunner.model.spec import JobSpec
from tuirunner.model.units import shown

if TYPE_CHECKING:
    from tuirunner.model.schedule_sets import ScheduleSet


class Source:
    """Jobs to submit. A list has been checked whole; anything else is read as it is stored."""

    def __init__(
        self,
        jobs: Iterable[JobSpec | None],
        *,
        stream: IO[bytes] | None = None,
        job_file: str | None = None,
        schedule_set: "ScheduleSet | None" = None,
        names_made: Mapping[str, Iterable[str]] | None = None,
    ) -> None:
        self.jobs = jobs
        self.names_made = names_made or {}  # from each name that has placeholders
        self.job_file = job_file
        self.schedule_set = schedule_set
        self.schedules = schedule_set.specs if schedule_set else ()
        self._stream = stream

    def share_read(self, stored: int) -> float | None:
        """How far along the submission is, if that can be known."""
        if isinstance(self.jobs, list):
            return stored / max(len(self.jobs), 1)
        if self._stream is None:
            return None
        found = os.fstat(self._stream.fileno())
        known = stat.S_ISREG(found.st_mode) and found.st_size
        return self._stream.tell() / found.st_size if known else None

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()


def from_fields(fields: dict[str, object], *, null: bool) -> Source:
    stream = None
    if isinstance(path := fields.get("each"), str):
        from tuirunner.jobspec.lines import read_lines

        _check_for_glob(path, fields.get("command"))
        stream = open_input(path)
        fields = fields | {"each": read_lines(stream, file_name(path), null=null)}
    elif isinstance(path := fields.get("commands"), str):
        from tuirunner.jobspec.lines import read_commands

        stream = open_input(path)
        fields = fields | {"commands": read_commands(stream, file_name(path), null=null)}
    elif isinstance(path := fields.get("table"), str):
        stream = open_input(path)
        fields = fields | {"table": OpenFile(stream, file_name(path))}
    return Source(read_jobs([fields], defaults_here()), stream=stream)


def _check_for_glob(path: str, command: object) -> None:
    """Refuse `--each *.sh wc`. The shell expands the pattern, so the first file would be read as
    the list and the second run as the program."""
    program = command[0] if isinstance(command, list) and command else command
    if not isinstance(program, str) or path.count("/") != program.count("/"):
        return
    if not (os.path.exists(path) and os.path.exists(program)):
        return
    from shutil import which

    extension = os.path.splitext(path)[1]
    alike = extension == os.path.splitext(program)[1] and (extension or os.access(path, os.X_OK))
    if alike or (isinstance(command, list) and not which(program)):
        raise FieldError(
            "each",
            f"takes one file that lists the values, and {shown(program)} would be run as the "
            "program. Did the shell expand a pattern? For a job for each match, write: "
            "printf '%s\\n' PATTERN | tuirunner add --each - COMMAND. If it is the program, give "
            "the list on standard input: --each - < FILE",
        )


def from_file(path: str, overrides: Mapping[str, object]) -> Source:
    """`overrides` are job fields that beat the file's."""
    if path != "-" and not path.lower().endswith((".jsonl", ".ndjson")):
        from tuirunner.jobspec.jobfile import MAX_JOB_FILE, parse_job_file

        given, schedules, names = parse_job_file(read_text(path, MAX_JOB_FILE), path, overrides)
        return Source(
            given, job_file=os.path.realpath(path), schedule_set=schedules, names_made=names
        )

    from tuirunner.jobspec.jsonl import read_jsonl

    overrides = read_overrides(overrides)
    stream = open_input(path)
    jobs = read_jsonl(stream, file_name(path), defaults_for_file(path))
    if overrides:
        jobs = (made for job in jobs for made in (build_jobs(overrides, job) if job else [None]))
    return Source(jobs, stream=stream)
