"""Reading the registered runners."""

import json
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import count
from math import inf
from typing import Any

from tuirunner.keeper.directory import Directory
from tuirunner.model import variables
from tuirunner.model.capacity import Capacity
from tuirunner.model.errors import Refused, RunnerLive
from tuirunner.model.resources import Holding
from tuirunner.model.runner import Runner, Use
from tuirunner.model.settings import Settings
from tuirunner.store.db.database import Database
from tuirunner.store.query import rows
from tuirunner.store.query.rows import JobRow, storable

_WORKED_OUT = ("running", "resources", "cards", "is_here")
COLUMNS = [field for field in Runner._fields if field not in _WORKED_OUT]
_MOST_NAMED = 10


def registered(db: Database) -> list[tuple[Runner, bool]]:
    """Each runner, with `running` left at 0, and whether it is live."""
    stored = db.query(f"SELECT token, expires_at, {', '.join(COLUMNS)} FROM runners ORDER BY name")
    if not stored:
        return []
    attending, now = db.attending([token for token, *_ in stored]), db.now()
    in_home = {each.token for each in Directory.all_in(db.settings.home)} if db.shared else ()
    found = []
    for token, expires_at, *values in stored:
        is_live = token in attending and (expires_at is None or expires_at > now)
        runner = from_row(values)
        if db.shared:  # several machines may mount one home
            is_here = token in in_home and runner.host == os.uname().nodename
            runner = runner._replace(is_here=is_here)
        found.append((runner, is_live))
    return found


def from_row(values: Sequence[Any]) -> Runner:
    """From the values of COLUMNS."""
    fields: dict[str, Any] = dict(zip(COLUMNS, values, strict=True), running=0)
    for name in ("labels", "projects", "foreign_gpus"):
        fields[name] = tuple(json.loads(fields[name]))
    cpus, memory, gpus, named = json.loads(fields["capacity"])
    fields["capacity"] = Capacity(cpus, memory, tuple(gpus), named)
    for name in ("low_memory", "paused"):
        fields[name] = bool(fields[name])
    return Runner(**fields)


def live(db: Database) -> list[Runner]:
    return [runner for runner, is_live in registered(db) if is_live]


def with_running(db: Database, runners: list[Runner]) -> list[Runner]:
    """With what their running jobs hold."""
    held = holdings(db) if runners else {}
    return [_with_holdings(runner, held.get(runner.name, [])) for runner in runners]


def _with_holdings(runner: Runner, held: list[Holding]) -> Runner:
    machine = runner.machine(held)
    used = machine.used()
    return runner._replace(
        running=len(held),
        resources={name: Use(total, round(used[name], 6)) for name, total in machine.total.items()},
        cards={
            card: tuple(each.job_id for each in held if card in each.cards)
            for card in runner.capacity.gpus
        },
    )


def holdings(db: Database, runner: str | None = None) -> dict[str, list[Holding]]:
    """Of this runner or of all, by name. A frozen job's timeout waits, so it has no known end."""
    found = defaultdict(list)
    whose, params = ("AND runner = ?", [runner]) if runner else ("", [])
    for name, job_id, shape, cards, ends_by in db.query(
        f"""SELECT runner, id, shape, cards, CASE frozen WHEN 0 THEN started_at + time_limit END
            FROM jobs WHERE stage = 'running' {whose}""",
        params,
    ):
        found[name].append(Holding(job_id, shape, rows.cards_in(cards), ends_by or inf))
    return found


def chosen(db: Database, name: str | None, *, all_runners: bool = False) -> list[Runner]:
    """The live runner with this name, or all of them, or by default those of this home."""
    runners = live(db)
    if not runners:
        raise Refused("no runner is live; `tuirunner serve` starts one")
    if name is None:
        found = [runner for runner in runners if all_runners or runner.is_here]
    else:
        found = [runner for runner in runners if runner.name == storable(name)]
    if found:
        return found
    names = ", ".join(runner.name for runner in runners[:_MOST_NAMED])
    if len(runners) > _MOST_NAMED:
        names += f" and {len(runners) - _MOST_NAMED:,} more"
    if name is None:
        raise Refused(
            f"no runner is live in this home. Name another with --runner ({names}), or give --all"
        )
    raise Refused(f"no live runner is named {name}; there is {names}")


def tokens(db: Database) -> dict[str, str]:
    """By name. A runner that succeeds another has its token."""
    return dict(db.query("SELECT name, token FROM runners"))


def restart_refusals(db: Database) -> dict[str, str]:
    """By name, why runners have refused the latest restart that was asked of them."""
    return dict(db.query("SELECT name, restart_refusal FROM runners WHERE restart_refusal <> ''"))


def jobs_of(db: Database, name: str) -> list[JobRow]:
    return rows.select(db, "stage = 'running' AND runner = ?", (name,))


def usual_name(settings: Settings) -> str:
    """That of a runner with these settings on this machine, unless another has taken it."""
    return storable(settings.runner_name or os.uname().nodename.partition(".")[0])


def free_name(db: Database, wanted: str | None) -> str:
    taken = set(db.column("SELECT name FROM runners"))
    if wanted is None:
        host = usual_name(db.settings)
        return next(
            name for n in count(1) if (name := f"{host}-{n}".removesuffix("-1")) not in taken
        )
    if storable(wanted) in taken:
        raise RunnerLive(
            f"a runner named {wanted} is live, or has died and its lease has not yet run out"
        )
    return storable(wanted)


def markers(db: Database, ids: Collection[int] | None = None) -> dict[int, str]:
    """For these running jobs, or all, the marker by which each one's processes can be found."""
    running = db.query(
        """SELECT token, jobs.id, attempt FROM jobs JOIN runners ON runners.name = jobs.runner
           WHERE stage = 'running'"""
    )
    return {
        job_id: variables.marker(token, job_id, attempt)
        for token, job_id, attempt in running
        if ids is None or job_id in ids
    }
