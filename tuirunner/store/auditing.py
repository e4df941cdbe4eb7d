"""Everything that is kept for speed, checked against the jobs themselves or worked out afresh."""

from tuirunner.model.states import CAUSES, FINAL, STAGES, WAITING
from tuirunner.store.database import Database
from tuirunner.store.finding import literals
from tuirunner.store.ledger import Ledger

_COUNTS = (*STAGES, *(f"by_{cause}" for cause in CAUSES))
_BY_STAGE = "SELECT project, stage, cause, count(*) FROM jobs GROUP BY 1, 2, 3"
_WAITING = f"SELECT count(*) FROM jobs WHERE stage IN ({literals(WAITING)})"
_USES = """SELECT environment, count(*) FROM (
               SELECT environment FROM jobs UNION ALL SELECT environment FROM schedules
           ) AS users WHERE environment IS NOT NULL GROUP BY 1"""
_RUNNING = "SELECT {0}, count(*) FROM jobs WHERE stage = 'running' AND {0} <> '' GROUP BY 1"
_QUEUED = "SELECT project, runs_on, -priority, key, {} FROM jobs WHERE stage = 'queued'"

# What is checked, as it is kept, and as it really is.
_CHECKS = (
    ("the number of waiting jobs", "SELECT waiting FROM state", _WAITING),
    ("the uses of environment", "SELECT id, uses FROM environments", _USES),
    ("the running jobs of key", "SELECT name, running FROM keys", _RUNNING.format("key")),
    (
        "the running jobs of project",
        "SELECT project, running FROM fronts WHERE running <> 0",
        _RUNNING.format("project"),
    ),
    (
        "the lane",
        """SELECT project, runs_on, level, key, size, head,
           (SELECT sum(job) FROM line WHERE lane = lanes.id) FROM lanes""",
        _QUEUED.format("count(*), min(id), sum(id)") + " GROUP BY 1, 2, 3, 4",
    ),
)


def _real_counts(db: Database) -> dict[tuple[str, str], int]:
    counts: dict[tuple[str, str], int] = {}
    for project, stage, cause, count in db.query(_BY_STAGE):
        counts[project, stage] = counts.get((project, stage), 0) + count
        if cause and stage in FINAL:
            counts[project, f"by_{cause}"] = count
    return counts


def miscounts(db: Database) -> list[str]:
    """It reads every job."""
    with db.snapshot():
        kept = {
            (project, column): count
            for project, *counts in db.query(f"SELECT name, {', '.join(_COUNTS)} FROM projects")
            for column, count in zip(_COUNTS, counts, strict=True)
            if count
        }
        real = _real_counts(db)
        wrong = [
            f"project {name[0]} counts {kept.get(name, 0)} {name[1]} but has {real.get(name, 0)}"
            for name in sorted({*kept, *real})
            if kept.get(name) != real.get(name)
        ]
        for what, kept_sql, real_sql in _CHECKS:
            differing = set(db.query(kept_sql)) ^ set(db.query(real_sql))
            wrong += sorted({f"{what} is kept wrongly: {row[0]}" for row in differing})
    return wrong


def recount(ledger: Ledger) -> None:
    db = ledger.db
    ledger.write(f"UPDATE projects SET {', '.join(f'{column} = 0' for column in _COUNTS)}")
    for project, stage, cause, count in db.query(_BY_STAGE):
        ledger.tally.count(project, stage, cause, count)
    ledger.state.waiting = db.value(_WAITING)
    ledger.write("UPDATE environments SET uses = 0")
    db.execute_many(
        "UPDATE environments SET uses = ? WHERE id = ?", [row[::-1] for row in db.query(_USES)]
    )
    ledger.write("DELETE FROM environments WHERE uses = 0")
    for table in ("line", "lanes", "fronts", "keys"):
        ledger.write(f"DELETE FROM {table}")
    ledger.write(f"INSERT INTO keys {_RUNNING.format('key')}")
    ledger.write(
        """INSERT INTO fronts (project, runs_on, running)
           SELECT project, '', count(*) FROM jobs WHERE stage = 'running' GROUP BY 1"""
    )
    # A lane takes its first job's id, past every turn so far, as its own id and its turn.
    turn = ledger.state.turn
    ledger.state.turn += ledger.state.last_id
    ledger.write(
        f"""INSERT INTO lanes (project, runs_on, level, key, id, served, size, head, open)
            {_QUEUED.format(f"{turn} + min(id), {turn} + min(id), count(*), min(id), 1")}
            GROUP BY 1, 2, 3, 4"""
    )
    ledger.write(
        """INSERT INTO line SELECT (
               SELECT id FROM lanes WHERE project = j.project AND runs_on = j.runs_on
               AND level = -j.priority AND key = j.key
           ), id FROM jobs j WHERE stage = 'queued'"""
    )
    ledger.lanes.add_fronts(db.query("SELECT DISTINCT project, runs_on FROM lanes"))
    for key in db.column("SELECT name FROM keys"):
        ledger.lanes.gate(key)
    ledger.due(0)
