"""Waiting for any number of jobs' outcomes, with one thread and one poll for them all."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence

from tuirunner.client.waiting import Watch
from tuirunner.model.errors import NoSuchJob
from tuirunner.store.db.database import Database
from tuirunner.store.jobs import inbox
from tuirunner.store.query import outcomes, reports
from tuirunner.store.query.outcomes import Outcome

Ending = Outcome | Exception
Listener = Callable[[Ending], object]

QUICKEST = 0.0005
_SLOWEST = 0.05
# With more jobs under way it looks less often, and finds more of them ended at each look.
_FOR_EACH_JOB, _SLOWEST_FOR_MANY = 0.00002, 0.02
_LINGER = 1.0


def endings(db: Database, ids: Sequence[int]) -> dict[int, Ending]:
    """Of those of these jobs that have ended, or are not there to wait for."""
    found = outcomes.of_jobs(db, ids)
    if missing := [job_id for job_id in ids if job_id not in found]:
        if not db.read_only:
            inbox.admit_all(db)
        # One that a read-only client finds in the inbox is left for a runner to admit.
        found |= dict.fromkeys(job_id for job_id, _ in db.inbox(len(ids) + 10_000))
        found |= outcomes.of_jobs(db, missing)
    hint = ", or its transaction has not been committed" if db.shared else ""
    return {
        job_id: ending
        for job_id in ids
        if (ending := found[job_id] if job_id in found else _no_such_job(job_id, hint))
    }


def _no_such_job(job_id: int, hint: str) -> NoSuchJob:
    return NoSuchJob(f"there is no job {job_id}: it may have been discarded{hint}")


class Collector:
    """Listeners are called once, in its thread, which runs only while someone waits."""

    def __init__(self, db: Database) -> None:
        self.pid = os.getpid()
        self._db = db
        self._asked = threading.Condition()
        self._listeners: dict[int, list[Listener]] = {}
        self._unseen: list[int] = []
        self._running = False

    def listen(self, listeners: Iterable[tuple[int, Listener]]) -> None:
        with self._asked:
            was_idle = not self._listeners
            for job_id, listener in listeners:
                self._listeners.setdefault(job_id, []).append(listener)
                self._unseen.append(job_id)
            if not self._running:
                threading.Thread(target=self._run, name="collector", daemon=True).start()
                self._running = True
            elif was_idle or len(self._listeners) * _FOR_EACH_JOB < QUICKEST:
                self._asked.notify()

    def stop_listening(self, job_id: int, listener: Listener) -> None:
        with self._asked:
            if listener in (others := self._listeners.get(job_id, [])):
                others.remove(listener)
                if not others:
                    del self._listeners[job_id]

    def _run(self) -> None:
        while True:
            with self._asked:
                if not self._asked.wait_for(lambda: self._listeners, _LINGER):
                    self._running = False
                    return
            try:
                self._collect()
            except Exception as error:  # noqa: BLE001 - or those who wait would wait for ever
                with self._asked:
                    waited_for = list(self._listeners)
                self._tell(dict.fromkeys(waited_for, error))

    def _collect(self) -> None:
        """Returns when nobody waits."""
        watch, cursor, active_at = Watch(self._db), None, time.monotonic()
        to_check: list[int] = []
        while self._listeners:
            with self._asked:
                to_check += self._unseen
                self._unseen = []
            with watch:
                # The cursor is read first, so no job can end unseen between the two.
                cursor = reports.event_cursor(self._db) if cursor is None else cursor
                watch.look_after_orphans()
                cursor, ended = outcomes.ended_since(self._db, cursor, self._listeners)
                if to_check := to_check + ended:
                    self._tell(endings(self._db, to_check))
                    to_check, active_at = [], time.monotonic()
            with self._asked:
                if waiting := len(self._listeners):
                    for_many = min(waiting * _FOR_EACH_JOB, _SLOWEST_FOR_MANY)
                    quiet_for = time.monotonic() - active_at
                    self._asked.wait(min(QUICKEST + for_many + quiet_for / 100, _SLOWEST))

    def _tell(self, found: dict[int, Ending]) -> None:
        with self._asked:
            told = [(self._listeners.pop(job_id, ()), ending) for job_id, ending in found.items()]
        for listeners, ending in told:
            for listener in listeners:
                listener(ending)
