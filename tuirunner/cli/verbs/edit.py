"""`edit`: a job's fields as TOML in the user's editor, or the same values for many jobs."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice

from tuirunner.cli.connection import open_queue, say_if_too_big
from tuirunner.cli.interrupts import Interrupts
from tuirunner.cli.output.messages import complain, say
from tuirunner.cli.parsing.arguments import DRY_RUN, Arguments, Option, Verb
from tuirunner.cli.parsing.job_options import settings_of_fields
from tuirunner.cli.parsing.selection import SELECTION_OPTIONS, one_job, required_selection
from tuirunner.cli.verbs.operations import metered, report
from tuirunner.client.queue import Queue
from tuirunner.jobspec.export import job_from_toml, job_to_toml
from tuirunner.jobspec.faults import FieldError
from tuirunner.jobspec.files import read_text
from tuirunner.jobspec.jobfile import MAX_JOB_FILE
from tuirunner.model.errors import BadInput, Refused, TuirunnerError
from tuirunner.model.operations import EDIT
from tuirunner.model.resources import Request
from tuirunner.model.spec import JobSpec

_MOST_CHECKED = 200  # of the changed jobs, for whether a runner could fit them
_HEADING = "# Job {}. Add any field of a job file, or delete one to get its default.\n"


@Verb(
    "SELECTION",
    Option("set", "FIELD=VALUE", "Change this field, with no editor", repeats=True),
    *SELECTION_OPTIONS,
    DRY_RUN,
    examples="""
        tuirunner edit 4
        tuirunner edit 2 && tuirunner retry 2    # mend a failed job, and run it again
        tuirunner edit 4-7 --set timeout=2h --set env=DEBUG=1
    """,
)
def edit(args: Arguments) -> int:
    """Open a job that is not running as TOML in `$VISUAL` or `$EDITOR`. It does not start while
    the editor is open. Only the fields that you change are stored.

    With `--set`, change any number of jobs. The fields are a job file's. Repeat it for a list;
    `env` and `params` are added to; and no value, as in `key=`, gives the default. Each job's
    parameters are filled in at placeholders such as `{lr}`. Of a running job, only `timeout` can
    change, which still counts from its start.
    """
    dry_run = args.flag("dry-run")
    if args.flag("set"):
        return _set(args, dry_run)
    if len(args.words) != 1 or any(args.flag(option.name) for option in SELECTION_OPTIONS):
        raise args.misuse("`edit` needs one job's ID for the editor, or --set to change many")
    # A closed terminal must still end the draft, or the job would wait for it to expire.
    signal.signal(signal.SIGHUP, lambda number, _: sys.exit(128 + number))
    with open_queue(args) as queue:
        job = queue.job(one_job(queue, args.words[0]))
        if dry_run:
            ((_, spec),) = queue.specs(job.id)
            edited = _edit(job.id, spec, lambda edited: edited != spec)
        else:
            with queue.draft(job.id) as draft:
                edited = _edit(job.id, draft.spec, draft.save)
            _say_if_too_big(queue, [job.id] if edited else [])
    if edited is None:
        say(f"Job {job.id} is unchanged.")
    elif dry_run:
        print(job_to_toml(edited), end="")
        say(f"Would change job {job.id} to this.")
    else:
        say(f"Changed job {job.id}." + (" `retry` runs it again." if job.final else ""))
    return 0


def _set(args: Arguments, dry_run: bool) -> int:
    selection = required_selection(args)
    with open_queue(args) as queue:
        try:
            method = partial(queue.set_fields, fields=settings_of_fields(args, queue))
            changed = metered(EDIT, method, selection, dry_run=dry_run)
        except FieldError as error:
            raise BadInput(f"--set {error}") from None
        report(changed, EDIT.do, EDIT.did, dry_run)
        _say_if_too_big(queue, () if dry_run else changed.ids)
    return 1 if changed.refusals else 0


def _say_if_too_big(queue: Queue, ids: Iterable[int]) -> None:
    jobs: dict[Request, str] = {}
    for job in queue.page(islice(ids, _MOST_CHECKED), limit=_MOST_CHECKED, order="oldest"):
        jobs.setdefault(Request.of(job.spec), f"Job {job.id}")
    say_if_too_big(jobs, queue.runners())


def _edit(job_id: int, spec: JobSpec, save: Callable[[JobSpec], bool]) -> JobSpec | None:
    """The new spec once it is stored, or None if there was no change."""
    editor = _editor()
    before = _HEADING.format(job_id) + job_to_toml(spec)
    descriptor, path = tempfile.mkstemp(".toml", f"tuirunner-job-{job_id}-")
    with open(descriptor, "w", encoding="utf-8") as file:
        file.write(before)
    while True:
        if status := _run_editor(editor, path):
            os.unlink(path)
            raise Refused(f"the editor ended with status {status}, so job {job_id} is unchanged")
        try:
            edited = job_from_toml(read_text(path, MAX_JOB_FILE), spec, f"job {job_id}")
            changed = save(edited)
        except TuirunnerError as error:
            if not sys.stdin.isatty():
                say(f"Your edit is kept in {path}.")
                raise
            complain(str(error))
            say(f"Enter edits it again. Ctrl+C gives up, and leaves your edit in {path}.")
            if not sys.stdin.readline():
                raise KeyboardInterrupt from None
        else:
            os.unlink(path)
            return edited if changed else None


def _editor() -> str:
    chosen = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not (chosen or sys.stdin.isatty()):
        raise Refused("`edit` needs a terminal, or an $EDITOR that works without one")
    return chosen or "vi"


def _run_editor(editor: str, path: str) -> int:
    with Interrupts():  # while it runs, Ctrl+C is one of the editor's keys
        return subprocess.call(["/bin/sh", "-c", f'trap : INT; {editor} "$1"', "sh", path])
