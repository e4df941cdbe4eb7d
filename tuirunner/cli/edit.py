"""`edit`: a job's fields as TOML, in the user's editor."""

import os
import subprocess
import sys
import tempfile

from tuirunner.cli.arguments import DRY_RUN, Arguments, Verb
from tuirunner.cli.connecting import open_queue
from tuirunner.cli.interrupts import Interrupts
from tuirunner.cli.output import complain, say
from tuirunner.cli.selecting import one_job
from tuirunner.client.queue import Queue
from tuirunner.formats.export import job_from_toml, job_to_toml
from tuirunner.formats.files import read_text
from tuirunner.formats.jobfile import MAX_JOB_FILE
from tuirunner.model.errors import Refused, TuirunnerError
from tuirunner.model.spec import JobSpec

_HEADING = "# Job {}. Add any field of a job file, or delete one to get its default.\n"


@Verb(
    "ID",
    DRY_RUN,
    examples="""
        tuirunner edit 4
        tuirunner edit 2 && tuirunner retry 2    # mend a failed job, and run it again
    """,
)
def edit(args: Arguments) -> int:
    """Open a job that is not running as TOML in `$VISUAL` or `$EDITOR`. A waiting job is held
    while the editor is open, so that it does not start as it was.
    """
    dry_run = args.flag("dry-run")
    with open_queue(args) as queue:
        job = queue.job(one_job(queue, args.words[0]))
        ((_, spec),) = queue.specs(job.id)
        held_by_us = not (dry_run or job.final or spec.hold) and bool(queue.hold(job.id).ids)
        if queue.job(job.id).state == "running":
            raise Refused(f"job {job.id} is running; cancel it first, or edit it once it has ended")
        edited = None
        try:
            edited = _edit(queue, job.id, spec, dry_run)
        finally:
            if held_by_us and edited is None:
                queue.release(job.id)
    if edited is None:
        say(f"Job {job.id} is unchanged.")
    elif dry_run:
        print(job_to_toml(edited), end="")
        say(f"Would change job {job.id} to this.")
    else:
        say(f"Changed job {job.id}." + (" `retry` runs it again." if job.final else ""))
    return 0


def _edit(queue: Queue, job_id: int, spec: JobSpec, dry_run: bool) -> JobSpec | None:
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
            text = read_text(path, MAX_JOB_FILE)
            edited = None if text == before else job_from_toml(text, spec, f"job {job_id}")
            if edited and not dry_run:
                queue.edit(job_id, edited)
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
            return edited


def _editor() -> str:
    chosen = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not (chosen or sys.stdin.isatty()):
        raise Refused("`edit` needs a terminal, or an $EDITOR that works without one")
    return chosen or "vi"


def _run_editor(editor: str, path: str) -> int:
    with Interrupts():  # while it runs, Ctrl+C is one of the editor's keys
        return subprocess.call(["/bin/sh", "-c", f'trap : INT; {editor} "$1"', "sh", path])
