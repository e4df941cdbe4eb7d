"""Large stores of many shapes, made in SQL: running ten million jobs would take hours."""

import time
from contextlib import contextmanager

from tuirunner.model.states import WAITING
from tuirunner.store.jobs import bundles
from tuirunner.store.jobs.ledger import CHUNK, Ledger

_FINISHED = {
    "stage": "'succeeded'",
    "attempt": "1",
    "sort_key": "-({submitted} + 10)",
    "started_at": "{submitted} + n % 1009 / 101.0",
    "finished_at": "{submitted} + 10",
}
_QUEUED = {"stage": "'queued'", "attempt": "0", "sort_key": "0"}
_HALF_FINISHED = {
    column: f"CASE WHEN n <= {{size}} / 2 THEN {value} ELSE {_QUEUED.get(column, 'NULL')} END"
    for column, value in _FINISHED.items()
}
_PARAMS = {"params": """'{{"lr":"0.' || (n % 7) || '","seed":"' || n || '"}}'"""}
# The columns in which the nth job differs from a plain queued one.
SHAPES = {
    "one project": {},
    "finished": _FINISHED,
    "one group": _HALF_FINISHED | _PARAMS | {"group_name": "'sweep'"},
    "many groups": _HALF_FINISHED | _PARAMS | {"group_name": "'g' || ((n - 1) / 100)"},
    "scheduled": {
        "stage": "'scheduled'",
        "sort_key": "{now} + 1e6 + n",
        "due_at": "{now} + 1e6 + n",
    },
    "one key": {"key": "'gpu'"},
    "a key each": {"key": "'k' || n"},
    "a priority each": {"priority": "n", "sort_key": "-n"},
    "a full project": {"project": "'full'", "priority": "n", "sort_key": "-n"},
    "a project each": {"project": "'p' || n", "priority": "n % 3", "sort_key": "-(n % 3)"},
    "many projects": {"project": "'p' || (n % 10000)"},
    "a project and a priority each": {"project": "'p' || n", "priority": "n", "sort_key": "-n"},
    "one key and a priority each": {"key": "'gpu'", "priority": "n", "sort_key": "-n"},
    "a label each": {"runs_on": "'[l' || n || ']'"},
    "a chain": {
        "stage": "CASE n WHEN 1 THEN 'queued' ELSE 'needs' END",
        "has_needs": "1",
        "needed": "1",
    },
}
_PLAIN = {
    "id": "n",
    "stage": "'queued'",
    "sort_key": "0",
    "project": "'default'",
    "priority": "0",
    "command": """'"echo ' || n || '"'""",
    "options": "'{{}}'",
    "submitted_at": "{submitted}",
}
_ATTEMPTS = """
    INSERT INTO attempts (job, number, runner, slot, exit_code, started_at, finished_at, result)
    SELECT id, 1, 'gone', id % 8, 0, started_at, finished_at,
        CASE WHEN params <> '' THEN '{"loss":' || (id % 1013) || '}' END
    FROM jobs WHERE attempt = 1"""
_GROUPS = """
    INSERT INTO job_groups (id, name, project, first_job, last_job, queued, succeeded, runs,
        total_run, head_stage, head_key, head)
    SELECT min(id), group_name, 'default', min(id), max(id), sum(1 - attempt), sum(attempt),
        sum(attempt), coalesce(sum(finished_at - started_at), 0), min(stage),
        CASE min(attempt) WHEN 0 THEN 0 ELSE min(sort_key) END,
        coalesce(min(CASE attempt WHEN 0 THEN id END), max(id))
    FROM jobs GROUP BY group_name"""
_GROUP_BACKLOGS = """
    INSERT INTO group_backlogs (group_name, project, runs_on, key, limited_group, size)
    SELECT name, project, '', '', '', queued FROM job_groups WHERE queued > 0"""
