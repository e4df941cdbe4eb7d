"""A user's crontab, as schedules that behave as cron's did."""

import os
import pwd
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from tuirunner.jobspec.crontab_names import Line, names_for, was_imported_unsourced
from tuirunner.jobspec.fields import checked_fields
from tuirunner.jobspec.files import file_name
from tuirunner.jobspec.jobfile import MAX_SCHEDULES
from tuirunner.jobspec.jobs import build_schedule, overlay
from tuirunner.jobspec.origins import digest_of
from tuirunner.jobspec.shell_programs import gives_up_when_locked, is_runnable
from tuirunner.jobspec.values import MAX_ITEMS
from tuirunner.model import variables as job_variables
from tuirunner.model.calendar import UP_TO_SUNDAY
from tuirunner.model.errors import BadInput
from tuirunner.model.schedule_sets import Origin, ScheduleSet
from tuirunner.model.spec import OF_SCHEDULE, JobSpec, ScheduleSpec
from tuirunner.model.units import shown

Stored = Sequence[tuple[str | None, ScheduleSpec]]  # each schedule in the store, after its source

_VARIABLE = re.compile(r"""([A-Za-z_][^\s=]*|"[^"=]+"|'[^'=]+')\s*=\s*(.*)""")
# In cronie a dash before the time keeps a line out of the system's log, and `-n` before the command
# mails only its failures.
_ENTRY = re.compile(r"-?(@\S*+|(?:\S++\s++){4}\S++)\s*+(?:-n\s++)?(.*)")
_TIME_FIELD = re.compile(r"(?:[0-9*?,/#-]|(?<=[0-9])L|sun|mon|tue|wed|thu|fri|sat)++", re.I)
_USER_AND_PROGRAM = re.compile(r"""([A-Za-z_][\w.-]*+)\s++([\w/.~$"'(\[{]\S*+)""")
_NOT_PASSED_ON = ("CRON_TZ", "LOGNAME")  # cron does not let a crontab set the second
_NOTES_ON_VARIABLES = {
    "MAILTO": "no mail is sent for MAILTO, and output is kept in each job's log. To be mailed when "
    'a line fails or is late, set `notify` in config.toml to ["mailtos://USER:PASSWORD@DOMAIN"]',
    "CRON_TZ": "the lines below follow CRON_TZ, as under cronie. Debian's cron ignores it and "
    "follows the machine's zone; for that, take this line out",
    "RANDOM_DELAY": "RANDOM_DELAY is ignored, as by Debian's cron; cronie would delay each run",
}
_NOTES_ON_BACKSLASHES = {
    True: r"\\ is read as one backslash, as by Debian's cron; cronie keeps both",
    False: r"\\ is kept as two backslashes, as by cronie; Debian's cron makes them one",
}


class Crontab(NamedTuple):
    schedules: ScheduleSet
    refused: list[str]  # for each line that could not be taken, its place and why
    notes: list[str]  # on what was taken, but may behave differently than under cron


class _Entry(NamedTuple):
    number: int
    line: Line
    spec: ScheduleSpec | None  # None if the line was refused
    digest: str


def read_crontab(
    text: str,
    path: str,
    origin: Origin,
    stored: Stored = (),
    overrides: Mapping[str, object] | None = None,
) -> Crontab:
    """`overrides` are fields for every schedule."""
    reader = _Reader(path, overrides or {})
    if len(lines := text.split("\n")) > MAX_SCHEDULES + 1:
        raise BadInput(f"{reader.file}: longer than the limit of {MAX_SCHEDULES:,} lines")
    if not text.strip():
        # This is what a `crontab -l` that has failed gives, and it must not remove everything.
        return Crontab(ScheduleSet([]), [], [f"{reader.file} is empty, so nothing is removed."])
    for number, line in enumerate(lines, 1):
        reader.read(number, line.lstrip())
    origin = origin._replace(source=origin.source or job_variables.user_at_host())
    schedules = reader.named(origin, stored)
    refused = [f"{reader.place(number)}: {why}" for number, why in sorted(reader.refused.items())]
    return Crontab(schedules, refused, reader.notes)


