"""A user's crontab, as schedules that behave as cron's did."""

import os
import re
import shlex
import zlib
from collections.abc import Mapping
from typing import NamedTuple

from tuirunner.jobspec.fields import checked_fields
from tuirunner.jobspec.files import file_name, read_text
from tuirunner.jobspec.jobfile import MAX_SCHEDULES
from tuirunner.jobspec.jobs import build_schedule, overlay
from tuirunner.jobspec.values import MAX_ITEMS
from tuirunner.model.errors import BadInput
from tuirunner.model.spec import OF_SCHEDULE, JobSpec, ScheduleSpec

_VARIABLE = re.compile(r"""([A-Za-z_][^\s=]*|"[^"=]+"|'[^'=]+')\s*=\s*(.*)""")
_ENTRY = re.compile(r"(@\S*+|(?:\S++\s++){4}\S++)\s*+(.*)")


class Crontab(NamedTuple):
    schedules: list[ScheduleSpec]
    refused: list[str]  # for each line that could not be taken, its place and why
    # One for each line that was imported, but will behave differently than under cron.
    notes: list[str]


def read_crontab(path: str, overrides: Mapping[str, object] | None = None) -> Crontab:
    """`-` is standard input. `overrides` are fields for every schedule."""
    overrides = checked_fields(overrides or {}, OF_SCHEDULE)
    name, lines = file_name(path), read_text(path).split("\n")
    if len(lines) > MAX_SCHEDULES + 1:
        raise BadInput(f"{name}: longer than the limit of {MAX_SCHEDULES:,} lines")
    of_system = os.path.abspath(path).startswith(("/etc/crontab", "/etc/cron.d/"))
    variables: dict[str, str] = {}
    schedules: dict[str, ScheduleSpec] = {}
    refused, notes = [], []
    for number, line in enumerate(map(str.strip, lines), 1):
        place = f"{name}, line {number}"
        if not line or line.startswith("#"):
            continue
        if variable := _VARIABLE.fullmatch(line):
            key, value = map(_unquoted, variable.groups())
            variables[key] = value
            if len(variables) > MAX_ITEMS:
                raise BadInput(f"{place}: more than the limit of {MAX_ITEMS:,} variables")
            if key == "MAILTO" and value:
                notes.append(f"{place}: no mail is sent; output is kept in each job's log")
            continue
        try:
            parsed = checked_fields(_fields(line, variables, of_system), OF_SCHEDULE)
            if parsed["name"] in schedules:  # the same line again
                parsed["name"] += f"-{number}"
            defaults = JobSpec("", project="cron", cwd=os.path.expanduser("~"))
            schedules[parsed["name"]] = build_schedule(overlay(parsed, overrides), defaults)
        except BadInput as error:
            refused.append(f"{place}: {error}")
    return Crontab(list(schedules.values()), refused, notes)


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _fields(line: str, variables: dict[str, str], of_system: bool) -> dict[str, object]:
    if not (entry := _ENTRY.fullmatch(line)):
        raise BadInput("is neither NAME=VALUE nor five time fields and a command")
    when, command = entry.groups()
    if when.lower() == "@reboot":
        raise BadInput("@reboot is not a time; start such a command from a systemd unit")
    if of_system or command.split()[:1] == ["root"]:
        raise BadInput(
            "names a user, as a system crontab does, but jobs run as the user who imports them; "
            "copy the line without that column"
        )
    shell = variables.get("SHELL", "/bin/sh")
    command, text = _split_at_percent(command)
    if text:
        command = shlex.join(["printf", "%s", text]) + " | " + shlex.join([shell, "-c", command])
    return {
        "name": _name(line),
        "cron": when,
        "command": command,
        "shell": "/bin/sh" if text else shell,
        "cwd": variables.get("HOME"),
        "env": {key: value for key, value in variables.items() if key != "CRON_TZ"},
        "timezone": variables.get("CRON_TZ") or None,
        # Cron never catches up on a missed time, and never skips a run because the last is still
        # going.
        "catch_up": "none",
        "overlap": "queue",
    }


def _split_at_percent(command: str) -> tuple[str, str]:
    """The first bare % ends the command. What follows is its input, with each % a line end."""
    lines = [""]
    for piece in re.findall(r"\\.?|%|[^\\%]+", command):
        if piece == "%":
            lines.append("")
        else:
            lines[-1] += "%" if piece == "\\%" else piece
    text = "\n".join(lines[1:])
    return lines[0], text if not text or text.endswith("\n") else text + "\n"


def _name(line: str) -> str:
    """A line always gets the same name, so that importing it again replaces its schedule."""
    fields = line.split()
    command = re.split("&&|[|<>;%]", " ".join(fields[1 if line.startswith("@") else 5 :]))
    words = [word for part in command if not part.startswith("cd ") for word in part.split()]
    program = next((word for word in words if "=" not in word), "")
    stem = re.sub(r"[^\w-]", "", os.path.splitext(os.path.basename(program))[0])[:30] or "cron"
    return f"{stem}-{zlib.crc32(' '.join(fields).encode()):08x}"
