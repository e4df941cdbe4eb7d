"""Reading the values of job and schedule fields, from text or from Python's and TOML's types."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from tuirunner.jobspec import amounts, calls, values
from tuirunner.jobspec.faults import MAX_FAULTS, FieldError, key_name, suggestion
from tuirunner.jobspec.files import OpenFile
from tuirunner.model.errors import BadInput
from tuirunner.model.fields import Field
from tuirunner.model.spec import NO_TIMEOUT, NOT_FOR_SCHEDULES, OF_JOB, OF_SCHEDULE
from tuirunner.model.stored_input import MAX_INPUT, StoredInput, stored_input
from tuirunner.model.units import format_size, parse_duration, parse_integer, parse_priority, shown

MAX_REFERENCES = 100_000  # in one job's `needs`, or its `after`
MAX_MATRIX_NAMES = 32
MAX_MATRIX_VALUES = 100_000  # for one name
MAX_ID = 2**62
MIN_EVERY = 1.0

_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";"}


class JobName(str):
    """In `needs` or `after`, the name of a job, however much it looks like an id."""


def _command(value: object) -> str | tuple[str, ...]:
    if type(value) is str:
        return values.filled_word(value)
    if isinstance(value, int | float):
        raise BadInput(f"expected a line or a list of words, not {shown(value)}; put it in quotes")
    if not isinstance(value, list | tuple):
        return values.filled_word(value)
    argv = values.words(value)
    if not argv or not argv[0]:
        raise BadInput("is empty")
    return argv


def _references(value: object) -> tuple[int | str, ...]:
    if type(value) is str:
        value = [part for part in value.split(",") if part.strip()]
    found: list[int | str] = []
    for item in values.items(value, MAX_REFERENCES):
        if isinstance(item, int | float):
            found.append(parse_integer(item, 1, MAX_ID))
        elif hasattr(item, "__index__"):  # a call or a future
            found.append(parse_integer(item.__index__(), 1, MAX_ID))
        elif type(item) is str and re.fullmatch(r"\s*(?:[0-9]++(?:-[0-9]++)?[\s,]*+)+", item):
            from tuirunner.jobspec.selection import id_run

            for part in item.replace(",", " ").split():
                found.extend(id_run(part)[: MAX_REFERENCES + 1 - len(found)])
        else:
            found.append(values.name(item))
        if len(found) > MAX_REFERENCES:
            raise BadInput(f"has more than the limit of {MAX_REFERENCES:,} items")
    return tuple(dict.fromkeys(found))


def _env(value: object) -> tuple[tuple[str, str], ...]:
    variables = {}
    for key, given in values.pairs(value, "NAME=VALUE"):
        if not key or "=" in key:
            raise BadInput(f"{shown(key)} cannot be the name of a variable")
        try:
            variables[key] = values.word(given)
            values.word(f"{key}={variables[key]}")
        except BadInput:
            # The value may be a secret, so the message leaves it out.
            raise BadInput(
                f"the value of {shown(key)} must be text with no NUL character, and with its "
                f"name within the limit of {values.MAX_WORD:,} bytes"
            ) from None
    values.words([f"{key}={text}" for key, text in variables.items()])
    return tuple(variables.items())


def _params(value: object) -> tuple[tuple[str, str], ...]:
    given = values.pairs(value, "NAME=VALUE")
    params = {values.filled_word(name): values.word(text) for name, text in given}
    values.words([*params, *params.values()])
    return tuple(params.items())


def _each(value: object) -> Iterable[object]:
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise BadInput(f'expected a list such as ["a", "b"], not {shown(value)}')
    return value


def _matrix(value: object) -> dict[str, tuple[str, ...]]:
    matrix: dict[str, tuple[str, ...]] = {}
    for key, given in values.pairs(value, "NAME=A,B", MAX_MATRIX_NAMES):
        if not re.fullmatch(r"[^\W\d][\w-]*", key):
            raise BadInput(f"{shown(key)} cannot name a placeholder: use letters, digits and _")
        if key in matrix:
            raise BadInput(f"{shown(key)} is given twice")
        if isinstance(given, range):
            given = list(given[: MAX_MATRIX_VALUES + 1])
        elif isinstance(given, str):
            from tuirunner.jobspec.matrix import values_in

            given = values_in(given)
        matrix[key] = tuple(map(values.word, values.items(given, MAX_MATRIX_VALUES)))
        if not matrix[key]:
            raise BadInput(f"{shown(key)} has no values")
    return matrix


def _file_or_list(value: object) -> object:
    if isinstance(value, OpenFile):
        return value
    if isinstance(value, str | bytes | os.PathLike):
        return _path(value)
    if isinstance(value, Mapping) or not isinstance(value, Iterable):
        raise BadInput(f"expected a file's name or a list, not {shown(value)}")
    return value


def _separator(value: object) -> str:
    text = values.word(value)
    text = _SEPARATORS.get(text.lower(), text)
    if len(text) != 1 or text.isalnum() or text in '"\r\n ':
        raise BadInput(f"{shown(value)} cannot part cells: give one character such as ; or `tab`")
    return text


def _path(value: object) -> str:
    return os.path.expanduser(values.filled_word(value))


def _globs(value: object) -> tuple[str, ...]:
    return values.words([*dict.fromkeys(map(_path, values.items(value)))])


def _input(value: object) -> str:
    """A path, the name of a stored input, or the input itself as bytes or as `{text = ...}`."""
    if isinstance(value, StoredInput):
        return value
    if isinstance(value, Mapping) and value.keys() == {"text"}:
        value = values.exact_bytes(value["text"])
    if isinstance(value, bytes):
        if len(value) > MAX_INPUT:
            raise BadInput(
                f"is larger than the limit of {format_size(MAX_INPUT)} for stored input: "
                "keep it in a file, and name that"
            )
        return stored_input(value)
    if (path := _path(value)) == "-" or values.is_descriptor(path):
        raise BadInput(
            f"{shown(path)} will be gone when the job runs: name a file, or store what is piped "
            "in with `add --stdin -`"
        )
    return path


# These import late, so that a plain `add` loads nothing about dates.


def _cron(value: object) -> str:
    from tuirunner.model.calendar import parse_cron

    return parse_cron(value)


def _at(value: object) -> float:
    from tuirunner.jobspec.times import parse_time

    return parse_time(value)


def _timezone(value: object) -> str:
    from tuirunner.jobspec.times import parse_zone

    return parse_zone(value)


def _every(value: object) -> float:
    if (seconds := parse_duration(value)) < MIN_EVERY:
        raise BadInput(f"{shown(value)} is less than the shortest period, {MIN_EVERY:g}s")
    return seconds


Parser = Callable[[object], Any]  # takes a value or its text, and raises BadInput

# By a field's `syntax`, or if it has none, by its kind.
_PARSERS: dict[str, Parser] = {
    "command": _command,
    "text": values.label,
    "amount": amounts.positive,
    "size": amounts.memory,
    "priority": parse_priority,
    "duration": parse_duration,
    "time": _at,
    "flag": values.truth,
    "list": values.labels,
    "table": _env,
    "parameters": _params,
    "name": values.name,
    "group": values.group_name,
    "exact text": values.exact_label,
    "path": _path,
    "globs": _globs,
    "input": _input,
    "words": values.words,
    "jobs": _references,
    "function": calls.function_name,
    "arguments": calls.arguments,
    "keywords": calls.keywords,
    "folders": calls.folders,
    "gpus": amounts.gpus,
    "resources": amounts.needed_resources,
    "time limit": lambda value: values.time_limit(value) or NO_TIMEOUT,
    "values": _each,
    "matrix": _matrix,
    "file or list": _file_or_list,
    "separator": _separator,
    "cron": _cron,
    "period": _every,
    "zone": _timezone,
}


def _parser_of(field: Field) -> Parser:
    if field.kind == "choice":
        return values.one_of(field.choices)
    if field.kind == "integer":
        return partial(parse_integer, least=field.bounds[0], most=field.bounds[1])
    return _PARSERS[field.syntax or field.kind]


PARSERS = {name: _parser_of(field) for name, field in (OF_JOB | OF_SCHEDULE).items()}


def parse_fields(
    given: Mapping[str, object], table: Mapping[str, Field]
) -> tuple[dict[str, Any], list[FieldError]]:
    """The parsed values of the valid fields, and a fault for each of the others. A value of None
    means that the field was not given."""
    parsed: dict[str, Any] = {}
    faults = []
    for key, value in given.items():
        name = key if key in table else key_name(key)
        if value is None and (name in table or name in OF_JOB):
            continue
        try:
            if name in parsed:
                raise BadInput("is given twice")
            if name not in table:
                raise BadInput(_why_unknown(name, table))
            parsed[name] = PARSERS[name](value)
        except BadInput as error:
            faults.append(FieldError(name, str(error)))
            if len(faults) > MAX_FAULTS:
                break
    return parsed, faults


def checked_fields(given: Mapping[str, object], table: Mapping[str, Field]) -> dict[str, Any]:
    """As `parse_fields`, but raises the first fault."""
    parsed, faults = parse_fields(given, table)
    if faults:
        raise faults[0]
    return parsed


def _why_unknown(name: str, table: Mapping[str, Field]) -> str:
    if name in NOT_FOR_SCHEDULES:
        return f"does not apply to a schedule: {NOT_FOR_SCHEDULES[name]}"
    if name in OF_SCHEDULE:
        return "applies only to a schedule"
    return f"unknown key{suggestion(name, table)}"
