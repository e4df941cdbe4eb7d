"""`edit`: a job's fields as TOML, in the user's editor."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable

from tuirunner.cli.connection import open_queue
from tuirunner.cli.interrupts import Interrupts
from tuirunner.cli.output.messages import complain, say
from tuirunner.cli.parsing.arguments import DRY_RUN, Arguments, Verb
from tuirunner.cli.parsing.selection import one_job
from tuirunner.jobspec.export import job_from_toml, job_to_toml
from tuirunner.jobspec.files import read_text
from tuirunner.jobspec.jobfile import MAX_JOB_FILE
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
    """Open a job that is not running as TOML in `$VISUAL` or `$EDITOR`. It does not start while
    the editor is open. Only the fields that you change are stored.
    """
    dry_run = args.flag("dry-run")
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
    if edited is None:
        say(f"Job {job.id} is unchanged.")
    elif dry_run:
        print(job_to_toml(edited), end="")
        say(f"Would change job {job.id} to this.")
    else:
        say(f"Changed job {job.id}." + (" `retry` runs it again." if job.final else ""))
    return 0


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
