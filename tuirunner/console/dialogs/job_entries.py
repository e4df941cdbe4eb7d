"""A form's entries for a job, made from the table of job fields, and the jobs that they give."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

from tuirunner.console.data.monitor import Monitor
from tuirunner.console.data.preview import Expand
from tuirunner.console.dialogs.form import Entry
from tuirunner.console.widgets.line_input import Completer
from tuirunner.jobspec import values
from tuirunner.jobspec.faults import FieldError
from tuirunner.jobspec.fields import PARSERS
from tuirunner.jobspec.jobs import read_job
from tuirunner.model.fields import Field
from tuirunner.model.params import loose
from tuirunner.model.spec import CALL_FIELDS, EXPANDS, JOB_FIELDS, OF_JOB, JobSpec
from tuirunner.model.units import exact_size, format_duration, format_priority
from tuirunner.present.text import command_text, plain
from tuirunner.present.topics import TOPICS

FILE = "file"
SUBMIT_FIELDS = (
    *JOB_FIELDS,
    Field("text", "A TOML or JSON Lines file of jobs, to submit in place of a command", name=FILE),
)
MOST_LISTED = 10_000  # entries of a folder that completion reads, since the screen waits for it
# These lists hold free text, so they are split as a shell would, and not at commas.
SHELL_WORDS = ("args", "each", "inputs", "outputs")
_TOPICS_OF_A_CALL = TOPICS | {
    "": (*CALL_FIELDS[:3], "project", "priority"),
    "Python": CALL_FIELDS[3:],
    "Other": ("name", "timeout", "command", *TOPICS["Other"]),
}
_VALUES_OF_KIND = {"flag": ("false", "true"), "priority": ("high", "low", "normal")}
_PATH_ENDINGS = {"cwd": (), "table": (".csv", ".tsv"), FILE: (".toml", ".jsonl")}
_POSITIONAL = re.compile(r"\$\{?[0-9@*#]|\$argv|\bshift\b")


def label_of(field: Field) -> str:
    return "job file" if field.name == FILE else field.name.replace("_", " ")


class JobEntries:
    def __init__(
        self, monitor: Monitor, fields: Sequence[Field], base: JobSpec, blank: JobSpec
    ) -> None:
        """The entries are filled in like `base`. An empty one stands for what `blank` has."""
        self._monitor = monitor
        self._base, self._shown, self._blank = base, _with_values(base), blank
        topics = _TOPICS_OF_A_CALL if base.call else TOPICS
        self._topics = {name: topic for topic, names in topics.items() for name in names}
        places = {name: place for place, name in enumerate(self._topics)}
        ordered = sorted(fields, key=lambda field: places.get(field.name, len(places)))
        self._entries = {field.name: self._entry(field) for field in ordered}
        if base.params and {"command", "params"} <= self._entries.keys():
            self._params_text = self["params"].text
            self["command"].on_change = self._follow_command

    def __getitem__(self, name: str) -> Entry:
        return self._entries[name]

    @property
    def in_order(self) -> list[Entry]:
        return list(self._entries.values())

    def given(self) -> dict[str, object]:
        return {
            name: self._value(name, entry.text)
            for name, entry in self._entries.items()
            if entry.changed and entry.text.strip() and name != FILE
        }

    def jobs(self) -> Iterator[JobSpec]:
        return read_job(self.given(), self._unchanged())

    def expansion(self) -> Expand | None:
        """What gives the jobs of a list, table or matrix, as they are typed now, in any thread."""
        if self[FILE].text.strip() or not any(self[name].text.strip() for name in EXPANDS):
            return None
        texts = {name: entry.text for name, entry in self._entries.items() if entry.changed}
        base = self._unchanged()

        def expand() -> Iterator[JobSpec]:
            given = {name: self._value(name, text) for name, text in texts.items() if text.strip()}
            for name in given.keys() & {"table", "commands"}:
                # A pipe can be read only once, and may never end.
                if not os.path.isfile(os.path.join(base.cwd, os.path.expanduser(texts[name]))):
                    raise FieldError(name, "is no ordinary file")
            return read_job(given, base)

        return expand

    def _unchanged(self) -> JobSpec:
        """Only the entries that were changed are parsed. The text of another may be rounded."""
        changed = [name for name in JobSpec._fields if self[name].changed]
        base = self._shown if {"command", "args"}.intersection(changed) else self._base
        return base._replace(**{name: getattr(self._blank, name) for name in changed})

    def _value(self, name: str, text: str) -> object:
        is_argv = name == "command" and isinstance(self._base.command, tuple)
        return values.shell_words(text) if is_argv or name in SHELL_WORDS else text

    def _follow_command(self, text: str) -> None:
        """A parameter changes with its word of the command, until someone edits it by hand.
        Otherwise a changed run would be compared under the values of the old one."""
        if self["params"].text == self._params_text:
            params = _params_after(self._base.params, self["command"].initial, text)
            self._params_text = _text(OF_JOB["params"], params)
            self["params"].set_text(self._params_text)

    def _entry(self, field: Field) -> Entry:
        name = field.name
        value, usual = getattr(self._shown, name, None), getattr(self._blank, name, None)
        values_of_kind = _VALUES_OF_KIND.get(field.kind, field.choices)
        is_shell_line = field.kind == "command" and not isinstance(value, tuple)
        # A field needs no line here, unless there is more to suggest than its kind tells.
        completers: dict[str, Completer] = {
            "project": lambda _: self._monitor.projects,
            "timeout": lambda _: ("none",),
            **{each: partial(_paths, endings) for each, endings in _PATH_ENDINGS.items()},
        }
        example = field.metavar if field.kind == "table" else ""
        return Entry(
            name,
            label_of(field),
            "A line for the shell" if is_shell_line else field.help,
            initial="" if value == usual else _text(field, value),
            placeholder=plain(usual) if isinstance(usual, str) else field.default or example,
            check=lambda text: PARSERS.get(name, str)(self._value(name, text)),
            complete=completers.get(name, lambda _: values_of_kind),
            choices=values_of_kind if field.kind in ("flag", "choice") else (),
            secret=name == "env" and bool(value),  # the environment may hold secrets
            topic=self._topics.get(name, [*TOPICS][-1]),
        )


def _with_values(spec: JobSpec) -> JobSpec:
    """The same job with its values in its line in place of `"${1}"`, if that means the same."""
    if not (spec.args and isinstance(spec.command, str)):
        return spec
    uses_others = _POSITIONAL.search(command_text(spec._replace(args=("",) * len(spec.args))))
    # Between single quotes, fish alone gives a backslash a meaning.
    misquoted = os.path.basename(spec.shell) == "fish" and "\\" in "".join(spec.args)
    line = command_text(spec)
    return (
        spec
        if uses_others or misquoted or line == spec.command
        else spec._replace(command=line, args=())
    )


def _params_after(params: Sequence[tuple[str, str]], old: str, new: str) -> list[tuple[str, str]]:
    """A parameter's word is its value, alone or after an `=`. Of several such words, it is the one
    that follows the parameter's name."""
    before, after = re.split(r"[\s=]+", old.strip()), re.split(r"[\s=]+", new.strip())

    def kept_place(at: int) -> bool:
        """Whether the words up to this one are as many as they were."""
        beside = [near for near in (at - 1, at + 1) if 0 <= near < len(before)]
        is_framed = all(after[near : near + 1] == [before[near]] for near in beside)
        return at < len(after) and (len(after) == len(before) or is_framed)

    found = []
    for name, value in params:
        places = [at for at, word in enumerate(before) if word == value]
        if len(places) > 1:
            places = [at for at in places if loose(name) in loose(before[at - 1])]
        is_clear = len(places) == 1 and kept_place(places[0])
        found.append((name, after[places[0]] if is_clear else value))
    return found


def _text(field: Field, value: Any) -> str:
    if field.kind == "table":
        return shlex.join(f"{name}={text}" for name, text in value)
    if (field.kind == "command" or field.name in SHELL_WORDS) and isinstance(value, tuple):
        return shlex.join(value)
    if field.kind == "list":
        return ", ".join(map(str, value))
    if field.kind == "duration":
        return format_duration(value)
    if field.kind == "size":
        return exact_size(value)
    if field.kind == "time":
        return datetime.fromtimestamp(value).isoformat(timespec="seconds")
    if field.kind == "priority":
        return format_priority(value)
    return str(value).lower() if field.kind == "flag" else str(value)


def _paths(endings: tuple[str, ...], text: str) -> list[str]:
    """Folders, and files with these endings, whose paths start with the text."""
    folder, start = os.path.split(text)
    found = []
    with suppress(OSError, ValueError), os.scandir(os.path.expanduser(folder or ".")) as entries:
        for entry in islice(entries, MOST_LISTED):
            if start and entry.name.startswith(start):
                if entry.name.endswith(endings):
                    found.append(os.path.join(folder, entry.name))
                elif entry.is_dir():
                    found.append(os.path.join(folder, entry.name, ""))
    return sorted(found, key=len)
