"""Applying an operation to one chunk of jobs."""

from typing import NamedTuple

from tuirunner.model.ids import Ids
from tuirunner.model.operations import Operation
from tuirunner.model.states import WAITING
from tuirunner.model.views import Refusal
from tuirunner.store.db.database import Database
from tuirunner.store.jobs import dependencies, history
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.jobs.operations import Change
from tuirunner.store.query import rows
from tuirunner.store.query.rows import JobRow

REFUSALS_GIVEN = 20


class Outcome(NamedTuple):
    jobs: list[JobRow]  # that it applies to, as they were
    refusals: list[Refusal]  # for the first few of the others
    unsettled: bool = False  # whether some of their dependants have yet to hear


def rehearse(db: Database, operation: Operation, what: Change, ids: list[int]) -> Outcome:
    outcome = Outcome([], [])
    for row in rows.by_ids(db, ids):
        objection: Refusal | None = Refusal(row.id, "state", stage=row.stage, frozen=row.frozen)
        if operation.applies_to(row) or (what.brings_back and row.stage in WAITING):
            objection = what.objection(db, row)
        if objection is None:
            outcome.jobs.append(row)
        elif len(outcome.refusals) < REFUSALS_GIVEN:
            outcome.refusals.append(objection)
    return outcome


def carry_out(
    ledger: Ledger, operation: Operation, what: Change, ids: list[int], entry: history.Bulk
) -> Outcome:
    catch_up(ledger, ids)
    outcome = rehearse(ledger.db, operation, what, ids)
    what.apply(ledger, outcome.jobs)
    entry.add(ledger, Ids(row.id for row in outcome.jobs))
    return outcome._replace(unsettled=dependencies.settle(ledger))


def catch_up(ledger: Ledger, ids: list[int]) -> None:
    """Do this before reading jobs that are to be changed, since some may have started on offers."""
    if ledger.withdraw(ids):
        from tuirunner.store.dispatch import mail

        mail.answer(ledger, mail.absorb(ledger))
