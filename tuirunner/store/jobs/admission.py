"""Storing new jobs."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from tuirunner.model.errors import BadInput
from tuirunner.model.groups import group_in
from tuirunner.model.spec import JobSpec
from tuirunner.model.states import Stage
from tuirunner.store.jobs import environments, groups, placement
from tuirunner.store.jobs.groups import ALONE, Membership
from tuirunner.store.jobs.ledger import Ledger, sort_key
from tuirunner.store.query import rows
from tuirunner.store.query.rows import OWN_COLUMNS, JobRow


class Names(dict[int | str, list[range]]):
    """The ids of a submission's named jobs, for later ones that wait for them."""

    def add(self, name: str, job_id: int) -> None:
        runs = self.setdefault(name, [])
        start = runs.pop().start if runs and runs[-1].stop == job_id else job_id
        runs.append(range(start, job_id + 1))

    def resolve(self, parents: tuple[int | str, ...]) -> tuple[int | str, ...]:
        """As ids, and `@GROUP` where no job has that for its name."""
        ids: list[int | str] = []
        for parent in parents:
            if isinstance(parent, int):
                ids.append(parent)
            elif parent in self:
                ids += chain(*self[parent])
            elif group_in(parent):
                ids.append(parent)
            else:
                raise BadInput(f"no job in this submission is named {parent!r}")
        return tuple(ids)


class Admitted(NamedTuple):
    ids: list[int]  # one for each job given; where its `unique` value was taken, the holder's
    new: list[int]
    groups: set[str]  # of the new jobs


def admit(
    ledger: Ledger,
    specs: Sequence[JobSpec],
    environment: int | None,
    *,
    names: Names | None = None,
    ids: Sequence[int] | None = None,
    linked: bool = False,
    membership: Membership = ALONE,
    **columns: Any,
) -> Admitted:
    """Store the jobs, which are listed after those that they wait for.

    `linked` says that their dependencies are stored already, and their `unique` values are free.
    """
    columns = {"environment": environment, "submitted_at": ledger.now} | columns
    if "schedule" in columns:
        # The schedule's next run may wait for this one.
        columns["needed"] = 1
    names = Names() if names is None else names
    ids = ledger.db.new_ids(len(specs), ledger.state.last_id) if ids is None else ids
    unused = iter(ids)
    membership = membership._replace(first_job=membership.first_job or next(iter(ids), None))
    joined: set[tuple[str, int | None]] = set()
    added: dict[str, list[int]] = {}  # to each group, after the jobs that it was joined with
    given: list[int] = []
    new: list[int] = []
    alike: dict[tuple[Any, ...], tuple[list[int], list[JobSpec]]] = {}

    def columns_of(their_ids: list[int], run: list[JobSpec]) -> dict[str, Any]:
        """For jobs that are about to be stored, and whose group is made if need be."""
        group, limit = membership.group_of(run[0]), run[0].group_limit
        if group and (group, limit) not in joined:
            joined.add((group, limit))
            groups.join(ledger, group, run[0], their_ids, membership)
        elif group:
            added.setdefault(group, []).extend(their_ids)
        is_named = membership.several and any(spec.name for spec in run)
        return {"group_name": group, "submission": is_named and membership.first_job} | columns

    def store_alike() -> None:
        for their_ids, run in alike.values():
            _store(
                ledger,
                their_ids,
                run,
                columns_of(their_ids, run),
                behind_barrier=bool(run[0].needs),
            )
        alike.clear()

    for spec in specs:
        # Such a job is checked against the stored ones, so all before it must be stored first.
        looks_up = not linked and (spec.needs or spec.after or spec.unique)
        if particular := looks_up or spec.on_conflict != "block":
            store_alike()
        job_id = rows.holder_of(ledger.db, spec.unique) if looks_up and spec.unique else None
        if job_id is None:
            new.append(job_id := next(unused))
            if particular:
                if looks_up and (spec.needs or spec.after):
                    from tuirunner.store.jobs import dependencies
                    from tuirunner.store.query.dependencies import refuse_group_cycle

                    needs, after = names.resolve(spec.needs), names.resolve(spec.after)
                    parents = JobSpec("", needs=needs, after=after, group=membership.group_of(spec))
                    refuse_group_cycle(ledger.db, parents)
                    dependencies.link(ledger.db, job_id, parents)
                _store_alone(ledger, job_id, spec, columns_of([job_id], [spec]))
            else:
                if (like := alike.get(shared := rows.shared_fields(spec))) is None:
                    like = alike[shared] = ([], [])
                their_ids, run = like
                their_ids.append(job_id)
                run.append(spec)
        given.append(job_id)
        if spec.name:
            names.add(spec.name, job_id)
    store_alike()
    for group, their_ids in added.items():
        groups.widen(ledger, group, their_ids)
    ledger.state.last_id = max([ledger.state.last_id, *new[-1:]])
    environments.count_uses(ledger, environment, len(new))
    return Admitted(given, new, {group for group, _ in joined})


