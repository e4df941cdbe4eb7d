"""The registered runners, and the drains asked of them."""

import json
import os
from collections.abc import Collection
from itertools import count
from typing import TYPE_CHECKING

from tuirunner.model import variables
from tuirunner.model.errors import Refused, RunnerLive
from tuirunner.model.views import Runner
from tuirunner.store.db.database import Database
from tuirunner.store.query import rows
from tuirunner.store.query.rows import Row, storable

if TYPE_CHECKING:  # `status` and `list` load nothing that writes
    from tuirunner.store.jobs.ledger import Ledger

_SELECT = """
    SELECT token, expires_at, name, host, pid, state, max_workers, labels, projects, grace,
           drain_started_at, drain_deadline, started_at, seen_at, version
    FROM runners ORDER BY name"""


def registered(db: Database) -> list[tuple[Runner, bool]]:
    """Each runner, with `running` left at 0, and whether it is live."""
    stored = db.query(_SELECT)
    if not stored:
        return []
    attending, now = db.attending([row[0] for row in stored]), db.now()
    found = []
    for token, expires_at, name, host, pid, state, workers, labels, projects, *rest in stored:
        reach = tuple(json.loads(labels)), tuple(json.loads(projects))
        runner = Runner(name, host, pid, state, workers, 0, *reach, *rest)
        found.append((runner, token in attending and (expires_at is None or expires_at > now)))
    return found


def live(db: Database) -> list[Runner]:
    return [runner for runner, is_live in registered(db) if is_live]


def with_running(db: Database, runners: list[Runner]) -> list[Runner]:
    running = dict(
        db.query("SELECT runner, count(*) FROM jobs WHERE stage = 'running' GROUP BY runner")
    )
    return [runner._replace(running=running.get(runner.name, 0)) for runner in runners]


def chosen(db: Database, name: str | None) -> list[Runner]:
    """The live runner with this name, or all of them."""
    runners = live(db)
    if not runners:
        raise Refused("no runner is live; `tuirunner serve` starts one")
    if name is None:
        return runners
    if named := [runner for runner in runners if runner.name == storable(name)]:
        return named
    names = ", ".join(runner.name for runner in runners)
    raise Refused(f"no live runner is named {name}; there is {names}")


def drain(ledger: "Ledger", name: str, grace: float | None) -> None:
    """With no grace, a drain that is under way keeps its deadline."""
    ledger.write(
        """UPDATE runners SET state = 'draining', drain_started_at = coalesce(drain_started_at, ?),
           drain_deadline = coalesce(?, drain_deadline) WHERE name = ? AND state <> 'drained'""",
        (ledger.now, None if grace is None else ledger.now + grace, name),
    )
    ledger.order()


def abort_drain(ledger: "Ledger", name: str) -> None:
    ledger.write(
        """UPDATE runners SET state = 'running', drain_started_at = NULL, drain_deadline = NULL
           WHERE name = ?""",
        (name,),
    )
    ledger.order()


def drained(ledger: "Ledger", name: str) -> None:
    ledger.write("UPDATE runners SET state = 'drained' WHERE name = ?", (name,))
    ledger.order()


def remove(ledger: "Ledger", token: str) -> None:
    ledger.write("DELETE FROM runners WHERE token = ?", (token,))
    ledger.order()


def set_workers(ledger: "Ledger", name: str, max_workers: int) -> None:
    ledger.write("UPDATE runners SET max_workers = ? WHERE name = ?", (max_workers, name))
    ledger.order()


def jobs_of(db: Database, name: str) -> list[Row]:
    return rows.select(db, "stage = 'running' AND runner = ?", (name,))


def free_name(db: Database, wanted: str | None) -> str:
    taken = set(db.column("SELECT name FROM runners"))
    if wanted is None:
        host = os.uname().nodename.partition(".")[0]
        return next(
            name for n in count(1) if (name := f"{host}-{n}".removesuffix("-1")) not in taken
        )
    if storable(wanted) in taken:
        raise RunnerLive(
            f"a runner named {wanted} is live, or has died and its lease has not yet run out"
        )
    return storable(wanted)


def markers(db: Database, ids: Collection[int] | None = None) -> dict[int, str]:
    """By which the processes of these running jobs, or of all, can be found."""
    running = db.query(
        """SELECT token, jobs.id, attempt FROM jobs JOIN runners ON runners.name = jobs.runner
           WHERE stage = 'running'"""
    )
    return {row[1]: variables.marker(*row) for row in running if ids is None or row[1] in ids}
