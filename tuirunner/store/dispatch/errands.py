"""Writes that a cluster's leader makes for a client that is further from the database.

A transaction takes a dozen round trips, and all other writers wait for them. So a far client leaves
an *errand* in one message, and asks for its answer in another. Where that cannot be done, or goes
wrong, the client makes the write itself, and so gets any error at first hand.
"""

import json
import time
from collections.abc import Callable, Mapping
from typing import Any

from tuirunner.model.errors import BadInput, Refused, StoreError
from tuirunner.model.ids import Ids
from tuirunner.model.inheritance import ProcessAttributes
from tuirunner.model.operations import OPERATIONS
from tuirunner.model.views import Refusal
from tuirunner.store.db.database import NEAR, Database
from tuirunner.store.dispatch import changes
from tuirunner.store.dispatch.changes import Outcome
from tuirunner.store.jobs import history, inbox, operations, submissions, submitter
from tuirunner.store.jobs.admission import Admitted, Names
from tuirunner.store.jobs.groups import Membership
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.jobs.submissions import Part, Stored
from tuirunner.store.jobs.submitter import Submitter
from tuirunner.store.query import rows
from tuirunner.store.query.rows import JobRow

_PATIENCE = 5.0  # for the leader to come to an errand
_FORGOTTEN_AFTER = 600.0  # its client has gone
_IN_ONE_STEP = 16

Work = Callable[[Ledger], object]


def submit(db: Database, part: Part, names: Names) -> Stored | None:
    """As `submissions.store`. None if the client must do that itself."""
    wanted = {name for spec in part.specs for name in spec.needs + spec.after} & names.keys()
    runs = {name: [(run.start, run.stop) for run in names[name]] for name in wanted}
    specs = [inbox.as_fields(db, spec) for spec in part.specs]
    fields = part._asdict() | {"specs": specs, "earlier": str(part.earlier)}
    if not (answer := _ask(db, "submit", fields, runs)):
        return None
    ids, new, groups, load = answer
    for job_id, spec in zip(ids, part.specs, strict=False):
        if spec.name:
            names.add(spec.name, job_id)
    return Stored(Admitted(ids, new, set(groups)), load)


def _submit(_: Database, fields: dict[str, Any], runs: Mapping[str, list[list[int]]]) -> Work:
    part = Part(**fields)._replace(
        specs=[*map(inbox.from_fields, fields["specs"])],
        membership=Membership(*fields["membership"]),
        earlier=Ids.from_text(fields["earlier"]),
    )
    names = Names({name: [range(*run) for run in each] for name, each in runs.items()})

    def work(ledger: Ledger) -> object:
        if not (stored := submissions.store(ledger, part, names, {})):
            return None
        ids, new, groups = stored.admitted
        return ids, new, [*groups], stored.load

    return work


def change(
    db: Database, name: str, parameters: Mapping[str, object], ids: list[int], entry: history.Bulk
) -> Outcome | None:
    """As `changes.carry_out`. None if the client must do that itself."""
    if not (answer := _ask(db, "change", name, parameters, ids, entry.detail, entry.id)):
        return None
    (jobs, refusals, unsettled), entry.id = answer
    return Outcome([JobRow(*row) for row in jobs], [Refusal(*each) for each in refusals], unsettled)


def _change(
    db: Database,
    name: str,
    parameters: dict[str, object],
    ids: list[int],
    detail: str,
    entry_id: int,
) -> Work:
    what, entry = getattr(operations, name)(**parameters), history.Bulk(name, detail, entry_id)
    what.prepare(db, Ids(ids))
    return lambda ledger: (changes.carry_out(ledger, OPERATIONS[name], what, ids, entry), entry.id)


_KINDS: dict[str, Callable[..., Work]] = {"submit": _submit, "change": _change}


def _ask(db: Database, kind: str, *arguments: object) -> Any:
    now, distance = db.now_sql(), db.distance()
    body = rows.to_json([kind, submitter.this_process(), arguments])
    errand = db.value(
        f"""INSERT INTO errands (at, body) SELECT {now}, ? FROM leader
            WHERE led_at > {now} - ? AND ? > 2 * distance + {NEAR}
            RETURNING id, {db.wake_leader_sql("errand")}""",
        (body, _PATIENCE, distance),
    )
    give_up_at = time.monotonic() + _PATIENCE
    while errand:
        # It waits for a leader that is at work on it, so a client that gives up has no answer.
        taken_back = db.query(
            "DELETE FROM errands WHERE id = ? AND (answer IS NOT NULL OR ? = 1) RETURNING answer",
            (errand, int(time.monotonic() > give_up_at)),
        )
        if taken_back:
            return json.loads(taken_back[0][0] or "null")
        if time.monotonic() > give_up_at + _PATIENCE:
            raise StoreError("the leader's answer was lost; the write may have been made")
    return None


def run_some(db: Database) -> bool:
    """For the leader. True if more may be waiting."""
    waiting = db.query(
        f"""SELECT id, body FROM errands WHERE answer IS NULL AND at > {db.now_sql()} - ?
            ORDER BY id LIMIT ?""",
        (_PATIENCE, _IN_ONE_STEP),
    )
    answer = "UPDATE errands SET answer = ? WHERE id = ?"
    for errand, body in waiting:
        kind, (who, host, pid, attributes), arguments = json.loads(body)
        try:
            with submitter.acting_for(Submitter(who, host, pid, ProcessAttributes(*attributes))):
                work = _KINDS[kind](db, *arguments)
                with Ledger(db) as ledger:
                    unanswered = "SELECT 1 FROM errands WHERE id = ? AND answer IS NULL FOR UPDATE"
                    if db.query(unanswered, (errand,)):
                        db.execute(answer, (rows.to_json(work(ledger)), errand))
        # The others are for a client of another version, which may ask for what is unknown here.
        except (BadInput, Refused, AttributeError, LookupError, TypeError, ValueError):
            db.execute(f"{answer} AND answer IS NULL", ("null", errand))
    return len(waiting) == _IN_ONE_STEP


def forget_old(ledger: Ledger) -> None:
    ledger.db.execute("DELETE FROM errands WHERE at < ?", (ledger.now - _FORGOTTEN_AFTER,))
