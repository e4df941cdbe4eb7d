"""The part of the queue that changes recurring jobs."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from tuirunner.client.base import Client
from tuirunner.client.producer import as_from_python
from tuirunner.jobspec.jobs import defaults_here, read_schedule
from tuirunner.jobspec.locales import fields_from_locale
from tuirunner.model.schedule_sets import Applied, ScheduleSet
from tuirunner.model.spec import JobSpec, ScheduleSpec
from tuirunner.store.jobs import history, schedule_sets, schedules
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import stored_stdin
from tuirunner.store.query.obstacles import Obstacles
from tuirunner.store.query.schedules import (
    ScheduleRow,
    find_schedule,
    schedule_named,
    select_schedules,
)


class Scheduler(Client):
    def schedule(
        self, name: str, command: str | Sequence[str] | None = None, **fields: object
    ) -> None:
        """Add or replace a recurring job, given the fields of a job file's `[[schedule]]`."""
        fields = fields_from_locale({"name": name, "command": command, **fields})
        spec = read_schedule(fields, defaults_here())
        self.add_schedules([spec._replace(job=as_from_python(spec.job))])

    def add_schedules(
        self, specs: Iterable[ScheduleSpec], *, environ: Mapping[str, str] | None = None
    ) -> None:
        """Add or replace by name."""
        wanted = ScheduleSet(list(specs))
        with Ledger(self._db) as ledger:
            schedules.replace(ledger, wanted, environ)
            history.record(ledger, "schedule add", [spec.name for spec in wanted.specs])

    def apply_schedules(
        self,
        wanted: str | os.PathLike[str] | ScheduleSet,
        *,
        source: str | None = None,
        fresh_env: bool = False,
        dry_run: bool = False,
    ) -> Applied:
        """Make a source's schedules equal those of a job file or a crontab. All are checked before
        any is changed. One that is written as it was is left as it is, unless `fresh_env`."""
        if not isinstance(wanted, ScheduleSet):
            from tuirunner.jobspec.schedule_files import read_schedule_file

            found = read_schedule_file(os.fspath(wanted), self.schedule_sources(), source)
            wanted = found.whole()
        with self._db.snapshot():
            plan = schedule_sets.plan(self._db, wanted, afresh=fresh_env)
        action = "schedule import" if wanted.is_crontab else "schedule apply"
        for number, chunk in enumerate(() if dry_run else plan.chunks()):
            with Ledger(self._db) as ledger:
                if number == 0:
                    schedule_sets.record(ledger, action, plan, wanted)
                schedule_sets.carry_out(ledger, chunk, wanted, None)
        return plan.applied

    def schedule_sources(self) -> list[tuple[str | None, ScheduleSpec]]:
        """Each schedule's source and spec, by name. It costs less than `schedules`."""
        return [(row.source, row.spec) for row in select_schedules(self._db)]

    def export_schedules(self, *names: str) -> str:
        """A job file with these schedules, or with all."""
        from tuirunner.jobspec.export import export_schedules

        with self._db.snapshot():
            stored = self._named(names) or select_schedules(self._db)
            jobs = stored_stdin.with_their_bytes(self._db, enumerate(r.spec.job for r in stored))
            return export_schedules(stored[at].spec._replace(job=job) for at, job in jobs)

    def most_at_once(self, job: JobSpec) -> int:
        """How many jobs with this one's project and key the limits let run together."""
        with self._db.snapshot():
            now = Obstacles(self._db)
            of_key = now.limits.key(job.key) if job.key else now.max_workers
            return min(now.max_workers, now.project_limit(job.project), of_key)

    def remove_schedule(self, name: str, *others: str) -> None:
        """The jobs that it has already fired stay."""
        self._change_schedules("remove", (name, *others), schedules.remove)

    def pause_schedule(self, name: str, *others: str) -> None:
        """Times that pass while it is paused are not caught up."""
        self._change_schedules("pause", (name, *others), partial(schedules.pause, paused=True))

    def resume_schedule(self, name: str, *others: str) -> None:
        """From its next due time."""
        self._change_schedules("resume", (name, *others), partial(schedules.pause, paused=False))

    def _change_schedules(
        self, verb: str, names: Sequence[str], change: Callable[[Ledger, ScheduleRow], None]
    ) -> None:
        self._named(names)  # so that one unknown name changes nothing
        for start in range(0, len(names), schedules.CHANGED_IN_A_CHUNK):
            with Ledger(self._db) as ledger:
                if start == 0:
                    history.record(ledger, f"schedule {verb}", names)
                for name in names[start : start + schedules.CHANGED_IN_A_CHUNK]:
                    if stored := find_schedule(ledger.db, name):
                        change(ledger, stored)

    def _named(self, names: Iterable[str]) -> list[ScheduleRow]:
        return [schedule_named(self._db, name) for name in dict.fromkeys(names)]

    def run_schedule(self, name: str) -> int:
        """Fire it now, after any run of it that is unfinished, and return the job's id."""
        with Ledger(self._db) as ledger:
            stored = schedule_named(self._db, name)
            job_id = schedules.fire(ledger, stored, ledger.now, may_skip=False)
            history.record(ledger, "schedule run", name, f"job {job_id}")
            ledger.state.last_submitted = job_id
            return job_id
