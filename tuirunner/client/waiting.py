"""Waiting for jobs and drains, by polling a counter of changes that is cheap to read."""

import time
from collections.abc import Callable, Iterable, Iterator

from tuirunner.model.errors import Interrupted, StoreError
from tuirunner.model.ids import Ids
from tuirunner.model.selection import Selection
from tuirunner.model.views import Runner, Waited
from tuirunner.store.db.database import Database
from tuirunner.store.query import job_views, reports, rows, runners
from tuirunner.store.query.finder import find, first_unfinished

_QUICKEST, _SLOWEST = 0.002, 0.05
_NAMED = 20  # jobs that did not succeed
_RECONNECT_TIME = 3.0  # seconds that a live runner may need to reconnect to a server


def polls(timeout: float | None = None) -> Iterator[None]:
    """Yield at once, and then at growing intervals. After `timeout`, yield once more and then raise
    TimeoutError."""
    start = time.monotonic()
    while True:
        waited = time.monotonic() - start
        yield
        if timeout is not None and waited >= timeout:
            raise TimeoutError
        time.sleep(min(_QUICKEST + waited / 100, _SLOWEST))


class Watch:
    """Put each poll in `with watch`. If runners have leases, it hides the store's errors until an
    outage has lasted for a whole lease."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._seen: int | None = None
        self._reached = time.monotonic()

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if error is None:
            self._reached = time.monotonic()
        self._seen = None if error else self._seen
        patient = time.monotonic() - self._reached < (self._db.lease or 0)
        return patient and isinstance(error, StoreError) and not isinstance(error, Interrupted)

    def news(self) -> bool:
        """Whether anything has been written since the last call."""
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
    # For each runner, since when it has looked dead. It may look so for a moment as it leaves.
    waiting: dict[tuple[str, float], float | None] = {
        (runner.name, runner.started_at): None for runner in draining
    }
    watch = Watch(db)
    for _ in polls():
        known = None
        with watch:
            registered = runners.registered(db)
            known = {(each.name, each.started_at): (each, live) for each, live in registered}
        if known is None:
            continue
        for name, dead_since in list(waiting.items()):
            runner, live = known.get(name, (None, False))
            if runner is None or runner.state == "drained":
                del waiting[name]
            elif runner.state == "running":
                return False
            elif live:
                waiting[name] = None
            elif dead_since is None:
                waiting[name] = time.monotonic()
            elif not db.lease or time.monotonic() - dead_since > _RECONNECT_TIME:
                return False
        if not waiting:
            break
    return True