class _Reader:
    def __init__(self, path: str, overrides: Mapping[str, object]) -> None:
        self.file = file_name(path)
        self.of_system = os.path.abspath(path).startswith(("/etc/crontab", "/etc/cron.d/"))
        self.as_on_debian = os.path.exists("/etc/debian_version")
        self.overrides = checked_fields(overrides, OF_SCHEDULE)
        self.variables: dict[str, str] = {}
        self.entries: list[_Entry] = []
        self.refused: dict[int, str] = {}
        self.notes: list[str] = []

    def place(self, number: int) -> str:
        return f"{self.file}, line {number}"

    def read(self, number: int, text: str) -> None:
        if not text or text.startswith("#"):
            return
        if variable := _VARIABLE.fullmatch(text.rstrip()):
            self._read_variable(number, *map(_unquoted, variable.groups()))
        elif entry := _ENTRY.fullmatch(text):
            self._read_entry(number, text, *entry.groups())
        else:
            self.refused[number] = "is neither NAME=VALUE nor five time fields and a command"

    def _read_variable(self, number: int, key: str, value: str) -> None:
        self.variables[key] = value
        if len(self.variables) > MAX_ITEMS:
            raise BadInput(f"{self.place(number)}: more than the limit of {MAX_ITEMS:,} variables")
        if value and key in _NOTES_ON_VARIABLES:
            self.notes.append(f"{self.place(number)}: {_NOTES_ON_VARIABLES[key]}")

    def _read_entry(self, number: int, text: str, when: str, rest: str) -> None:
        command, typed_in = _split_at_percent(rest, halves_backslashes=self.as_on_debian)
        spec, fields = None, self._fields(when, command, typed_in)
        try:
            self._check_columns(when, command)
            parsed = overlay(checked_fields(fields, OF_SCHEDULE), self.overrides)
            spec = build_schedule(parsed, JobSpec("", project="cron", cwd=os.path.expanduser("~")))
        except BadInput as error:
            self.refused[number] = str(error)
        if spec and command != _split_at_percent(rest, halves_backslashes=not self.as_on_debian)[0]:
            self.notes.append(f"{self.place(number)}: {_NOTES_ON_BACKSLASHES[self.as_on_debian]}")
        if spec and (days := UP_TO_SUNDAY.search(when.split()[-1])):
            self.notes.append(
                f"{self.place(number)}: {days[0]} runs up to Sunday, as under cronie. For Debian's "
                "cron it is a range of no days"
            )
        line = Line.typed(text, when, command)
        self.entries.append(_Entry(number, line, spec, digest_of(fields, self.overrides)))

    def _check_columns(self, when: str, command: str) -> None:
        path = self.variables.get("PATH", job_variables.CRON_PATH)
        first = re.split(r"\s", command, maxsplit=1)[0]
        if _TIME_FIELD.fullmatch(first) and not when.startswith("@"):
            raise BadInput(
                f"has a sixth time field, {shown(first)}, but cron has no field for seconds or "
                "years: give five, or use `schedule add --every` for a period in seconds"
            )
        if self.of_system or first == "root" or _starts_with_user(command, path):
            raise BadInput(
                f"names a user, {shown(first)}, as a system crontab does, but jobs run as their "
                "runner's user: copy the line without that column, or if that is a program, "
                "give its path"
            )

    def _fields(self, when: str, command: str, typed_in: str) -> dict[str, object]:
        variables = self.variables
        return {
            "name": "unnamed",
            "cron": " ".join(when.split()),
            "command": command,
            "stdin": typed_in.encode() or None,
            "shell": variables.get("SHELL", "/bin/sh"),
            "cwd": variables.get("HOME"),
            "env": {key: value for key, value in variables.items() if key not in _NOT_PASSED_ON},
            "inherit_env": False,
            "background": "leave",
            "timezone": variables.get("CRON_TZ") or None,
            # Cron never catches up on a missed time, and never skips a run because the last is
            # still going. A line that locks does that for itself, but would never find its lock
            # taken here, where its runs go one at a time.
            "catch_up": "none",
            "overlap": "skip" if gives_up_when_locked(command) else "queue",
        }

    def named(self, origin: Origin, stored: Stored) -> ScheduleSet:
        self._refuse_lines_of_others(origin, stored)
        own = [spec for source, spec in stored if origin.gave(source)]
        unsourced = [spec for source, spec in stored if was_imported_unsourced(source, spec)]
        lines = [entry.line for entry in self.entries]
        names = names_for(lines, own, unsourced, (spec.name for _, spec in stored))
        specs, digests, spared = [], {}, []
        for name, (number, _, spec, digest) in zip(names, self.entries, strict=True):
            if spec is None or number in self.refused:
                spared.append(name)
            else:
                specs.append(spec._replace(name=name, job=spec.job._replace(name=name)))
                digests[name] = digest
        if left := sorted({spec.name for spec in unsourced} - {*names}):
            self.notes.append(
                "These were imported with no record of their crontab, and match no line of this "
                f"one. `schedule remove` those that it gave: {', '.join(left)}"
            )
        return ScheduleSet(specs, origin, digests, spared, is_crontab=True)

    def _refuse_lines_of_others(self, origin: Origin, stored: Stored) -> None:
        """The same crontab may come once through a pipe and once as a file."""
        others = {
            (spec.cron, spec.job.command, spec.job.stdin, spec.job.env): (spec.name, source)
            for source, spec in stored
            if source and not origin.gave(source) and not spec.job.inherit_env
        }
        for number, _, spec, _ in self.entries:
            if spec and (
                other := others.get((spec.cron, spec.job.command, spec.job.stdin, spec.job.env))
            ):
                self.refused[number] = (
                    "would run twice, as it is the schedule {} from {}. If that is this crontab, "
                    "name it with --source; if not, end the line with a comment".format(*other)
                )


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _starts_with_user(command: str, path: str) -> bool:
    """The crontab may be from a machine with other users, so a word that cannot be run counts as
    one too, if a program follows it."""
    if not (found := _USER_AND_PROGRAM.match(command)) or is_runnable(found[1], path):
        return False
    with suppress(KeyError):
        return bool(pwd.getpwnam(found[1]))
    return is_runnable(found[2], path)


def _split_at_percent(text: str, *, halves_backslashes: bool) -> tuple[str, str]:
    """The first bare % ends the command. What follows is its input, with each % a line end."""
    written, rest = re.findall(r"^((?:\\.?|[^\\%]++)*+)%?(.*)", text)[0]
    escapes = {"\\%": "%"} | ({"\\\\": "\\"} if halves_backslashes else {})
    command = re.sub(r"\\.", lambda pair: escapes.get(pair[0], pair[0]), written)
    typed_in = re.sub(r"\\?%", lambda mark: "\n" if mark[0] == "%" else "%", rest)
    # A space at the end of a command matters only after a backslash.
    command = command if command.rstrip().endswith("\\") else command.rstrip()
    return command, typed_in.removesuffix("\n") + "\n" if typed_in else ""
