"""Fields given on a command line or by a Python program, whose text is in the process's locale.

A job's text stands for bytes in UTF-8, as a job file's does. In another locale, what reaches the
job's program is therefore recoded, so that the program gets the bytes that were typed.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar, cast

from tuirunner.model.inheritance import LOCALE_IS_UTF8, from_locale
from tuirunner.model.stored_input import StoredInput

Jobs = TypeVar("Jobs", bound=Iterable[object])

_FOR_THE_PROGRAM = (
    "command",
    "args",
    "cwd",
    "env",
    "shell",
    "python",
    "python_path",
    "params",
    "matrix",
)
# On a command line these name a file for this process to open.
_LISTS = ("each", "table", "commands")


def fields_from_locale(fields: dict[str, object]) -> dict[str, object]:
    if LOCALE_IS_UTF8:
        return fields
    recoded = {name: _recoded(fields[name]) for name in _FOR_THE_PROGRAM if name in fields}
    for name in fields.keys() & _LISTS:
        if not isinstance(fields[name], str | os.PathLike):
            recoded[name] = _recoded(fields[name])
    if isinstance(stdin := fields.get("stdin"), str | os.PathLike):  # bytes are the input itself
        recoded["stdin"] = stdin if isinstance(stdin, StoredInput) else _recoded(stdin)
    return fields | recoded


def jobs_from_locale(jobs: Jobs) -> Jobs:
    """Command lines and tables of fields. A list stays a list, and a stream a stream."""
    if LOCALE_IS_UTF8:
        return jobs
    recoded = map(_job_from_locale, jobs)
    return cast(Jobs, list(recoded) if isinstance(jobs, list | tuple) else recoded)


def _job_from_locale(job: object) -> object:
    if isinstance(job, Mapping):
        return fields_from_locale(dict(job))
    return from_locale(job) if isinstance(job, str) else job


def _recoded(value: Any) -> object:
    if isinstance(value, str | bytes | os.PathLike):
        return from_locale(os.fsdecode(value))
    if isinstance(value, Mapping):
        return dict(map(cast(Any, _recoded), value.items()))
    if isinstance(value, list | tuple | set | frozenset):
        return (tuple if isinstance(value, tuple) else list)(map(_recoded, value))
    return map(_recoded, value) if isinstance(value, Iterator) else value
