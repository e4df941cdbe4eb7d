"""Submitting a file of jobs."""

import os
from collections.abc import Mapping

from tuirunner.client.submitting import Submission, SubmitOptions
from tuirunner.formats.jobfile import read_job_file
from tuirunner.formats.jobs import defaults_for_file, read_job
from tuirunner.formats.jsonl import read_jsonl
from tuirunner.model.errors import BadInput
from tuirunner.model.ids import Ids
from tuirunner.store import schedules
from tuirunner.store.database import Database
from tuirunner.store.ledger import Ledger


def submit_file(
    db: Database, path: str, overrides: Mapping[str, object] | None, options: SubmitOptions
) -> Ids:
    path = os.fspath(path)
    if path.lower().endswith((".jsonl", ".ndjson")):
        [defaults] = read_job({**(overrides or {}), "command": "-"}, defaults_for_file(path))
        try:
            file = open(path, "rb")  # noqa: SIM115 - only this error is about the file
        except OSError as error:
            raise BadInput(f"{path}: {error.strerror}") from None
        with file:
            specs = read_jsonl(file, path, defaults._replace(command=""))
            return Submission(db, options).store_stream(specs)
    job_file = read_job_file(path, overrides)

    def replace_schedules(ledger: Ledger) -> None:
        source = os.path.realpath(path)
        schedules.replace(ledger, job_file.schedules, source, options.get("environ"))

    return Submission(db, options, replace_schedules).store_list(job_file.jobs)
