"""The forms for submitting a job and for editing one, made from the table of job fields."""

import asyncio
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from tuirunner.client.queue import Queue
from tuirunner.console.changes import Progress
from tuirunner.console.dialogs.editor import Completer
from tuirunner.console.dialogs.form import Entry, Form
from tuirunner.console.lines import Span
from tuirunner.formats import values
from tuirunner.formats.faults import FieldError
from tuirunner.formats.fields import JOB_FIELDS, OF_JOB, Field
from tuirunner.formats.jobs import defaults_here, read_job
from tuirunner.formats.text import command_text, counted, plain
from tuirunner.model.errors import BadInput, StoreError
from tuirunner.model.ids import Ids
from tuirunner.model.spec import JobSpec
from tuirunner.model.units import format_duration, format_priority

if TYPE_CHECKING:
    from tuirunner.console.app import Console

FILE = "file"
PATIENCE = 2.0  # for a fault in a job file to be found while its form is still open
MOST_LISTED = 10_000  # of a folder's entries, since the screen waits for this
FIRST = ("command", "project", "priority", "name", FILE)
_UNSET = JobSpec("")
_PRIORITIES = ("high", "low", "normal")


async def open_submit(app: "Console", like: JobSpec | None = None) -> None:
    blank = defaults_here()
    blank = blank._replace(project=app.jobs.projects.project or blank.project)
    # What ties a job to one moment is not copied.
    base = like._replace(unique=None, delay=None, at=None, hold=False) if like else blank
    history: list[str] = []
    with suppress(StoreError):  # the form must open, or the command would be typed as keys
        history += map(command_text, await app.links.status.call(Queue.history))
    entries = [_entry(app, field, base, blank) for field in JOB_FIELDS]
    entries[0].history, entries[0].editor.complete = history, lambda _: history
    help_text = "A TOML or JSON Lines file of jobs, to submit in place of a command"
    entries.append(
        Entry(FILE, "job file", help_text, complete=partial(_paths, (".toml", ".jsonl")))
    )
    submit = partial(_submit, app, base, blank)
    await app.open(Form("Submit", "submit", _in_order(entries), submit, subject=("submit", like)))


async def open_edit(app: "Console", job_id: int) -> None:
    """A draft keeps the job from starting for as long as the form is open."""
    # The link's thread puts the draft here, so it is found even if Esc stops the wait for it.
    opened = ExitStack()
    close_draft = partial(_close_draft, app, job_id, opened)
    try:
        draft = await app.links.writes.call(lambda queue: opened.enter_context(queue.draft(job_id)))
    except asyncio.CancelledError:
        close_draft()
        raise
    base, blank = draft.spec, _UNSET._replace(cwd=draft.spec.cwd)
    fields = [field for field in JOB_FIELDS if field.name in JobSpec._fields]

    async def save(entries: dict[str, Entry]) -> None:
        (spec,) = _read(entries, base, blank)
        changed = await app.changes.make(lambda _: draft.save(spec))
        app.say(f"Edited job {job_id}" if changed else f"Job {job_id} is unchanged")

    entries = _in_order([_entry(app, field, base, blank) for field in fields])
    intro = [[Span("The job does not start while this form is open.", "muted")]]
    title = f"Edit job {job_id}"
    await app.open(
        Form(title, "save", entries, save, intro=intro, subject=title, on_close=close_draft)
    )


def _close_draft(app: "Console", job_id: int, opened: ExitStack) -> None:
    def close() -> None:
        try:
            opened.close()
        except StoreError as error:
            title = f"Job {job_id} may be held until you quit"
            app.toast(str(error), title=title, severity="error")

    app.links.writes.clean_up(close)


