"""The one table of job and schedule fields, behind options, forms, files, schema and docs."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple, get_args

from tuirunner.formats import values
from tuirunner.formats.faults import MAX_FAULTS, FieldError, key_name, suggestion
from tuirunner.model.errors import BadInput
from tuirunner.model.spec import NO_TIMEOUT, Background, OnConflict
from tuirunner.model.units import parse_duration, parse_integer, parse_priority, shown

MAX_REFERENCES = 100_000  # in one job's `needs`, or its `after`
MAX_RETRIES = 1_000_000
MAX_BATCH = 1_000_000
MAX_MATRIX_NAMES = 32
MAX_MATRIX_VALUES = 100_000  # for one name
MAX_ID = 2**62
MIN_EVERY = 1.0

Kind = Literal[
    "command", "text", "integer", "priority", "duration", "time", "flag", "choice", "list", "table"
]


class Field(NamedTuple):
    name: str
    kind: Kind  # an option of kind `list` or `table` may be repeated; a `flag` takes no value
    help: str
    parser: Callable[[object], Any]  # takes a value or its text; raises BadInput
    metavar: str = ""
    default: str = ""  # in words
    choices: tuple[str, ...] = ()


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
        elif type(item) is str and re.fullmatch(r"\s*(?:[0-9]++(?:-[0-9]++)?[\s,]*+)+", item):
            from tuirunner.formats.selection import id_run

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
            given = [part.strip() for part in given.split(",")] if given.strip() else []
        matrix[key] = tuple(map(values.word, values.items(given, MAX_MATRIX_VALUES)))
        if not matrix[key]:
            raise BadInput(f"{shown(key)} has no values")
    return matrix


def _path(value: object) -> str:
    return os.path.expanduser(values.filled_word(value))


# These import late, so that a plain `add` loads nothing about dates.


def _cron(value: object) -> str:
    from tuirunner.model.calendar import parse_cron

    return parse_cron(value)


def _at(value: object) -> float:
    from tuirunner.formats.times import parse_time

    return parse_time(value)


def _timezone(value: object) -> str:
    from tuirunner.formats.times import parse_zone

    return parse_zone(value)


def _every(value: object) -> float:
    if (seconds := parse_duration(value)) < MIN_EVERY:
        raise BadInput(f"{shown(value)} is less than the shortest period, {MIN_EVERY:g}s")
    return seconds


def _choice(name: str, choices: tuple[str, ...], meaning: str) -> Field:
    return Field(name, "choice", meaning, values.one_of(choices), "HOW", choices[0], choices)


# fmt: off
JOB_FIELDS: tuple[Field, ...] = (
    Field("command", "command", "A line for the shell, or a list of words run exactly as given",
          _command, "COMMAND"),
    Field("name", "text", "What lists show in place of the command, and other jobs need it by",
          values.name, "NAME"),
    Field("project", "text", "The group whose limit and fair share the job counts against",
          values.label, "NAME", "the git work tree's name, else default"),
    Field("priority", "priority", "low (-10), normal (0), high (10) or any whole number",
          parse_priority, "LEVEL", "normal"),
    Field("needs", "list", "Jobs that must succeed first: ids, or names in the same file",
          _references, "JOB"),
    Field("after", "list", "Jobs that must end first, with any outcome",
          _references, "JOB"),
    Field("timeout", "duration", "Stop an attempt that has run this long; none sets no limit",
          lambda value: values.time_limit(value) or NO_TIMEOUT, "DURATION", "the timeout setting"),
    Field("retries", "integer", "How many more attempts a job that fails is given",
          lambda value: parse_integer(value, 0, MAX_RETRIES), "N", "0"),
    Field("backoff", "duration", "The wait before the first retry; it doubles, up to an hour",
          parse_duration, "DURATION", "5s"),
    Field("key", "text", "Jobs with the same key share its limit (1 unless set), across projects",
          values.label, "KEY"),
    _choice("on_conflict", get_args(OnConflict),
            "When the key is taken: block (wait), skip this job, or supersede the earlier ones"),
    Field("unique", "text", "While a job with this text is unfinished or has succeeded, get its id",
          values.exact_label, "TEXT"),
    Field("delay", "duration", "Start no sooner than this long after submission",
          parse_duration, "DURATION"),
    Field("at", "time", "Start no sooner than this time, such as 18:30 or 2030-01-31T09:00",
          _at, "TIME"),
    Field("cwd", "text", "The directory to run in",
          _path, "DIR", "the current one; in a file, the file's"),
    Field("env", "table", "Variables to set, on top of the submitter's",
          _env, "NAME=VALUE"),
    Field("tags", "list", "Words to select the job by",
          values.labels, "TAG"),
    Field("hold", "flag", "Store the job, but start it only once it is released",
          values.truth, "", "false"),
    Field("tty", "flag", "Run on a pseudo-terminal, for colour and unbuffered output",
          values.truth, "", "false"),
    _choice("background", get_args(Background),
            "Processes left when the command exits 0: wait for them, stop them or leave them"),
    Field("shell", "text", "The shell that runs a command given as one line",
          _path, "PATH", "$SHELL; in a file, /bin/sh"),
    Field("args", "list", "The positional parameters ($1, $2, ...) of a command given as one line",
          values.words, "VALUE"),
    Field("runs_on", "list", "Labels that a runner must carry to take the job",
          values.labels, "LABEL"),
    Field("each", "list", "Make a job for each of these values, filled in at {}",
          _each, "FILE"),
    Field("batch", "integer", "Give each job up to this many of the values",
          lambda value: parse_integer(value, 1, MAX_BATCH), "N", "1"),
    Field("matrix", "table", "Make a job for each combination of values, filled in at {NAME}",
          _matrix, "NAME=A,B"),
)

# What a schedule has besides its job's fields.
SCHEDULE_FIELDS: tuple[Field, ...] = (
    Field("cron", "text", "When to fire: five cron fields, or a form such as @daily",
          _cron, "EXPR"),
    Field("every", "duration", "Fire at this true spacing, in place of cron",
          _every, "DURATION"),
    Field("timezone", "text", "The IANA zone whose clock the cron expression follows",
          _timezone, "ZONE", "the machine's"),
    _choice("catch_up", ("once", "none"), "After downtime, make up for missed times: once or none"),
    _choice("overlap", ("skip", "queue"), "While the last job is unfinished: skip or queue"),
)
# fmt: on

_TIMED = "`cron` or `every` says when its jobs start"
_ONE_JOB = "it makes one job each time; to make many, schedule a `tuirunner add`"
# The job fields that a schedule lacks, and why.
NOT_FOR_SCHEDULES = {
    "delay": _TIMED,
    "at": _TIMED,
    "each": _ONE_JOB,
    "batch": _ONE_JOB,
    "matrix": _ONE_JOB,
}

OF_JOB = {field.name: field for field in JOB_FIELDS}
OF_SCHEDULE = {
    field.name: field
    for field in JOB_FIELDS + SCHEDULE_FIELDS
    if field.name not in NOT_FOR_SCHEDULES
}


def parse_fields(
    given: Mapping[str, object], table: Mapping[str, Field]
) -> tuple[dict[str, Any], list[FieldError]]:
    """The values of the right fields, and the faults of the others. None is "not given"."""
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
            parsed[name] = table[name].parser(value)
        except BadInput as error:
            faults.append(FieldError(name, str(error)))
            if len(faults) > MAX_FAULTS:
                break
    return parsed, faults


def right_fields(given: Mapping[str, object], table: Mapping[str, Field]) -> dict[str, Any]:
    """The same, but the first fault is raised."""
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
