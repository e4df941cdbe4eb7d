"""Checking the counts, lanes and other figures that are kept for speed against the jobs themselves,
and mending them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tuirunner.model.states import CAUSES, FINAL, LINE, STAGES, WAITING
from tuirunner.store.db.database import Database, literals, marks
from tuirunner.store.jobs import bundles, keys, stored_stdin
from tuirunner.store.jobs.group_counts import BACKLOG
from tuirunner.store.jobs.lanes import NAMED, LaneName, lane_name
from tuirunner.store.jobs.ledger import CHUNK, SHAPED, Ledger
from tuirunner.store.query import rows
from tuirunner.store.query.schedules import select_schedules

_COUNTS = (*STAGES, *(f"by_{cause}" for cause in CAUSES))
_BY_STAGE = "SELECT project, stage, cause, count(*) FROM jobs GROUP BY 1, 2, 3"
_STDIN_USES = "SELECT name, coalesce(uses, 0) FROM stdin_data LEFT JOIN stdin_uses USING (name)"
_WITH_STDIN = "SELECT options, count(*) FROM jobs WHERE options LIKE ? GROUP BY 1"
_RUNNING = "SELECT {0}, count(*) FROM jobs WHERE stage = 'running' AND {0} <> '' GROUP BY 1"
_LANE_IS_OPEN = keys.lane_is_open("lanes.key", "lanes.limited_group")


class _Check(NamedTuple):
    """Two queries that should give the same rows."""

    kept: str
    real: str


_WAITING = _Check(
    "SELECT waiting FROM state",
    f"SELECT count(*) FROM jobs WHERE stage IN ({literals(WAITING)})",
)
_SHAPED = _Check(
    "SELECT shaped FROM state",
    f"SELECT count(*) FROM jobs WHERE stage IN ({literals(SHAPED)}) AND shape <> ''",
)
_USES = _Check(
    "SELECT id, uses FROM environments",
    """SELECT environment, count(*) FROM (
           SELECT environment FROM jobs UNION ALL SELECT environment FROM schedules
       ) AS users WHERE environment IS NOT NULL GROUP BY 1""",
)
_KEYS = _Check("SELECT name, running FROM keys", _RUNNING.format("key"))
_BUNDLES = _Check(
    "SELECT project, running FROM fronts WHERE running <> 0", _RUNNING.format("project")
)
_LANES = _Check(
    f"""SELECT {", ".join(LaneName._fields)}, size, head,
       (SELECT sum(job) FROM line WHERE lane = lanes.id) FROM lanes""",
    """SELECT project, runs_on, -priority, key, limited_group, shape, count(*), min(id), sum(id)
       FROM jobs WHERE stage = 'queued' GROUP BY 1, 2, 3, 4, 5, 6""",
)
_KEY_LANES = _Check(
    """SELECT key, front_key, open FROM lanes WHERE key <> ''
       UNION ALL SELECT name, 'crowded', open FROM crowded_keys""",
    f"""SELECT key, {keys.front_key("lanes.key")}, {_LANE_IS_OPEN}
        FROM lanes WHERE key <> ''
        UNION ALL SELECT name, 'crowded', {keys.has_room("crowded_keys.name")} FROM crowded_keys""",
)
_BACKLOGS = _Check(
    "SELECT project, runs_on, key, size FROM backlogs",
    """SELECT project, runs_on, front_key, sum(size) FROM lanes
       WHERE runs_on || front_key <> '' GROUP BY 1, 2, 3""",
)
_LABELLED = _Check(
    "SELECT project, labelled FROM fronts WHERE labelled <> 0",
    "SELECT project, sum(size) FROM lanes WHERE runs_on <> '' GROUP BY 1",
)
_LIMITS = _Check(
    "SELECT project, max_running FROM fronts", f"SELECT project, {bundles.LIMIT} FROM fronts"
)
_BEST_LANES = _Check(
    "SELECT project, lane FROM fronts WHERE top IS NOT NULL",
    f"""SELECT project, lane FROM (
            SELECT project,
                (SELECT id {bundles.BEST_LANE}) AS lane
            FROM (
                SELECT project, runs_on, front_key AS key FROM lanes
                EXCEPT SELECT project, runs_on, key FROM backlogs WHERE dormant = 1
            ) AS fronts
        ) AS best WHERE lane IS NOT NULL""",
)
_GROUP_COUNTS = ", ".join(f"count(CASE stage WHEN '{stage}' THEN 1 END)" for stage in STAGES)
_GROUP_BACKLOG = ", ".join(BACKLOG)
_PLACE_IN_LINE = " ".join(
    f"WHEN stage IN ({literals(stages)}) THEN {place}" for place, stages in enumerate(LINE)
)
_OF_GROUPS = {
    "the first job of group": _Check(
        "SELECT name, head_stage, head_key, head FROM job_groups WHERE running = 0 AND head > 0",
        f"""SELECT g.name, head.stage, head.sort_key, head.id FROM job_groups g, jobs head
            WHERE g.running = 0 AND head.id = (
                SELECT id FROM jobs WHERE group_name = g.name AND group_name <> ''
                ORDER BY CASE {_PLACE_IN_LINE} END, sort_key, id LIMIT 1)""",
    ),
    "the counts of group": _Check(
        f"SELECT name, {', '.join(STAGES)} FROM job_groups WHERE {' + '.join(STAGES)} <> 0",
        f"SELECT group_name, {_GROUP_COUNTS} FROM jobs WHERE group_name <> '' GROUP BY 1",
    ),
    "the queued jobs of group": _Check(
        f"SELECT {_GROUP_BACKLOG}, size FROM group_backlogs",
        f"""SELECT {_GROUP_BACKLOG}, count(*) FROM jobs WHERE group_name <> ''
            AND stage = 'queued' GROUP BY {_GROUP_BACKLOG}""",
    ),
    "the room in group": _Check(
        "SELECT name FROM job_groups WHERE open = 0",
        "SELECT name FROM job_groups WHERE running >= max_running",
    ),
    "the lanes of group": _Check(
        "SELECT limited_group, id, open FROM lanes WHERE limited_group <> ''",
        f"SELECT limited_group, id, {_LANE_IS_OPEN} FROM lanes WHERE limited_group <> ''",
    ),
}
_OF_PROJECTS = {
    "the running jobs of project": _BUNDLES,
    "the limit of project": _LIMITS,
    "the backlogs of project": _BACKLOGS,
    "the labelled jobs of project": _LABELLED,
    "the next lane of project": _BEST_LANES,
}
_CHECKS = {
    "the number of waiting jobs": _WAITING,
    "the number of jobs that name resources": _SHAPED,
    "the uses of environment": _USES,
    "the running jobs of key": _KEYS,
    "the lanes of key": _KEY_LANES,
    "the lane": _LANES,
    **_OF_PROJECTS,
    **_OF_GROUPS,
}

_ITS_PLACE = """line.job = jobs.id AND line.lane = lanes.id AND lanes.project = jobs.project
    AND lanes.runs_on = jobs.runs_on AND lanes.level = -jobs.priority AND lanes.key = jobs.key
    AND lanes.limited_group = jobs.limited_group AND lanes.shape = jobs.shape"""
_STRAY = f"NOT EXISTS (SELECT 1 FROM jobs, lanes WHERE stage = 'queued' AND {_ITS_PLACE})"
_LEFT_OUT = f"stage = 'queued' AND NOT EXISTS (SELECT 1 FROM lanes, line WHERE {_ITS_PLACE})"


def _differing(db: Database, check: _Check) -> set[Any]:
    return set(db.query(check.kept)) ^ set(db.query(check.real))


def _subjects(db: Database, check: _Check) -> set[Any]:
    """The projects, keys or environments that a check finds wrong. Each row begins with one."""
    return {subject for subject, *_ in _differing(db, check)}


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


def _wrong_stdin_uses(db: Database) -> list[tuple[str, int]]:
    """Each stored input that is counted wrongly or has no use, and what to add to its count."""
    if not (kept := db.query(_STDIN_USES)):
        return []
    real = Counter(each.spec.job.stdin for each in select_schedules(db))
    for options, count in db.query(_WITH_STDIN, ('%"stdin":%',)):
        real[rows.options_of(options).stdin] += count
    return sorted((name, real[name] - uses) for name, uses in kept if not 0 < uses == real[name])


def miscounts(db: Database) -> list[str]:
    """A line for each thing that is wrong. This reads every job."""
    with db.snapshot():
        wrong = [
            f"project {project} counts {kept} {column} but has {real}"
            for project, column, kept, real in _wrong_counts(db)
        ]
        for what, check in _CHECKS.items():
            wrong += sorted(f"{what} is kept wrongly: {name}" for name in _subjects(db, check))
        wrong += (f"the uses of stdin are kept wrongly: {n}" for n, _ in _wrong_stdin_uses(db))
    return wrong


def repair(db: Database) -> None:
    """Find what is wrong in a snapshot, which holds up nobody, and write only that, in chunks.

    Others may write meanwhile. A wrong count then stays wrong by the same amount, so it is mended
    by adding that amount, and two repairs must not run at once. Everything else is checked again in
    the transaction that mends it.
    """
    with db.snapshot():
        counts = _wrong_counts(db)
        waiting = db.value(_WAITING.real) - db.value(_WAITING.kept)
        shaped = db.value(_SHAPED.real) - db.value(_SHAPED.kept)
        uses = Counter(dict(db.query(_USES.real)))
        uses.subtract(dict(db.query(_USES.kept)))
        stdin_uses = _wrong_stdin_uses(db)
        lanes = sorted(
            {LaneName._make(row[: len(LaneName._fields)]) for row in _differing(db, _LANES)}
        )
        strays = db.query(f"SELECT lane, job FROM line WHERE {_STRAY}") if lanes else []
        left_out = db.column(f"SELECT id FROM jobs WHERE {_LEFT_OUT}") if lanes else []
    _in_chunks(db, _mend_counts, counts)
    _in_chunks(db, _mend_uses, [(change, each) for each, change in uses.items() if change])
    _in_chunks(db, _mend_stdin_uses, stdin_uses)
    _in_chunks(db, _drop_strays, strays)
    _in_chunks(db, _line_up, left_out)
    _in_chunks(db, _measure_lanes, lanes)
    with Ledger(db) as ledger:
        ledger.state.waiting += waiting
        ledger.state.shaped += shaped
        ledger.write("DELETE FROM environments WHERE uses = 0")
        _count_keys(ledger)
    with db.snapshot():
        wrong_groups = {name for check in _OF_GROUPS.values() for name in _subjects(db, check)}
    for name in sorted(wrong_groups):
        with Ledger(db) as ledger:
            _mend_group(ledger, name)
    # Bundles are made from the lanes, and so are checked only once those are right.
    with db.snapshot():
        wrong_keys = sorted(_subjects(db, _KEY_LANES))
    _in_chunks(db, _mend_key_lanes, wrong_keys)
    with db.snapshot():
        projects = {name for check in _OF_PROJECTS.values() for name in _subjects(db, check)}
    _in_chunks(db, _mend_bundles, sorted(projects | {name.project for name in lanes}))


def _in_chunks(db: Database, mend: Callable[[Ledger, Any], None], wrong: Sequence[object]) -> None:
    for start in range(0, len(wrong), CHUNK):
        with Ledger(db) as ledger:
            mend(ledger, wrong[start : start + CHUNK])


def _mend_counts(ledger: Ledger, counts: list[tuple[str, str, int, int]]) -> None:
    for project, column, kept, real in counts:
        ledger.write(
            f"""INSERT INTO projects (name, {column}) VALUES (?, ?) ON CONFLICT (name)
                DO UPDATE SET {column} = projects.{column} + excluded.{column}""",
            (project, real - kept),
        )


def _mend_uses(ledger: Ledger, changes: list[tuple[int, int]]) -> None:
    ledger.db.execute_many("UPDATE environments SET uses = uses + ? WHERE id = ?", changes)


def _mend_stdin_uses(ledger: Ledger, changes: list[tuple[str, int]]) -> None:
    for name, change in changes:
        if ledger.db.query("SELECT 1 FROM stdin_data WHERE name = ?", (name,)):
            ledger.write("INSERT INTO stdin_uses VALUES (?, 0) ON CONFLICT DO NOTHING", (name,))
            stored_stdin.count_uses(ledger, name, change)


def _drop_strays(ledger: Ledger, places: list[tuple[int, int]]) -> None:
    ledger.db.execute_many(f"DELETE FROM line WHERE lane = ? AND job = ? AND {_STRAY}", places)


def _line_up(ledger: Ledger, ids: list[int]) -> None:
    arrivals: defaultdict[LaneName, list[int]] = defaultdict(list)
    for row in rows.select(ledger.db, f"id IN ({marks(ids)}) AND {_LEFT_OUT}", ids):
        arrivals[lane_name(row)].append(row.id)
    bundles.add_plain(ledger.db, {name.project for name in arrivals})
    ledger.lanes.add(arrivals)


def _measure_lanes(ledger: Ledger, names: list[LaneName]) -> None:
    measured = "SELECT count(*), coalesce(min(job), 0) FROM line WHERE lane = lanes.id"
    ledger.db.execute_many(f"UPDATE lanes SET (size, head) = ({measured}) WHERE {NAMED}", names)
    ledger.db.execute_many(f"DELETE FROM lanes WHERE {NAMED} AND size = 0", names)


def _mend_group(ledger: Ledger, name: str) -> None:
    its_jobs = "FROM jobs WHERE group_name = ? AND group_name <> ''"
    ledger.write(
        f"""UPDATE job_groups SET ({", ".join(STAGES)}) = (SELECT {_GROUP_COUNTS} {its_jobs})
            WHERE name = ?""",
        (name, name),
    )
    ledger.write("DELETE FROM group_backlogs WHERE group_name = ?", (name,))
    ledger.write(
        f"""INSERT INTO group_backlogs ({_GROUP_BACKLOG}, size) SELECT {_GROUP_BACKLOG}, count(*)
            {its_jobs} AND stage = 'queued' GROUP BY {_GROUP_BACKLOG}""",
        (name,),
    )
    ledger.review_group(name)
    ledger.group_counts.moved.add(name)
    ledger.write(f"UPDATE lanes SET open = {_LANE_IS_OPEN} WHERE limited_group = ?", (name,))


def _count_keys(ledger: Ledger) -> None:
    ledger.write("DELETE FROM keys")
    ledger.write(f"INSERT INTO keys {_KEYS.real}")


def _mend_key_lanes(ledger: Ledger, wrong_keys: list[str]) -> None:
    its_lanes = "key = ? AND key <> ''"
    for key in wrong_keys:
        ledger.write(
            f"UPDATE crowded_keys SET open = {keys.has_room('?')} WHERE name = ?", [key] * 3
        )
        ledger.write(
            f"""UPDATE lanes SET front_key = {keys.front_key("lanes.key")},
                open = {_LANE_IS_OPEN} WHERE {its_lanes}""",
            (key,),
        )
        projects = ledger.db.column(f"SELECT project FROM lanes WHERE {its_lanes}", (key,))
        bundles.sum_up_projects(ledger.db, set(projects))


def _mend_bundles(ledger: Ledger, projects: list[str]) -> None:
    bundles.add_plain(ledger.db, projects)
    ledger.write(
        f"""UPDATE fronts SET running = (
                SELECT count(*) FROM jobs WHERE project = fronts.project AND stage = 'running'
            ) WHERE project IN ({marks(projects)})""",
        projects,
    )
    bundles.rebuild(ledger.db, projects)
