"""The part of the queue that submits jobs, which is all that a plain `add` loads."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any, Unpack

from tuirunner.client.base import Client
from tuirunner.client.submission import Receipt, Submission, SubmitOptions
from tuirunner.jobspec.jobs import defaults_here, read_job, read_jobs
from tuirunner.jobspec.locales import fields_from_locale, jobs_from_locale
from tuirunner.jobspec.sources import from_file
from tuirunner.model.errors import BadInput
from tuirunner.model.ids import Ids
from tuirunner.model.spec import EXPANDS, JobSpec


def as_from_python(spec: JobSpec) -> JobSpec:
    """A call that a program gives runs on that program's interpreter."""
    if not spec.call:
        return spec
    from tuirunner.jobspec.importable import with_this_interpreter

    return with_this_interpreter(spec)


def check_alone(spec: JobSpec) -> None:
    """For a job that is a submission of its own."""
    if spec.group_limit and not spec.group:
        raise BadInput("`group_limit` would limit only this job: give `group` too, to share it")


class Producer(Client):
    def submit(
        self,
        command: str | Sequence[str] | None = None,
        *,
        connection: Any = None,
        **fields: object,
    ) -> int:
        """Store one job, given a job file's fields, and return its id once it is on disk.

        Given the caller's psycopg `connection`, the job exists only if its transaction commits.
        """
        for name in fields.keys() & EXPANDS:
            raise BadInput(f"`{name}` makes several jobs: give it to submit_many")
        [spec] = read_job(fields_from_locale({"command": command, **fields}), defaults_here())
        check_alone(spec := as_from_python(spec))
        if connection is not None:
            from tuirunner.store.jobs import inbox

            return inbox.enqueue(self._db, connection, spec)
        [job_id] = self.submit_many([spec])
        return job_id

    def submit_many(
        self,
        jobs: Iterable[JobSpec | Mapping[str, object] | str | None],
        **options: Unpack[SubmitOptions],
    ) -> Ids:
        """Store command lines, or tables of a job file's fields.

        A list or tuple is checked whole first, may name its own jobs in `needs` in any order, and
        up to 10,000 is stored whole or not at all. Any other iterable is streamed; a None in it
        means "no more for now", and stores what has come so far. `on_stored` gets each chunk's
        ids once they are on disk. `on_full` is called at each poll while waiting for room, and
        `on_linked` after each chunk of storing very many dependencies; both may raise to give up.
        """
        if isinstance(jobs, str | Mapping):
            raise BadInput("submit_many takes many jobs; give one to submit")
        self._admit_inbox()
        specs = read_jobs(jobs_from_locale(jobs), defaults_here(), as_from_python)
        submission = Submission(self._db, options)
        if isinstance(jobs, list | tuple):
            return submission.store_list(list(filter(None, specs)))
        return submission.store_stream(specs)

    def submit_file(
        self,
        path: str | os.PathLike[str],
        overrides: Mapping[str, object] | None = None,
        *,
        only: str | Iterable[str] | None = None,
        **options: Unpack[SubmitOptions],
    ) -> Ids:
        """A TOML job file, whose schedules replace those that it gave before, or JSON Lines.
        With `only`, just the jobs of these names and what they need, and no schedule."""
        overrides = fields_from_locale(dict(overrides or {}))
        with closing(from_file(os.fspath(path), overrides)) as source:
            if only is not None:
                from tuirunner.jobspec.only import narrowed

                [source] = narrowed([source], [only] if isinstance(only, str) else only)
            options |= {"schedules": source.schedule_set}
            return self.submit_many(source.jobs, **options)

    def halted(self, receipt: Receipt) -> bool:
        """Whether `max_failures` has stopped a group of this submission."""
        from tuirunner.store.jobs import max_failures

        return bool(max_failures.halted(self._db, receipt.groups))

    def failed_before(self, receipt: Receipt) -> list[str]:
        """The groups of this submission whose earlier jobs keep a `needs` from being met."""
        from tuirunner.store.query import groups

        return groups.failed_before(self._db, receipt.groups, receipt.first_job or 0)