def admit_unattended(
    ledger: Ledger,
    spec: JobSpec,
    environment: int | None,
    job_id: int | None = None,
    **columns: Any,
) -> int:
    """Store a job from a schedule or the inbox. Nobody is there to hear a refusal, so a job that
    cannot be accepted is stored as cancelled. So is one that is given a `cause`."""
    from tuirunner.store.query.dependencies import parent_stages, refuse_group_cycle

    try:
        parent_stages(ledger.db, spec)
        refuse_group_cycle(ledger.db, spec)
    except BadInput as error:
        columns |= placement.cancelled(ledger, "dependency", str(error))
    if job_id and spec.unique and (holder := rows.holder_of(ledger.db, spec.unique)):
        columns |= placement.cancelled(ledger, "skipped", f"job {holder} has its `unique` value")
    if "cause" in columns:
        spec = spec._replace(needs=(), after=(), unique=None, on_conflict="block")
    return admit(ledger, [spec], environment, ids=[job_id] if job_id else None, **columns).ids[0]


def _store_alone(ledger: Ledger, job_id: int, spec: JobSpec, extra: dict[str, Any]) -> None:
    stage = _store(ledger, [job_id], [spec], extra, behind_barrier=False)
    # A job that will never run takes nobody's place.
    if spec.key and spec.on_conflict == "supersede" and stage != "cancelled":
        from tuirunner.store.jobs import supersession

        supersession.begin(ledger, rows.storable(spec.key), job_id)


def _store(
    ledger: Ledger,
    ids: list[int],
    specs: list[JobSpec],
    extra: dict[str, Any],
    *,
    behind_barrier: bool,
) -> Stage:
    """Store jobs that differ only in their commands and names, and return their stage.

    Jobs that are `behind_barrier` belong to a dense graph, and all begin by waiting.
    """
    columns = rows.shared_columns(specs[0], ledger.now) | extra
    stage: Stage = "cancelled"
    if "cause" not in extra:
        stage, outcome = placement.resting_stage(
            ledger, JobRow(ids[0], **columns), behind_barrier=behind_barrier
        )
        columns |= outcome
    order = sort_key(stage, columns["priority"], columns["due_at"], ledger.now)
    columns |= {"stage": stage, "sort_key": order}
    columns["limited_group"] = ledger.limited_group(columns["group_name"])
    # Binding is much of an insert's cost, so what the schema has as its default is left out.
    needed = {
        name: value for name, value in columns.items() if value or name in ("priority", "sort_key")
    }
    shared = tuple(needed.values())
    ledger.insert(
        JobRow(**columns),
        ids,
        ("id", *OWN_COLUMNS, *needed),
        [
            (job_id, *rows.own_values(spec), *shared)
            for job_id, spec in zip(ids, specs, strict=True)
        ],
    )
    if specs[0].stdin:
        from tuirunner.store.jobs import stored_stdin

        stored_stdin.count_uses(ledger, specs[0].stdin, len(ids))
    if specs[0].tags:
        ledger.tag(ids, specs[0].tags)
    return stage
