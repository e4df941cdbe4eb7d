"""Through a real PgBouncer."""

from contextlib import closing

import psycopg
import pytest

import tuirunner
from tests.support import SOAK, finished, output
from tuirunner import Refused, StoreError
from tuirunner.store.db.connect import open_database
from tuirunner.store.jobs.ledger import Ledger

# One server session, so that whatever is left on it is met by the next client.
ONE_SESSION = ("pool_mode = transaction", "default_pool_size = 1")
LEFT_ON_THE_SESSION = """
    SELECT name FROM pg_settings
        WHERE source = 'session' AND name NOT IN ('application_name', 'client_encoding')
    UNION ALL SELECT name FROM pg_prepared_statements
    UNION ALL SELECT name FROM pg_cursors WHERE name <> ''
    UNION ALL SELECT pg_listening_channels()
    UNION ALL SELECT mode FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"""


def left_on(connection):
    return [name for (name,) in connection.execute(LEFT_ON_THE_SESSION, prepare=False)]


@pytest.fixture
def pooled(postgres, on_postgres):
    """The URL. Afterwards the session must be as another client left it."""
    with (
        postgres.pooler(on_postgres, *ONE_SESSION) as url,
        psycopg.connect(url, autocommit=True) as neighbour,
    ):
        neighbour.execute("PREPARE theirs AS SELECT 1")
        yield url
        assert left_on(neighbour) == ["theirs"]


def test_the_python_client_works_and_leaves_nothing(pooled, home, serve):
    with tuirunner.connect(database_url=pooled) as queue:  # it makes the schema too
        ids = [queue.submit(["echo", f"it's ? $1 %s \\ {n}"], key="k") for n in range(8)]
        held = queue.submit_many([{"command": "true", "hold": True, "tags": ["t"]}] * 20)
        with psycopg.connect(pooled) as connection:  # it holds the only session
            ids += [queue.submit("true", connection=connection) for _ in range(8)]
        with pytest.raises(StoreError, match="division"), Ledger(queue._db) as ledger:
            ledger.db.query("SELECT 1 / ?", (0,))
        serve()
        assert queue.wait(ids).ok
        assert output(queue, ids[0]) == b"it's ? $1 %s \\ 0\n"
        assert queue.cancel(held).ids == held
        assert len(queue.ids()) == len(list(queue.jobs())) == 36
        assert queue.status().counts["succeeded"] == 16


def test_the_verbs_work_and_leave_nothing(pooled, serve, cli):
    serve()
    lines = ["add --hold echo hi", "add --wait true", "list", "release 1", "wait 1"]
    if SOAK:
        lines += [
            *("status", "summary", "show 1", "retry 1", "wait", "add --hold true", "front 3"),
            *("priority 5 3", "cancel 3", "discard 3", "pause", "resume", "limit 3", "export 1"),
            *(
                "schedule add hourly --every 1h true",
                "schedule list",
                "metrics",
                "events",
                "doctor",
            ),
        ]
    for line in [*lines, "logs 1"]:
        done = cli(*line.split(), env={"TUIRUNNER_DATABASE_URL": pooled})
        assert done.returncode == 0, (line, done.stdout, done.stderr)
    assert done.stdout == "hi\n"


def test_values_and_settings_are_as_on_a_direct_connection(pooled, settings):
    values = ["\\'; DROP TABLE jobs; --", "$1 ? %s", "日本\n", b"\0'\\\xff", None]
    values += [-(2**63), 0.1 + 0.2, -1e-300, float("inf")]
    shown = "SELECT name, setting FROM pg_settings WHERE source = 'session' ORDER BY 1"
    with (
        closing(open_database(settings)) as direct,
        closing(open_database(settings._replace(database_url=pooled))) as db,
    ):
        assert [db.value("SELECT ?", (value,)) for value in values] == values
        assert set(db.query(shown)) >= set(direct.query(shown)) > {("enable_seqscan", "off")}
        with Ledger(db):
            assert set(db.query(shown)) >= set(direct.query(shown))


@pytest.mark.parametrize("in_turn", [0, 1])
def test_a_refused_runner_leaves_nothing(postgres, on_postgres, serve, in_turn):
    options = ("pool_mode = transaction", f"server_round_robin = {in_turn}")
    with (
        postgres.pooler(on_postgres, *options) as url,
        psycopg.connect(url) as one,
        psycopg.connect(url) as other,
    ):
        # Two transactions at once make two sessions, and later meet both again.
        assert left_on(one) == left_on(other) == []
        one.commit()
        other.commit()
        with pytest.raises(Refused, match=r"transaction mode.*share sessions"):
            serve(database_url=url)
        assert left_on(one) == left_on(other) == []


def test_a_runner_works_through_a_pooler_in_session_mode(postgres, on_postgres, queue, serve):
    with postgres.pooler(on_postgres, "pool_mode = session") as url:
        runner = serve(database_url=url)
        assert finished(queue, queue.submit("true")).state == "succeeded"
        queue.drain()
        assert runner.wait(60)
