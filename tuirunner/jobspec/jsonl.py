"""Jobs as JSON Lines: an object of fields, or a command in quotes, on each line."""

import json
from collections import OrderedDict
from collections.abc import Iterator
from typing import IO

from tuirunner.jobspec.graph import is_unknown, names_waited_for
from tuirunner.jobspec.jobs import Shortcut, read_jobs
from tuirunner.jobspec.lines import numbered_lines
from tuirunner.jobspec.numbers import WrittenFloat
from tuirunner.model.errors import BadInput
from tuirunner.model.spec import NAMES_KEPT, JobSpec
from tuirunner.model.units import shown

MAX_LINE = 4_000_000  # characters
# The deepest valid value is a `{"hex": ...}` in a list in a job's `matrix`.
MAX_NESTING = 4

_EXAMPLE = 'each line is one job, such as {"command": "make test"}'


def read_jsonl(file: IO[bytes], name: str, defaults: JobSpec) -> Iterator[JobSpec | None]:
    """The jobs as they come, and None whenever the input has no more for now."""
    decoder = json.JSONDecoder(parse_float=WrittenFloat, parse_constant=WrittenFloat)
    decode = decoder.raw_decode  # twice as quick as `loads` on short lines
    shortcut, names = Shortcut(defaults), _Names()
    for numbered in numbered_lines(file, name, MAX_LINE):
        if numbered is None:
            yield None
            continue
        number, line = numbered
        try:
            if not line.isascii():
                line.encode()
            job, end = decode(line := line.strip())
            if end < len(line):
                raise json.JSONDecodeError("Extra data", line, end)
            if type(job) is dict and (spec := shortcut.job(job)):
                yield names.checked(spec)
            elif isinstance(job, dict | str):
                yield from map(names.checked, filter(None, read_jobs((job,), defaults)))
            else:
                raise BadInput(f"found {shown(job)}, but {_EXAMPLE}")
        except (ValueError, RecursionError) as error:
            raise BadInput(f"{name}, line {number}: {_problem(error, line)}") from None


class _Names(OrderedDict[str, None]):
    """The names of the latest jobs. The store would also refuse an unknown name, but could not say
    which line had it."""

    def checked(self, spec: JobSpec) -> JobSpec:
        if spec.needs or spec.after:
            for name in names_waited_for(spec):
                if is_unknown(name, self):
                    raise BadInput(f"no job on an earlier line is named {shown(name)}")
        if spec.name:
            self[spec.name] = None
            if len(self) > NAMES_KEPT:
                self.popitem(last=False)
        return spec


def _problem(error: Exception, line: str) -> str:
    if isinstance(error, BadInput):
        return str(error)
    if isinstance(error, UnicodeError) or "\0" in line:
        return "not UTF-8; save it as UTF-8"
    if line.startswith("["):
        return f"found a JSON array, but {_EXAMPLE}; `jq -c '.[]'` turns one into lines"
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON at column {error.colno} ({error.msg}); {_EXAMPLE}"
    if isinstance(error, RecursionError):
        return f"nested past the limit of {MAX_NESTING} levels"
    return "a number has too many digits"
