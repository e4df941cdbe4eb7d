"""Passing jobs' output on, one job after another, and saying what is missing from it."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from tuirunner.cli.output.messages import Painter, say, silence
from tuirunner.client.logs import Output, View
from tuirunner.client.queue import Queue
from tuirunner.model.errors import IncompleteOutput, NoSuchJob
from tuirunner.model.ids import Ids
from tuirunner.model.views import Job
from tuirunner.present.text import title


def print_logs(queue: Queue, ids: Ids, view: View, *, follow: bool) -> bool:
    """All on standard output. False if any of it is missing."""
    printer = _Printer(sys.stdout if len(ids) > 1 and not view.get("stream") else None)
    for job_id in ids:
        with printer.of(job_id):
            job = queue.job(job_id)
            if len(ids) > 1 and (view.get("attempt") or 0) > job.attempt and not follow:
                continue
            output = (queue.follow if follow else queue.output)(job_id, **view)
            printer.print(job, output, (("stdout", data) for data in output))
            if output.lacks_index and (view.get("stream") or view.get("timestamps")):
                say(
                    f"The log of job {job_id} has no record of streams or times, so all of it "
                    "counts as standard output, written when the job last started.",
                    "yellow",
                )
    return printer.whole


def relay(queue: Queue, ids: Ids) -> bool:
    """Follow the jobs as if they ran here in turn: each stream goes to the same one of ours, and
    headings go with the errors. False if any output is missing."""
    printer = _Printer(sys.stderr if len(ids) > 1 else None)
    for job_id in ids:
        with printer.of(job_id):
            output = queue.follow(job_id)
            # A person wants to see each attempt as it runs, and a program only the one that counts.
            pieces = output.apart(last_attempt_only=not sys.stdout.isatty())
            printer.print(job := queue.job(job_id), output, pieces)
            if job.spec.has_files and (job := queue.job(job_id)).up_to_date:
                say_that_it_did_not_run(queue, job)
    return printer.whole


def say_that_it_did_not_run(queue: Queue, job: Job) -> None:
    kept_from = queue.details(job.id).verdict.kept_from
    say(f"Job {job.id} was up to date, so it has no output. Job {kept_from} last ran it.")


def say_if_missing(job_id: int, why_gone: str | None, why_incomplete: str | None) -> bool:
    if why_gone:
        say(f"The log of job {job_id} is gone: {why_gone}.", "yellow")
    elif why_incomplete:
        say(f"The output of job {job_id} is not whole: {why_incomplete}.", "yellow")
    return bool(why_gone or why_incomplete)


class _Printer:
    def __init__(self, headings_on: TextIO | None) -> None:
        self.whole = True
        self._headings_on = headings_on
        self._gap = ""  # what leaves one blank line before the next heading

    @contextmanager
    def of(self, job_id: int) -> Iterator[None]:
        try:
            yield
        except NoSuchJob:
            say(f"Job {job_id} was discarded, and its log with it.", "yellow")
            self.whole = False

    def print(self, job: Job, output: Output, pieces: Iterable[tuple[str, bytes]]) -> None:
        if file := self._headings_on:
            heading = Painter(file)(f"==> {job.id} {title(job.spec)} <==", "bold")
            _write(file, f"{self._gap}{heading}\n".encode(file.encoding, "replace"))
        self._gap = "\n"
        with suppress(IncompleteOutput):
            for stream, data in pieces:
                _write(sys.stdout if stream == "stdout" else sys.stderr, data)
                self._gap = "\n" if data.endswith(b"\n") else "\n\n"
        self.whole &= not say_if_missing(job.id, output.why_gone, output.why_incomplete)


def _write(file: TextIO, data: bytes) -> None:
    try:
        file.flush()
        file.buffer.write(data)
        file.buffer.flush()
    except OSError:
        if file is sys.stdout:
            raise
        silence(file)  # the output goes on though nobody reads the errors
