"""What users stored with any release opens whole, and can go on."""

import json
import shutil
from contextlib import closing, contextmanager

import pytest

import tuirunner
from tests.released.sample import FOLDER, contents
from tests.store.simulation import PaperRunner
from tests.support import both_databases, finished, output
from tuirunner.model.states import STAGES
from tuirunner.store.admin import audit
from tuirunner.store.db import schema
from tuirunner.store.db.connect import open_database


def within(old, new):
    """A later version may add fields, and nothing else."""
    if isinstance(old, dict):
        return {name: within(old[name], new[name]) for name in old}
    if isinstance(old, list) and len(old) == len(new):
        return list(map(within, old, new))
    return new


@contextmanager
def writing_format(version, settings):
    """A transaction on a new store of an earlier format."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schema, "VERSION", version)
        db = open_database(settings)
    with closing(db):
        db.begin()
        yield db
        db.commit()


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_store_opens_whole(version, home, serve):
    shutil.copytree(FOLDER / f"format-{version}", home)
    stored = json.loads((FOLDER / f"format-{version}" / "contents.json").read_text())
    with tuirunner.connect(max_workers=4) as queue:
        assert within(stored, contents(queue)) == stored
        assert set(queue._db.column("SELECT stage FROM jobs")) == set(STAGES)
        assert (queue._db.damage(), audit.miscounts(queue._db)) == ([], [])
        specs = [job.spec for job in queue.jobs()] + [each.spec.job for each in queue.schedules()]
        assert {spec.background for spec in specs} == {"stop"}
        serve(max_workers=4, keep="3650d")
        assert (queue.job(4).cause, finished(queue, 8).state) == ("lost", "succeeded")
        assert output(queue, 7) == b"kept too\n"


@both_databases
def test_schedules_of_format_2_get_their_health_from_their_runs(settings):
    runs = {"a": ["failed", "succeeded"], "b": ["succeeded", "failed"], "c": []}
    with writing_format(2, settings) as db:
        for name, stages in runs.items():
            spec = json.dumps({"name": name, "job": {"command": "x"}, "every": 3600})
            due = db.now() + (3600 if stages else -3600)
            db.insert("schedules", ("name", "spec", "next_due"), [(name, spec, due)])
            for at, stage in enumerate(stages, 1):
                db.execute(
                    """INSERT INTO jobs (id, stage, schedule, fired_for, finished_at, sort_key,
                       project, priority, command, options, submitted_at)
                       VALUES (?, ?, ?, ?, ?, 0, 'p', 0, '"x"', '{}', 0)""",
                    (10 * ord(name) + at, stage, name, at, at),
                )
    with tuirunner.connect() as queue:
        found = [(each.health, each.last_success_at) for each in queue.schedules()]
    assert found == [("ok", 2), ("failing", 1), ("late", None)]


@both_databases
def test_dependants_that_format_1_had_not_placed_yet_are_placed(settings, serve):
    with writing_format(1, settings) as db:
        for statement in (
            """INSERT INTO jobs (id, stage, cause, has_needs, needed,
                                 sort_key, project, priority, command, options, submitted_at)
               VALUES (1, 'cancelled', 'user', 0, 1, 0, 'p', 0, '"true"', '{}', 0),
                      (2, 'needs', NULL, 1, 0, 0, 'p', 0, '"true"', '{}', 0),
                      (3, 'needs', NULL, 1, 0, 0, 'p', 0, '"true"', '{}', 0)""",
            "INSERT INTO dependencies VALUES (2, 1, 1, 2), (3, 1, 0, 0)",
            "INSERT INTO unsettled VALUES (2), (3)",
            "INSERT INTO projects (name, needs, cancelled, by_user) VALUES ('p', 2, 1, 1)",
            "UPDATE state SET last_id = 3, waiting = 2",
        ):
            db.execute(statement)
    serve()
    with tuirunner.connect() as queue:
        assert finished(queue, 2).cause == "dependency"
        assert finished(queue, 3).state == "succeeded"


@both_databases
def test_a_submission_that_had_max_failures_becomes_a_group(settings):
    with writing_format(2, settings) as db:
        for statement in (
            """INSERT INTO jobs (id, stage, cause, hold, submission,
                                 sort_key, project, priority, command, options, submitted_at)
               VALUES (4, 'failed', 'exit', 0, 7, 0, 'p', 0, '"false"', '{}', 0),
                      (5, 'held', NULL, 2, 7, 0, 'p', 0, '"false"', '{}', 0),
                      (6, 'held', NULL, 2, 7, 0, 'p', 0, '"true"', '{}', 0)""",
            "INSERT INTO submissions (id, max_failures, failures, created_at) VALUES (7, 1, 1, 0)",
            "INSERT INTO projects (name, held, failed, by_exit) VALUES ('p', 2, 1, 1)",
            "UPDATE state SET last_id = 6, last_submitted = 6, waiting = 2, turn = 7",
        ):
            db.execute(statement)
    with tuirunner.connect() as queue, closing(PaperRunner(max_workers=1)) as runner:
        assert (queue.group("4").halted, audit.miscounts(queue._db)) == (True, [])
        assert list(queue.release("@4").ids) == [5, 6]
        assert runner.step() + runner.finish(5, "exit") == [5]
        assert queue.job(6).reason == "held"