# With `wal_level = minimal`, what follows a TRUNCATE in its transaction is not logged.
_POSTGRES_IN_HASTE = """
    TRUNCATE jobs, attempts, dependencies, lanes, line;
    SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;
    SET LOCAL work_mem = '1GB'; SET LOCAL maintenance_work_mem = '1GB';
    SET LOCAL enable_seqscan = on; SET LOCAL enable_sort = on"""


def fill(queue, shape, size):
    """Into an empty store that nothing else has open. A hundred jobs a second were submitted,
    until an hour ago."""
    db, columns, now = queue._db, _PLAIN | SHAPES[shape], time.time() - 3600
    submitted = f"({now - size / 100} + n * CAST(0.01 AS DOUBLE PRECISION))"
    values = ", ".join(columns.values()).format(now=now, submitted=submitted, size=size)
    numbers = f"WITH RECURSIVE t (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < {size})"
    with _in_haste(db) as ledger:
        with _without_indexes(db, "jobs"):
            db.execute(f"{numbers} INSERT INTO jobs ({', '.join(columns)}) SELECT {values} FROM t")
        if "attempt" in columns:
            db.execute(_ATTEMPTS)
        if "group_name" in columns:
            db.execute(_GROUPS)
            db.execute(_GROUP_BACKLOGS)
        if shape == "a chain":
            with _without_indexes(db, "dependencies"):
                db.execute(
                    "INSERT INTO dependencies SELECT id, id - 1, 1, 1 FROM jobs WHERE id > 1"
                )
        if db.shared:
            db.execute(f"SELECT setval('job_ids', {size})")
        ledger.state.last_id = ledger.state.turn = size
        _count_and_line_up(ledger)


def _count_and_line_up(ledger):
    db = ledger.db
    for project, stage, count in db.query(
        "SELECT project, stage, count(*) FROM jobs GROUP BY 1, 2"
    ):
        ledger.counters.count(project, stage, None, count)
        ledger.state.waiting += count if stage in WAITING else 0
    # A lane takes its first job's id as its own id and its turn.
    with _without_indexes(db, "lanes"):
        db.execute(
            """INSERT INTO lanes (project, runs_on, level, key, id, served, size, head, open)
               SELECT project, runs_on, -priority, key, min(id), min(id), count(*), min(id), 1
               FROM jobs WHERE stage || '' = 'queued' GROUP BY 1, 2, 3, 4 ORDER BY 5"""
        )
    # In every shape the jobs are dealt round the lanes.
    [(first, lanes)] = db.query("SELECT min(id), count(*) FROM lanes")
    if lanes:
        db.execute(
            f"""INSERT INTO line SELECT (id - {first}) % {lanes} + {first}, id FROM jobs
                WHERE stage || '' = 'queued' ORDER BY 1, 2"""
        )
    projects = db.column("SELECT DISTINCT project FROM lanes")
    bundles.add_plain(db, projects)
    for start in range(0, len(projects), CHUNK):
        bundles.rebuild(db, projects[start : start + CHUNK])
    ledger.due(0)


@contextmanager
def _in_haste(db):
    if not db.shared:
        db.execute("PRAGMA journal_mode = OFF")
        db.execute("PRAGMA cache_size = -64000")
    with Ledger(db) as ledger:
        if db.shared:
            db.execute(_POSTGRES_IN_HASTE)
        yield ledger
    # The first is what autovacuum would soon do.
    db.execute("VACUUM ANALYZE" if db.shared else "PRAGMA journal_mode = WAL")


@contextmanager
def _without_indexes(db, table):
    """Building an index at the end is quicker than keeping it up, but most of the jobs'
    partial indexes stay empty."""
    found = db.query(
        "SELECT indexname, indexdef FROM pg_indexes WHERE tablename = ? AND indexname !~ 'pkey'"
        if db.shared
        else "SELECT name, sql FROM sqlite_master WHERE type = 'index' AND tbl_name = ?",
        (table,),
    )
    indexes = [(name, sql) for name, sql in found if table != "jobs" or "WHERE" not in sql]
    for name, _ in indexes:
        db.execute(f"DROP INDEX {name}")
    yield
    for _, definition in indexes:
        db.execute(definition)
