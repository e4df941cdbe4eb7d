"""Storing one transaction's share of a submission."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tuirunner.model.ids import Ids
from tuirunner.model.spec import JobSpec
from tuirunner.store.jobs import admission, environments, groups
from tuirunner.store.jobs.admission import Admitted, Names
from tuirunner.store.jobs.groups import Membership
from tuirunner.store.jobs.ledger import Ledger

if TYPE_CHECKING:
    from tuirunner.store.jobs.dense_graphs import GraphLoad


class Part(NamedTuple):
    specs: Sequence[JobSpec]
    more: bool  # whether other jobs may follow
    least: int  # so many must fit under `max_queued`, or none is stored
    max_queued: int
    membership: Membership
    earlier: Ids  # of the submission's parts before this
    earlier_group: (
        str | None
    )  # that has all of those; empty if none has, and None with no such jobs
    own_job: str | None  # TUIRUNNER_JOB_ID, where a job is submitting


class Stored(NamedTuple):
    admitted: Admitted  # of the first so many of the part's jobs
    load: int | None  # the draft that keeps its groups from ending


def store(
    ledger: Ledger,
    part: Part,
    names: Names,
    environ: Mapping[str, str] | None,
    graph: "GraphLoad | None" = None,
) -> Stored | None:
    """None if there is no room. A graph had room when it began to load, and is stored even if
    others have filled the queue since."""
    room = part.max_queued - ledger.state.waiting
    if not graph.confirm(ledger) if graph else room < part.least and part.specs:
        return None
    specs = part.specs if graph else part.specs[:room]
    more, load = part.more or len(specs) < len(part.specs), None
    if more:
        from tuirunner.store.jobs import drafts

        load = drafts.keep_loading(ledger, part.membership.load)
    if not specs:
        return Stored(Admitted([], [], set()), load)
    several = part.membership.several or more or len(part.earlier) + len(specs) > 1
    membership = part.membership._replace(several=several, load=load)
    groups.check_names(ledger.db, {spec.group for spec in specs})
    environment = environments.keep(ledger, environ)
    own_job = part.own_job or ""
    submitter = int(own_job) if own_job.isdecimal() and len(own_job) < 19 else None
    if graph:
        admitted = graph.admit(ledger, environment, membership=membership, submitter=submitter)
    else:
        admitted = admission.admit(
            ledger, specs, environment, names=names, membership=membership, submitter=submitter
        )
    if membership.max_failures:  # a group may have been halted while it was loading
        ledger.due(0)
    if part.own_job is None:
        _make_last(ledger, part, admitted)
    return Stored(admitted, load)


def _make_last(ledger: Ledger, part: Part, admitted: Admitted) -> None:
    if not part.earlier and len(admitted.ids) == 1:
        ledger.state.last_submitted = admitted.ids[0]
        return

    from tuirunner.store.jobs import last_submission

    names = {part.earlier_group, *admitted.groups} - {None}
    group = names.pop() if len(names) == 1 and admitted.ids == admitted.new else ""
    last_submission.record(ledger, part.earlier, admitted.ids, group or "")
