"""The durable queue: everything that the command line, the console and a program can do to it."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from tuirunner.client.operations import ChangeOptions, change
from tuirunner.client.producer import Producer
from tuirunner.client.retries import with_downstream, worth_a_retry
from tuirunner.client.schedules import Scheduler
from tuirunner.client.watcher import QueueWatcher
from tuirunner.config.settings import parse_limit
from tuirunner.jobspec.locales import fields_from_locale
from tuirunner.jobspec.values import MAX_NAME, label
from tuirunner.model.errors import BadInput, Refused
from tuirunner.model.operations import EDIT, OPERATIONS, Operation
from tuirunner.model.selection import Selection, Target, as_selection
from tuirunner.model.spec import JobSpec
from tuirunner.model.units import format_duration, parse_duration, parse_priority
from tuirunner.model.views import Changed, Runner
from tuirunner.present.health import parameters_text
from tuirunner.present.text import migrated_text
from tuirunner.store.admin import backup
from tuirunner.store.dispatch import registry
from tuirunner.store.jobs import groups, history, limits, operations
from tuirunner.store.jobs.ledger import CHUNK, Ledger
from tuirunner.store.query import rows, runners
from tuirunner.store.query.finder import resolve
from tuirunner.store.query.limits import Scope

if TYPE_CHECKING:  # these import `threading`, which other verbs can do without
    from tuirunner.client.calls import Call, Caller, Function
    from tuirunner.client.collector import Collector
    from tuirunner.client.drafts import Draft
    from tuirunner.client.executor import Executor
    from tuirunner.store.admin.restore import Restored


class Queue(Producer, Scheduler, QueueWatcher):
    """A connection to the store, which threads may share.

    Operations on many jobs go in short chunks, and take `dry_run` and `progress(done, total)`.
    """

    if TYPE_CHECKING:  # each operation that has no parameters gets its method below

        def _plain(self, target: Target, **options: Unpack[ChangeOptions]) -> Changed: ...

        discard = front = hold = release = freeze = thaw = _plain

    _own_collector: "Collector | None" = None

    def call(self, function: "Function", /, *args: object, **kwargs: object) -> "Call[Any]":
        """Store a call of a function, or of `"module:function"`. Returns once it is on disk."""
        return self.options().call(function, *args, **kwargs)

    def options(self, *, connection: Any = None, **fields: object) -> "Caller":
        """For calls that have a job file's fields, or join the transaction of a `connection`."""
        from tuirunner.client.calls import Caller

        return Caller(self, fields, connection)

    def executor(self, **fields: object) -> "Executor":
        """A `concurrent.futures.Executor` whose calls are jobs with these fields."""
        from tuirunner.client.executor import Executor

        return Executor(self, fields)

    def get_call(self, job_id: int) -> "Call[Any]":
        """A call that any process has submitted. Raises `NoSuchJob`."""
        from tuirunner.client.calls import Call

        return Call(self, self.job(job_id).id)

    def _collector(self) -> "Collector":
        from tuirunner.client.collector import Collector

        if (
            not self._own_collector or self._own_collector.pid != os.getpid()
        ):  # a fork has no thread
            self._own_collector = Collector(self._db)
        return self._own_collector

    def _operate(
        self, name: str, target: Target, options: ChangeOptions, **parameters: object
    ) -> Changed:
        self._catch_up()
        what = getattr(operations, name)(**parameters)
        return change(
            self._db,
            OPERATIONS[name],
            as_selection(target),
            what,
            options,
            parameters_text(parameters),
            parameters,
        )

    def cancel(
        self, target: Target, message: str | None = None, **options: Unpack[ChangeOptions]
    ) -> Changed:
        """Waiting jobs are cancelled at once, and running ones when their processes have gone."""
        if message and len(message) > MAX_NAME:
            raise BadInput(f"the message is longer than the limit of {MAX_NAME:,} characters")
        changed = self._operate("cancel", target, options, message=message)
        self._catch_up()
        return changed

    def retry(
        self,
        target: Target,
        *,
        hold: bool = False,
        downstream: bool = False,
        fresh_env: bool = False,
        **options: Unpack[ChangeOptions],
    ) -> Changed:
        """Run final jobs again. One that succeeded, or was skipped or superseded, must be asked
        for by its id or name, its state or its cause."""
        self._catch_up()
        selection = worth_a_retry(self._db, as_selection(target))
        retry = partial(self._operate, "retry", hold=hold, fresh_env=fresh_env)
        if not downstream:
            return retry(selection, options)
        # Only the jobs that can be retried take their dependants with them.
        first = retry(selection, {"dry_run": True})
        changed = retry(Selection(ids=with_downstream(self._db, first.ids)), options)
        return changed._replace(refusals=first.refusals + changed.refusals)

    def set_priority(
        self, target: Target, priority: int | str, **options: Unpack[ChangeOptions]
    ) -> Changed:
        """Of waiting jobs: "low", "normal", "high" or any integer."""
        return self._operate("priority", target, options, priority=parse_priority(priority))

    def edit(self, job_id: int, spec: JobSpec) -> None:
        """Give a job the fields in which `spec` differs from its own. Of a running job, only
        `timeout` may differ."""
        from tuirunner.client.drafts import edit

        edit(self._db, job_id, spec)
        self._catch_up()

    def set_fields(
        self, target: Target, fields: Mapping[str, object], **options: Unpack[ChangeOptions]
    ) -> Changed:
        """Give jobs these values of a job file's fields. None gives a field its default, and `env`
        and `params` are added to. Of a running job, only `timeout` can change."""
        from tuirunner.client.edits import setting
        from tuirunner.jobspec.revision import parse_settings

        parsed = parse_settings(fields_from_locale(dict(fields)))
        self._catch_up()
        what, names = setting(parsed), ", ".join(parsed)  # values may be secrets
        changed = change(self._db, EDIT, as_selection(target), what, options, names)
        self._catch_up()
        return changed

    def draft(self, job_id: int) -> "Draft":
        """Begin a slow edit, during which the job does not start."""
        from tuirunner.client.drafts import Draft

        return Draft(self._db, job_id)

    def pause(self, *projects: str) -> None:
        """Start nothing from these projects, or with none, from any."""
        with Ledger(self._db) as ledger:
            limits.pause(ledger, tuple(map(label, projects)), True)
            history.record(ledger, "pause", projects or "all")

    def resume(self, *projects: str, force: bool = False) -> None:
        """Undo a pause of these projects, or with none, every pause. A store that was migrated is
        put back in use only with `force`."""
        with Ledger(self._db) as ledger:
            if database := self.migrated_to():
                if not force:
                    raise Refused(
                        f"{migrated_text(database)}. `resume --force` puts this one back in use, "
                        "and its jobs may then run in both"
                    )
                limits.forget_migration(ledger)
            limits.pause(ledger, tuple(map(label, projects)), False)
            history.record(ledger, "resume", projects or "all")

    def set_limit(
        self,
        limit: int | None,
        *,
        project: str | None = None,
        key: str | None = None,
        group: str | None = None,
        per_project: bool = False,
        runner: str | None = None,
    ) -> None:
        """`max_workers`, unless told which other. None goes back to the settings' value."""
        limit = None if limit is None else parse_limit(limit)
        if per_project + sum(each is not None for each in (project, key, group, runner)) > 1:
            raise BadInput("a limit is for one project, key or group, each project or one runner")
        if "" in (project, key):
            raise BadInput("a limit's project or key cannot be empty")
        scope: Scope = "max_per_project" if per_project else "max_workers"
        named = {"project": project, "key": key, "group": group, "runner": runner}
        target = next((f"{kind} {name}" for kind, name in named.items() if name), scope)
        entry = partial(
            history.record, action="limit", target=target, detail=str(limit or "default")
        )
        if group is not None:
            self._limit_group(self.group(group).name, limit, entry)
            return
        with Ledger(self._db) as ledger:
            entry(ledger)
            if project is not None:
                limits.change(ledger, "project_limits", label(project), limit)
            elif key is not None:
                limits.change(ledger, "key_limits", label(key), limit)
            elif runner is not None:
                [chosen] = runners.chosen(self._db, runner)
                registry.set_workers(ledger, chosen.name, limit or self.settings.max_workers)
            else:
                limits.change(ledger, scope, "", limit)

    def _limit_group(self, name: str, limit: int | None, entry: Callable[[Ledger], int]) -> None:
        with Ledger(self._db) as ledger:
            entry(ledger)
            had_limit = ledger.limited_group(name)
            groups.set_limit(ledger, name, limit)
        if limit and not had_limit:
            for ids in resolve(self._db, Selection(groups=(name,)), ["queued"]).chunks(CHUNK):
                with Ledger(self._db) as ledger:
                    groups.set_apart(ledger, rows.by_ids(ledger.db, ids))

    def drain(
        self,
        grace: float | str | None = None,
        *,
        runner: str | None = None,
        all_runners: bool = False,
    ) -> list[Runner]:
        """Begin a drain, or give it a new deadline `grace` from now. Returns at once.

        Like `abort_drain`, it acts on this home's runner unless told which other, or all.
        """
        seconds = None if grace is None else parse_duration(grace)
        detail = "" if seconds is None else f"grace: {format_duration(seconds)}"
        order = partial(registry.drain, grace=seconds)
        return self._to_runners(runner, order, "drain", detail, all_runners)

    def abort_drain(self, *, runner: str | None = None, all_runners: bool = False) -> list[Runner]:
        """Also resumes a drained runner that a console still hosts."""
        return self._to_runners(runner, registry.abort_drain, "drain", "aborted", all_runners)

    def pause_runner(self, name: str) -> None:
        """It stays, sees its jobs out and starts no more. A restart does not end that."""
        self._to_runners(name, partial(registry.set_paused, paused=True), "pause", "the runner")

    def resume_runner(self, name: str) -> None:
        """Undo `pause_runner`, which `resume` does not."""
        self._to_runners(name, partial(registry.set_paused, paused=False), "resume", "the runner")

    def _to_runners(
        self,
        name: str | None,
        order: Callable[[Ledger, str], None],
        action: str,
        detail: str,
        all_runners: bool = False,
    ) -> list[Runner]:
        if all_runners and name is not None:
            raise BadInput("give `runner` or `all_runners`, not both")
        with Ledger(self._db) as ledger:
            chosen = runners.chosen(self._db, name, all_runners=all_runners)
            chosen = runners.with_running(self._db, chosen)
            for runner in chosen:
                order(ledger, runner.name)
            history.record(ledger, action, [runner.name for runner in chosen], detail)
        return chosen

    def backup(self, path: str) -> None:
        """Write a consistent, private copy of a SQLite store to a file that does not exist."""
        backup.backup(self._db, path)

    def restore(self, path: str | os.PathLike[str], *, dry_run: bool = False) -> "Restored":
        """Put a backup in the store's place, with its unfinished jobs held."""
        from tuirunner.store.admin.restore import restore

        self._db.check_writable()
        return restore(self.settings, os.fspath(path), dry_run=dry_run)


def _add_method(operation: Operation) -> None:
    def method(self: Queue, target: Target, **options: Unpack[ChangeOptions]) -> Changed:
        return self._operate(operation.name, target, options)

    method.__name__, method.__doc__ = operation.name, operation.description
    setattr(Queue, operation.name, method)


for _operation in OPERATIONS.values():
    if not _operation.parameters:
        _add_method(_operation)
