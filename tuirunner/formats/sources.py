"""Where a submission's jobs come from: a command line, a TOML job file or JSON Lines."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO

from tuirunner.formats.fields import OF_JOB, parse_fields
from tuirunner.formats.jobs import build_jobs, defaults_for_file, defaults_here, read_jobs
from tuirunner.model.errors import BadInput
from tuirunner.model.spec import JobSpec, ScheduleSpec


class Source:
    """Jobs to submit. A list has been checked whole; anything else is read as it is stored."""

    def __init__(
        self,
        jobs: Iterable[JobSpec | None],
        *,
        stream: IO[bytes] | None = None,
        job_file: str | None = None,
        schedules: Sequence[ScheduleSpec] = (),
    ) -> None:
        self.jobs = jobs
        self.job_file = job_file
        self.schedules = schedules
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
        if self._stream is not None and self._stream is not sys.stdin.buffer:
            self._stream.close()


def from_fields(fields: dict[str, object], *, null: bool) -> Source:
    stream = None
    if isinstance(path := fields.get("each"), str):
        from tuirunner.formats.lines import read_lines

        stream, name = _open(path)
        fields = fields | {"each": read_lines(stream, name, null=null)}
    return Source(read_jobs([fields], defaults_here()), stream=stream)


def from_file(path: str, overrides: Mapping[str, object]) -> Source:
    """`overrides` are job fields that beat the file's."""
    if path != "-" and not path.lower().endswith((".jsonl", ".ndjson")):
        from tuirunner.formats.jobfile import read_job_file

        jobs, schedules = read_job_file(path, overrides)
        return Source(jobs, job_file=os.path.realpath(path), schedules=schedules)

    from tuirunner.formats.jsonl import read_jsonl

    stream, name = _open(path)
    defaults = defaults_here()._replace(shell="/bin/sh") if path == "-" else defaults_for_file(path)
    lines = read_jsonl(stream, name, defaults)
    return Source(_overridden(lines, overrides) if overrides else lines, stream=stream)


def _overridden(
    jobs: Iterable[JobSpec | None], overrides: Mapping[str, object]
) -> Iterator[JobSpec | None]:
    forced, faults = parse_fields(overrides, OF_JOB)
    if faults:
        raise faults[0]
    if "cwd" in forced:
        forced["cwd"] = os.path.join(os.getcwd(), forced["cwd"])
    for job in jobs:
        yield from [None] if job is None else build_jobs(forced, job)


def _open(path: str) -> tuple[IO[bytes], str]:
    if path == "-":
        return sys.stdin.buffer, "standard input"
    try:
        return open(path, "rb"), path
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
