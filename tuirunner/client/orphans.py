"""Acting for a runner that has gone, whose jobs run on in its keepers.

Until another runner adopts them, any client in the same home passes cancels and timeouts on to the
keepers and records the exits that they hold. It starts nothing, and leaves hooks for the next one.
"""

from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress

from tuirunner.keeper.client import reach
from tuirunner.keeper.directory import Directory
from tuirunner.keeper.processes import list_processes
from tuirunner.model import variables
from tuirunner.model.errors import Interrupted, Refused, StoreError
from tuirunner.store.db.database import Database
from tuirunner.store.dispatch import attempts, log_shipping, mail
from tuirunner.store.dispatch.attempts import Result
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import runners
from tuirunner.store.query.rows import JobRow, options_of

_PATIENCE = 1.0


def look_after(db: Database, directory: Directory) -> None:
    """The caller has the directory's lock. What cannot be done now is left to the next look."""
    try:
        if not directory.serves(db.settings.store_key(), db.identity):
            return
        names = {token: name for name, token in runners.tokens(db).items()}
        if name := names.get(directory.token):
            mail.dismiss_now(db, directory.token)
            _look_after(db, directory, name, runners.jobs_of(db, name))
    except Interrupted:
        raise
    except (StoreError, Refused, OSError):
        pass


def _look_after(db: Database, directory: Directory, runner: str, jobs: Sequence[JobRow]) -> None:
    if not jobs or not (record := directory.read()):
        return
    unseen = {variables.marker(directory.token, row.id, row.attempt): row for row in jobs}
    results = []
    with ExitStack() as stack:
        all_found = bool(record.keepers)
        for keeper in reversed(record.keepers):  # of two with one marker, the later counts
            channel, inventory = reach(directory, keeper, "list", patience=_PATIENCE)
            if channel:
                stack.enter_context(closing(channel))
            if not inventory:
                all_found = False
                continue
            for state in inventory.running:
                if (row := unseen.pop(state.marker, None)) and channel:
                    with suppress(ConnectionError):
                        if row.cause:
                            channel.send("stop", state.marker, row.cause, row.message)
                        elif timeout := options_of(row.options).timeout:
                            channel.send("timeout", state.marker, timeout)
            for ending in inventory.exits:
                if row := unseen.pop(ending.marker, None):
                    results.append(Result(row.id, row.attempt, **ending.as_result()))
    if all_found:  # the runner went between claiming these and telling its keeper
        results += [Result(row.id, row.attempt, started=False) for row in unseen.values()]
    elif unseen:  # as after a power cut. What still runs is left for the next runner to stop.
        lost, alive = attempts.lost_with_its_keeper(runner), {p.marker for p in list_processes()}
        results += [
            lost._replace(job_id=row.id, attempt=row.attempt)
            for marker, row in unseen.items()
            if marker not in alive
        ]
    if db.keeps_logs:
        for row in jobs:
            for _ in log_shipping.ship_the_rest(db, row.id, row.attempt):
                pass
    if results:
        with Ledger(db) as ledger:
            ended = attempts.finish(ledger, runner, results)
        directory.leave_hooks(("on_finish", each.facts(runner)) for each in ended)
