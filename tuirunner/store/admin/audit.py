"""Everything that is kept for speed, checked against the jobs themselves and put right."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from tuirunner.model.states import CAUSES, FINAL, STAGES, WAITING
from tuirunner.store.db.database import Database, marks
from tuirunner.store.dispatch import fronts, keys
from tuirunner.store.dispatch.lanes import LaneName, lane_name
from tuirunner.store.jobs.ledger import STEP, Ledger
from tuirunner.store.query import rows
from tuirunner.store.query.finder import literals

_COUNTS = (*STAGES, *(f"by_{cause}" for cause in CAUSES))
_BY_STAGE = "SELECT project, stage, cause, count(*) FROM jobs GROUP BY 1, 2, 3"
_RUNNING = "SELECT {0}, count(*) FROM jobs WHERE stage = 'running' AND {0} <> '' GROUP BY 1"

# Each as it is kept, and as it really is.
_WAITING = (
    "SELECT waiting FROM state",
    f"SELECT count(*) FROM jobs WHERE stage IN ({literals(WAITING)})",
)
_USES = (
    "SELECT id, uses FROM environments",
    """SELECT environment, count(*) FROM (
           SELECT environment FROM jobs UNION ALL SELECT environment FROM schedules
       ) AS users WHERE environment IS NOT NULL GROUP BY 1""",
)
_KEYS = ("SELECT name, running FROM keys", _RUNNING.format("key"))
_FRONTS = ("SELECT project, running FROM fronts WHERE running <> 0", _RUNNING.format("project"))
_LANES = (
    """SELECT project, runs_on, level, key, size, head,
       (SELECT sum(job) FROM line WHERE lane = lanes.id) FROM lanes""",
    """SELECT project, runs_on, -priority, key, count(*), min(id), sum(id) FROM jobs
       WHERE stage = 'queued' GROUP BY 1, 2, 3, 4""",
)
_GATES = (
    """SELECT key, front_key, open FROM lanes WHERE key <> ''
       UNION ALL SELECT name, 'crowded', open FROM crowded_keys""",
    f"""SELECT key, {keys.front_key("lanes.key")}, {keys.lane_is_open("lanes.key")}
        FROM lanes WHERE key <> ''
        UNION ALL SELECT name, 'crowded', {keys.has_room("crowded_keys.name")} FROM crowded_keys""",
)
_BACKLOGS = (
    "SELECT project, runs_on, key, size FROM backlogs",
    """SELECT project, runs_on, front_key, sum(size) FROM lanes
       WHERE runs_on || front_key <> '' GROUP BY 1, 2, 3""",
)
_LABELLED = (
    "SELECT project, labelled FROM fronts WHERE labelled <> 0",
    "SELECT project, sum(size) FROM lanes WHERE runs_on <> '' GROUP BY 1",
)
_LIMITS = ("SELECT project, max_running FROM fronts", f"SELECT project, {fronts.LIMIT} FROM fronts")
_BEST_LANES = (
    "SELECT project, lane FROM fronts WHERE top IS NOT NULL",
    f"""SELECT project, lane FROM (
            SELECT project,
                (SELECT id {fronts.BEST_LANE}) AS lane
            FROM (
                SELECT project, runs_on, front_key AS key FROM lanes
                EXCEPT SELECT project, runs_on, key FROM backlogs WHERE dormant = 1
            ) AS fronts
        ) AS best WHERE lane IS NOT NULL""",
)
_OF_PROJECTS = {
    "the running jobs of project": _FRONTS,
    "the limit of project": _LIMITS,
    "the backlogs of project": _BACKLOGS,
    "the labelled jobs of project": _LABELLED,
    "the next lane of project": _BEST_LANES,
}
_CHECKS = {
    "the number of waiting jobs": _WAITING,
    "the uses of environment": _USES,
    "the running jobs of key": _KEYS,
    "the lanes of key": _GATES,
    "the lane": _LANES,
    **_OF_PROJECTS,
}

_ITS_PLACE = """line.job = jobs.id AND line.lane = lanes.id AND lanes.project = jobs.project
    AND lanes.runs_on = jobs.runs_on AND lanes.level = -jobs.priority AND lanes.key = jobs.key"""
_STRAY = f"NOT EXISTS (SELECT 1 FROM jobs, lanes WHERE stage = 'queued' AND {_ITS_PLACE})"
_LEFT_OUT = f"stage = 'queued' AND NOT EXISTS (SELECT 1 FROM lanes, line WHERE {_ITS_PLACE})"


def _differing(db: Database, check: tuple[str, str]) -> set[Any]:
    return set(db.query(check[0])) ^ set(db.query(check[1]))


def _wrong_counts(db: Database) -> list[tuple[str, str, int, int]]:
    """The project, the column, what it holds and what it should."""
    kept, real = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for project, *counts in db.query(f"SELECT name, {', '.join(_COUNTS)} FROM projects"):
        kept.update({(project, column): n for column, n in zip(_COUNTS, counts, strict=True) if n})
    for project, stage, cause, count in db.query(_BY_STAGE):
        real[project, stage] += count
        if cause and stage in FINAL:
            real[project, f"by_{cause}"] += count
    return sorted(
        (*name, kept[name], real[name]) for name in {*kept, *real} if kept[name] != real[name]
    )


def miscounts(db: Database) -> list[str]:
    """It reads every job."""
    with db.snapshot():
        wrong = [
            f"project {project} counts {kept} {column} but has {real}"
            for project, column, kept, real in _wrong_counts(db)
        ]
        for what, check in _CHECKS.items():
            wrong += sorted({f"{what} is kept wrongly: {row[0]}" for row in _differing(db, check)})
    return wrong


def repair(db: Database) -> None:
    """Find what is wrong in a snapshot, which holds up nobody, and write only that, in steps.

    Others may write meanwhile. A count then stays wrong by the same amount, so the amount is
    added, and two repairs must not run at once. All else is looked at again as it is mended.
    """
    with db.snapshot():
        counts = _wrong_counts(db)
        waiting = db.value(_WAITING[1]) - db.value(_WAITING[0])
        uses = Counter(dict(db.query(_USES[1])))
        uses.subtract(dict(db.query(_USES[0])))
        lanes = sorted({row[:4] for row in _differing(db, _LANES)})
        strays = db.query(f"SELECT lane, job FROM line WHERE {_STRAY}") if lanes else []
        left_out = db.column(f"SELECT id FROM jobs WHERE {_LEFT_OUT}") if lanes else []
    _in_steps(db, _mend_counts, counts)
    _in_steps(db, _mend_uses, [(change, each) for each, change in uses.items() if change])
    _in_steps(db, _drop_strays, strays)
    _in_steps(db, _line_up, left_out)
    _in_steps(db, _measure_lanes, lanes)
    with Ledger(db) as ledger:
        ledger.state.waiting += waiting
        ledger.write("DELETE FROM environments WHERE uses = 0")
        _count_keys(ledger)
    # Fronts are made from the lanes, and so are looked at only once those are right.
    with db.snapshot():
        wrong_keys = sorted({row[0] for row in _differing(db, _GATES)})
    _in_steps(db, _mend_gates, wrong_keys)
    with db.snapshot():
        projects = {row[0] for check in _OF_PROJECTS.values() for row in _differing(db, check)}
    _in_steps(db, _mend_fronts, sorted(projects | {name[0] for name in lanes}))


def _in_steps(db: Database, mend: Callable[[Ledger, Any], None], wrong: Sequence[object]) -> None:
    for start in range(0, len(wrong), STEP):
        with Ledger(db) as ledger:
            mend(ledger, wrong[start : start + STEP])


def _mend_counts(ledger: Ledger, counts: list[tuple[str, str, int, int]]) -> None:
    for project, column, kept, real in counts:
        ledger.write(
            f"""INSERT INTO projects (name, {column}) VALUES (?, ?) ON CONFLICT (name)
                DO UPDATE SET {column} = projects.{column} + excluded.{column}""",
            (project, real - kept),
        )


def _mend_uses(ledger: Ledger, changes: list[tuple[int, int]]) -> None:
    ledger.db.execute_many("UPDATE environments SET uses = uses + ? WHERE id = ?", changes)


def _drop_strays(ledger: Ledger, places: list[tuple[int, int]]) -> None:
    ledger.db.execute_many(f"DELETE FROM line WHERE lane = ? AND job = ? AND {_STRAY}", places)


def _line_up(ledger: Ledger, ids: list[int]) -> None:
    arrivals: defaultdict[LaneName, list[int]] = defaultdict(list)
    for row in rows.select(ledger.db, f"id IN ({marks(ids)}) AND {_LEFT_OUT}", ids):
        arrivals[lane_name(row)].append(row.id)
    fronts.add_plain(ledger.db, {name[0] for name in arrivals})
    ledger.lanes.add(arrivals)


def _measure_lanes(ledger: Ledger, names: list[LaneName]) -> None:
    named = "project = ? AND runs_on = ? AND level = ? AND key = ?"
    measured = "SELECT count(*), coalesce(min(job), 0) FROM line WHERE lane = lanes.id"
    ledger.db.execute_many(f"UPDATE lanes SET (size, head) = ({measured}) WHERE {named}", names)
    ledger.db.execute_many(f"DELETE FROM lanes WHERE {named} AND size = 0", names)


def _count_keys(ledger: Ledger) -> None:
    ledger.write("DELETE FROM keys")
    ledger.write(f"INSERT INTO keys {_KEYS[1]}")


def _mend_gates(ledger: Ledger, wrong_keys: list[str]) -> None:
    its_lanes = "key = ? AND key <> ''"
    for key in wrong_keys:
        ledger.write(
            f"UPDATE crowded_keys SET open = {keys.has_room('?')} WHERE name = ?", [key] * 3
        )
        ledger.write(
            f"""UPDATE lanes SET front_key = {keys.front_key("lanes.key")},
                open = {keys.lane_is_open("lanes.key")} WHERE {its_lanes}""",
            (key,),
        )
        projects = ledger.db.column(f"SELECT project FROM lanes WHERE {its_lanes}", (key,))
        ledger.lanes.refresh(set(projects))


def _mend_fronts(ledger: Ledger, projects: list[str]) -> None:
    fronts.add_plain(ledger.db, projects)
    ledger.write(
        f"""UPDATE fronts SET running = (
                SELECT count(*) FROM jobs WHERE project = fronts.project AND stage = 'running'
            ) WHERE project IN ({marks(projects)})""",
        projects,
    )
    fronts.rebuild(ledger.db, projects)
