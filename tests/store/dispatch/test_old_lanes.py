"""Jobs that were queued in an earlier format go on in their order."""

from contextlib import closing

import pytest

from tests.store.simulation import PaperRunner
from tests.support import both_databases
from tuirunner.store.admin import audit
from tuirunner.store.db import schema
from tuirunner.store.db.connect import open_database

# Each is a lane of one job: its id, project, labels, priority and key.
JOBS = [
    (1, "a", "", 0, ""),
    (2, "a", "[gpu]", 5, ""),
    (3, "b", "[tpu]", 9, ""),
    (4, "b", "", 0, ""),
    *((n, "c", "", n + 10, "k") for n in range(5, 20)),
]
AS_FORMATS_1_AND_2_KEPT_THEM = (
    "INSERT INTO line SELECT id, id FROM jobs",
    "INSERT INTO lanes SELECT id, project, runs_on, -priority, key, 1, id, id, 1 FROM jobs",
    """INSERT INTO fronts (project, runs_on, served, top, head, lane, worst, oldest)
       SELECT project, runs_on, CASE project WHEN 'a' THEN 20 ELSE 0 END,
           min(level), max(id), max(id), max(level), min(served)
       FROM lanes GROUP BY 1, 2""",
    "INSERT INTO projects (name, queued) SELECT project, count(*) FROM jobs GROUP BY 1",
    "UPDATE state SET last_id = 19, turn = 20, waiting = 19",
)


@both_databases
@pytest.mark.parametrize("version", [1, 2])
def test_queued_jobs_keep_their_order(settings, monkeypatch, version):
    with monkeypatch.context() as patch:
        patch.setattr(schema, "VERSION", version)
        old = open_database(settings)
    with closing(old):
        old.begin()
        old.execute_many(
            """INSERT INTO jobs (id, project, runs_on, priority, key,
                                 stage, sort_key, command, options, submitted_at)
               VALUES (?, ?, ?, ?, ?, 'queued', 0, '"x"', '{}', 0)""",
            JOBS,
        )
        for statement in AS_FORMATS_1_AND_2_KEPT_THEM:
            old.execute(statement)
        old.commit()
    with closing(PaperRunner(max_workers=1, fair_share=0, labels=["gpu"])) as runner:
        assert audit.miscounts(runner.db) == []
        assert runner.run_all() == [*range(19, 4, -1), 2, 4, 1]
        assert audit.miscounts(runner.db) == []
