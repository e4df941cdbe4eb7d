"""Waiting for jobs and drains, by polling a counter of changes that is cheap to read."""

import time
from collections.abc import Callable, Iterable, Iterator

from tuirunner.client.base import look_after_orphans
from tuirunner.keeper.directory import Directory
from tuirunner.model.errors import Interrupted, Refused, StoreError
from tuirunner.model.ids import Ids
from tuirunner.model.selection import Selection
from tuirunner.model.views import Runner, Waited
from tuirunner.store.db.database import Database
from tuirunner.store.query import job_views, reports, rows, runners
from tuirunner.store.query.finder import find, first_unfinished

_QUICKEST, _SLOWEST = 0.002, 0.05
_NAMED = 20  # jobs that did not succeed
_ORPHANS_EVERY = 0.2
_TIME_TO_REAPPEAR = 3.0  # for a runner that is handing over, or has lost its connection
_TIME_TO_RECOVER = 5.0  # for a runner that cannot use a store that this process can read


def polls(timeout: float | None = None, quickest: float = _QUICKEST) -> Iterator[None]:
    """Yield at once, and then at growing intervals. After `timeout`, yield once more and then raise
    TimeoutError."""
    start = time.monotonic()
    while True:
        waited = time.monotonic() - start
        yield
        if timeout is not None and waited >= timeout:
            raise TimeoutError
        time.sleep(min(quickest + waited / 100, _SLOWEST))


class Watch:
    """Put each poll in `with watch`. If runners have leases, it hides the store's errors until an
    outage has lasted for a whole lease."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._seen: int | None = None
        self._reached = self._look_for_orphans_at = time.monotonic()

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if error is None:
            self._reached = time.monotonic()
        self._seen = None if error else self._seen
        patient = time.monotonic() - self._reached < (self._db.lease or 0)
        return patient and isinstance(error, StoreError) and not isinstance(error, Interrupted)

    def look_after_orphans(self) -> None:
        """Now and then, since with no runner nobody else records that a job has ended."""
        if time.monotonic() >= self._look_for_orphans_at:
            look_after_orphans(self._db)
            self._look_for_orphans_at = time.monotonic() + _ORPHANS_EVERY

    def news(self) -> bool:
        """Whether anything has been written since the last call."""
        self.look_after_orphans()
        seen, self._seen = self._seen, rows.count_changes(self._db)
        return seen != self._seen


def until_final(
    db: Database, ids: Ids, cursor: int, timeout: float | None, on_poll: Callable[[], None] | None
) -> Waited:
    """Wait for these ascending ids. Each job is read about twice, however long the wait."""
    watch, polling = Watch(db), polls(timeout)
    reached: int | None = 0
    while True:
        next(polling)
        with watch:
            if watch.news():
                # A job that was passed may have been retried since, so at the end all are checked
                # again.
                reached = first_unfinished(db, ids, reached or 0) or first_unfinished(db, ids, 0)
                if reached is None:
                    return _outcome(db, ids, cursor)
        if on_poll:
            on_poll()


def _outcome(db: Database, ids: Ids, cursor: int) -> Waited:
    with find(db, Selection(ids=ids, states=("failed", "cancelled"))) as finder:
        examples = job_views.describe_ids(finder.obstacles, list(finder.ids(_NAMED)))
        stored = finder.totals.total() if examples else 0
        return Waited(len(ids), stored + reports.discarded(db, ids, cursor), examples)


def until_drained(db: Database, draining: Iterable[Runner]) -> bool:
    """Each is followed by its token, which passes to a successor. Raises `Refused` if one of this
    home's cannot finish, since its steps keep failing."""
    wanted = {(runner.name, runner.started_at) for runner in draining}
    names = {name for name, _ in wanted}
    last_seen: dict[str, float] | None = None
    failing_since: dict[str, float] = {}
    watch = Watch(db)
    for _ in polls():
        known = None
        with watch, db.snapshot():
            tokens = runners.tokens(db)
            known = {tokens[each.name]: (each, live) for each, live in runners.registered(db)}
        if known is None:
            failing_since.clear()
            continue
        if last_seen is None:
            last_seen = {
                token: time.monotonic()
                for token, (each, _) in known.items()
                if (each.name, each.started_at) in wanted
                or (each.name in names and each.state == "draining")
            }
        for token, seen_at in list(last_seen.items()):
            runner, live = known.get(token, (None, False))
            if runner is None or runner.state == "drained":
                del last_seen[token]
            elif runner.state == "running":
                return False
            elif live:
                last_seen[token] = now = time.monotonic()
                record = Directory(db.settings.home, token).read()
                if not (record and record.problem):
                    failing_since.pop(token, None)
                elif now - failing_since.setdefault(token, now) > _TIME_TO_RECOVER:
                    raise Refused(
                        f"runner {runner.name} cannot finish its drain: {record.problem}. It keeps "
                        f"trying; `kill {runner.pid}` ends it once its jobs have ended"
                    )
            elif time.monotonic() - seen_at > _TIME_TO_REAPPEAR:
                return False
        if not last_seen:
            break
    return True
