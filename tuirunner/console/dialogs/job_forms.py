"""The forms for submitting a job and for editing one, made from the table of job fields."""

import asyncio
import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

from tuirunner.client.queue import Queue
from tuirunner.client.submission import Receipt, SubmitOptions
from tuirunner.console.data.activity import Progress
from tuirunner.console.data.context import Context
from tuirunner.console.dialogs.form import Entry, Form
from tuirunner.console.lines import Span
from tuirunner.console.widgets.line_input import Completer
from tuirunner.jobspec import values
from tuirunner.jobspec.faults import FieldError
from tuirunner.jobspec.fields import PARSERS
from tuirunner.jobspec.jobs import defaults_here, read_job
from tuirunner.model.errors import BadInput, StoreError
from tuirunner.model.fields import Field
from tuirunner.model.spec import JOB_FIELDS, OF_JOB, JobSpec
from tuirunner.model.units import exact_size, format_duration, format_priority
from tuirunner.model.views import Job
from tuirunner.present.resources import too_big
from tuirunner.present.text import command_text, counted, plain

FILE = "file"
PATIENCE = 2.0  # seconds that the form stays open, so that it can show a fault in a job file
MOST_LISTED = 10_000  # entries of a folder that completion reads, since the screen waits for it
FIRST = ("command", "project", "priority", "name", FILE)
# These lists hold free text, so they are split as a shell would, and not at commas.
SHELL_WORDS = ("args", "each", "inputs", "outputs")
_UNSET = JobSpec("")
_VALUES_OF_KIND = {"flag": ("false", "true"), "priority": ("high", "low", "normal")}


async def open_submit(data: Context, project: str | None, like: JobSpec | None = None) -> None:
    """Open an empty form that suggests this project, or one that is filled in `like` a job."""
    blank = defaults_here()
    blank = blank._replace(project=project or blank.project)
    # A copy leaves out the fields that only made sense at the time of the original.
    base = like._replace(unique=None, delay=None, at=None, hold=False) if like else blank
    history: list[str] = []
    # The form must open even without the store, or a command typed ahead would act as keys.
    with suppress(StoreError):
        history += map(command_text, await data.backend.status.call(Queue.recent_commands))
    entries = [_entry(data, field, base, blank) for field in JOB_FIELDS]
    entries[0].history, entries[0].complete = history, lambda _: history
    help_text = "A TOML or JSON Lines file of jobs, to submit in place of a command"
    entries.append(
        Entry(FILE, "job file", help_text, complete=partial(_paths, (".toml", ".jsonl")))
    )
    submit = partial(_submit, data, base, blank)
    Form(data, "Submit", "submit", _in_order(entries), submit, subject=("submit", like)).open()


async def open_edit(data: Context, job_id: int, on_error: Callable[[str, str], None]) -> None:
    """A draft keeps the job from starting for as long as the form is open."""
    # The connection's thread puts the draft here, so it can be closed even if Esc ends the wait.
    opened = ExitStack()

    def close() -> None:
        try:
            opened.close()
        except StoreError as error:
            on_error(f"Job {job_id} may be held until you quit", str(error))

    close_draft = partial(data.backend.writes.clean_up, close)
    try:
        draft = await data.backend.writes.call(
            lambda queue: opened.enter_context(queue.draft(job_id))
        )
    except asyncio.CancelledError:
        close_draft()
        raise
    base, blank = draft.spec, _UNSET._replace(cwd=draft.spec.cwd)
    fields = [field for field in JOB_FIELDS if field.name in JobSpec._fields]

    async def save(entries: dict[str, Entry]) -> None:
        (spec,) = _read(entries, base, blank)
        changed = await data.changes.make(lambda _: draft.save(spec))
        data.activity.say(f"Edited job {job_id}" if changed else f"Job {job_id} is unchanged")

    entries = _in_order([_entry(data, field, base, blank) for field in fields])
    intro = [[Span("The job does not start while this form is open.", "muted")]]
    title = f"Edit job {job_id}"
    Form(
        data, title, "save", entries, save, intro=intro, subject=title, on_close=close_draft
    ).open()


