"""Making groups, changing their limits and removing them."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from tuirunner.model.errors import BadInput
from tuirunner.model.groups import FIRST_PARENT, is_automatic
from tuirunner.model.spec import JobSpec
from tuirunner.model.states import STAGES
from tuirunner.store.db.database import Database, marks
from tuirunner.store.jobs.ledger import CHUNK, Ledger
from tuirunner.store.query import groups, rows
from tuirunner.store.query.rows import JobRow

_EMPTY = f"{' + '.join(STAGES)} = 0"
UNUSED = f"""{_EMPTY} AND NOT EXISTS (
    SELECT 1 FROM dependencies WHERE parent = {FIRST_PARENT} - job_groups.id
    UNION ALL SELECT 1 FROM untold WHERE parent = {FIRST_PARENT} - job_groups.id)"""
_JOIN = """
    INSERT INTO job_groups (id, name, project, first_job, last_job, max_failures)
    VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE SET
        first_job = CASE WHEN excluded.first_job < job_groups.first_job
            THEN excluded.first_job ELSE job_groups.first_job END,
        last_job = CASE WHEN excluded.last_job > job_groups.last_job
            THEN excluded.last_job ELSE job_groups.last_job END,
        max_failures = coalesce(excluded.max_failures, job_groups.max_failures)"""


class Membership(NamedTuple):
    """What the jobs of one submission share, however many transactions it takes."""

    first_job: int | None = None  # None until one has been stored
    several: bool = False  # whether it has, or may come to have, more than one job
    max_failures: int | None = None
    load: int | None = None  # the draft that lasts for as long as more jobs may come

    def group_of(self, spec: JobSpec) -> str:
        """As it is stored. A job that is submitted alone, and asks for no group, has none."""
        if spec.group:
            return rows.storable(spec.group)
        return str(self.first_job) if self.several or self.max_failures or spec.group_limit else ""


ALONE = Membership()


def check_names(db: Database, names: Iterable[str | None]) -> None:
    """A group that took a number for its name would later be joined by that job's submission."""
    for name in names:
        if name and is_automatic(name) and not groups.named(db, name):
            raise BadInput(f"group: there is no group {name}, and a new one's name needs a letter")


def join(
    ledger: Ledger, name: str, spec: JobSpec, ids: Sequence[int], membership: Membership = ALONE
) -> None:
    """Make the group, or add to it, before the jobs with these ids are stored in it."""
    group = (ledger.state.next_turn(), name, rows.storable(spec.project), min(ids), max(ids))
    ledger.write(_JOIN, (*group, membership.max_failures))
    if membership.load:
        ledger.write(
            "INSERT INTO group_loads (group_name, draft) VALUES (?, ?) ON CONFLICT DO NOTHING",
            (name, membership.load),
        )
    if spec.group_limit:
        set_limit(ledger, name, spec.group_limit)
    ledger.review_group(name)


def widen(ledger: Ledger, name: str, ids: Sequence[int]) -> None:
    """Take in more jobs, of a group that has been joined. Lists show a group by the jobs at its two
    ends, so these must be its own and not only bounds."""
    first, last = min(ids), max(ids)
    ledger.write(
        """UPDATE job_groups SET first_job = CASE WHEN ? < first_job THEN ? ELSE first_job END,
           last_job = CASE WHEN ? > last_job THEN ? ELSE last_job END WHERE name = ?""",
        (first, first, last, last, name),
    )


def set_limit(ledger: Ledger, name: str, limit: int | None) -> None:
    """If it had no limit and has very many queued jobs, call `set_apart` on them afterwards."""
    had_limit = ledger.limited_group(name)
    ledger.write("UPDATE job_groups SET max_running = ? WHERE name = ?", (limit, name))
    ledger.review_group(name)
    ledger.withdraw_below()
    if limit and not had_limit:
        first = "group_name = ? AND group_name <> '' AND stage = 'queued' ORDER BY sort_key, id"
        set_apart(ledger, rows.select(ledger.db, f"{first} LIMIT ?", (name, CHUNK)))
    ledger.order()


def set_apart(ledger: Ledger, jobs: list[JobRow]) -> None:
    """Move the jobs that were queued before their group had a limit into its own lanes."""
    for row in ledger.unstarted(jobs):
        if row.stage == "queued" and row.limited_group != ledger.limited_group(row.group_name):
            ledger.move(row, "queued")


def complete_load(ledger: Ledger, draft: int) -> bool:
    """Note for some of a load's groups that all its jobs have come. True if more may remain."""
    names = ledger.db.column(
        "SELECT group_name FROM group_loads WHERE draft = ? LIMIT ?", (draft, CHUNK)
    )
    ledger.db.execute_many(
        "DELETE FROM group_loads WHERE group_name = ? AND draft = ?",
        [(name, draft) for name in names],
    )
    for name in names:
        ledger.review_group(name)
    return len(names) == CHUNK


def review_load(ledger: Ledger, draft: int) -> None:
    """Tell what waits for a load's groups that its draft has gone, or is back."""
    for name in ledger.db.column(
        """SELECT name FROM job_groups WHERE told IS NOT NULL AND EXISTS (
               SELECT 1 FROM group_loads WHERE group_name = job_groups.name AND draft = ?)""",
        (draft,),
    ):
        ledger.review_group(name)


def before_deleting(ledger: Ledger, jobs: Sequence[JobRow]) -> None:
    """The jobs that wait for a group now must still learn that one of its jobs did not succeed."""
    _spoil(ledger, {row.group_name for row in jobs if row.stage != "succeeded"})


def _spoil(ledger: Ledger, names: Collection[str]) -> None:
    ledger.db.execute_many(
        "UPDATE job_groups SET spoiled_up_to = ? WHERE name = ? AND told IS NOT NULL",
        [(ledger.state.last_id, name) for name in names if name],
    )


def forget_unused(ledger: Ledger, names: Collection[str]) -> None:
    """Remove those that have no job and no dependant. One that has only dependants stays, but for
    new ones it is no longer cut short."""
    if not (given := list(filter(None, names))):
        return
    ledger.group_counts.write(ledger.db)
    empty = f"name IN ({marks(given)}) AND {_EMPTY}"
    cut_short = [each.name for each in groups.select(ledger.db, empty, given) if each.is_cut_short]
    _spoil(ledger, cut_short)
    for name in cut_short:
        ledger.write(f"DELETE FROM group_loads WHERE group_name = ? AND NOT {groups.LIVE}", (name,))
        ledger.review_group(name)
    unused = f"FROM job_groups WHERE name IN ({marks(given)}) AND {UNUSED}"
    ledger.write(f"DELETE FROM group_loads WHERE group_name IN (SELECT name {unused})", given)
    ledger.write(f"DELETE {unused}", given)
