"""Large stores of many shapes, made in SQL: running ten million jobs would take hours."""

import time

from tuirunner.store import auditing
from tuirunner.store.ledger import Ledger

# The columns in which the nth job differs from a plain queued one.
SHAPES = {
    "one project": {},
    "finished": {
        "stage": "'succeeded'",
        "sort_key": "-{now} - n / 1e6",
        "started_at": "{now}",
        "finished_at": "{now} + n / 1e6",
    },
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
    "submitted_at": "{now}",
}


def fill(queue, shape, size):
    """Into an empty store."""
    db, columns = queue._db, _PLAIN | SHAPES[shape]
    values = ", ".join(columns.values()).format(now=time.time() - 3600)
    numbers = f"WITH RECURSIVE t (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < {size})"
    with Ledger(db) as ledger:
        if db.shared:
            ledger.write("SET LOCAL statement_timeout = 0; SET LOCAL work_mem = '1GB'")
            ledger.write(f"SELECT setval('job_ids', {size})")
        ledger.write(f"{numbers} INSERT INTO jobs ({', '.join(columns)}) SELECT {values} FROM t")
        if shape == "a chain":
            ledger.write("INSERT INTO dependencies SELECT id, id - 1, 1, 1 FROM jobs WHERE id > 1")
        ledger.state.last_id = size
        auditing.recount(ledger)