async def _submit(app: "Console", base: JobSpec, blank: JobSpec, entries: dict[str, Entry]) -> None:
    if path := entries[FILE].text.strip():
        if entries["command"].text.strip():
            raise FieldError(FILE, "give a command or a job file, not both")
        # As with `add --file`, the other fields are laid over the file's.
        work = partial(_store_file, path, _given(entries, base))
    elif entries["each"].text or entries["matrix"].text:
        work = partial(_store, _read(entries, base, blank))
    else:
        specs = list(_read(entries, base, blank))
        ids = await app.changes.make(lambda queue: queue.submit_many(specs, if_full="refuse"))
        return app.say(_submitted(ids))
    return await app.changes.start("Submitting", work, PATIENCE)


def _store_file(path: str, fields: dict[str, object], queue: Queue, progress: Progress) -> str:
    try:
        ids = queue.submit_file(
            os.path.expanduser(path), fields, if_full="refuse", on_stored=_counter(progress)
        )
    except BadInput as error:
        raise FieldError(FILE, str(error)) from None
    return _submitted(ids)


def _store(specs: Iterator[JobSpec], queue: Queue, progress: Progress) -> str:
    return _submitted(queue.submit_many(specs, if_full="refuse", on_stored=_counter(progress)))


def _counter(progress: Progress) -> Callable[[Ids], None]:
    stored = Ids()

    def note(ids: Ids) -> None:
        stored.extend(ids)
        progress(len(stored), 0)

    return note


def _submitted(ids: Ids) -> str:
    return f"Submitted job {ids}" if len(ids) == 1 else f"Submitted {counted(len(ids), 'job')}"


def _read(entries: dict[str, Entry], base: JobSpec, blank: JobSpec) -> Iterator[JobSpec]:
    """Only what was changed is read back, so the rest stays exact however it was shown."""
    changed = [name for name in base._fields if entries[name].changed]
    cleared = {name: getattr(blank, name) for name in changed}
    return read_job(_given(entries, base), base._replace(**cleared))


def _given(entries: dict[str, Entry], base: JobSpec) -> dict[str, object]:
    return {
        name: _value(base, name, entry.text)
        for name, entry in entries.items()
        if entry.changed and entry.text.strip() and name != FILE
    }


def _value(base: JobSpec, name: str, text: str) -> object:
    in_words = name in ("args", "each") or (name == "command" and isinstance(base.command, tuple))
    return values.shell_words(text) if in_words else text


def _entry(app: "Console", field: Field, base: JobSpec, blank: JobSpec) -> Entry:
    name = field.name
    value, usual = getattr(base, name, None), getattr(blank, name, None)
    choices = ("false", "true") if field.kind == "flag" else field.choices
    completers: dict[str, Completer] = {
        "project": lambda _: app.monitor.projects,
        "priority": lambda _: _PRIORITIES,
        "timeout": lambda _: ("none",),
        "cwd": partial(_paths, ()),
    }
    return Entry(
        name,
        name.replace("_", " "),
        "A line for the shell"
        if name == "command" and not isinstance(value, tuple)
        else field.help,
        initial="" if value == usual else _text(field, value),
        placeholder=plain(usual) if isinstance(usual, str) else field.default,
        check=lambda text: OF_JOB[name].parser(_value(base, name, text)),
        complete=completers.get(name, lambda _: choices),
        choices=choices,
        secret=name == "env" and bool(value),
    )


def _text(field: Field, value: Any) -> str:
    if field.kind == "table":
        return shlex.join(f"{name}={text}" for name, text in value)
    if field.name in ("command", "args") and isinstance(value, tuple):
        return shlex.join(value)
    if field.kind == "list":
        return ", ".join(map(str, value))
    if field.kind == "duration":
        return format_duration(value)
    if field.kind == "time":
        return datetime.fromtimestamp(value).isoformat(timespec="seconds")
    if field.kind == "priority":
        return format_priority(value)
    return str(value).lower() if field.kind == "flag" else str(value)


def _in_order(entries: Sequence[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda e: FIRST.index(e.name) if e.name in FIRST else len(FIRST))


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
