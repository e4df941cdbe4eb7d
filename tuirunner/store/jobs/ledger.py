"""One write transaction. Every change of a job's stage goes through it, so that the counts, the
lanes, the dependencies and the events always agree with the jobs."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, Self

from tuirunner.model.eligibility import status_of
from tuirunner.model.errors import StoreBusy
from tuirunner.model.ids import Ids
from tuirunner.model.states import DUE_LATER, FINAL, WAITING, Cause, Stage, check_move
from tuirunner.model.turns import Turns
from tuirunner.store.db.database import Database, Params, WakeUp
from tuirunner.store.jobs import offers
from tuirunner.store.jobs.counters import Counters
from tuirunner.store.jobs.group_counts import GroupCounts
from tuirunner.store.jobs.lanes import LaneName, Lanes, lane_name
from tuirunner.store.jobs.transaction import Remark
from tuirunner.store.query.rows import JobRow, storable

NEVER = 1e18
SHAPED: tuple[Stage, ...] = ("queued", "running")  # in which `state.shaped` counts jobs with needs
CHUNK = 500  # jobs changed in one transaction, so that no other writer waits long

_STATE = (
    *("changes", "orders", "last_id", "last_submitted", "last_event"),
    *("turn", "streak", "waiting", "shaped", "offering", "paused", "next_due"),
)
_READ_STATE = f"SELECT {', '.join(_STATE)} FROM state"
_WRITE_STATE = f"UPDATE state SET {', '.join(f'{column} = ?' for column in _STATE)}"
_state_values = attrgetter(*_STATE)


class State(Turns):
    """The one row of the `state` table."""

    changes: int
    orders: int
    last_id: int
    last_submitted: int
    last_event: int
    waiting: int
    shaped: int
    offering: int
    paused: int
    next_due: float


def sort_key(stage: Stage, priority: int, due_at: float | None, now: float) -> float:
    """Waiting jobs go by priority or due time, running ones by start, final ones newest first."""
    if stage == "running":
        return now
    if stage in FINAL:
        return -now
    return (due_at or now) if stage in DUE_LATER else -priority


@lru_cache(maxsize=128)
def _update(columns: tuple[str, ...]) -> str:
    return f"UPDATE jobs SET {', '.join(f'{column} = ?' for column in columns)} WHERE id = ?"


class Ledger:
    """Changes are gathered and written together. Using `db` or `lanes` writes them first, so a
    query never sees stale rows. A job that has been moved must be read again before its next
    move."""

    now: float

    def __init__(self, db: Database, *, wakes: bool = True) -> None:
        db.check_writable()
        self._db = db
        self.wakes = wakes
        self._changed = False
        self.settings = db.settings
        self.state = State()
        self.counters = Counters()
        self.group_counts = GroupCounts()
        self._withdrawn: set[int] = set()
        self._withdraw_below = -offers.ANY_LEVEL  # at the commit; no level is below this one
        self._limited_groups = {"": ""}
        self._lanes = Lanes(db, self.state)
        self._events: defaultdict[tuple[str, str, str], list[int]] = defaultdict(list)
        self._jobs_to_review: set[int] = set()
        self._schedules_to_review: dict[str, Remark | None] = {}
        self._clear_pending()

    def _clear_pending(self) -> None:
        self._pending = False
        self._inserts: defaultdict[tuple[str, ...], list[tuple[Any, ...]]] = defaultdict(list)
        self._updates: defaultdict[tuple[str, ...], list[Params]] = defaultdict(list)
        self._arrivals: defaultdict[LaneName, list[int]] = defaultdict(list)
        self._departures: defaultdict[LaneName, list[int]] = defaultdict(list)
        self._released: list[LaneName] = []
        self._tags: list[tuple[str, int]] = []
        self._parents: list[tuple[int, Stage]] = []

    def __enter__(self) -> Self:
        try:
            self.now = self._db.begin()
            [values] = self._db.query(_READ_STATE)
        except BaseException:
            self._db.rollback()
            raise
        self._state_before = dict(zip(_STATE, values, strict=True))
        vars(self.state).update(self._state_before)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        committed = False
        try:
            if kind is None:
                self._commit()
                committed = True
        finally:
            if not committed:
                self._db.rollback()

    @property
    def db(self) -> Database:
        """For reads, and for writes that should wake no runner and refresh no screen."""
        if self._pending:
            self._flush()
        return self._db

    @property
    def lanes(self) -> Lanes:
        if self._pending:
            self._flush()
        return self._lanes

    def flush(self) -> None:
        if self._pending:
            self._flush()

    def timers_due(self) -> bool:
        if self.group_counts.to_review:  # a group may have ended
            self._flush()
        return bool(self._parents) or self.state.next_due <= self.now

    def write(self, sql: str, params: Params = ()) -> None:
        """Run a statement whose change runners and screens should notice."""
        self.db.execute(sql, params)
        self._changed = True

    def order(self) -> None:
        """Make the runners reread what is asked of them."""
        self.state.orders += 1

    def due(self, at: float) -> None:
        """Make sure that a runner runs its timers by this time."""
        self.state.next_due = min(self.state.next_due, at)

    def review(self, schedule: str, remark: Remark | None = None) -> None:
        """Have a schedule's health worked out again. A change to one of its runs needs no call."""
        self._schedules_to_review[schedule] = remark or self._schedules_to_review.get(schedule)

    def finish_reviews(self) -> None:
        """The commit does this. It may raise alerts, which changes the runners' orders."""
        if self._jobs_to_review or self._schedules_to_review:
            from tuirunner.store.jobs import health

            health.review(self, self._jobs_to_review, self._schedules_to_review)
            self._jobs_to_review, self._schedules_to_review = set(), {}

    def withdraw(self, ids: Collection[int]) -> set[int]:
        """Withdraw these jobs' offers, and return the jobs that have started on theirs already."""
        if not (self.state.offering and (unknown := set(ids) - self._withdrawn)):
            return set()
        taken = offers.withdraw(self._db, unknown)
        self._withdrawn |= unknown - taken
        return taken

    def unstarted(self, jobs: list[JobRow]) -> list[JobRow]:
        """Without those that only seem to be queued. Moving one of those would be refused."""
        taken = self.withdraw([row.id for row in jobs if row.stage == "queued"])
        return [row for row in jobs if row.id not in taken] if taken else jobs

    def withdraw_below(self, level: int = offers.ANY_LEVEL) -> None:
        """It is sent along with the commit, so the runners are not kept from them any earlier."""
        self._withdraw_below = min(level, self._withdraw_below)

    def limited_group(self, name: str) -> str:
        """The group's name if it has a limit, and so lanes of its own. Otherwise it is empty."""
        if name not in self._limited_groups:
            limit = self._db.value("SELECT max_running FROM job_groups WHERE name = ?", (name,))
            self._limited_groups[name] = name if limit else ""
        return self._limited_groups[name]

    def review_group(self, name: str) -> None:
        """Act on a change to a group's own row."""
        self._limited_groups.pop(name, None)
        self.group_counts.unrestricted.discard(name)
        self.group_counts.to_review.add(name)
        self._pending = True

    def insert(
        self,
        like: JobRow,
        ids: Sequence[int],
        columns: tuple[str, ...],
        rows: list[tuple[Any, ...]],
    ) -> None:
        """Store new jobs that have the project, lane, stage and cause of `like`. The first of the
        columns is `id`."""
        self._inserts[columns] += rows
        self._enter(like, like.stage, like.cause, like.due_at, ids)
        self._events[like.stage, like.cause or "", ""] += ids

    def tag(self, ids: Sequence[int], tags: Sequence[str]) -> None:
        self._tags += [(storable(tag), job_id) for tag in set(tags) for job_id in ids]
        self._pending = True

    def tell_dependants(self, parents: Sequence[tuple[int, Stage]]) -> None:
        """Record that these jobs have entered these stages. Their dependants may be millions, so
        `dependencies.settle` passes it on to them later, a chunk at a time."""
        self._parents += parents
        self._pending = True

    def move(self, row: JobRow, stage: Stage, **columns: Any) -> None:
        """Change a job's stage, or its place within one, and any other columns."""
        check_move(row.stage, stage)
        if row.stage == "queued" and stage != "running" and self.withdraw((row.id,)):
            raise StoreBusy(f"job {row.id} has just started; try again")
        if stage == "queued" != row.stage:
            columns.setdefault("queued_at", self.now)
        due_at = columns.get("due_at", row.due_at)
        if stage == "queued":
            limited_group = self.limited_group(columns.get("group_name", row.group_name))
            if limited_group != row.limited_group:
                columns["limited_group"] = limited_group
        changes_lane = "priority" in columns or "limited_group" in columns
        new = row._replace(**columns) if changes_lane else row
        at = columns.get("finished_at") or self.now
        self.update(row, stage=stage, sort_key=sort_key(stage, new.priority, due_at, at), **columns)
        self.leave(row, claimed=stage == "running")
        cause = columns.get("cause", row.cause)
        self._enter(new, stage, cause, due_at, (row.id,))
        if stage != row.stage:
            runner = row.runner if row.stage == "running" else columns.get("runner")
            self._events[stage, cause or "", runner or ""].append(row.id)
        if row.needed and (stage in FINAL or row.stage in FINAL):
            self.tell_dependants([(row.id, stage)])

    def revise(self, row: JobRow, **columns: Any) -> None:
        """Change any columns of a final job but its stage and cause."""
        self.leave(row)
        self._enter(row._replace(**columns), row.stage, row.cause, None, (row.id,))
        self._jobs_to_review.discard(row.id)  # how it ended is no news, and raises no second alert
        self.update(row, **columns)

    def update(self, row: JobRow, **columns: Any) -> None:
        """Change columns on which no count and no lane depends."""
        self._updates[tuple(columns)].append((*columns.values(), row.id))
        self._pending = self._changed = True

    def leave(self, row: JobRow, *, claimed: bool = False) -> None:
        """Stop counting a job in its stage. If it is `claimed`, it has left its lane already."""
        self.counters.count(row.project, row.stage, row.cause, -1)
        if row.group_name:
            self.group_counts.count(row, row.stage, -1)
        if row.shape and row.stage in SHAPED:
            self.state.shaped -= 1
        if row.stage == "running":
            self._released.append(lane_name(row))
        elif row.stage in WAITING:
            self.state.waiting -= 1
            if row.stage == "queued" and not claimed:
                self._departures[lane_name(row)].append(row.id)
        self._pending = self._changed = True

    def discard(self, row: JobRow) -> None:
        """Stop counting a job that is being deleted. Whoever waits for it must still learn that
        it did not succeed."""
        self.leave(row)
        if row.stage != "succeeded":
            self._events["discarded", "", ""].append(row.id)

    def unclaim(self, lane: LaneName, job_id: int) -> None:
        """Put back a job that was taken from its lane but cannot be started after all."""
        self._released.append(lane)
        self._arrivals[lane].append(job_id)
        if lane.limited_group:
            self.review_group(lane.limited_group)
        self._pending = True

    def _enter(
        self,
        row: JobRow,
        stage: Stage,
        cause: Cause | None,
        due_at: float | None,
        ids: Sequence[int],
    ) -> None:
        self.counters.count(row.project, stage, cause, len(ids))
        if row.group_name:
            self.group_counts.count(row, stage, len(ids))
        if row.shape and stage in SHAPED:
            self.state.shaped += len(ids)
        if row.schedule or stage == "failed":
            self._jobs_to_review.update(ids)
        if stage in WAITING:
            self.state.waiting += len(ids)
            if stage == "queued":
                self._arrivals[lane_name(row)] += ids
            elif stage in DUE_LATER and due_at is not None:
                self.due(due_at)
        self._pending = self._changed = True

    def _flush(self) -> None:
        db = self._db
        for columns, inserts in self._inserts.items():
            db.insert("jobs", columns, sorted(inserts))
        for columns, updates in self._updates.items():
            db.execute_many(_update(columns), updates)
        if self._tags:
            db.insert("tags", ("tag", "job"), self._tags)
        if self._departures:
            self._lanes.remove(self._departures)
        if self._released:
            self._lanes.release(
                Counter(name.project for name in self._released),
                Counter(name.key for name in self._released if name.key),
            )
        if self.group_counts.to_review:
            self._parents += self.group_counts.review(db)
        if self._arrivals:
            self._lanes.add(self._arrivals)
            self.withdraw_below(min(lane.level for lane in self._arrivals))
        if self._parents:
            db.execute_many(
                """INSERT INTO untold (parent, status) VALUES (?, ?)
                   ON CONFLICT (parent) DO UPDATE SET status = excluded.status, reached = 0""",
                [(parent, status_of(stage, strict=True)) for parent, stage in self._parents],
            )
            self.due(0)
        self._clear_pending()

    def _commit(self) -> None:
        self.finish_reviews()
        db, state = self.db, self.state
        self.counters.write(db)
        self.group_counts.write(db)
        if self._events:
            events = [
                (number, self.now, *what, str(Ids(sorted(ids))))
                for number, (what, ids) in enumerate(self._events.items(), state.last_event + 1)
            ]
            db.insert("events", ("id", "at", "stage", "cause", "runner", "jobs"), events)
            state.last_event += len(events)
        before = self._state_before
        urgent = state.orders != before["orders"] or state.next_due < before["next_due"]
        changed = self._changed or urgent or state.paused != before["paused"]
        state.changes += changed
        if vars(state) != before:
            db.execute(_WRITE_STATE, _state_values(state))
        if state.offering and (state.shaped or self._withdraw_below < -offers.ANY_LEVEL):
            offers.withdraw_below(db, offers.ANY_LEVEL if state.shaped else self._withdraw_below)
        # On a cluster the timers are the leader's, which hears of all work.
        is_for_all = state.orders != before["orders"] or (urgent and not db.shared)
        wake_up: WakeUp = "orders" if is_for_all else "work"
        db.commit(wake_up if changed and self.wakes else None)