def open_timeout(data: Context, job: Job) -> None:
    """The one field that can change while a job runs."""

    async def save(entries: dict[str, Entry]) -> None:
        if entries["timeout"].changed:
            fields = {"timeout": entries["timeout"].text.strip() or None}
            await data.changes.make(lambda queue: queue.set_fields(job.id, fields))
            data.activity.say(f"Changed the timeout of job {job.id}")

    entry = _entry(data, OF_JOB["timeout"], job.spec, _UNSET)
    intro = [
        [
            Span(
                "It is running, so only its timeout can change. That counts from its start.",
                "muted",
            )
        ]
    ]
    Form(data, f"Edit job {job.id}", "save", [entry], save, intro=intro).open()


async def _submit(data: Context, base: JobSpec, blank: JobSpec, entries: dict[str, Entry]) -> None:
    path = entries[FILE].text.strip()
    if path and entries["command"].text.strip():
        raise FieldError(FILE, "give a command or a job file, not both")
    given = _given(entries, base)
    if path:  # As with `add --file`, the other fields are laid over the file's.
        work = partial(_store_file, path, given)
    elif given.keys() - set(JobSpec._fields):  # Fields such as `each` can make very many jobs.
        work = partial(_store, _read(entries, base, blank))
    else:
        store = partial(_store, list(_read(entries, base, blank)), progress=Progress(""))
        return data.activity.say(await data.changes.make(store))
    return await data.changes.start("Submitting", work, PATIENCE)


def _store_file(path: str, fields: dict[str, object], queue: Queue, progress: Progress) -> str:
    receipt = Receipt()
    try:
        queue.submit_file(os.path.expanduser(path), fields, **_options(receipt, progress))
    except BadInput as error:
        raise FieldError(FILE, str(error)) from None
    removed = ", ".join(receipt.removed_schedules)
    return (
        _submitted(receipt)
        + _too_big(receipt, queue)
        + (f"; removed schedules: {removed}" if removed else "")
    )


def _store(specs: Iterable[JobSpec], queue: Queue, progress: Progress) -> str:
    receipt = Receipt()
    queue.submit_many(specs, **_options(receipt, progress))
    return _submitted(receipt) + _too_big(receipt, queue)


def _options(receipt: Receipt, progress: Progress) -> SubmitOptions:
    return SubmitOptions(
        receipt=receipt, if_full="refuse", on_stored=lambda _: progress.report(len(receipt.ids), 0)
    )


def _too_big(receipt: Receipt, queue: Queue) -> str:
    jobs = {shape: f". Job {job_id}" for shape, job_id in receipt.shapes.items()}
    return next(too_big(jobs, queue.runners()), "") if jobs else ""


def _submitted(receipt: Receipt) -> str:
    if len(receipt.ids) == 1 and receipt.reused:
        return f"Job {receipt.ids} has this unique value already, so nothing was submitted"
    if len(receipt.ids) == 1:
        return f"Submitted job {receipt.ids}"
    said = f"Submitted {counted(len(receipt.new), 'job')}"
    return f"{said}; {receipt.reused:,} already there by unique value" if receipt.reused else said


def _read(entries: dict[str, Entry], base: JobSpec, blank: JobSpec) -> Iterator[JobSpec]:
    """Parse only the entries that were changed. The text of another may be a rounded value."""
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
    is_argv = OF_JOB[name].kind == "command" and isinstance(base.command, tuple)
    return values.shell_words(text) if is_argv or name in SHELL_WORDS else text


def _entry(data: Context, field: Field, base: JobSpec, blank: JobSpec) -> Entry:
    name = field.name
    value, usual = getattr(base, name, None), getattr(blank, name, None)
    values_of_kind = _VALUES_OF_KIND.get(field.kind, field.choices)
    is_shell_line = field.kind == "command" and not isinstance(value, tuple)
    # A field needs no line here, unless there is more to suggest than its kind tells.
    completers: dict[str, Completer] = {
        "project": lambda _: data.monitor.projects,
        "timeout": lambda _: ("none",),
        "cwd": partial(_paths, ()),
        "table": partial(_paths, (".csv", ".tsv")),
    }
    return Entry(
        name,
        name.replace("_", " "),
        "A line for the shell" if is_shell_line else field.help,
        initial="" if value == usual else _text(field, value),
        placeholder=plain(usual) if isinstance(usual, str) else field.default,
        check=lambda text: PARSERS[name](_value(base, name, text)),
        complete=completers.get(name, lambda _: values_of_kind),
        choices=values_of_kind if field.kind in ("flag", "choice") else (),
        secret=name == "env" and bool(value),  # the environment may hold secrets
    )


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
