"""What users stored with any release opens whole, and can go on."""

import json
import shutil

import pytest

import tuirunner
from tests.released.sample import FOLDER, contents
from tests.support import both_databases, finished, output
from tuirunner.model.states import STAGES
from tuirunner.store import auditing, placing, rows, schema
from tuirunner.store.ledger import Ledger


def within(old, new):
    """A later version may add fields, and nothing else."""
    if isinstance(old, dict):
        return {name: within(old[name], new[name]) for name in old}
    if isinstance(old, list) and len(old) == len(new):
        return list(map(within, old, new))
    return new


@pytest.mark.parametrize("version", range(1, schema.VERSION + 1))
def test_a_released_store_opens_whole(version, home, serve):
    shutil.copytree(FOLDER / f"format-{version}", home)
    stored = json.loads((FOLDER / f"format-{version}" / "contents.json").read_text())
    with tuirunner.connect(max_workers=4) as queue:
        assert within(stored, contents(queue)) == stored
        assert set(queue._db.column("SELECT stage FROM jobs")) == set(STAGES)
        assert (queue._db.damage(), auditing.miscounts(queue._db)) == ([], [])
        serve(max_workers=4, keep="3650d")
        assert (queue.job(4).cause, finished(queue, 8).state) == ("lost", "succeeded")
        assert output(queue, 7) == b"kept too\n"


@both_databases
def test_dependants_that_format_1_had_not_placed_yet_are_placed(settings, serve):
    with tuirunner.connect() as queue:
        parent = queue.submit("true")
        needs, after = queue.submit("true", needs=[parent]), queue.submit("true", after=[parent])
        with Ledger(queue._db) as ledger:
            placing.cancel(ledger, rows.one(ledger.db, parent), "user", None)
            for statement in (
                *("DROP TABLE untold", "DROP TABLE superseding"),
                *("DROP INDEX jobs_by_priority", "DROP INDEX jobs_by_run_time"),
                "ALTER TABLE state DROP COLUMN forgotten_attempts",
                "UPDATE dependencies SET status = 2 * strict",
                "CREATE TABLE unsettled AS SELECT job FROM dependencies",
            ):
                ledger.write(statement)
            ledger.db.set_version(1)
    serve()
    with tuirunner.connect() as queue:
        assert finished(queue, needs).cause == "dependency"
        assert finished(queue, after).state == "succeeded"
