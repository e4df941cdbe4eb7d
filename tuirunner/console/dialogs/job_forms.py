"""The forms for submitting a job and for editing one."""

import asyncio
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import partial

from tuirunner.client.queue import Queue
from tuirunner.client.submission import Receipt, SubmitOptions
from tuirunner.console.data.activity import Progress
from tuirunner.console.data.context import Context
from tuirunner.console.data.preview import Preview
from tuirunner.console.dialogs.form import Entry, Form
from tuirunner.console.dialogs.job_entries import FILE, SUBMIT_FIELDS, JobEntries
from tuirunner.console.dialogs.topic_form import TopicForm
from tuirunner.console.lines import Span
from tuirunner.jobspec.faults import FieldError
from tuirunner.jobspec.jobs import defaults_here
from tuirunner.model.errors import BadInput, StoreError
from tuirunner.model.groups import MARK
from tuirunner.model.selection import Selection
from tuirunner.model.spec import CALL_FIELDS, OF_JOB, STORED_FIELDS, JobSpec
from tuirunner.model.views import Job
from tuirunner.present.resources import too_big
from tuirunner.present.text import command_text, counted

PATIENCE = 2.0  # seconds that the form stays open, so that it can show a fault in a job file
# These tell one job of a group from another, or are not a job's to change.
_NOT_FOR_A_GROUP = {
    "command",
    "args",
    "name",
    "params",
    "unique",
    "group",
    "group_limit",
    *CALL_FIELDS,
}
_UNSET = JobSpec("")


async def open_submit(
    data: Context, project: str | None, like: JobSpec | None = None, first: str | None = None
) -> None:
    """Open an empty form that suggests this project, or one that is filled in `like` a job."""
    blank = defaults_here()
    blank = blank._replace(project=project or blank.project)
    # A copy leaves out the fields that only made sense at the time of the original.
    base = like._replace(unique=None, delay=None, at=None, hold=False) if like else blank
    history: list[str] = []
    # The form must open even without the store, or a command typed ahead would act as keys.
    with suppress(StoreError):
        history += map(command_text, await data.backend.status.call(Queue.recent_commands))
    fields = JobEntries(data.monitor, SUBMIT_FIELDS, base, blank)
    fields["command"].history, fields["command"].complete = history, lambda _: history
    TopicForm(
        *(data, "Submit", "submit", fields.in_order, lambda _: _submit(data, fields)),
        subject=("submit", like),
        first=first,
        preview=Preview(data.backend, fields.expansion),
    ).open()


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
    fields = JobEntries(
        data.monitor, STORED_FIELDS, draft.spec, _UNSET._replace(cwd=draft.spec.cwd)
    )

    async def save(_: object) -> None:
        (spec,) = fields.jobs()
        changed = await data.changes.make(lambda _: draft.save(spec))
        data.activity.say(f"Edited job {job_id}" if changed else f"Job {job_id} is unchanged")

    intro = [[Span("The job does not start while this form is open.", "muted")]]
    title = f"Edit job {job_id}"
    TopicForm(
        data, title, "save", fields.in_order, save, intro=intro, subject=title, on_close=close_draft
    ).open()


def open_group_edit(data: Context, name: str) -> None:
    offered = [field for field in STORED_FIELDS if field.name not in _NOT_FOR_A_GROUP]
    fields = JobEntries(data.monitor, offered, _UNSET, _UNSET)
    for entry in fields.in_order:
        entry.placeholder = "as it is"

    async def save(_: object) -> None:
        if given := fields.given():
            await data.changes.start("Editing", partial(_set_fields, name, given), PATIENCE)

    intro = [[Span("What you fill in is given to each of its jobs that is not running.", "muted")]]
    title = f"Edit {MARK}{name}"
    TopicForm(data, title, "save", fields.in_order, save, intro=intro, subject=title).open()


def _set_fields(name: str, given: dict[str, object], queue: Queue, progress: Progress) -> str:
    changed = queue.set_fields(Selection(groups=(name,)), given, progress=progress.report)
    said = f"Changed {counted(len(changed.ids))} of {MARK}{name}"
    return f"{said}; {changed.refusals[0]}" if changed.refusals else said


def open_timeout(data: Context, job: Job) -> None:
    """The one field that can change while a job runs."""

    async def save(entries: dict[str, Entry]) -> None:
        if entries["timeout"].changed:
            fields = {"timeout": entries["timeout"].text.strip() or None}
            await data.changes.make(lambda queue: queue.set_fields(job.id, fields))
            data.activity.say(f"Changed the timeout of job {job.id}")

    entries = JobEntries(data.monitor, [OF_JOB["timeout"]], job.spec, _UNSET).in_order
    only = "It is running, so only its timeout can change. That counts from its start."
    Form(data, f"Edit job {job.id}", "save", entries, save, intro=[[Span(only, "muted")]]).open()


async def _submit(data: Context, entries: JobEntries) -> None:
    path = entries[FILE].text.strip()
    if path and entries["command"].text.strip():
        raise FieldError(FILE, "give a command or a job file, not both")
    given, receipt = entries.given(), Receipt()
    go_there = partial(data.on_submitted, receipt)
    if path:  # As with `add --file`, the other fields are laid over the file's.
        work = partial(_store_file, path, given, receipt)
    elif given.keys() - set(JobSpec._fields):  # Fields such as `each` can make very many jobs.
        work = partial(_store, entries.jobs(), receipt)
    else:
        store = partial(_store, list(entries.jobs()), receipt, progress=Progress(""))
        return data.activity.say(await data.changes.make(store, go_there))
    return await data.changes.start("Submitting", work, PATIENCE, before_reload=go_there)


def _store_file(
    path: str, fields: dict[str, object], receipt: Receipt, queue: Queue, progress: Progress
) -> str:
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


def _store(specs: Iterable[JobSpec], receipt: Receipt, queue: Queue, progress: Progress) -> str:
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
